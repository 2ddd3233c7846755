"""The mixture kernels against plain NumPy, on every CPU target and precision."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from gmmcore._kernels import load_extent
from gmmcore._threads import SERIAL, Threads
from gmmcore.data import Rows
from gmmcore.data import rows as limits
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.em import summing
from gmmcore.mixture.em.statistics import expected_statistics, given_statistics
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.arithmetic import fastest
from gmmcore.mixture.model.mixture import Mixture

pytestmark = pytest.mark.usefixtures("target")

SHAPES = [  # n, d, k
    (1, 1, 1),
    (7, 2, 3),
    (239, 3, 1),
    (241, 1, 5),
    (481, 4, 2),
    (1100, 5, 9),
    (300, 7, 4),
    (250, 8, 2),
    (250, 9, 3),
    (500, 10, 3),
    (333, 13, 6),
    (700, 16, 2),
    (961, 25, 5),
    (250, 33, 3),
    (260, 150, 2),
    (500, 261, 3),
    (60, 701, 2),
    (30, 340, 7),
    (600, 2, 130),
]
TOLERANCE = {"float64": 1e-11, "float32": 1e-4}


@pytest.fixture(params=["float64", "float32"])
def dtype(request, monkeypatch):
    monkeypatch.setattr(limits, "FEW_ROWS", 0)  # so that float32 lanes run at every size
    return request.param


def problem(shape, family, dtype="float64", separation=2.0):
    n, d, k = shape
    mixture = oracles.random_mixture(k, d, family, separation=separation)
    X = oracles.draw(n, *mixture, family).astype(dtype)
    return X, (*mixture, family), Mixture.of(FAMILIES[family], *mixture)


def given(X, family, memberships):
    def own(block):
        return block, memberships[block.start : block.start + len(block)]

    centres = np.tile(X[0].astype(float), (3, 1))
    return given_statistics(Rows(X), SERIAL, FAMILIES[family].layout, centres, own)


def assert_moments(found, X, shares, family, tolerance):
    weights, means, covariances = oracles.maximization(X, shares, family)
    close = {"rtol": tolerance, "atol": tolerance}
    assert_allclose(found.counts, weights * shares.sum(), **close)
    held = np.minimum(found.counts, 1)[:, None]  # a component without rows has no mean
    assert_allclose(held * found.means, held * means, **close)
    estimate = oracles.estimate(found.scatter, np.maximum(found.counts, 1e-300), family)
    held = 1 if family == "tied" else held.reshape(-1, *[1] * (estimate.ndim - 1))
    assert_allclose(held * estimate, held * covariances, **close)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scores(shape, family, dtype):
    X, mixture, model = problem(shape, family, dtype)
    rows, tolerance = Rows(X), TOLERANCE[dtype]
    assert fastest(model, rows).precision == dtype
    scores, shares = oracles.expectation(X, *mixture)
    assert_allclose(scoring.log_densities(rows, SERIAL, model), scores, tolerance, tolerance)
    assert_allclose(scoring.probabilities(rows, SERIAL, model), shares, 10 * tolerance, 1e-30)
    chosen = shares[np.arange(len(X)), scoring.labels(rows, SERIAL, model)]
    assert_allclose(chosen, shares.max(axis=1), tolerance)
    totals = [len(X), scores.sum(), entr(shares).sum()]
    assert_allclose(scoring.totals(rows, SERIAL, model), totals, tolerance, tolerance)


@pytest.mark.parametrize("separation", [2, 12])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_statistics(shape, family, dtype, separation):
    X, mixture, model = problem(shape, family, dtype, separation)
    weights = np.random.default_rng(0).integers(0, 4, len(X)) / 2
    weights[0] = 1
    scores, shares = oracles.expectation(X, *mixture)
    found = expected_statistics(Rows(X, weights), SERIAL, model, np.full(shape[1], 1e-6))
    assert found.log_likelihood == pytest.approx(weights @ scores, rel=TOLERANCE[dtype])
    assert_moments(found, X, shares * weights[:, None], family, TOLERANCE[dtype])


@pytest.mark.parametrize("d", [1, 6, 30, 260])
def test_given_memberships_far_from_the_first_row(d, family):
    X, y = oracles.blobs(np.outer([0, 1e7, -3e7], np.ones(d)), 200)
    soft = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
    hard = given(X, family, y)
    assert_moments(hard, X, np.eye(3)[y], family, 1e-9)
    shared = given(X, family, soft)
    assert_moments(shared, X, soft, family, 1e-9)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: X.repeat(2, 1)[:, ::2],
    ],
)
@pytest.mark.parametrize(("d", "family"), [(19, "full"), (260, "full"), (260, "diag")])
def test_strides_change_no_bits(layout, dtype, d, family):
    X, _, model = problem((1500, d, 3), family, dtype)
    a, b = (expected_statistics(Rows(rows), SERIAL, model, np.zeros(d)) for rows in (X, layout(X)))
    assert_array_equal(a.scatter, b.scatter)


@pytest.mark.parametrize("family", ["full", "tied"])
def test_wide_sums_over_several_slabs_and_threads(family, dtype, monkeypatch):
    monkeypatch.setattr(summing, "SLAB_VALUES", 0)
    X, mixture, model = problem((4000, 390, 2), family, dtype)
    alone = expected_statistics(Rows(X), SERIAL, model, np.zeros(390))
    with Threads(3) as threads:
        together = expected_statistics(Rows(X), threads, model, np.zeros(390))
    assert_array_equal(alone.scatter, together.scatter)
    assert_moments(alone, X, oracles.expectation(X, *mixture)[1], family, TOLERANCE[dtype])


def test_statistics_add_in_either_order(family):
    X, _, model = problem((900, 4, 3), family, separation=30)
    X = X[X[:, 0].argsort()]
    whole, first, rest = (
        expected_statistics(Rows(part), SERIAL, model, np.zeros(4))
        for part in (X, X[:100], X[100:])
    )
    for found in (first + rest, rest + first):
        for name in ("counts", "means", "scatter", "log_likelihood"):
            assert_allclose(getattr(found, name), getattr(whole, name), rtol=1e-10)


def test_float32_overflow_falls_back_to_float64(family):
    X, mixture, model = problem((2000, 3, 2), family, "float32")
    X[7] = 1e25
    assert scoring.totals(Rows(X), SERIAL, model)[1] == pytest.approx(
        oracles.expectation(X, *mixture)[0].sum()
    )
    assert_allclose(scoring.probabilities(Rows(X), SERIAL, model).sum(axis=1), 1, 1e-6)
    assert expected_statistics(Rows(X), SERIAL, model, np.zeros(3)).counts.sum() == pytest.approx(
        2000
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("method", ["labels", "log_densities", "probabilities", "totals"])
def test_values_that_are_not_finite_are_found(bad, method, family, dtype):
    X, _, model = problem((1300, 6, 3), family, dtype)
    X[1299, 4] = bad
    with pytest.raises(ValueError, match="row 1299, column 4"):
        getattr(scoring, method)(Rows(X), SERIAL, model)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [21, 149])
def test_extent(dtype, d, order):
    X = np.random.default_rng(0).normal(size=(777, d)).astype(dtype, order=order)
    weights, (low, high) = 1.0 * (np.arange(777) % 3 > 0), np.empty((2, d))
    assert load_extent(dtype).extent(X, weights, low, high)
    assert_array_equal([low, high], [X[weights > 0].min(axis=0), X[weights > 0].max(axis=0)])
    X[-1, -1] = np.nan
    assert not load_extent(dtype).extent(X, weights, low, high)
