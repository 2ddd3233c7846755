"""`k_distances` and `suggest_eps`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn import datasets
from sklearn.preprocessing import scale

from gmmcore import DBSCAN, k_distances, suggest_eps
from gmmcore._kernels import load_neighbors
from gmmcore._threads import SERIAL
from gmmcore.cluster import eps
from gmmcore.data import Rows
from gmmcore.data.spaces import as_space, metric_named
from gmmcore.metrics import adjusted_rand_score


def agreement(X, y, k=5):
    return adjusted_rand_score(y, DBSCAN(suggest_eps(X, k), min_samples=k).fit_predict(X))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [4, 5, 10])
@pytest.mark.parametrize(("n", "noise"), [(500, 0.05), (500, 0.02), (4000, 0.05)])
def test_moons_and_rings_stay_whole(n, noise, k, seed):
    for X, y in (
        datasets.make_moons(n, noise=noise, random_state=seed),
        datasets.make_circles(n, noise=noise, factor=0.5, random_state=seed),
    ):
        assert agreement(scale(X), y, k) > 0.9  # with one shape cut in half, it is 0.75


def test_many_small_groups_and_unequal_ones_stay_apart():
    rng, y = np.random.default_rng(0), np.arange(400 * 30) % 400
    assert (
        agreement(12 * np.column_stack(np.divmod(y, 20)) + rng.normal(size=(len(y), 2)), y) > 0.95
    )
    y = np.repeat([0, 1, 2], [5000, 100, 100])
    X = 12 * y[:, None] + rng.normal(size=(len(y), 2))
    labels = DBSCAN(suggest_eps(X)).fit_predict(X)
    assert len({np.median(labels[y == c]) for c in range(3)} - {-1}) == 3


def test_clutter_stays_noise():
    X = datasets.make_moons(1000, noise=0.04, random_state=0)[0]
    X = np.vstack([X, np.random.default_rng(0).uniform(-3, 4, (100, 2))])
    labels = DBSCAN(suggest_eps(X)).fit_predict(X)
    assert (labels[1000:] == -1).mean() > 0.85
    assert (labels[:1000] >= 0).mean() > 0.98


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_the_suggestion_follows_the_units(factor):
    X = datasets.make_moons(500, noise=0.05, random_state=0)[0]
    assert suggest_eps(X * factor) / factor == pytest.approx(suggest_eps(X), rel=0.02)
    assert suggest_eps(cdist(X, X), metric="precomputed") == pytest.approx(suggest_eps(X), rel=0.02)


@pytest.mark.parametrize("n", range(1, 6))
def test_a_handful_of_rows(n):
    X = np.arange(n)[:, None] ** 2
    assert (DBSCAN(suggest_eps(X, n), min_samples=n).fit_predict(X) == 0).all()


@pytest.mark.parametrize("size", [7, 64, 5000])
@pytest.mark.parametrize("k", [1, 2, 40, 699, 700])
def test_k_distances_in_any_blocks(monkeypatch, k, size):
    monkeypatch.setattr(eps, "block_size", lambda *_: size)
    X = np.random.default_rng(0).normal(size=(700, 2)).round(1)
    assert_allclose(k_distances(X, k), np.sort(np.sort(cdist(X, X))[:, k - 1]))


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("k", [2, 30])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "precomputed"])
def test_the_hierarchy_is_single_linkage_of_core_points(metric, k, decimals):
    X = np.random.default_rng(0).normal(size=(900, 2)).round(decimals)
    matrix = cdist(X, X, metric.replace("precomputed", "euclidean"))
    floors = np.sort(matrix)[:, k - 1]
    expected = linkage(
        squareform(np.maximum(matrix, np.maximum.outer(floors, floors)), checks=False)
    )
    space = as_space(Rows(matrix if metric == "precomputed" else X), metric_named(metric), SERIAL)
    assert_allclose(eps.Neighbourhoods(space, k, SERIAL).hierarchy()[:, 2], expected[:, 2])


def test_persistence_of_a_small_tree():
    """Two pairs form at times 1 and 2, a row joins the first at 4, and they meet at 10."""
    Z = np.array([[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 4, 3], [6, 7, 10, 5]], float)
    scores = load_neighbors("float64").persistence(Z, Z[:, 2].copy(), 2, 0.25, 0.5)
    first, second = 10 - (1 + 1 + 4) / 3, 10 - 2
    assert_allclose(scores, [2 * first, 2 * first + 2 * second, 3 * first + 2 * second, 5 * 0.5])
