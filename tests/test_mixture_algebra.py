"""Marginals, conditionals, regression, distances and alignment."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gmmcore import GaussianMixture

NAMES = list("abcde")


@pytest.fixture
def model(family):
    model = GaussianMixture.from_parameters(*oracles.random_mixture(3, 5, family), family)
    model.feature_names_in_ = np.array(NAMES, dtype=object)
    return model


X = np.random.default_rng(0).normal(size=(40, 5))
KNOWN = np.where([True, False, False, True, False], X, np.nan)


def test_a_marginal_is_the_density_with_the_rest_missing(model):
    marginal = model.marginal(["d", 0])
    assert list(marginal.feature_names_in_) == ["d", "a"]
    table = oracles.completion(KNOWN, *oracles.parameters_of(model))[0]
    assert_allclose(marginal.score_samples(X[:, [3, 0]]), np.log(np.exp(table).sum(axis=1)))


def test_a_conditional_is_the_joint_over_the_marginal(model):
    rows = X.copy()
    rows[:, [3, 0]] = 0.7, -1.2
    conditional = model.conditional([-2, "a"], [0.7, -1.2])
    assert list(conditional.feature_names_in_) == ["b", "c", "e"]
    wanted = model.score_samples(rows) - model.marginal([3, 0]).score([[0.7, -1.2]])
    assert_allclose(conditional.score_samples(rows[:, [1, 2, 4]]), wanted)


@pytest.mark.parametrize("missing", ["error", "marginalize"])
def test_regression(model, missing):
    known = KNOWN.copy()
    if missing == "marginalize":
        known[::3, 0] = np.nan
    table, filled, spreads = oracles.completion(known, *oracles.parameters_of(model))
    shares, rest = softmax(table, axis=1), [1, 2, 4]
    means = np.einsum("nk,nkd->nd", shares, filled)
    gaps = filled - means[:, None]
    covariances = np.einsum("nk,nkij->nij", shares, spreads + gaps[..., None] * gaps[:, :, None])
    frame = pd.DataFrame(known, columns=NAMES)[["d", "a"]]
    found = model.set_params(missing=missing).regress(["d", "a"], frame, return_covariance=True)
    assert_allclose(found[0], means[:, rest], atol=1e-12)
    assert_allclose(found[1], covariances[:, rest][:, :, rest], atol=1e-12)
    assert_array_equal(model.regress([3, 0], frame), found[0])


def test_mahalanobis(model):
    inverses = np.linalg.inv(oracles.dense(model.covariances_, model.covariance_type, 3, 5))
    gaps = X[:, None] - model.means_
    assert_allclose(model.mahalanobis(X) ** 2, np.einsum("nki,kij,nkj->nk", gaps, inverses, gaps))


def test_misuse_is_named(model):
    for columns in (["z"], [5], [0, "a"], [], [True, False]):
        with pytest.raises(ValueError, match="columns"):
            model.marginal(columns)
    with pytest.raises(ValueError, match="fewer than all"):
        model.conditional(NAMES, X[0])
    with pytest.raises(ValueError, match="same order"):
        model.regress(["a", "b"], pd.DataFrame(X[:, :2], columns=["b", "a"]))
    with pytest.raises(ValueError, match="NaN"):
        model.regress([0], [[np.nan]])
    noisy = GaussianMixture(noise=True).fit(X)
    assert noisy.marginal([1]).predict([[99.0]]) == -1
    with pytest.raises(ValueError, match="noise"):
        noisy.regress([0], X[:, :1])


def mixture_at(places, family="spherical"):
    k = len(places)
    covariances = oracles.restrict(np.tile(np.eye(2), (k, 1, 1)), np.ones(k), family)
    means = np.c_[places, np.zeros(k)]
    return GaussianMixture.from_parameters(
        np.arange(1, k + 1) / (k * (k + 1) / 2), means, covariances, family
    )


@pytest.mark.parametrize(
    ("places", "wanted"),
    [
        ([21, 31, 1, 11], [1, 11, 21, 31]),
        ([99, 21, 31, 1, 11], [1, 11, 21, 31, 99]),
        ([31, 21, 1], [1, 31, 21]),
        ([11, 21, 31, 99], [99, 11, 21, 31]),
    ],
)
def test_align_to(places, wanted, family):
    model = mixture_at(places, family)
    score = model.score(X[:, :2])
    assert_array_equal(model.align_to(mixture_at([0, 10, 20, 30])).means_[:, 0], wanted)
    assert model.score(X[:, :2]) == pytest.approx(score)


def test_align_to_tells_components_apart_by_shape():
    crossed = np.array([[[1, 0.9], [0.9, 1]], [[1, -0.9], [-0.9, 1]]])
    old, new = (
        GaussianMixture.from_parameters([0.5] * 2, np.zeros((2, 2)), c)
        for c in (crossed, crossed[::-1])
    )
    assert_array_equal(new.align_to(old).covariances_, crossed)


def test_conditioning_values_go_by_name_and_may_be_missing(model):
    wanted = model.marginal(list("bcde")).conditional("b", [2.0]).means_
    values = pd.Series({"b": 2.0, "a": np.nan})
    assert_allclose(
        model.set_params(missing="marginalize").conditional(["a", "b"], values).means_, wanted
    )
