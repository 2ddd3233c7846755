"""The mixture kernels against plain NumPy, on every CPU target and precision."""

from functools import partial

import numpy as np
import oracles
import pytest
from gmmcore.mixture.families import FAMILIES, NotPositiveDefinite
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.statistics import accurately, given_statistics, statistics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from gmmcore._kernels import load_acceleration, load_extent
from gmmcore._threads import SERIAL
from gmmcore.data import Rows
from gmmcore.mixture import parameters, scoring

pytestmark = pytest.mark.usefixtures("target")

SHAPES = [  # n, d, k
    (1, 1, 1),
    (7, 2, 3),
    (239, 3, 1),
    (241, 1, 5),
    (481, 4, 2),
    (1100, 5, 9),
    (300, 7, 4),
    (500, 10, 3),
    (333, 13, 6),
    (700, 16, 2),
    (961, 25, 5),
    (250, 33, 3),
    (260, 200, 2),
    (600, 2, 130),
]
TOLERANCE = {"float64": 1e-11, "float32": 1e-4}


@pytest.fixture(params=["float64", "float32"])
def dtype(request, monkeypatch):
    monkeypatch.setattr(parameters, "FEW_ROWS", 0)  # so that float32 lanes run at every size
    return request.param


def problem(shape, family, dtype="float64", separation=2.0):
    n, d, k = shape
    mixture = oracles.random_mixture(k, d, family, separation=separation)
    X = oracles.draw(n, *mixture, family).astype(dtype)
    return X, (*mixture, family), Parameters.of(FAMILIES[family], *mixture)


def expect(rows, threads, model, floor):
    sum_about = partial(statistics, rows, threads, parameters=model, floor=floor)
    return accurately(sum_about, model.means, floor)


def assert_moments(found, X, shares, family, tolerance):
    weights, means, covariances = oracles.maximization(X, shares, family)
    close = {"rtol": tolerance, "atol": tolerance}
    assert_allclose(found.weights, weights * shares.sum(), **close)
    held = np.minimum(found.weights, 1)[:, None]  # a component without rows has no mean
    assert_allclose(held * found.means, held * means, **close)
    estimate = FAMILIES[family].estimate(found.scatter, np.maximum(found.weights, 1e-300))
    held = 1 if family == "tied" else held.reshape(-1, *[1] * (estimate.ndim - 1))
    assert_allclose(held * estimate, held * covariances, **close)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scores(shape, family, dtype):
    X, mixture, model = problem(shape, family, dtype)
    rows, tolerance = Rows(X), TOLERANCE[dtype]
    assert model.fastest_arithmetic(rows).precision == dtype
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
    found = expect(Rows(X, weights), SERIAL, model, np.full(shape[1], 1e-6))
    assert found.log_likelihood == pytest.approx(weights @ scores, rel=TOLERANCE[dtype])
    assert_moments(found, X, shares * weights[:, None], family, TOLERANCE[dtype])


@pytest.mark.parametrize("d", [1, 6, 30])
def test_given_memberships_far_from_the_first_row(d, family):
    X, y = oracles.blobs(np.outer([0, 1e7, -3e7], np.ones(d)), 200)
    soft = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
    hard = given_statistics(Rows(X), SERIAL, FAMILIES[family], 3, y.__getitem__)
    assert_moments(hard, X, np.eye(3)[y], family, 1e-9)
    shared = given_statistics(Rows(X), SERIAL, FAMILIES[family], 3, soft.__getitem__)
    assert_moments(shared, X, soft, family, 1e-9)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: X.repeat(2, 1)[:, ::2],
    ],
)
def test_strides_change_no_bits(layout, dtype):
    X, _, model = problem((1500, 19, 3), "full", dtype)
    a, b = (expect(Rows(rows), SERIAL, model, np.zeros(19)) for rows in (X, layout(X)))
    assert_array_equal(a.scatter, b.scatter)


