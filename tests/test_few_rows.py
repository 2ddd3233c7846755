"""Covariances that their rows cannot support are shrunk, and collapse earns nothing."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import blobs, same_partition
from sklearn.metrics import adjusted_rand_score

from gmmcore import DegenerateDataWarning, GaussianMixture, select_mixture

mostly_shrunk = pytest.mark.filterwarnings("ignore:.*mostly shrinkage")


def far_groups(sizes, spreads, d=5):
    """Groups with correlated columns, so far apart that no row is shared."""
    X, y = blobs(np.zeros((len(sizes), d)), sizes)
    return X.cumsum(axis=1) * np.take(spreads, y)[:, None] + 300 * np.eye(d)[y], y


def fitted_covariances(X, y, family, **arguments):
    """As matrices, in the order of the groups."""
    k = y.max() + 1
    model = GaussianMixture(k, covariance_type=family, random_state=0, **arguments)
    labels = model.fit_predict(X)
    assert same_partition(y, labels)
    order = labels[np.searchsorted(y, range(k))]
    return oracles.dense(model.covariances_, family, k, X.shape[1])[order]


def likeliest_covariances(X, y, family):
    _, means, covariances = oracles.maximization(X, np.eye(y.max() + 1)[y], family)
    return oracles.dense(covariances, family, *means.shape)


def least_bic(X, ks, family):
    models = (GaussianMixture(k, covariance_type=family, random_state=0).fit(X) for k in ks)
    return min(models, key=lambda model: model.bic(X)).n_components


@mostly_shrunk
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("sizes", "d"), [([45, 30, 20, 25], 50), ([30, 18], 130)])
def test_groups_with_fewer_rows_than_columns(family, sizes, d, seed):
    X, y = blobs(1.5 * np.random.default_rng(9).normal(size=(len(sizes), d)), sizes, seed=seed)
    model = GaussianMixture(len(sizes), covariance_type=family, random_state=seed)
    assert same_partition(y, model.fit_predict(X))


@pytest.mark.parametrize("family", ["full", "tied"])
def test_the_warning_for_wide_data_names_the_cure(family):
    X, _ = blobs(20 * np.eye(2, 50), 15)
    with pytest.warns(DegenerateDataWarning, match="50 columns.*covariance_type='diag'"):
        GaussianMixture(2, covariance_type=family, random_state=0).fit(X)


@mostly_shrunk
@pytest.mark.parametrize("size", [30, 60, 120])
def test_fresh_rows_are_labelled_like_the_training_rows(size):
    """Rows number from half the columns to twice as many, in the average group."""
    mixture = oracles.random_mixture(3, 60, "full", separation=8)
    X = oracles.draw(3 * size + 600, *mixture, "full")
    truth, score = oracles.joint(X, *mixture, "full").argmax(axis=1), {}
    for family in ("diag", "full"):
        model = GaussianMixture(3, covariance_type=family, random_state=0).fit(X[600:])
        assert adjusted_rand_score(truth, model.predict(X)) > 0.95
        score[family] = model.score(X[:600])
    assert score["full"] > score["diag"] - 0.1 * 60  # maximum likelihood loses far more


@pytest.mark.parametrize("narrow", [1, 1e-2, 1e-4])
def test_enough_rows_give_maximum_likelihood_however_narrow(family, narrow):
    X, y = far_groups([150, 100, 40], [1, 2, narrow])
    wanted = likeliest_covariances(X, y, family)
    assert_allclose(fitted_covariances(X, y, family), wanted, 1e-3)


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("full", [120, 80, 4]),
        ("full", [120, 80, 11]),
        ("full", [18, 14, 7]),
        ("diag", [120, 80, 3]),
        ("spherical", [120, 80, 3]),
    ],
)
def test_a_small_group_is_topped_up_with_the_pooled_covariance(family, sizes):
    X, y = far_groups(sizes, [1, 2, 0.5])
    own, (n, d), counts = likeliest_covariances(X, y, family), X.shape, np.array(sizes)
    enough = 2 * (d + 1 if family == "full" else 2)
    pooled = np.tensordot(counts, own, 1) / (n - len(sizes))
    pooled *= np.where(np.eye(d), 1, min(1, n / (4 * enough)))
    share = np.minimum(counts / enough, 1)[:, None, None]
    assert_allclose(fitted_covariances(X, y, family), share * own + (1 - share) * pooled, 1e-4)


def test_a_numeric_reg_covar_does_not_shrink(family):
    X, y = far_groups([120, 80, 3], [1, 2, 0.5])
    wanted = likeliest_covariances(X, y, family) + 0.01 * np.eye(5)
    assert_allclose(fitted_covariances(X, y, family, reg_covar=0.01), wanted, 1e-6)


@mostly_shrunk
def test_a_bic_loop_on_few_rows_stops_at_the_groups(family):
    X, _ = blobs(0.1 * np.eye(2, 8), [70, 90], 0.01)
    assert least_bic(X, [1, 2, 3, 5, 10, 20, 40], family) == 2


@pytest.mark.parametrize(("step", "d"), [(1, 1), (0.1, 1), (5, 2)])
def test_a_bic_loop_on_rounded_values_finds_one_normal(step, d):
    X = step * np.rint(blobs([[20] * d], 1200, 1.5)[0])
    assert least_bic(X, range(1, 9), "full") == 1


@pytest.mark.parametrize("kind", ["plain", "few rows", "rounded"])
def test_one_model_has_one_bic(family, kind):
    X, _ = blobs(6 * np.eye(2, 6), [60, 5] if kind == "few rows" else 200)
    X = np.rint(X / 2) if kind == "rounded" else X
    found = select_mixture(X, [2, 3], family, random_state=0)
    model, row = found.best, found.table[0]
    log_likelihood = oracles.expectation(X, *oracles.parameters_of(model))[0].sum()
    wanted = row["n_parameters"] * np.log(len(X)) - 2 * log_likelihood
    assert (model.bic(X), row["bic"]) == pytest.approx((wanted, wanted), rel=1e-9)
    for summary in (model.summary(), model.summary(X)):
        assert f"BIC {wanted:,.1f}" in summary.notes


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_dozen_rows_of_one_normal_select_one_component(d):
    tables = np.random.default_rng(d).normal(size=(5, 12, d))
    assert [select_mixture(X, random_state=0).best.n_components for X in tables] == [1] * 5


@pytest.mark.parametrize("zeros", [500, 2500, 20_000])
def test_a_pile_of_zeros_widens_no_other_group(zeros):
    x, y = blobs([[10], [16]])
    model = GaussianMixture(3, random_state=0)
    with pytest.warns(DegenerateDataWarning, match="copies of one row"):
        model.fit(np.r_[x, np.zeros((zeros, 1))])
    deviations = np.sqrt(model.covariances_.ravel()[model.means_.ravel().argsort()])
    assert_allclose(deviations[1:], [x[y == 0].std(), x[y == 1].std()], rtol=0.05)


@pytest.mark.parametrize(("n", "share"), [(100, 0.2), (200, 0.3), (400, 0.3)])
def test_gaps_do_not_let_a_covariance_collapse(n, share):
    X, _ = blobs(np.zeros((1, 30)), n + 1000)
    model = GaussianMixture(missing="marginalize").fit(oracles.with_gaps(X[:n], share))
    assert model.score(X[n:]) > -15 * np.log(2 * np.pi * np.e) - 4


@pytest.mark.parametrize("seed", range(3))
def test_heavy_rows_are_no_groups(seed):
    X, y = blobs(8 * np.eye(3, 4), 200, seed=seed)
    weights = np.random.default_rng(seed).lognormal(0, 1.5, len(X))
    model = GaussianMixture(3, random_state=0).fit(X, sample_weight=weights)
    assert same_partition(model.predict(X), y)


def test_two_short_groups_are_not_merged_into_one_with_enough_rows():
    mixture = oracles.random_mixture(3, 60, "full", separation=8)
    X = oracles.draw(870, *mixture, "full")
    truth = oracles.joint(X, *mixture, "full").argmax(axis=1)
    assert same_partition(GaussianMixture(3, random_state=0).fit(X[600:]).predict(X), truth)
