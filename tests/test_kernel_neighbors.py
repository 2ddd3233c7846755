"""DBSCAN, hierarchies and pairwise scores against scikit-learn and SciPy, on every CPU target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, squared_distances
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster, metrics

import gmmcore

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.filterwarnings("ignore::UserWarning")]

SPACES = [  # rows, columns, metric
    (2, 1, "euclidean"),
    (700, 1, "euclidean"),
    (1300, 2, "euclidean"),
    (900, 3, "manhattan"),
    (800, 4, "cosine"),
    (800, 2, "haversine"),
    (700, 19, "euclidean"),
    (150, 5, "euclidean"),
    (260, 100, "euclidean"),
]


def space(n, d, metric):
    rng = np.random.default_rng(n + d)
    X = 0.15 * (rng.normal(size=(n, d)) + rng.normal(size=(6, d))[rng.integers(6, size=n)] * 2)
    if metric == "haversine":
        return X, metrics.pairwise.haversine_distances(X)
    return X, squareform(pdist(X, {"manhattan": "cityblock"}.get(metric, metric)))


def assert_same_clusters(ours, theirs):
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("share", [0.002, 0.02, 0.5])
@pytest.mark.parametrize("weights", [None, [0, 1, 2.5], [2, -1, 1]], ids=str)
@pytest.mark.parametrize(("n", "d", "metric"), SPACES)
def test_dbscan(n, d, metric, share, weights):
    X, D = space(n, d, metric)
    eps, weights = np.quantile(D[D > 0], share) * 1.0001, weights and np.resize(weights, n)
    needed = 3 + int(share * n)
    theirs = cluster.DBSCAN(eps, min_samples=needed, metric="precomputed").fit(
        D, sample_weight=weights
    )
    ours = gmmcore.DBSCAN(eps, min_samples=needed, metric=metric).fit(X, sample_weight=weights)
    assert_same_clusters(ours, theirs)
    assert_array_equal(ours.predict(X[::-1]), theirs.labels_[::-1])


@pytest.mark.parametrize("d", [2, 3, 7])
@pytest.mark.parametrize(
    ("step", "offset", "far"), [(1, 0, 0), (0.1, 0, 0), (0.1, 2.0**31, 0), (0.1, 0, 1e30)]
)
def test_dbscan_on_exact_ties(d, step, offset, far):
    X = np.random.default_rng(d).integers(0, round(3000 ** (1 / d)), (1500, d)) * step + offset
    X[0] += far
    for eps in (step, step * 2**0.5):
        apart = 2.0 * (squared_distances(X, X) > eps * eps)
        theirs = cluster.DBSCAN(1, min_samples=4, metric="precomputed").fit(apart)
        assert_same_clusters(gmmcore.DBSCAN(eps, min_samples=4).fit(X), theirs)


@pytest.mark.parametrize(("n", "d", "metric"), SPACES)
def test_k_distances(n, d, metric):
    X, D = space(n, d, metric)
    for k in (1, 2, min(n, 70)):
        wanted = np.sort(np.sort(D, axis=1)[:, k - 1])
        assert_allclose(gmmcore.k_distances(X, k, metric=metric), wanted, atol=1e-12)
        assert_allclose(gmmcore.k_distances(D, k, metric="precomputed"), wanted)


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize(("n", "d", "metric"), SPACES)
def test_linkage(n, d, metric, method):
    metric = "euclidean" if method == "ward" else metric
    X, D = space(n, d, metric)
    condensed = squareform(D, checks=False)
    wanted = hierarchy.linkage(condensed, method)
    assert_allclose(gmmcore.linkage(X, method, metric), wanted, rtol=1e-9, atol=1e-12)
    assert_allclose(gmmcore.linkage(condensed, method), wanted, rtol=1e-9)


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8"])
def test_a_condensed_matrix_is_only_read(method, dtype):
    distances = np.random.default_rng(0).permutation(np.arange(1, 254)).astype(dtype)
    before = distances.copy()
    distances.flags.writeable = False
    assert_allclose(gmmcore.linkage(distances, method), hierarchy.linkage(before, method))
    assert_array_equal(distances, before)


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize(("n", "levels"), [(640, 1), (640, 5), (640, 30), (150, 1), (150, 8)])
def test_every_merge_among_ties_is_a_closest_pair(method, n, levels):
    X = np.random.default_rng(0).integers(0, levels, (n, 2)) * 0.1
    Z = gmmcore.linkage(X, method)
    assert hierarchy.is_valid_linkage(Z)
    D, sizes, slots = np.sqrt(squared_distances(X, X)), np.ones(n), list(range(n))
    np.fill_diagonal(D, np.inf)
    for left, right, height, size in Z:
        a, b = slots[int(left)], slots[int(right)]
        assert_allclose([D[a, b], D.min()], height, atol=1e-7)
        x, y, p, q = D[a], D[b], sizes[a], sizes[b]
        ward = ((p + sizes) * x**2 + (q + sizes) * y**2 - sizes * D[a, b] ** 2) / (p + q + sizes)
        D[a] = D[:, a] = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (p * x + q * y) / (p + q),
            "ward": np.sqrt(abs(ward)),
        }[method]
        D[b] = D[:, b] = D[a, a] = np.inf
        sizes[a] += q
        slots.append(a)
        assert size == sizes[a]


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("size", [50, 400])
def test_heights_far_from_the_origin(method, size):
    X = blobs([[1e9, 0], [-1e9, 1e9]], size)[0]
    assert_allclose(gmmcore.linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2], rtol=1e-9)


@pytest.mark.parametrize(("n", "d", "metric"), SPACES[1:])
def test_silhouette_and_dunn(n, d, metric):
    X, D = space(n, d, metric)
    labels = np.append(99, np.random.default_rng(0).integers(0, 7, n - 1))
    same = labels[:, None] == labels
    wanted = metrics.silhouette_samples(D, labels, metric="precomputed")
    for data, name in ((X, metric), (D, "precomputed")):
        assert_allclose(
            gmmcore.metrics.silhouette_samples(data, labels, metric=name), wanted, atol=1e-10
        )
        dunn = gmmcore.metrics.dunn_index(data, labels, metric=name)
        assert dunn == pytest.approx(D[~same].min() / D[same].max(), rel=1e-6)


@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize(("n", "d", "metric"), [*SPACES[1:], (300, 2, "precomputed")])
def test_no_single_swap_improves_the_medoids(n, d, metric, k):
    X, D = space(n // 2, d, metric.replace("precomputed", "euclidean"))
    if metric == "precomputed":
        X = D = D**2 * np.random.default_rng(0).uniform(1, 2, D.shape)  # no metric at all
    weights = 1.0 + np.arange(len(X)) % 3
    model = gmmcore.KMedoids(k, metric=metric, random_state=0).fit(X, sample_weight=weights)
    medoids = model.medoid_indices_
    assert model.inertia_ == pytest.approx(weights @ D[:, medoids].min(axis=1))
    assert_array_equal(model.labels_, D[:, medoids].argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    for c in range(k):
        rest = D[:, np.delete(medoids, c)].min(axis=1, initial=np.inf)
        assert (weights @ np.minimum(D, rest[:, None])).min() > model.inertia_ * (1 - 1e-9)