def test_statistics_add_in_either_order(family):
    X, _, model = problem((900, 4, 3), family, separation=30)
    X = X[X[:, 0].argsort()]
    whole, first, rest = (
        expect(Rows(part), SERIAL, model, np.zeros(4)) for part in (X, X[:100], X[100:])
    )
    for found in (first + rest, rest + first):
        for name in ("weights", "means", "scatter", "log_likelihood"):
            assert_allclose(getattr(found, name), getattr(whole, name), rtol=1e-10)


def test_float32_overflow_falls_back_to_float64(family):
    X, mixture, model = problem((2000, 3, 2), family, "float32")
    X[7] = 1e25
    assert scoring.totals(Rows(X), SERIAL, model)[1] == pytest.approx(
        oracles.expectation(X, *mixture)[0].sum()
    )
    assert_allclose(scoring.probabilities(Rows(X), SERIAL, model).sum(axis=1), 1, 1e-6)
    assert expect(Rows(X), SERIAL, model, np.zeros(3)).weights.sum() == pytest.approx(2000)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("method", ["labels", "log_densities", "probabilities", "totals"])
def test_values_that_are_not_finite_are_found(bad, method, family, dtype):
    X, _, model = problem((1300, 6, 3), family, dtype)
    X[1299, 4] = bad
    with pytest.raises(ValueError, match="row 1299, column 4"):
        getattr(scoring, method)(Rows(X), SERIAL, model)


@pytest.mark.parametrize("d", [1, 2, 9, 40])
def test_cholesky(d):
    full, covariances = FAMILIES["full"], oracles.random_mixture(3, d, "full")[2]
    factors = full.factors(covariances)
    assert_allclose(
        factors, np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2), atol=1e-13
    )
    assert_allclose(full.precisions(factors), np.linalg.inv(covariances), atol=1e-12)
    assert_allclose(full.covariances(factors), covariances, atol=1e-13)
    covariances[1, -1, -1] = -1
    with pytest.raises(NotPositiveDefinite) as failure:
        full.factors(covariances)
    assert failure.value.component == 1


def test_extent(dtype):
    X = np.random.default_rng(0).normal(size=(777, 21)).astype(dtype)
    weights, (low, high) = 1.0 * (np.arange(777) % 3 > 0), np.empty((2, 21))
    assert load_extent(dtype).extent(X, weights, low, high)
    assert_array_equal([low, high], [X[weights > 0].min(axis=0), X[weights > 0].max(axis=0)])
    X[-1, -1] = np.nan
    assert not load_extent(dtype).extent(X, weights, low, high)


@pytest.mark.parametrize("d", [1, 5])
def test_a_frame_measures_information_and_follows_its_steps(d, family):
    kernel, kind = load_acceleration(), FAMILIES[family]

    def arrays(weights, means, covariances):
        return weights, means, kind.lines(kind.factors(covariances))

    here, there = (oracles.random_mixture(3, d, family, seed) for seed in (0, 1))
    frame = kernel.Frame(kind.correlated, *arrays(*here))
    for found, wanted in zip(
        frame.follow(frame.step_to(*arrays(*there))), arrays(*there), strict=True
    ):
        assert_allclose(found, wanted, atol=1e-12)

    # Close by, half the squared length is the Kullback-Leibler divergence of (label, row).
    near = [a + 1e-4 * (b - a) for a, b in zip(here, there, strict=True)]
    A, B = (oracles.dense(mixture[2], family, 3, d) for mixture in (here, near))
    gaps, ratios = near[1] - here[1], np.linalg.solve(B, A)
    within = np.einsum("kii->k", ratios) - d - np.linalg.slogdet(ratios)[1]
    within += np.einsum("ki,kij,kj->k", gaps, np.linalg.inv(B), gaps)
    divergence = here[0] @ (np.log(here[0] / near[0]) + within / 2)
    length = kernel.squared_length(frame.step_to(*arrays(*near)))
    assert length / 2 == pytest.approx(divergence, rel=1e-3)


def test_curvature_solves_a_quadratic():
    curvature, diagonal = load_acceleration().Curvature(8), np.array([0.02, 0.3, 1.0])
    for step in np.eye(3):
        curvature.learn(step, diagonal * step, 0.005)
    assert_allclose(curvature.direction(np.ones(3), 1.8), 1 / diagonal)
