"""Missing values, the background and distances against plain NumPy, on every CPU target."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from gmmcore._threads import SERIAL
from gmmcore.data import Rows
from gmmcore.data import rows as limits
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.components.uniform import Uniform
from gmmcore.mixture.em import statistics
from gmmcore.mixture.model import algebra, scoring
from gmmcore.mixture.model.mixture import Mixture

pytestmark = pytest.mark.usefixtures("target")


def problem(n, d, k, family, dtype="float64"):
    mixture = oracles.random_mixture(k, d, family)
    X = oracles.with_gaps(oracles.draw(n, *mixture, family), 0.25).astype(dtype)
    X[0], X[-1, 0] = np.nan, 1.0
    return X, (*mixture, family), Mixture.of(FAMILIES[family], *mixture)


def gappy(X, weights=None):
    return Rows(X, weights).with_gaps()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 2e-4)])
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(9, 1, 1), (490, 3, 2), (40, 5, 19), (50, 24, 3), (490, 26, 2), (21, 203, 3), (3, 650, 1)],
)
def test_gaps(n, d, k, family, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(limits, "FEW_ROWS", 0)
    X, mixture, model = problem(n, d, k, family, dtype)
    close = {"rtol": tolerance, "atol": tolerance}
    table, filled, _ = oracles.completion(X, *mixture)
    shares = softmax(table, axis=1)
    assert_allclose(
        scoring.log_densities(gappy(X), SERIAL, model), logsumexp(table, axis=1), **close
    )
    assert_allclose(scoring.probabilities(gappy(X), SERIAL, model), shares, **close)
    assert_array_equal(scoring.labels(gappy(X), SERIAL, model), table.argmax(axis=1))
    wanted = np.einsum("nk,nkd->nd", shares, filled)
    assert_allclose(scoring.imputed(gappy(X), SERIAL, model), wanted, **close)

    weights = 0.5 + np.arange(n) % 3
    total, _, means, covariances = oracles.step_with_gaps(X, weights, *mixture)
    rows, centres = gappy(X, weights), model.means + 0.5
    found = statistics._expected(rows, SERIAL, centres, False, model, np.zeros(d), False)
    assert_allclose(found.log_likelihood, total, **close)
    assert_allclose(found.counts, weights @ shares, **close)
    assert_allclose(found.means, means, **close)
    assert_allclose(oracles.estimate(found.scatter, found.counts, family), covariances, **close)


@pytest.mark.parametrize("d", [4, 57])
def test_distances_are_over_the_observed_columns(family, d):
    X, mixture, model = problem(300, d, 9, family)
    gaps = oracles.completion(X, *mixture)[1] - model.means
    squares = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(model.matrices), gaps)
    assert_allclose(scoring.distances(gappy(X), SERIAL, model), np.sqrt(squares), atol=1e-10)


@pytest.mark.parametrize("d", [3, 27])
def test_a_background_is_one_more_component(family, d):
    X, mixture, model = problem(300, d, 2, family)
    X[5:20] *= 6
    box = np.array([[-9.0, -8, -7], [9, 10, 12]]).repeat(d // 3, axis=1)
    model = model._replace(weights=model.weights * 0.8, noise=Uniform(0.2, box))
    table, filled, _ = oracles.completion(X, model.weights, *mixture[1:])
    table = np.c_[table, np.log(0.2) - ~np.isnan(X) @ np.log(box[1] - box[0])]
    shares = softmax(table, axis=1)
    assert_allclose(scoring.probabilities(gappy(X), SERIAL, model), shares, atol=1e-12)
    assert_array_equal(scoring.labels(gappy(X), SERIAL, model) % 3, table.argmax(axis=1))
    wanted = np.einsum("nk,nkd->nd", shares[:, :2], filled) + shares[:, 2:] * box.mean(axis=0)
    assert_allclose(
        scoring.imputed(gappy(X), SERIAL, model), np.where(X == X, X, wanted), atol=1e-12
    )
    found = statistics.expected_statistics(gappy(X), SERIAL, model, np.zeros(d))
    assert_allclose([*found.counts, found.background], shares.sum(axis=0))
    assert found.log_likelihood == pytest.approx(logsumexp(table, axis=1).sum())


@pytest.mark.parametrize(("d", "t"), [(5, 2), (40, 1), (40, 31)])
@pytest.mark.parametrize("missing", [0, 0.25])
def test_regression(family, d, t, missing):
    """Without gaps of their own, all rows have one pattern, which is factorised once."""
    mixture = (*oracles.random_mixture(3, d, family), family)
    X = oracles.with_gaps(oracles.draw(270, *mixture), missing)
    X[:, -t:] = np.nan
    table, filled, spreads = oracles.completion(X, *mixture)
    shares, filled = softmax(table, axis=1), filled[..., -t:]
    means = np.einsum("nk,nki->ni", shares, filled)
    away = filled - means[:, None]
    seconds = spreads[..., -t:, -t:] + away[..., None] * away[..., None, :]
    model = Mixture.of(FAMILIES[family], *mixture[:3])
    found = algebra.regression(gappy(X[:, :-t]), SERIAL, model, True)
    assert_allclose(found[:, 0], means, atol=1e-10)
    assert_allclose(found[:, 1:], np.einsum("nk,nkij->nij", shares, seconds), atol=1e-10)


@pytest.mark.parametrize("d", [3, 30])
def test_infinity_is_not_a_gap(family, d):
    X, _, model = problem(300, d, 2, family)
    X[250, :3] = np.nan, np.inf, 0
    with pytest.raises(ValueError, match="infinity at row 250, column 1"):
        scoring.labels(gappy(X), SERIAL, model)
