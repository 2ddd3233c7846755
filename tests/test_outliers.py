import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmmcore import GaussianMixture, MixtureOutlierDetector

X = oracles.blobs([[0, 0], [10, 0]], 1000)[0]


def test_the_least_dense_rows_are_flagged(family):
    detector = MixtureOutlierDetector(2, 0.03, covariance_type=family, random_state=0)
    flags = detector.fit_predict(X)
    scores = GaussianMixture(2, covariance_type=family, random_state=0).fit(X).score_samples(X)
    assert_array_equal(np.flatnonzero(flags == -1), np.sort(scores.argsort()[:60]))
    assert_allclose(detector.decision_function(X), scores - detector.offset_)
    assert_array_equal(detector.predict([[5, 0], [10, 0]]), [-1, 1])


def test_weights_equal_repeated_rows():
    weights = np.arange(len(X)) % 4
    weighted = MixtureOutlierDetector(2, random_state=0).fit(X, sample_weight=weights)
    repeated = MixtureOutlierDetector(2, random_state=0).fit(X.repeat(weights, axis=0))
    assert weighted.offset_ == pytest.approx(repeated.offset_)


def test_with_noise_far_rows_still_rank_by_distance():
    scattered = np.random.default_rng(0).uniform(50, 900, (200, 2))
    detector = MixtureOutlierDetector(2, noise=True, random_state=0).fit(np.r_[X, scattered])
    assert (detector.predict(scattered) == -1).sum() == 110


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_gap_does_not_make_a_row_look_unusual(scale):
    data = oracles.with_gaps(X * scale, 0.1)
    flags = MixtureOutlierDetector(2, missing="marginalize", random_state=0).fit_predict(data)
    assert 0.005 < (flags[np.isnan(data).any(axis=1)] == -1).mean() < 0.07
