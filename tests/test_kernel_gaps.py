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
from gmmcore.mixture.model import scoring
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
@pytest.mark.parametrize(("n", "d", "k"), [(9, 1, 1), (490, 3, 2), (40, 5, 19), (50, 26, 3)])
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


def test_distances_are_over_the_observed_columns(family):
    X, mixture, model = problem(300, 4, 9, family)
    gaps = oracles.completion(X, *mixture)[1] - model.means
    squares = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(model.matrices), gaps)
    assert_allclose(scoring.distances(gappy(X), SERIAL, model), np.sqrt(squares), atol=1e-10)


def test_a_background_is_one_more_component(family):
    X, mixture, model = problem(300, 3, 2, family)
    X[5:20] *= 6
    box = np.array([[-9.0, -8, -7], [9, 10, 12]])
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
    found = statistics.expected_statistics(gappy(X), SERIAL, model, np.zeros(3))
    assert_allclose([*found.counts, found.background], shares.sum(axis=0))
    assert found.log_likelihood == pytest.approx(logsumexp(table, axis=1).sum())


def test_infinity_is_not_a_gap(family):
    X, _, model = problem(300, 3, 2, family)
    X[250] = np.nan, np.inf, 0
    with pytest.raises(ValueError, match="infinity at row 250, column 1"):
        scoring.labels(gappy(X), SERIAL, model)
