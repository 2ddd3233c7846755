"""Matching clusters with earlier ones, against SciPy's solver, and without k x k tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import peak_bytes
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

from gmmcore import DegenerateDataWarning, FuzzyCMeans, KMeans, align_labels, metrics
from gmmcore._threads import SERIAL
from gmmcore.cluster import alignment
from gmmcore.cluster.swaps import closest_pair


@pytest.mark.parametrize("per_cluster", [1, 3, 20])
@pytest.mark.parametrize(("k", "m"), [(5, 5), (300, 300), (300, 120), (120, 300)])
def test_as_many_rows_agree_as_can(k, m, per_cluster):
    rng = np.random.default_rng(0)
    repeats = rng.geometric(0.5, per_cluster * k)
    ours, theirs = (rng.integers(count, size=len(repeats)).repeat(repeats) for count in (k, m))
    table = np.zeros((k, m))
    np.add.at(table, (ours, theirs), 1)
    aligned = align_labels(ours, theirs)
    assert (aligned == theirs).sum() == table[linear_sum_assignment(-table)].sum()
    assert metrics.adjusted_rand_score(ours, aligned) == 1


def test_very_many_clusters_are_renamed_back():
    reference = np.arange(300_000) // 3
    labels = np.random.default_rng(0).permutation(100_000)[reference]
    assert_array_equal(align_labels(labels, np.roll(reference, 1)), reference)


@pytest.mark.parametrize(("k", "m"), [(1, 1), (90, 90), (90, 40), (40, 90)])
def test_centres_take_the_numbers_of_the_cheapest_matching(k, m):
    rng = np.random.default_rng(0)
    centres, earlier = rng.normal(size=(k, 3)), rng.normal(size=(m, 3))
    costs = np.sqrt(cdist(centres, earlier))
    clusters, numbers = linear_sum_assignment(costs)
    for order in (alignment.order_of_centres(centres, earlier), alignment.matching_order(costs)):
        assert_array_equal(order[numbers[numbers < k]], clusters[numbers < k])
        assert_array_equal(np.sort(order), np.arange(k))


def test_the_closest_pair():
    centres = np.random.default_rng(0).normal(size=(200, 3))
    a, b, gap = closest_pair(centres, SERIAL)
    assert a < b
    assert [gap, np.linalg.norm(centres[a] - centres[b])] == pytest.approx(
        [min(pdist(centres))] * 2
    )
    centres[150] = centres[20]
    assert closest_pair(centres, SERIAL) == (20, 150, 0)


def test_many_centres_need_no_square_table(monkeypatch):
    monkeypatch.setattr(alignment, "REMEMBERED_COSTS", 2**15)
    k, rng = 3000, np.random.default_rng(0)
    X = rng.normal(size=(k, 2))
    shuffled, earlier = (KMeans(k, init=init, max_iter=1).fit(X) for init in (X[::-1], X))
    assert peak_bytes(lambda: shuffled.align_to(earlier)) < k * k
    assert_array_equal(shuffled.labels_, earlier.labels_)
    X[7] = X[2000]
    with pytest.warns(DegenerateDataWarning, match="Centres 7 and 2000"):
        assert peak_bytes(lambda: FuzzyCMeans(k, init=X, max_iter=1).fit(X)) < k * k
    assert peak_bytes(lambda: metrics.xie_beni_index(X[:9], np.eye(9, k), X)) < k * k
