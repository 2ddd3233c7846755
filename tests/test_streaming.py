"""`partial_fit`."""

import pickle

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmmcore import GaussianMixture


def feed(model, X, size, weights=None):
    for start in range(0, len(X), size):
        place = slice(start, start + size)
        model.partial_fit(X[place], sample_weight=None if weights is None else weights[place])
    return model


@pytest.mark.parametrize("size", [40, 5000])
@pytest.mark.parametrize("separation", [3, 10])
def test_one_pass_is_nearly_as_good_as_the_batch_fit(family, size, separation):
    X = oracles.draw(40_000, *oracles.random_mixture(5, 4, family, 0, separation), family)
    whole, online = (GaussianMixture(5, covariance_type=family, random_state=0) for _ in "ab")
    assert feed(online, X, size).score(X) > whole.fit(X).score(X) - 0.01
    assert len(pickle.dumps(online)) < 16_000 * (4 + 2) * 8 + 10_000


@pytest.mark.parametrize("fixed", [(), "weights"])
def test_batches_count_by_their_weight(family, fixed):
    X, y = oracles.blobs([[1e9, 0], [1e9 + 10, 3], [1e9 - 4, 8]], 4000)
    weights = np.array([1.0, 30.0, 0.2])[y]
    model = feed(GaussianMixture(covariance_type=family, fixed=fixed), X, 700, weights)
    _, means, covariances = oracles.maximization(X, weights[:, None], family)
    assert_allclose(model.means_, means, atol=1e-5, rtol=0)
    assert_allclose(model.covariances_, covariances, rtol=1e-5)
    assert model.weight_seen_ == pytest.approx(weights.sum())


def test_forgetting_follows_drift():
    old, new = (oracles.blobs([[x, 0], [x + 20, 0]], 10_000)[0] for x in (0, 3))
    stream = np.r_[tuple(np.random.default_rng(0).permutation(part) for part in (old, new))]
    for forgetting, wanted in ((0, 1.5), (0.2, 3)):
        model = feed(GaussianMixture(2, forgetting=forgetting, random_state=0), stream, 500)
        assert_allclose(np.sort(model.means_[:, 0]), [wanted, wanted + 20], atol=0.1)


def test_it_continues_from_a_fit_and_from_a_pickle():
    X = np.random.default_rng(0).permutation(oracles.blobs([[0, 0], [15, 15]], 1000)[0])
    model = GaussianMixture(2, random_state=0).fit(X[:500])
    ridge, twin = model.reg_covar_, pickle.loads(pickle.dumps(model))
    assert_array_equal(feed(model, X[500:], 1).means_, feed(twin, X[500:], 1).means_)
    assert_array_equal(model.reg_covar_, ridge)
    shares = model.predict_proba(X)
    assert_allclose(model.covariances_, oracles.maximization(X, shares, "full")[2], atol=1e-5)


def test_components_keep_their_numbers_while_the_stream_is_young():
    centres = 20.0 * np.eye(4)
    X = np.random.default_rng(0).permutation(oracles.blobs(centres, 3000)[0])
    model = GaussianMixture(4, random_state=0).partial_fit(X[:100])
    first = model.predict(centres)
    assert_array_equal(feed(model, X[100:], 100).predict(centres), first)


def test_empty_weightless_and_bad_batches_change_nothing():
    X = oracles.blobs([[0, 0], [9, 9]], 100)[0]
    model = GaussianMixture(2, random_state=0).partial_fit(X)
    before = pickle.dumps(model)
    model.partial_fit(X[:0]).partial_fit(X, sample_weight=np.zeros(200))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan)
    assert pickle.dumps(model) == before


def test_gaps_stream_too_and_noise_is_refused():
    X = np.random.default_rng(0).permutation(oracles.blobs([[0, 0], [9, 9]], 6000)[0])
    model = feed(
        GaussianMixture(2, missing="marginalize", random_state=0), oracles.with_gaps(X), 500
    )
    assert_allclose(np.sort(model.means_, axis=0), [[0, 0], [9, 9]], atol=0.06)
    with pytest.raises(ValueError, match="noise"):
        GaussianMixture(noise=True).partial_fit(X)


def test_a_poor_first_batch_does_not_set_the_ridge():
    X, y = oracles.blobs([[0, 0], [0, 1e-4]], 300, 1e-5)
    model = GaussianMixture(2, random_state=0).partial_fit(X[:10] * [1, 0]).partial_fit(X)
    assert model.reg_covar_.max() < 1e-3 * 1e-5**2
    assert oracles.same_partition(model.predict(X), y)


def test_fixed_parts_hold_while_the_stream_is_young():
    X = np.random.default_rng(0).permutation(oracles.blobs(9 * np.eye(3), 300)[0])
    model = GaussianMixture(3, fixed="means", random_state=0).partial_fit(X[:100])
    means = model.means_.copy()
    assert_array_equal(model.partial_fit(X).means_, means)
