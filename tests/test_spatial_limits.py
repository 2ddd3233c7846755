"""What the functions that measure all pairs refuse or warn of, and how they cut their work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

import gmmcore
from gmmcore import DBSCAN, AgglomerativeClustering, KMedoids, linkage, plot
from gmmcore._threads import Threads
from gmmcore.cluster import merging

CALLS = [
    linkage,
    gmmcore.k_distances,
    gmmcore.suggest_eps,
    AgglomerativeClustering().fit,
    DBSCAN(99).fit,
]
POINTS = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("call", [*CALLS, KMedoids(2).fit])
def test_a_matrix_of_distances_is_not_silently_taken_for_rows(call):
    matrix = cdist(POINTS, POINTS)
    for X in (matrix, cdist(POINTS, POINTS, "cosine"), (9 * matrix).astype(np.uint8)):
        with pytest.warns(UserWarning, match="matrix of distances.*precomputed"):
            call(X)
    for X in (matrix + np.eye(30), np.triu(matrix), -matrix, matrix[:, :-1]):
        call(X)


@pytest.mark.parametrize("call", [*CALLS, plot.k_distance, DBSCAN(9).fit(POINTS).predict])
def test_too_many_rows_are_refused_before_they_are_read(call):
    with pytest.raises(ValueError, match="limit for this algorithm is 1,073,741,824"):
        call(np.broadcast_to(np.nan, (2**30 + 1, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda X, k: gmmcore.k_distances(X, k),
        lambda X, k: DBSCAN(99, min_samples=k).fit(X),
        lambda X, k: DBSCAN(99).fit(X, sample_weight=np.full(len(X), 5 / k)),
    ],
)
def test_a_search_for_many_neighbours_is_cut_into_short_blocks(monkeypatch, call):
    """Ctrl-C is seen between blocks."""

    def stop(self, task, n, size):
        if task.__module__.startswith("gmmcore.cluster"):
            raise InterruptedError(size / n)
        return task(slice(0, n))

    monkeypatch.setattr(Threads, "in_blocks", stop)
    n = 1_000_000
    with pytest.raises(InterruptedError) as stopped:
        call(np.arange(float(n))[:, None], n // 2)
    assert stopped.value.args[0] * n * n / 2 < 1e9  # pairs in a block


def test_ward_on_repeated_rows_equals_scipy():
    rng = np.random.default_rng(0)
    X = rng.permutation(
        rng.normal(size=(900, 3)).repeat(1 + 1500 // np.arange(2, 902) ** 2, axis=0)
    )
    X = np.vstack([X, X[::2]])
    Z = linkage(X)
    assert_allclose(Z[:, 2], hierarchy.linkage(X, "ward")[:, 2], atol=1e-12)
    assert hierarchy.is_valid_linkage(Z)


@pytest.mark.parametrize("copies", [1, 9])
def test_ward_on_a_grid_leaves_little_to_the_serial_chain(monkeypatch, copies):
    sizes, chain = [], merging._ward_chain
    monkeypatch.setattr(merging, "_ward_chain", lambda *a: sizes.append(a[2].m) or chain(*a))
    X = np.indices((120, 120)).reshape(2, -1).T.repeat(copies, axis=0)
    Z = linkage(X, n_threads=1)
    assert max(sizes) <= merging.SMALL_MATRIX
    assert np.square(Z[:, 2]).sum() / 2 == pytest.approx(len(X) * X.var(axis=0).sum())
    assert_array_equal(Z, linkage(X, n_threads=3))


@pytest.mark.parametrize("method", ["complete", "average"])
@pytest.mark.parametrize("d", [2, 20])
def test_rounds_of_members_equal_scipy_and_leave_little_to_the_chain(monkeypatch, method, d):
    before, run = [], merging._run
    monkeypatch.setattr(
        merging, "_run", lambda c, *a, **k: before.append(c.n_merges) or run(c, *a, **k)
    )
    X = np.random.default_rng(0).normal(size=(2500, d))
    assert_allclose(linkage(X, method, n_threads=3), hierarchy.linkage(X, method))
    assert before[0] > len(X) / 2
