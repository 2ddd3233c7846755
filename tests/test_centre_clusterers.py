"""K-means, mini-batch K-means, fuzzy c-means and k-medoids as users meet them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, same_partition
from sklearn import cluster
from sklearn.base import clone

import gmmcore
from gmmcore import FuzzyCMeans, KMeans, KMedoids, MiniBatchKMeans

X, Y = blobs([[0, 0], [12, 0], [0, 12], [12, 12]], 600)
NOISE = np.random.default_rng(0).normal(size=(3000, 4))
ALL = [KMeans, MiniBatchKMeans, FuzzyCMeans, KMedoids]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("tol", [0, 1e-3])
@pytest.mark.parametrize("weights", [None, 1 + np.arange(3000) % 3], ids=["plain", "weighted"])
def test_kmeans_equals_scikit_learn_seed_for_seed(init, tol, weights):
    ours, theirs = (
        kind(7, init=init, tol=tol, n_init=2, random_state=0).fit(NOISE, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(NOISE[:9]) == pytest.approx(theirs.score(NOISE[:9]))


def test_an_empty_cluster_takes_the_furthest_row():
    start = [[0, 0], [12, 0], [0, 12], [1e6, 1e6]]
    for data in (X, lambda: np.array_split(X, 3)):
        assert same_partition(KMeans(4, init=start).fit_predict(data), Y)


def test_a_cluster_that_loses_nearly_all_its_weight_stays_accurate(monkeypatch):
    monkeypatch.setattr("gmmcore.cluster.lloyd.LEAST_BOUNDED_ROWS", 0)
    data, weights = np.array([[0.0], [1.0], [4.0], [5.0]]) + 0.1, [1e-3, 1e15, 1e18, 1]
    model = KMeans(2, init=[[-5], [5]], tol=0).fit(data, sample_weight=weights)
    for c in (0, 1):
        own = model.labels_ == c
        assert model.cluster_centers_[c] == pytest.approx(
            np.average(data[own, 0], weights=np.array(weights)[own])
        )


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_more_clusters_than_distinct_rows(init):
    data = np.tile([[0.1, 0.7], [2.3, 0.9], [5.7, 4.1]], (7, 1))
    with pytest.warns(gmmcore.ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, tol=0, random_state=0).fit(data)
    assert model.n_iter_ < 10
    assert_allclose(model.cluster_centers_[model.labels_], data)
    medoids = KMedoids(5, init=init, random_state=0).fit(data)
    assert_array_equal(medoids.labels_[medoids.medoid_indices_], range(5))
    assert medoids.inertia_ == 0


def test_long_float32_sums():
    data = blobs([[-100.3, 7.1], [100.3, -7.1]], 250_000, 0.1)[0].astype(np.float32)
    model = KMeans(2, random_state=0).fit(data)
    means = [data[model.labels_ == c].mean(axis=0, dtype=float) for c in (0, 1)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-12)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (60, 1.7e9)])
def test_units_and_offsets_do_not_matter(kind, scale, offset):
    assert same_partition(kind(4, random_state=0).fit_predict(X * scale + offset), Y)


@pytest.mark.filterwarnings("ignore::gmmcore.ConvergenceWarning")
@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
@pytest.mark.parametrize(
    "store", [lambda X: da.from_array(X, (700, 3)), lambda X: lambda: np.array_split(X, 5)]
)
def test_large_data_sources_take_the_same_steps_and_keep_no_labels(kind, store):
    weights = np.arange(3000) % 3
    model = kind(3, init=NOISE[:3] * 3, max_iter=5, tol=0)
    centres = model.fit(NOISE.repeat(weights, axis=0)).cluster_centers_
    labels = model.fit_predict(store(NOISE), sample_weight=weights)
    assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    assert_array_equal(np.asarray(labels), model.predict(NOISE))
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize("kind", ALL[:3])
def test_the_default_fit_works_on_batches(kind):
    assert same_partition(kind(4, random_state=0).fit_predict(lambda: np.array_split(X, 9)), Y)


@pytest.mark.parametrize("kind", [KMedoids, gmmcore.DBSCAN, gmmcore.AgglomerativeClustering])
def test_algorithms_that_need_all_rows_say_so(kind):
    with pytest.raises(TypeError, match=f"{kind.__name__} needs all rows in memory"):
        kind().fit(da.from_array(X))


def test_mini_batches_come_close_to_the_full_fit():
    best = KMeans(6, random_state=0).fit(NOISE).inertia_
    model = MiniBatchKMeans(6, random_state=0).fit(NOISE)
    assert model.inertia_ == pytest.approx(-model.score(NOISE))
    assert model.inertia_ < 1.05 * best


def test_partial_fit_tracks_the_weighted_mean():
    weights, model = np.array([1, 30, 0.2, 0])[Y], MiniBatchKMeans(1, random_state=0)
    for group in range(4):
        model.partial_fit(X[group == Y], sample_weight=weights[group == Y])
    assert_allclose(model.cluster_centers_[0], weights @ X / weights.sum(), rtol=1e-12)


@pytest.mark.parametrize("m", [1.0001, 2, 5])
def test_a_row_on_a_centre_belongs_to_it(m):
    data = np.repeat([[0.0, 0.0], [4.0, 1.0], [-2.0, 6.0]], 5, axis=0)
    model = FuzzyCMeans(3, m=m, random_state=0).fit(data)
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))


def test_fuzziness_near_one_is_kmeans_and_the_objective_falls():
    hard, soft = KMeans(4, random_state=0).fit(X), FuzzyCMeans(4, m=1.001, random_state=0).fit(X)
    assert_allclose(soft.cluster_centers_, hard.cluster_centers_, atol=1e-9)
    assert np.diff(FuzzyCMeans(3, random_state=0).fit(X).objective_history_).max() < 0
    with pytest.raises(ValueError, match="'m' parameter must be a number above 1"):
        FuzzyCMeans(m=1).fit(X)


def test_collapsed_centres_are_reported_and_separate_groups_do_not_collapse():
    with pytest.warns(gmmcore.DegenerateDataWarning, match="collapsed.*Lower m"):
        FuzzyCMeans(3, random_state=0).fit(np.random.default_rng(0).normal(size=(500, 40)))
    data, y = blobs(np.random.default_rng(1).uniform(-50, 50, (20, 60)), 15)
    assert same_partition(FuzzyCMeans(20, random_state=0).fit_predict(data), y)


def test_sampled_medoids_are_nearly_as_good():
    exact = KMedoids(4, random_state=0).fit(X)
    sampled = KMedoids(4, method="sample", sample_size=600, random_state=0).fit(X)
    assert exact.inertia_ <= sampled.inertia_ < 1.02 * exact.inertia_
    assert_array_equal(sampled.cluster_centers_, X[sampled.medoid_indices_])


@pytest.mark.parametrize("kind", ALL)
def test_align_to(kind):
    old, new = (kind(4, random_state=seed).fit(X) for seed in (0, 3))
    assert not np.array_equal(new.labels_, old.labels_)
    assert_array_equal(new.align_to(old).labels_, old.labels_)
    assert_array_equal(new.predict(X), old.labels_)


@pytest.mark.parametrize("kind", ALL)
def test_the_callback_can_stop_the_fit(kind):
    seen = []
    kind(6, random_state=0, callback=lambda step, _: seen.append(step) or True).fit(NOISE[:, :2])
    assert seen == [1]


def test_transform_can_give_a_frame():
    frame = pd.DataFrame(X, np.arange(len(X)) + 5, ["a", "b"])
    result = clone(KMeans(2, random_state=0).set_output(transform="pandas")).fit_transform(frame)
    assert list(result) == ["kmeans0", "kmeans1"]
    assert result.index.equals(frame.index)


@pytest.mark.parametrize("n", [500, 3000])
def test_a_huge_column_or_centre_hides_nothing_small(n):
    plain = KMeans(8, init=NOISE[:8], tol=0).fit(NOISE[:n])
    stamped = np.c_[NOISE[:n], np.full(n, 1.7e18)]
    assert_array_equal(KMeans(8, init=stamped[:8], tol=0).fit(stamped).labels_, plain.labels_)
    assert len(set(KMeans(3, init=np.r_[NOISE[:2], [[1e17] * 4]]).fit_predict(NOISE[:n]))) == 3


def test_very_fuzzy_centres_leave_their_seed_rows():
    model = FuzzyCMeans(4, m=12, random_state=0).fit(X)
    nudged = FuzzyCMeans(4, m=12, init=model.cluster_centers_ + 0.1).fit(X)
    assert model.objective_ < 1.01 * nudged.objective_
