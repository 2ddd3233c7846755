"""DBSCAN and agglomerative clustering as users meet them."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, peak_bytes, same_partition, squared_distances
from scipy.cluster.hierarchy import fcluster
from sklearn import cluster, datasets, neighbors

import gmmcore
from gmmcore import DBSCAN, AgglomerativeClustering, linkage, suggest_eps
from gmmcore.metrics import adjusted_rand_score

X, Y = blobs([[0, 0], [7, 0], [0, 9]], 300)
METHODS = ["ward", "single", "complete", "average"]
SHAPES = {
    "moons": datasets.make_moons(1500, noise=0.05, random_state=0),
    "circles": datasets.make_circles(1500, noise=0.04, factor=0.5, random_state=0),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_that_defeat_kmeans(name):
    data, y = SHAPES[name]
    assert adjusted_rand_score(y, gmmcore.KMeans(2, random_state=0).fit_predict(data)) < 0.3
    for model in (DBSCAN(0.15), AgglomerativeClustering(2, linkage="single")):
        assert adjusted_rand_score(y, model.fit_predict(data)) == 1
    at_the_knee = DBSCAN(suggest_eps(data, 10), min_samples=10).fit(data)
    assert 0.8 < len(at_the_knee.core_sample_indices_) / len(data) < 0.99


@pytest.mark.parametrize("n_threads", [1, 4])
@pytest.mark.parametrize(("d", "eps"), [(2, 0.02), (3, 0.13), (6, 0.7)])
def test_many_rows_on_threads_equal_scikit_learn(d, eps, n_threads):
    data = np.random.default_rng(0).normal(size=(20_000, d))
    assert_array_equal(
        DBSCAN(eps, n_threads=n_threads).fit_predict(data), cluster.DBSCAN(eps).fit_predict(data)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_matrices_and_graphs_equal_scikit_learn():
    weights = 1 + np.arange(len(X)) % 2
    graphs = [
        np.sqrt(squared_distances(X, X)).astype(np.float32),
        neighbors.radius_neighbors_graph(X, 0.6, mode="distance"),
        neighbors.kneighbors_graph(X, 6, mode="distance"),  # which is not symmetric
    ]
    for graph in graphs:
        ours, theirs = (
            kind(0.3, metric="precomputed").fit(graph, sample_weight=weights)
            for kind in (DBSCAN, cluster.DBSCAN)
        )
        assert_array_equal(ours.labels_, theirs.labels_)
        assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    model = DBSCAN(0.3, metric="precomputed").fit(graphs[0])
    assert_array_equal(model.predict(graphs[0][:50]), model.labels_[:50])
    border = np.setdiff1d(np.arange(len(X)), model.core_sample_indices_)
    assert_array_equal(model.predict(graphs[1][border]), model.labels_[border])


def test_a_huge_eps_and_heavy_duplicates_on_many_rows():
    data = np.random.default_rng(0).random((300_000, 2)) + 50 * (np.arange(300_000) % 2)[:, None]
    for rows in (data, data.round()):
        assert same_partition(DBSCAN(1.1).fit_predict(rows), np.arange(300_000) % 2)


def test_all_noise_suggests_an_eps_that_works():
    with pytest.warns(gmmcore.DegenerateDataWarning, match="every row is noise") as caught:
        model = DBSCAN().fit(X * 1000)
    assert_array_equal(model.predict(X[:3]), -1)
    eps = float(re.search(r"Try eps=([\d.e+]+\d)", str(caught[0].message))[1])
    assert (DBSCAN(eps).fit_predict(X * 1000) >= 0).mean() > 0.8


def test_the_suggested_eps_is_usable_on_discrete_data():
    corners = np.repeat([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], 12, axis=0)
    assert suggest_eps(corners) == 0.5
    assert suggest_eps(np.sqrt(squared_distances(corners, corners)), metric="precomputed") == 0.5
    assert suggest_eps(np.ones((9, 2))) > 0
    assert suggest_eps(X, 1) > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 0.6}]
)
def test_agglomerative_clustering_equals_scikit_learn(method, cut):
    ours = AgglomerativeClustering(linkage=method, **cut).fit(X)
    theirs = cluster.AgglomerativeClustering(linkage=method, compute_distances=True, **cut).fit(X)
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_)
    assert ours.n_clusters_ == theirs.n_clusters_
    # For single linkage, scikit-learn's numbers follow the order in which it lists children.
    assert same_partition(ours.labels_, theirs.labels_)
    assert method == "single" or np.array_equal(ours.labels_, theirs.labels_)
    assert len(set(ours.cut(len(X)))) == len(X)
    for k in (1, 4, 500):
        assert same_partition(ours.cut(k), fcluster(ours.linkage_matrix_, k, "maxclust"))


@pytest.mark.parametrize("method", METHODS)
def test_chains_and_exponential_gaps(method):
    for line in (np.arange(6000.0) ** 2, 2.0 ** np.arange(-400, 400)):
        Z = linkage(line[:, None], method)
        assert Z[0, 2] == line[1] - line[0]
        assert Z[-1, 3] == len(line)


@pytest.mark.parametrize("method", METHODS)
def test_any_thread_count_gives_the_same_tree_among_ties(method):
    data = np.random.default_rng(0).integers(0, 25, (9000, 3))
    assert_array_equal(linkage(data, method, n_threads=1), linkage(data, method, n_threads=4))


@pytest.mark.parametrize("method", ["complete", "average"])
@pytest.mark.parametrize("d", [2, 30])
def test_under_a_quarter_of_the_matrix_is_held(method, d):
    data = np.random.default_rng(0).normal(size=(4000, d))
    assert peak_bytes(lambda: linkage(data, method)) < 8 * len(data) ** 2 / 2 / 4


def test_refusals_name_the_cause():
    with pytest.raises(MemoryError, match=r"GB.*Ward and single"):
        linkage(np.broadcast_to(0.0, (20_000_000, 2)), "average")
    with pytest.raises(ValueError, match="connectivity"):
        AgglomerativeClustering(connectivity=np.eye(len(X))).fit(X)
    with pytest.raises(ValueError, match="'euclidean' for Ward"):
        linkage(X, metric="cosine")
    with pytest.raises(ValueError, match="reshape"):
        linkage(np.arange(5.0))
    with pytest.raises(ValueError, match="radians"):
        DBSCAN(metric="haversine").fit(X)
    with pytest.raises(ValueError, match="'p'"):
        DBSCAN(metric="minkowski", p=3).fit(X)


def test_progress_on_request(capsys):
    DBSCAN(verbose=1).fit(X)
    AgglomerativeClustering(verbose=1).fit(X)
    assert len(re.findall(r"(DBSCAN|Merging): 100%", capsys.readouterr().err)) >= 2


def test_rounding_noise_does_not_split_discrete_values():
    rng = np.random.default_rng(0)
    grid = rng.integers(0, 3, (600, 2)) * 0.1
    grid[::2] = grid[::2] + 0.7 - 0.7
    assert suggest_eps(grid) == pytest.approx(0.05)
    rays = np.repeat([[1, 2, 3], [3, 1, 2], [2, 3, 1]], 100, axis=0) * rng.random((300, 1))
    assert suggest_eps(rays, metric="cosine") == pytest.approx(3 / 28)


@pytest.mark.parametrize("ones", range(1, 12))
def test_an_exact_cosine_tie_is_a_neighbour(ones):
    pair = np.repeat([[1, 1, 0], [1, 0, 1]], ones, axis=1)
    assert_array_equal(DBSCAN(0.5, min_samples=2, metric="cosine").fit_predict(pair), 0)
