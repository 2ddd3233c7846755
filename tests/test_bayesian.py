import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture

from gmmcore import BayesianGaussianMixture

X = oracles.draw(1500, *oracles.random_mixture(3, 3, "full", separation=6), "full")
PRIOR_TYPES = ["dirichlet_process", "dirichlet_distribution"]
COVARIANCE_PRIORS = {
    "full": 2 * np.eye(3),
    "tied": np.eye(3),
    "diag": [1, 2, 3.0],
    "spherical": 2.0,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prior_type", PRIOR_TYPES)
@pytest.mark.parametrize(
    ("init", "max_iter", "priors"), [("random", 7, True), ("kmeans", 300, False)]
)
def test_equal_to_scikit_learn_step_for_step(family, prior_type, init, max_iter, priors):
    shared = {
        "n_components": 5,
        "covariance_type": family,
        "weight_concentration_prior_type": prior_type,
        "init_params": init,
        "max_iter": max_iter,
        "reg_covar": 1e-5,
        "random_state": 0,
    }
    if priors:
        shared |= {
            "weight_concentration_prior": 0.01,
            "mean_precision_prior": 0.3,
            "mean_prior": [1, 0, -1],
            "degrees_of_freedom_prior": 7,
            "covariance_prior": COVARIANCE_PRIORS[family],
        }
    ours = BayesianGaussianMixture(**shared).fit(X)
    theirs = mixture.BayesianGaussianMixture(**shared).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        wanted = np.squeeze(getattr(theirs, name))  # its bound for "tied" has a stray axis
        assert np.shape(getattr(ours, name)) == wanted.shape, name
        assert_allclose(getattr(ours, name), wanted, 1e-7, 1e-8, err_msg=name)
    for other in (theirs, ours.to_sklearn(), BayesianGaussianMixture.from_sklearn(theirs)):
        assert_allclose(other.score_samples(X), ours.score_samples(X), 1e-8)
        assert_allclose(other.predict_proba(X), ours.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("scale", [1e-8, 1])
def test_spare_components_fade_in_any_units(scale):
    data = oracles.blobs([[0, 0], [10, 10]], 600)[0] * scale
    model = BayesianGaussianMixture(6, random_state=0).fit(data)
    assert (model.weights_ > 0.01).sum() == 2
    assert np.diff(model.lower_bounds_).min() > -1e-6


def test_weights_equal_repeated_rows(family):
    weights, labels = np.arange(len(X)) % 3, np.arange(len(X)) % 2 * (X[:, 0] > 0)
    shared = {"n_components": 2, "covariance_type": family, "reg_covar": 1e-6}
    weighted = BayesianGaussianMixture(**shared, labels_init=labels).fit(X, sample_weight=weights)
    repeated = BayesianGaussianMixture(**shared, labels_init=labels.repeat(weights))
    assert_allclose(weighted.lower_bounds_, repeated.fit(X.repeat(weights, axis=0)).lower_bounds_)


@pytest.mark.parametrize("prior_type", PRIOR_TYPES)
def test_renumbering_changes_no_probability(prior_type):
    model = BayesianGaussianMixture(3, weight_concentration_prior_type=prior_type, random_state=0)
    before, reference = model.fit(X).predict_proba(X), model.marginal([0, 1, 2])
    reference.means_, reference.covariances_ = reference.means_[::-1], reference.covariances_[::-1]
    assert_allclose(model.align_to(reference).predict_proba(X), before[:, ::-1])
    if prior_type == "dirichlet_process":
        with pytest.raises(ValueError, match="renumbered"):
            model.to_sklearn()
    else:
        assert_allclose(model.to_sklearn().predict_proba(X), before[:, ::-1], atol=1e-12)


@pytest.mark.parametrize("name", ["noise", "fixed", "missing"])
def test_what_it_lacks_is_refused_by_name(name):
    with pytest.raises(TypeError, match=name):
        BayesianGaussianMixture(**{name: True})
