"""The default fit finds awkward groups, comes to an end, and does not depend on threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from oracles import blobs
from sklearn.metrics import adjusted_rand_score

from gmmcore import BayesianGaussianMixture, GaussianMixture, select_mixture


def overlapping(n, d, k=4, seed=0):
    return oracles.draw(n, *oracles.random_mixture(k, d, "full", seed, 3), "full", seed)


def assert_same_bits(model, other):
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_array_equal(getattr(model, name), getattr(other, name), name)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [2, 5])
@pytest.mark.parametrize("family", ["full", "diag", "spherical"])
def test_a_core_inside_a_shell(family, d, seed):
    X, y = blobs(np.zeros((2, d)), [200, 350], seed=seed)
    X[y == 1] *= 30 / np.linalg.norm(X[y == 1], axis=1)[:, None]
    model = GaussianMixture(2, covariance_type=family, random_state=seed)
    assert adjusted_rand_score(y, model.fit_predict(X)) > 0.95


@pytest.mark.parametrize("degrees", [20, 45, 110])
@pytest.mark.parametrize(("k", "d"), [(2, 2), (4, 2), (3, 4)])
@pytest.mark.parametrize("family", ["full", "tied"])
def test_parallel_slanted_groups(family, k, d, degrees):
    X, y = blobs(np.outer(9 * np.arange(k), np.eye(d)[0]), 150, seed=degrees)
    slanted = (X[:, 0] + 30j * X[:, 1]) * np.exp(1j * np.radians(degrees))
    X[:, 0], X[:, 1] = slanted.real, slanted.imag
    model = GaussianMixture(k, covariance_type=family, random_state=0)
    assert adjusted_rand_score(y, model.fit_predict(X)) > 0.98


@pytest.mark.filterwarnings("ignore::gmmcore.ConvergenceWarning")
@pytest.mark.parametrize("k", [2, 3])
def test_one_warm_step_at_a_time_converges(family, k):
    X, _ = blobs([[0, 0], [4, 3]], [500, 300])
    shared = {"covariance_type": family, "random_state": 0}
    model = GaussianMixture(k, warm_start=True, max_iter=1, **shared)
    assert any(model.fit(X).converged_ for _ in range(1000))
    assert model.score(X) == pytest.approx(GaussianMixture(k, **shared).fit(X).score(X), abs=0.005)


@pytest.mark.parametrize("labelled", [1, 3, 50])
def test_a_few_labelled_rows_of_each_class_name_the_components(family, labelled):
    X, y = blobs(12 * np.eye(3, 4), 100)
    classes = np.array([2, 0, 1])[y]
    labels = np.where(np.arange(len(X)) % 100 < labelled, classes, -1)
    model = GaussianMixture(3, covariance_type=family, labels_init=labels)
    assert_array_equal(model.fit_predict(X), classes)


@pytest.mark.filterwarnings("ignore:.*mostly shrinkage")
def test_small_fits_with_spare_components_converge(family):
    rng = np.random.default_rng(0)
    for seed in range(40):
        n, d, k = rng.integers([25, 1, 3], [200, 9, 9])
        model = GaussianMixture(k, covariance_type=family, random_state=seed)
        assert model.fit(overlapping(n, d, 2, seed)).converged_, seed


@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])
def test_verbose_shows_the_search_and_changes_nothing(kind, capsys):
    X = overlapping(500, 3)
    quiet = kind(4, random_state=0).fit(X)
    assert capsys.readouterr() == ("", "")
    assert_same_bits(kind(4, random_state=0, verbose=1).fit(X), quiet)
    assert "searching" in capsys.readouterr().err


@pytest.mark.parametrize("n_init", [1, 3])
@pytest.mark.parametrize(("n", "d"), [(200, 3), (3000, 9), (12_000, 2)])
def test_a_fit_has_the_same_bits_on_any_thread_count(family, n, d, n_init):
    X, shared = overlapping(n, d), {"covariance_type": family, "n_init": n_init, "random_state": 0}
    assert_same_bits(*(GaussianMixture(4, n_threads=count, **shared).fit(X) for count in (1, 3)))


@pytest.mark.parametrize(("n", "criterion"), [(150, "bic"), (150, "cv"), (2500, "bic")])
def test_a_selection_has_the_same_bits_on_any_thread_count(n, criterion):
    one, three = (
        select_mixture(
            overlapping(n, 3), range(1, 5), criterion=criterion, random_state=0, n_threads=count
        )
        for count in (1, 3)
    )
    assert one.table == three.table
    assert_same_bits(one.best, three.best)


@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])
def test_fits_in_two_python_threads_equal_serial_ones(kind):
    tables = [overlapping(1500, 4, seed=seed) for seed in range(6)]

    def fit(X):
        return kind(4, random_state=0, n_threads=2).fit(X)

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, tables))
    for model, X in zip(together, tables, strict=True):
        assert_same_bits(model, fit(X))
