"""Textbook EM: equal to scikit-learn's, to published fits and to sums done by hand."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, mixture

from gmmcore import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::gmmcore.ConvergenceWarning", "ignore:Best perf")

FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def problem(family, n=2000, d=4, k=3):
    X = oracles.draw(n, *oracles.random_mixture(k, d, "full", separation=4), "full")
    return X, oracles.start(*oracles.random_mixture(k, d, family, seed=5), family)


def assert_same_fit(a, b, tolerance=1e-9):
    assert (a.n_iter_, a.converged_) == (b.n_iter_, b.converged_)
    for name in (*FITTED, "lower_bound_", "lower_bounds_"):
        assert np.shape(getattr(a, name)) == np.shape(getattr(b, name))
        assert_allclose(getattr(a, name), getattr(b, name), tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("d", [1, 4, 17])
@pytest.mark.parametrize("max_iter", [1, 2, 200])
def test_steps_and_stopping_equal_scikit_learns(family, d, max_iter):
    X, start = problem(family, d=d)
    shared = {**start, "reg_covar": 1e-4, "tol": 1e-4, "max_iter": max_iter}
    ours = GaussianMixture(**shared, algorithm="em").fit(X)
    theirs = mixture.GaussianMixture(**shared).fit(X)
    assert_same_fit(ours, theirs)
    for method in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-8, 1e-200)


# Not "tied": from single rows, scikit-learn's formula for that covariance is wrong.
@pytest.mark.parametrize("family", ["full", "diag", "spherical"])
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random_from_data"])
def test_a_seed_gives_scikit_learns_start(init, family):
    X, _ = problem(family)
    shared = {"covariance_type": family, "init_params": init, "reg_covar": 1e-6, "tol": 1e-3}
    ours = GaussianMixture(3, **shared, random_state=1, n_init=2, algorithm="em").fit(X)
    theirs = mixture.GaussianMixture(3, **shared, random_state=1, n_init=2).fit(X)
    assert_allclose(ours.means_, theirs.means_, atol=1e-6)


def test_warm_starts_equal_scikit_learns(family):
    X, start = problem(family)
    shared = {**start, "reg_covar": 1e-6, "tol": 1e-3, "max_iter": 4, "warm_start": True}
    ours, theirs = GaussianMixture(**shared, algorithm="em"), mixture.GaussianMixture(**shared)
    for _ in range(30):
        assert_same_fit(ours.fit(X), theirs.fit(X))
    assert ours.n_iter_ == 1


def test_worked_example():
    point = [[66.4791, 59.9396]]
    first = GaussianMixture.from_parameters([0.5, 0.5], [[72, 58], [35, 58]], [100 * np.eye(2)] * 2)
    assert_allclose(first.predict_proba(point), [[0.991856, 0.008144]], atol=5e-7)
    later = GaussianMixture.from_parameters(
        [0.548397, 0.451603],
        [[71.3250, 58.1247], [37.5375, 57.9900]],
        [[[7.8798, -0.7758], [-0.7758, 5.9692]], [[396.2152, 1.3717], [1.3717, 512.1800]]],
    )
    assert later.predict_proba(point)[0, 0] == pytest.approx(0.97820, abs=5e-6)


def test_iris_reaches_the_optimum_of_r_mclust():
    X, y = datasets.load_iris(return_X_y=True)
    model = GaussianMixture(3, labels_init=y, reg_covar=0, tol=1e-13, algorithm="em").fit(X)
    assert model.score(X) * len(X) == pytest.approx(-180.1855, abs=1e-4)


@pytest.mark.parametrize("algorithm", ["em", "accelerated"])
def test_weights_equal_repeated_rows(family, algorithm):
    X, start = problem(family, n=600)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = X.repeat(weights, axis=0)
    shared = {**start, "algorithm": algorithm, "max_iter": 10, "random_state": 0}
    weighted = GaussianMixture(**shared).fit(X, sample_weight=weights)
    assert_same_fit(weighted, GaussianMixture(**shared).fit(repeated), 1e-8)
    for method in ("score", "aic", "bic", "icl"):
        total = getattr(weighted, method)
        assert total(X, sample_weight=weights) == pytest.approx(total(repeated), rel=1e-12)


@pytest.mark.parametrize("algorithm", ["em", "accelerated"])
def test_the_likelihood_never_falls(family, algorithm):
    X, start = problem(family)
    model = GaussianMixture(**start, reg_covar=0, tol=0, max_iter=150, algorithm=algorithm).fit(X)
    assert model.n_iter_ == 150
    assert np.diff(model.lower_bounds_).min() > -1e-13


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_thread_count_gives_the_same_bits(family, dtype):
    X = problem(family, n=60_000, d=6)[0].astype(dtype)
    one, *others = (
        GaussianMixture(3, covariance_type=family, random_state=0, n_threads=n).fit(X)
        for n in (1, 2, 5)
    )
    for other in others:
        assert_same_fit(one, other, 0)
        assert one.score(X) == other.score(X)
        assert_array_equal(one.predict_proba(X), other.predict_proba(X))


def test_a_step_from_a_distant_start_is_accurate(family):
    X, _ = oracles.blobs([[1e9, -1e9, 5.0]], 3000)
    start = oracles.start(*oracles.random_mixture(1, 3, family), family)
    model = GaussianMixture(**start, reg_covar=0, max_iter=1, algorithm="em").fit(X)
    _, means, covariances = oracles.maximization(X, np.ones((len(X), 1)), family)
    assert_allclose(model.means_, means, rtol=1e-14)
    assert_allclose(model.covariances_, covariances, atol=1e-9)
