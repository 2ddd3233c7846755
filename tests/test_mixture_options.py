"""`missing`, `noise` and `fixed`."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmmcore import GaussianMixture


def planted(family, n=20_000, d=4, seed=0):
    mixture = oracles.random_mixture(3, d, family, seed, separation=9)
    return oracles.draw(n, *mixture, family), GaussianMixture.from_parameters(*mixture, family)


def assert_recovers(model, truth, tolerance):
    model.align_to(truth)
    assert model.converged_
    assert_allclose(model.weights_ / model.weights_.sum(), truth.weights_, atol=tolerance / 4)
    assert_allclose(model.means_, truth.means_, atol=tolerance)
    assert_allclose(model.covariances_, truth.covariances_, atol=tolerance)


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("init", ["auto", "kmeans"])
def test_a_fifth_missing_recovers_the_parameters(family, d, init):
    X, truth = planted(family, d=d)
    arguments = {"covariance_type": family, "init_params": init, "n_init": 1 + 2 * (init != "auto")}
    model = GaussianMixture(3, **arguments, missing="marginalize", random_state=0)
    assert_recovers(model.fit(oracles.with_gaps(X)), truth, 0.12)


def test_values_missing_at_random_cause_no_bias():
    X = oracles.draw(30_000, np.ones(1), np.zeros((1, 2)), np.array([[1, 0.8], [0.8, 1]]), "tied")
    X[X[:, 0] > 0, 1] = np.nan
    model = GaussianMixture(missing="marginalize").fit(X)
    assert np.nanmean(X[:, 1]) < -0.6
    assert_allclose(model.means_, 0, atol=0.03)
    assert_allclose(model.impute([[2, np.nan]]), [[2, 1.6]], atol=0.05)


def test_rows_with_nothing_observed_are_harmless(family):
    X, _ = planted(family, 1000)
    model = GaussianMixture(
        3, covariance_type=family, missing="marginalize", tol=1e-10, random_state=0
    )
    plain = GaussianMixture.from_parameters(*oracles.parameters_of(model.fit(X)))
    blank = np.full((300, 4), np.nan)
    assert_recovers(model.fit(np.r_[blank, X]), plain, 1e-4)
    assert_allclose(model.score_samples(blank[:1]), 0, atol=1e-12)
    assert_allclose(model.predict_proba(blank[:1])[0], model.weights_)


def test_errors_about_gaps_give_the_cure():
    X = np.c_[np.arange(9.0), np.full(9, np.nan)]
    with pytest.raises(ValueError, match="missing='marginalize'"):
        GaussianMixture().fit(X)
    with pytest.raises(ValueError, match="Nothing is observed in column 1"):
        GaussianMixture(missing="marginalize").fit(X)


@pytest.mark.parametrize("reach", [25, 1e4])
@pytest.mark.parametrize("seed", range(3))
def test_scattered_outliers_do_not_drag_the_components(family, reach, seed):
    X, _ = planted(family, 9500, seed=seed)
    clean = GaussianMixture(3, covariance_type=family, random_state=0).fit(X)
    dirty = np.r_[X, np.random.default_rng(0).uniform(-reach, reach, (500, 4))]
    model = GaussianMixture(3, covariance_type=family, noise=True, random_state=0).fit(dirty)
    assert_recovers(model, clean, 0.03)
    assert model.noise_weight_ == pytest.approx(0.05, abs=0.003)
    assert model.noise_weight_ + model.weights_.sum() == pytest.approx(1)
    assert (model.predict(dirty[9500:]) == -1).mean() > 0.97
    assert_array_equal(model.predict_proba([[1e7] * 4]), [[0, 0, 0, 1]])
    assert model._n_parameters() == clean._n_parameters() + 1
    rows, labels = model.sample(20_000)
    assert rows[labels == -1].std() == pytest.approx(reach / np.sqrt(3), rel=0.05)


def test_noise_on_clean_data_changes_little_but_far_rows_are_noise():
    X, truth = planted("full")
    model = GaussianMixture(3, noise=True, random_state=0).fit(X)
    assert_recovers(model, truth, 0.1)
    assert model.noise_weight_ < 1e-3
    assert model.predict([[500] * 4]) == -1


@pytest.mark.parametrize("algorithm", ["em", "accelerated"])
@pytest.mark.parametrize(
    "fixed", [["weights"], ["means"], ["covariances"], ["weights", "means", "covariances"]], ids=str
)
def test_fixed_parts_stay_and_the_others_are_optimal(family, fixed, algorithm):
    X, truth = planted(family, 3000, d=2)
    weights, means, covariances, _ = oracles.parameters_of(truth)
    given = {"weights": np.roll(weights, 1), "means": means + 0.3, "covariances": covariances * 2}
    start = oracles.start(*given.values(), family)
    model = GaussianMixture(**start, fixed=fixed, algorithm=algorithm, tol=1e-13, reg_covar=0).fit(
        X
    )

    shares = model.predict_proba(X)
    best = dict(zip(given, oracles.maximization(X, shares, family), strict=True))
    gaps = best["means"] - model.means_
    extra = oracles.restrict(gaps[:, :, None] * gaps[:, None, :], best["weights"], family)
    best["covariances"] += extra
    for name in given:
        tolerance = 1e-14 if name in fixed else 1e-5
        assert_allclose(
            getattr(model, f"{name}_"), (given if name in fixed else best)[name], atol=tolerance
        )
    sizes = {"weights": 2, "means": 6, "covariances": {"full": 9, "diag": 6}.get(family, 3)}
    free = sum(size for name, size in sizes.items() if name not in fixed)
    assert model.aic(X) == pytest.approx(2 * free - 2 * len(X) * model.score(X))


@pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")
def test_a_fixed_mean_that_no_row_is_near_stays_where_it_is():
    X = oracles.blobs([[0, 0]])[0]
    model = GaussianMixture(2, means_init=[[0, 0], [1e6, 0]], fixed="means").fit(X)
    assert_array_equal(model.means_, [[0, 0], [1e6, 0]])
    assert model.weights_[0] == pytest.approx(1)


@pytest.mark.parametrize("arguments", [{"fixed": "mean"}, {"missing": "drop"}, {"noise": 0.1}])
def test_bad_options_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        GaussianMixture(**arguments).fit([[0], [1]])


def test_gaps_do_not_inflate_the_ridge_of_distant_groups(family):
    X = oracles.blobs(1e6 * np.array([[0, 0, 0, 0], [1, 1, 1, 1], [-1, 1, 0, 0.5]]), 1000)[0]
    model = GaussianMixture(3, covariance_type=family, missing="marginalize", random_state=0)
    assert_allclose(pd.DataFrame(model.fit(oracles.with_gaps(X)).summary())["x0 sd"], 1, atol=0.1)


@pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")
def test_a_constant_column_is_not_noise(family):
    X = np.c_[oracles.blobs(9 * np.eye(3), 200)[0], np.ones(600)]
    model = GaussianMixture(3, covariance_type=family, noise=True, random_state=0)
    assert model.fit(X).noise_weight_ < 0.02
