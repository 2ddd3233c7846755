"""What `GaussianMixture` offers beside the fit itself."""

import tracemalloc

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from gmmcore import ConvergenceWarning, GaussianMixture

X, Y = oracles.blobs([[0, 0], [3, 1]], 400)


def test_criteria(family):
    mixture = oracles.random_mixture(2, 2, family)
    model = GaussianMixture.from_parameters(*mixture, family)
    scores, shares = oracles.expectation(X, *mixture, family)
    free = {"full": 11, "tied": 8, "diag": 9, "spherical": 7}[family]
    bic = free * np.log(len(X)) - 2 * scores.sum()
    wanted = [2 * free - 2 * scores.sum(), bic, bic + 2 * entr(shares).sum()]
    assert_allclose([model.aic(X), model.bic(X), model.icl(X)], wanted)


def test_samples_have_the_components_moments(family):
    weights, means, covariances = oracles.random_mixture(3, 3, family)
    model = GaussianMixture.from_parameters(weights, means, covariances, family)
    rows, labels = model.sample(200_000, random_state=0)
    assert (np.diff(labels) >= 0).all()
    found = oracles.maximization(rows, np.eye(3)[labels], "full")
    assert_allclose(found[0], weights, atol=0.005)
    assert_allclose(found[1], means, atol=0.03)
    assert_allclose(found[2], oracles.dense(covariances, family, 3, 3), atol=0.04)


@pytest.mark.parametrize("n", [1, 13, 101])
def test_sample_takes_a_seed_or_uses_the_models(n):
    model = GaussianMixture(2, random_state=1).fit(X)
    own, same, other = (model.sample(n, random_state=seed)[0] for seed in (None, 1, 2))
    assert own.shape == (n, 2)
    assert_array_equal(own, same)
    assert not np.array_equal(own, other)


def test_the_callback_sees_each_iteration_and_can_stop_the_fit():
    seen = []

    def callback(iteration, log_likelihood, parameters):
        seen.append((iteration, log_likelihood, parameters.means.copy()))
        parameters.means[:] = 0  # harmless
        return iteration == 4

    model = GaussianMixture(2, tol=0, n_init=3, random_state=0, callback=callback).fit(X)
    iterations, likelihoods, means = zip(*seen, strict=True)
    assert iterations == (1, 2, 3, 4)
    assert list(likelihoods) == model.lower_bounds_
    assert_array_equal(means[-1], model.means_)
    assert not model.converged_


def test_warm_starts_keep_the_ridge_and_continue():
    shared = {"n_components": 2, "tol": 0, "algorithm": "em", "random_state": 0}
    stepwise = GaussianMixture(**shared, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        whole = GaussianMixture(**shared, max_iter=5).fit(X)
        for _ in range(5):
            stepwise.fit(X)
        assert_array_equal(stepwise.means_, whole.means_)
        assert_array_equal(stepwise.fit(10 * X).reg_covar_, whole.reg_covar_)


@pytest.mark.parametrize("change", [{"n_components": 3}, {"covariance_type": "diag"}])
def test_a_warm_start_refuses_another_shape(change):
    model = GaussianMixture(2, covariance_type="tied", warm_start=True, random_state=0).fit(X)
    with pytest.raises(ValueError, match=next(iter(change))):
        model.set_params(**change).fit(X)


def test_assigning_to_the_attributes_changes_the_model():
    source, blank = GaussianMixture(2, random_state=0).fit(X), GaussianMixture(2)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(blank, name, getattr(source, name)[::-1])
    assert_array_equal(blank.predict(X), 1 - source.predict(X))


@pytest.mark.parametrize("family", ["full", "tied"])
def test_a_lower_triangular_factor_means_what_it_does_in_scikit_learn(family):
    ours = GaussianMixture(2, covariance_type=family, random_state=0).fit(X)
    theirs = ours.to_sklearn()
    for model in (ours, theirs):
        model.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
    for model in (ours, GaussianMixture.from_sklearn(theirs)):
        assert_allclose(model.score_samples(X), theirs.score_samples(X), rtol=1e-10)


def test_no_table_of_rows_by_components_is_made():
    rows = np.random.default_rng(0).integers(0, 255, (400_000, 4), np.uint8)
    model = GaussianMixture(32, init_params="kmeans", max_iter=2, random_state=0)
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning):
        model.fit(rows).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) * 32


def test_progress_is_shown_only_on_request(capsys):
    GaussianMixture(2, random_state=0).fit(X)
    assert capsys.readouterr() == ("", "")
    GaussianMixture(2, random_state=0, verbose=2, verbose_interval=1, n_init=2).fit(X)
    out, err = capsys.readouterr()
    assert "Iteration 1: log-likelihood" in out
    assert all(word in err for word in ("Start 2/2", "log-likelihood", "gain"))
