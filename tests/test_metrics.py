import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from oracles import blobs, squared_distances
from sklearn import metrics as theirs

from gmmcore import align_labels, metrics

X, Y = blobs([[0, 0, 0], [3, 0, 0], [0, 3, 1]], [700, 500, 1])
RENAMINGS = [
    lambda y: y,
    lambda y: (100 * y - 100).astype(np.int8),
    lambda y: y * 10**15,
    lambda y: np.array(["b", "a", "ccc"])[y],
    lambda y: pd.Series(y).map({0: "x", 1: "y", 2: "z"}),
]


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@given(
    st.lists(
        st.tuples(st.integers(-2, 3), st.sampled_from([0, 7, 10**12])), min_size=1, max_size=40
    )
)
def test_agreement_equals_scikit_learn(pairs):
    a, b = zip(*pairs, strict=True)
    assert metrics.adjusted_rand_score(a, b) == pytest.approx(theirs.adjusted_rand_score(a, b))
    for mean in ("min", "geometric", "arithmetic", "max"):
        wanted = theirs.normalized_mutual_info_score(a, b, average_method=mean)
        assert metrics.normalized_mutual_info_score(a, b, average_method=mean) == pytest.approx(
            wanted, abs=1e-12
        )


def test_rand_index_of_many_rows_is_exact():
    a, b = np.arange(400_000) % 2, np.arange(400_000) % 4
    both, in_a, pairs = 4 * math.comb(100_000, 2), 2 * math.comb(200_000, 2), math.comb(400_000, 2)
    chance = Fraction(in_a * both, pairs)
    assert metrics.adjusted_rand_score(a, b) == float(
        (both - chance) / (Fraction(in_a + both, 2) - chance)
    )


@pytest.mark.parametrize("rename", RENAMINGS)
@pytest.mark.parametrize(
    "name", ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]
)
def test_scores_equal_scikit_learn_in_any_units(name, rename):
    wanted = getattr(theirs, name)(X, Y)
    for data in (X, X * 1e-12, X + 1e8, (X + 100).astype(np.float32)):
        assert getattr(metrics, name)(data, rename(Y)) == pytest.approx(wanted, rel=1e-5)


def test_a_sampled_silhouette_takes_scikit_learns_rows():
    found, wanted = (
        m.silhouette_score(X, Y, sample_size=200, random_state=0) for m in (metrics, theirs)
    )
    assert found == pytest.approx(wanted)


def test_membership_scores():
    shares = np.array([[1, 0], [0.5, 0.5], [0.2, 0.8]])
    assert metrics.partition_coefficient(shares) == pytest.approx((1 + 0.5 + 0.68) / 3)
    entropy = math.log(2) - 0.2 * math.log(0.2) - 0.8 * math.log(0.8)
    assert metrics.partition_entropy(shares) == pytest.approx(entropy / 3)
    rows = np.array([[0.0], [2], [5]])
    centres = (shares**2).T @ rows / (shares**2).sum(axis=0)[:, None]
    wanted = (shares**2 * squared_distances(rows, centres)).sum() / 3 / np.ptp(centres) ** 2
    assert metrics.xie_beni_index(rows, shares, centres) == pytest.approx(wanted)
    assert metrics.xie_beni_index(rows, shares) == pytest.approx(wanted)


@pytest.mark.parametrize("name", ["silhouette_score", "davies_bouldin_score", "dunn_index"])
def test_bad_input_is_named(name):
    score, spoilt = getattr(metrics, name), X.copy()
    spoilt[9, 1] = np.nan
    for data, labels, message in [
        (X, Y * 0, "Number of labels is 1"),
        (X, Y[1:], "has 1200, expected 1201"),
        (X, np.where(Y, Y, np.nan), "missing values"),
        (spoilt, Y, "NaN at row 9, column 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            score(data, labels)


@pytest.mark.parametrize(
    ("labels", "reference", "wanted"),
    [
        ([1, 1, 0, 0, -1, 2], [0, 0, 5, 5, 5, -1], [0, 0, 5, 5, -1, 6]),
        ([0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0, 0]),  # not greedy
        ([3, 3, 4], [7, 8, 9], [7, 7, 9]),
        ([0, 0, 1, -1], ["b", "b", "a", "a"], ["b", "b", "a", -1]),
    ],
)
def test_align_labels(labels, reference, wanted):
    assert_array_equal(align_labels(labels, reference), np.array(wanted, dtype=object))
