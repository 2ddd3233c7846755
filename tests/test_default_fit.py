"""With no options, a fit converges to a good optimum."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import blobs, same_partition
from scipy.stats import norm
from sklearn import datasets, metrics

import gmmcore
from gmmcore import BayesianGaussianMixture, GaussianMixture
from gmmcore.mixture.search import strays


def test_an_overlapping_pair_is_fitted_to_the_end():
    x, _ = blobs([[0], [2.5]], [16_000, 4000], seed=1)
    model = GaussianMixture(2, random_state=0).fit(x)
    truth = np.log(0.8 * norm.pdf(x) + 0.2 * norm.pdf(x, 2.5)).mean()
    assert model.converged_
    assert model.score(x) >= truth
    assert model.weights_.min() == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("k", [2, 6])
def test_converged_means_that_more_steps_gain_nothing(family, k, seed):
    X = oracles.draw(3000, *oracles.random_mixture(4, 3, "full", seed), "full", seed)
    model = GaussianMixture(k, covariance_type=family, random_state=seed).fit(X)
    assert model.converged_
    before = model.score(X)
    with pytest.warns(gmmcore.ConvergenceWarning, match="Raise max_iter"):
        model.set_params(warm_start=True, algorithm="em", tol=0, max_iter=20).fit(X)
    assert model.score(X) - before < 2e-4


def test_acceleration_needs_fewer_steps_for_a_fit_as_likely(family):
    X = oracles.draw(5000, *oracles.random_mixture(3, 2, family), family)
    start = oracles.start(*oracles.random_mixture(3, 2, family, seed=3), family)
    fast, plain = (
        GaussianMixture(**start, algorithm=algorithm, tol=1e-8, max_iter=20_000).fit(X)
        for algorithm in ("accelerated", "em")
    )
    assert fast.n_iter_ < plain.n_iter_ / 3
    assert fast.score(X) > plain.score(X) - 1e-3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [2, 3])
def test_coincident_components_are_split(family, k, seed):
    X, y = blobs([[0, 0], [10, 10], [0, 20]][:k])
    model = GaussianMixture(k, covariance_type=family, init_params="random", random_state=seed)
    assert same_partition(model.fit_predict(X), y)


def test_identical_given_means_are_split(family):
    X, y = blobs([[0, 0], [12, 12]])
    _, means, covariances = oracles.maximization(X, np.full((len(X), 2), 0.5), family)
    start = oracles.start(np.full(2, 0.5), means, covariances, family)
    assert same_partition(GaussianMixture(**start).fit_predict(X), y)


@pytest.mark.parametrize("seed", range(3))
def test_many_groups_are_all_found(seed):
    centres = 7.0 * np.indices((7, 6)).reshape(2, -1).T
    X, _ = blobs(centres, np.random.default_rng(0).integers(60, 300, len(centres)))
    means = GaussianMixture(len(centres), random_state=seed).fit(X).means_
    assert oracles.squared_distances(centres, means).min(axis=1).max() < 0.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rare", [5, 20])
def test_small_far_groups_are_not_lost(family, rare, seed):
    X, y = blobs([[0, 0], [14, 0], [60, 60], [-50, 70]], [200_000, 100_000, rare, 15])
    model = GaussianMixture(4, covariance_type=family, random_state=seed)
    assert same_partition(model.fit_predict(X), y)


@pytest.mark.parametrize(("d", "size"), [(10, 3300), (20, 20_000), (64, 600), (128, 3300)])
def test_a_small_far_group_is_kept_however_many_columns(d, size):
    X, y = blobs(np.outer([0, 3, 7, -9], np.ones(d)), [size, size, size, 12])
    model = GaussianMixture(4, reg_covar=1e-6, random_state=0)
    assert same_partition(model.fit_predict(X), y)


def test_unsampled_rows_of_wide_data_are_no_strays(monkeypatch):
    X, y = blobs(np.outer([0, 3, 7], np.ones(256)), 3300)
    found, lowest_rows = [], strays.lowest_rows
    monkeypatch.setattr(
        strays, "lowest_rows", lambda *given: found.append(lowest_rows(*given)) or found[-1]
    )
    assert same_partition(GaussianMixture(3, random_state=0).fit_predict(X), y)
    assert len(found[0]) == 0


def test_sorted_and_periodic_rows_do_not_mislead_the_sample():
    X, y = blobs(12 * np.eye(5), 16_000)
    for order in (np.arange(len(X)), np.arange(len(X)).reshape(5, -1).T.ravel()):
        assert same_partition(GaussianMixture(5, random_state=0).fit_predict(X[order]), y[order])


def test_weights_act_like_repeats_and_row_order_is_irrelevant(family):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 3)), rng.integers(0, 4, 300)
    model = GaussianMixture(3, covariance_type=family, random_state=0)
    means = model.fit(X, sample_weight=weights).means_
    assert_allclose(model.fit(rng.permutation(X.repeat(weights, axis=0))).means_, means, atol=1e-6)


@pytest.mark.parametrize("n_init", [1, 5])
@pytest.mark.parametrize("family", ["full", "tied", "diag"])
def test_collapsing_onto_a_binary_column_gains_nothing(family, n_init):
    X, y = blobs([[0], [12]])
    X = np.c_[X, np.random.default_rng(1).integers(0, 2, len(X))]
    model = GaussianMixture(2, covariance_type=family, n_init=n_init, random_state=0)
    assert same_partition(model.fit_predict(X), y)


@pytest.mark.parametrize(("load", "least"), [(datasets.load_iris, 0.9), (datasets.load_wine, 0.85)])
@pytest.mark.parametrize("n_init", [1, 10])
def test_known_classes_are_recovered(load, least, n_init):
    X, y = load(return_X_y=True)
    labels = GaussianMixture(3, n_init=n_init, random_state=0).fit_predict(X)
    assert metrics.adjusted_rand_score(y, labels) > least


def test_means_init_alone_decides_the_start(family):
    X, y = blobs([[0, 0], [15, 0], [0, 200]], [20_000, 300, 6])
    centres = np.array([[0.0, 200], [0, 0], [15, 0]])
    model = GaussianMixture(3, covariance_type=family, means_init=centres, max_iter=0).fit(X)
    weights, _, covariances = oracles.maximization(X, np.eye(3)[(y + 1) % 3], family)
    assert_allclose(model.means_, centres)
    assert_allclose(model.weights_, weights, atol=1e-4)
    assert_allclose(model.covariances_, covariances, atol=0.05)


@pytest.mark.parametrize(
    "rename", [lambda y: y, lambda y: y + 1, lambda y: np.array(["a", "b"])[y]]
)
def test_labels_init_is_one_m_step(family, rename):
    X, y = blobs([[0, 0], [1, 1]], [100, 300])
    model = GaussianMixture(
        2, covariance_type=family, labels_init=rename(y), reg_covar=0, max_iter=0
    )
    wanted = oracles.maximization(X, np.eye(2)[y], family)
    for found, value in zip(oracles.parameters_of(model.fit(X)), wanted, strict=False):
        assert_allclose(found, value, atol=1e-12)


@pytest.mark.parametrize("init", ["auto", "kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("reg_covar", ["auto", 1e-6, 0])
def test_every_start_is_a_valid_model(init, family, reg_covar):
    X, _ = blobs([[0, 0], [10, 10]])
    arguments = {"covariance_type": family, "init_params": init, "reg_covar": reg_covar}
    model = GaussianMixture(2, **arguments, max_iter=0, random_state=0).fit(X)
    assert model.weights_.sum() == pytest.approx(1, abs=1e-12)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("noise", [False, True])
def test_three_groups_beside_a_binary_column(noise, seed):
    rng, (X, y) = np.random.default_rng(seed), blobs([[0, 0, 0], [8, 0, 8], [0, 8, 16]], 200)
    X = np.r_[X, rng.uniform(-30, 30, (30 * noise, 3))]
    labels = GaussianMixture(3, noise=noise, random_state=seed).fit_predict(
        np.c_[X, rng.integers(0, 2, len(X))]
    )
    assert metrics.adjusted_rand_score(y, labels[:600]) > 0.98


def test_three_identical_given_means_are_split(family):
    X, y = blobs([[0, 0, 0], [8, 0, 8], [0, 8, 16]], 200)
    model = GaussianMixture(3, covariance_type=family, means_init=np.zeros((3, 3)), random_state=0)
    assert same_partition(model.fit_predict(X), y)


BESIDE_GROUPS = {
    "noise": lambda rng, n: rng.normal(size=(n, 40)),
    "binary": lambda rng, n: rng.integers(0, 2, (n, 3)),
    "one-hot": lambda rng, n: np.eye(5)[rng.integers(0, 5, n)],
    "clipped": lambda rng, n: rng.normal(size=(n, 3)).clip(-1, 1),
    "zero-inflated": lambda rng, n: (rng.random((n, 2)) < 0.6) * rng.exponential(1, (n, 2)),
    "rare flags": lambda rng, n: rng.random((n, 10)) < 0.05,
}


@pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("others", BESIDE_GROUPS)
@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])
def test_columns_that_say_nothing_hide_no_groups(kind, others, rounded, seed):
    X, y = blobs([[0, 0], [40, 40], [80, 80]], 400, 3)
    X = np.c_[X.round() if rounded else X, BESIDE_GROUPS[others](np.random.default_rng(seed), 1200)]
    assert same_partition(kind(3, random_state=seed).fit_predict(X), y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("d", "size"), [(10, 400), (2, 200)])
def test_a_wide_group_is_not_taken_for_noise(d, size, seed):
    rng = np.random.default_rng(seed)
    X = np.r_[rng.normal(0, 1, (2000, d)), rng.normal(30, 5, (size, d))]
    model = GaussianMixture(2, noise=True, random_state=seed).fit(X)
    assert_allclose(np.sort(model.weights_) * len(X), [size, 2000], atol=20)


@pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "d", "rare"), [(50, 5, 25), (1000, 20, 20), (300, 30, 15)])
def test_a_group_that_one_column_sets_apart(family, n, d, rare, seed):
    X, y = np.random.default_rng(seed).normal(size=(n, d)), np.arange(n) < rare
    X[:, 0] += 15 * y
    assert same_partition(
        GaussianMixture(2, covariance_type=family, random_state=0).fit_predict(X), y
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_few_heavy_rows_do_not_take_a_component(seed):
    X, y = blobs([[0] * 5, [9, 0, 0, 0, 0]], 50)
    weights = np.ceil(np.random.default_rng(seed).lognormal(0, 1, 100))
    assert same_partition(GaussianMixture(2, random_state=0).fit_predict(X, None, weights), y)


def test_a_warm_start_on_far_narrower_data_gets_a_new_ridge():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = GaussianMixture(1, warm_start=True).fit(X * 1e4).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), atol=1e-5)


def test_minus_one_is_a_class_among_exactly_k_labels():
    X, y = blobs(8 * np.eye(3))
    model = GaussianMixture(3, labels_init=y - 1, max_iter=0).fit(X)
    assert_allclose(model.means_, [X[y == c].mean(axis=0) for c in range(3)])


def test_a_component_that_starts_without_weight_is_used():
    X, y = blobs(8 * np.eye(3), [300, 200, 100])
    model = GaussianMixture(3, weights_init=[0.5, 0.5, 0], random_state=0)
    assert same_partition(model.fit_predict(X), y)
