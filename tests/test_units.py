"""Units, offsets and precision do not change the answer."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, same_partition

from gmmcore import GaussianMixture

FAMILIES = st.sampled_from(["full", "tied", "diag", "spherical"])
STARTS = st.sampled_from(["auto", "kmeans", "k-means++", "random_from_data"])


def variances(model):
    matrices = oracles.dense(model.covariances_, model.covariance_type, *model.means_.shape)
    return np.einsum("kii->ki", matrices)


@given(
    FAMILIES,
    STARTS,
    st.lists(st.integers(-9, 9), min_size=3, max_size=3),
    st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3),
    st.integers(0, 100),
)
def test_rescaling_and_shifting_columns(family, init, powers, shifts, seed):
    X = oracles.draw(800, *oracles.random_mixture(3, 3, "full", seed, separation=8), "full")
    scales = 10.0 ** np.array(powers[:1] if family == "spherical" else powers)
    moved = (X + shifts) * scales
    plain, other = (
        GaussianMixture(3, covariance_type=family, init_params=init, random_state=seed).fit(data)
        for data in (X, moved)
    )
    assert_array_equal(plain.predict(X), other.predict(moved))
    assert_allclose(other.means_ / scales - shifts, plain.means_, atol=1e-4)
    assert_allclose(variances(other) / scales**2, variances(plain), rtol=1e-3)


@pytest.mark.parametrize(
    ("gap", "scale", "offset", "dtype"),
    [
        (12, 1e-6, 0, "float64"),
        (12, 60, 1.7e9, "float64"),
        (1.7e9, 1, 0, "float64"),
        (12, 1, 1000, "float32"),
        (1e4, 1, 0, "float32"),
        (12, 1e-18, 0, "float32"),
        (12, 1e25, 0, "float32"),
    ],
)
def test_variances_are_those_of_the_true_groups(family, gap, scale, offset, dtype):
    X, y = blobs([[0, 0], [gap, gap]], 2000)
    X = (X * scale + offset).astype(dtype)
    model = GaussianMixture(2, covariance_type=family, random_state=0).fit(X)
    labels = model.predict(X)
    assert same_partition(labels, y)
    wanted = oracles.maximization(X, np.eye(2)[labels], family)[2]
    assert_allclose(model.covariances_, wanted, rtol=1e-4, atol=1e-5 * scale**2)


def test_a_narrow_group_beside_a_wide_one_keeps_its_variance():
    X = np.r_[blobs([[0]], 500, 1e-4)[0], blobs([[1e5]], 500, 1e4)[0]]
    model = GaussianMixture(2, random_state=0).fit(X)
    assert_allclose(np.sort(model.covariances_.ravel()), [X[:500].var(), X[500:].var()], rtol=1e-4)


def test_a_million_float32_rows_add_up_accurately(family):
    X = blobs([[100, -7]], 1_000_000)[0].astype(np.float32)
    model = GaussianMixture(covariance_type=family).fit(X)
    _, means, covariances = oracles.maximization(X, np.ones((len(X), 1)), family)
    assert_allclose(model.means_, means, rtol=1e-8)
    assert_allclose(model.covariances_, covariances, atol=1e-5)


@pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")
def test_collinear_float32_columns(family):
    X, y = blobs([[0, 0], [12, 12]], 5000)
    X = np.c_[X, X.sum(axis=1), 3 * X[:, 0]].astype(np.float32)
    model = GaussianMixture(2, covariance_type=family, random_state=0).fit(X)
    assert model.converged_
    assert same_partition(model.predict(X), y)
    wanted = oracles.expectation(X, *oracles.parameters_of(model))[0]
    assert_allclose(model.score_samples(X), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("factor", [1e-60, 1e-3, 1e45])
def test_the_scale_of_the_weights_is_irrelevant(factor):
    X = blobs([[0, 0], [4, 4]], 6000)[0].astype(np.float32)
    weights = np.random.default_rng(0).random(len(X))
    plain, scaled = (
        GaussianMixture(2, random_state=0).fit(X, sample_weight=w)
        for w in (weights, weights * factor)
    )
    assert_allclose(scaled.means_, plain.means_, atol=1e-3)


def test_a_numeric_ridge_is_added_as_it_is():
    X, _ = blobs([[0, 0]], spread=1e-3)
    model = GaussianMixture(covariance_type="diag", reg_covar=0.5).fit(X)
    assert_allclose(model.covariances_[0], X.var(axis=0) + 0.5)
