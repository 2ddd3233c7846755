"""Data that cannot support its mixture still gives a valid model."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import blobs, same_partition

from gmmcore import DegenerateDataWarning, GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::gmmcore.DegenerateDataWarning")

RNG = np.random.default_rng(0)
PAIR, GROUPS = blobs([[100, 100], [112, 112]], 200)
AWKWARD = {
    "two distinct rows": np.repeat([[100.0, 200], [110, 190]], 50, axis=0),
    "one distinct row": np.full((30, 3), 7.0),
    "constant columns": np.c_[PAIR, np.full(400, 1.7e18), np.zeros(400)],
    "collinear": np.c_[PAIR, PAIR @ [[1, 2], [3, 0]]],
    "one-hot": 5 + np.c_[np.eye(6)[RNG.integers(0, 6, 150)], np.eye(5)[RNG.integers(0, 5, 150)]],
    "fewer rows than columns": 9 + RNG.normal(size=(8, 40)),
    "as many rows as components": 9 + RNG.normal(size=(4, 2)),
    "fill values": np.where(RNG.random((400, 2)) < 0.03, 1e9, PAIR),
    "one filled row": np.r_[PAIR, [[1e9, 1e9]]],
}


def assert_valid(model, X):
    assert model.converged_
    assert model.weights_.sum() == pytest.approx(1, abs=1e-12)
    assert model.weights_.min() > 0
    np.linalg.cholesky(
        oracles.dense(model.covariances_, model.covariance_type, *model.means_.shape)
    )
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-6)
    assert np.isfinite(model.score_samples(X)).all()
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    margin = 0.01 * (high - low).max()
    assert (low - margin <= model.means_).all()
    assert (model.means_ <= high + margin).all()


@pytest.mark.parametrize("init", ["auto", "kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, family, init):
    model = GaussianMixture(4, covariance_type=family, init_params=init, random_state=0)
    assert_valid(model.fit(AWKWARD[name]), AWKWARD[name])


@given(
    st.sampled_from(["full", "tied", "diag", "spherical"]),
    st.sampled_from(["float32", "float64"]),
    st.integers(1, 2500),
    st.integers(1, 6),
    st.integers(1, 6),
    st.integers(1, 5),
)
def test_any_table_of_few_values(family, dtype, n, d, k, levels):
    X = (3 + np.random.default_rng(n).integers(0, levels, (n, d))).astype(dtype)
    assert_valid(GaussianMixture(min(k, n), covariance_type=family, random_state=0).fit(X), X)


@pytest.mark.parametrize("algorithm", ["accelerated", "em"])
@pytest.mark.parametrize("means", [[[100, 100], [1e6, 1e6]], [[-1e9, 0], [-2e9, 5]]])
def test_a_component_that_empties_comes_back(family, means, algorithm):
    model = GaussianMixture(2, covariance_type=family, means_init=means, algorithm=algorithm)
    assert_valid(model.fit(PAIR), PAIR)
    assert algorithm == "em" or same_partition(model.predict(PAIR), GROUPS)


@pytest.mark.parametrize("scale", [1e-9, 1])
def test_a_constant_column_changes_no_cluster(family, scale):
    X = np.c_[PAIR * scale, np.full(400, 2024)]
    model = GaussianMixture(2, covariance_type=family, random_state=0)
    assert same_partition(model.fit_predict(X), GROUPS)


@pytest.mark.parametrize("family", ["full", "diag", "tied", "spherical"])
def test_fill_values_get_a_component_of_their_own(family):
    X, y = np.r_[PAIR, np.full((9, 2), 1e9)], np.r_[GROUPS, np.full(9, 2)]
    model = GaussianMixture(3, covariance_type=family, random_state=0)
    assert same_partition(model.fit_predict(X), y)


def test_one_warning_names_the_column_and_the_component():
    X = np.r_[PAIR, np.full((9, 2), -5.0)]
    frame = pd.DataFrame(X, columns=["age", "spend"]).assign(year=2024)
    with pytest.warns(DegenerateDataWarning) as caught:
        model = GaussianMixture(3, random_state=0).fit(frame)
    (warning,) = caught
    assert "constant in column 'year'" in str(warning.message)
    assert f"component {model.predict(frame)[-1]} has" in str(warning.message)
    assert warning.filename == __file__


def test_without_a_ridge_the_error_gives_the_cure():
    X = np.c_[PAIR, np.zeros(400)]
    model = GaussianMixture(2, reg_covar=0, warm_start=True, random_state=0)
    with pytest.raises(ValueError, match=r"Component 0 has no spread.*reg_covar='auto'"):
        model.fit(X)
    assert_valid(model.set_params(reg_covar="auto").fit(X), X)
