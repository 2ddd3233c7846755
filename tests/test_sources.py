"""Memory maps, chunked arrays, batches and Dask all give the in-memory result."""

import itertools
import os
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import oracles
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from oracles import same_partition

import gmmcore
from gmmcore import GaussianMixture
from gmmcore.data import slabs

pytestmark = pytest.mark.filterwarnings("ignore::gmmcore.ConvergenceWarning")

X, Y = oracles.blobs([[0, 0, 0], [11, 0, 0], [0, 11, 11], [90, 90, 90]], [9000, 5000, 6000, 12])
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(X))
CUTS = [0, 0, 1, 700, 700, 9000, 13_000, len(X)]
NAMES = ["a", "b", "c"]


def pieces(data):
    return [data[a:b] for a, b in itertools.pairwise(CUTS)]


def memory_map(data, folder):
    np.save(folder / "X.npy", data.astype(">f8"))
    return np.load(folder / "X.npy", mmap_mode="r")


def hdf5(data, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=data, chunks=(900, 2))


def parquet(data, folder):
    pq.write_table(pa.table(pd.DataFrame(data, columns=NAMES)), folder / "X.parquet")
    return lambda: pq.ParquetFile(folder / "X.parquet").iter_batches(3000)


def unknown_chunks(data, _):
    array = da.from_array(data, chunks=(tuple(b - a for a, b in itertools.pairwise(CUTS[1:])), 2))
    return array[da.ones(len(data), dtype=bool, chunks=array.chunks[:1])]


SOURCES = {
    "memory map": memory_map,
    "hdf5": hdf5,
    "zarr": lambda data, folder: zarr.create_array(folder / "X", data=data, chunks=(4000, 3)),
    "batches": lambda data, _: lambda: iter(pieces(data)),
    "parquet": parquet,
    "dask": lambda data, _: da.from_array(data, chunks=(1100, 2)),
    "dask, unknown chunks": unknown_chunks,
    "dask frame": lambda data, _: dd.from_pandas(pd.DataFrame(data, columns=NAMES), npartitions=3),
}


@pytest.fixture(params=SOURCES)
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 100_000)
    return lambda data: SOURCES[request.param](data, tmp_path)


def exact(family="full", **more):
    start = oracles.start(*oracles.random_mixture(3, 3, family, separation=8), family)
    return GaussianMixture(**start, algorithm="em", reg_covar=1e-6, tol=0, max_iter=4, **more)


def assert_same(a, b):
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-9, atol=1e-9)


def test_em_is_exact(store, family):
    stored = exact(family).fit(store(X), sample_weight=WEIGHTS)
    assert_same(stored, exact(family).fit(X, sample_weight=WEIGHTS))


def test_the_default_fit_finds_even_the_rare_group(store):
    assert same_partition(GaussianMixture(4, random_state=0).fit_predict(store(X)), Y)


def test_every_scoring_method(store):
    model, source = exact().fit(X), store(X)
    for method in ("predict", "predict_proba", "score_samples", "mahalanobis", "score", "bic"):
        found = np.asarray(getattr(model, method)(source))
        assert_allclose(found, getattr(model, method)(X), rtol=1e-11, atol=1e-200)


def test_gaps_noise_and_labels_together(store):
    data = oracles.with_gaps(X, 0.1)
    shared = {"missing": "marginalize", "noise": True, "labels_init": Y, "tol": 1e-9}
    source = store(data)
    stored, plain = (GaussianMixture(4, **shared, random_state=0).fit(x) for x in (source, data))
    assert_allclose(stored.means_, plain.means_, atol=0.02)
    assert_allclose(np.asarray(stored.impute(source)), stored.impute(data))


def test_the_other_estimators(store):
    source = store(X)
    bayesian = gmmcore.BayesianGaussianMixture(4, labels_init=Y, reg_covar=1e-6, max_iter=3)
    assert_allclose(bayesian.fit(source).covariances_, bayesian.fit(X).covariances_, rtol=1e-9)
    flags = gmmcore.MixtureOutlierDetector(4, 0.1, random_state=0).fit_predict(source)
    assert (np.asarray(flags) == -1).mean() == pytest.approx(0.1, abs=0.001)
    assert gmmcore.select_mixture(source, [3, 4], "diag", random_state=0).best.n_components == 4


def test_a_bad_value_is_located(store):
    data = X.copy()
    data[15_000, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity at row 15000, column (2|'c')"):
        GaussianMixture().fit(store(data))


@pytest.mark.parametrize("init", ["auto", "kmeans", "random"])
def test_a_memory_map_needs_no_memory_per_row(tmp_path, init):
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int16, (8_000_000, 2))
    mapped[:] = np.random.default_rng(0).integers(0, 999, mapped.shape, np.int16)
    tracemalloc.start()
    GaussianMixture(2, init_params=init, reg_covar=1e-6, max_iter=2, n_threads=2).fit(mapped).bic(
        mapped
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(mapped) * 2


def test_offsets_past_two_billion_elements(tmp_path):
    spread_out = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(2**30 + 2**22, 3))[
        :: 2**22
    ]
    spread_out[:] = X[: len(spread_out)]
    assert_allclose(GaussianMixture().fit(spread_out).means_[0], spread_out.mean(axis=0), atol=1e-6)


def test_weights_may_come_in_batches():
    stored = exact().fit(lambda: pieces(X), sample_weight=lambda: pieces(WEIGHTS))
    assert_same(stored, exact().fit(X, sample_weight=WEIGHTS))


def test_misused_batches_are_refused():
    once = iter(pieces(X))
    with pytest.raises(TypeError, match=r"one-shot.*fresh iterator"):
        GaussianMixture().fit(once)
    with pytest.raises(ValueError, match=r"20,012 rows in one pass and 0.*fresh iterator"):
        GaussianMixture().fit(lambda: once)
    with pytest.raises(ValueError, match="no rows"):
        GaussianMixture().fit(lambda: [X[:0], []])
    with pytest.raises(ValueError, match="2 features"):
        GaussianMixture().fit(lambda: [X, X[:, :2]])
    with pytest.raises(ValueError, match="one weight for each row"):
        GaussianMixture().fit(lambda: [X[:50]], sample_weight=WEIGHTS)


def test_dask_results_are_lazy():
    def explode(block):
        raise RuntimeError("computed")

    lazy = da.from_array(X, chunks=5000).map_blocks(explode, meta=X[:0])
    model = exact().fit(X)
    assert model.predict_proba(lazy).shape == (len(X), 3)
    with pytest.raises(RuntimeError, match="computed"):
        model.predict(lazy).compute()


def test_a_checkpoint_from_the_callback_resumes_the_fit():
    saved = []
    exact(callback=lambda i, _, p: saved.append(p) or i == 2).fit(X)
    last = saved[-1]
    resumed = GaussianMixture.from_parameters(last.weights, last.means, last.covariances)
    resumed.set_params(warm_start=True, algorithm="em", reg_covar=1e-6, tol=0, max_iter=2).fit(X)
    assert_array_equal(resumed.means_, exact().fit(X).means_)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_of_processes_that_loses_a_worker():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        data = da.from_array(X, chunks=(1000, 3)).persist()
        wait(data)
        assert same_partition(GaussianMixture(4, random_state=0).fit_predict(data).compute(), Y)
        workers = client.run(os.getpid)

        def kill_a_worker(iteration, *_):
            if iteration == 2:
                os.kill(min(workers.values()), 9)

        assert_same(exact(callback=kill_a_worker).fit(data), exact().fit(X))
        assert min(workers.values()) not in client.run(os.getpid).values()


def test_a_partition_with_its_columns_in_another_order_is_refused():
    frame = pd.DataFrame(X, columns=NAMES)
    parts = [dask.delayed(part) for part in (frame[:500], frame[500:][NAMES[::-1]])]
    with pytest.raises(ValueError, match="feature names"):
        GaussianMixture().fit(dd.from_delayed(parts, meta=frame[:0], verify_meta=False))


def test_weights_can_be_stored_like_the_rows():
    stored = exact().fit(zarr.array(X), sample_weight=zarr.array(WEIGHTS))
    assert_allclose(stored.means_, exact().fit(X, sample_weight=WEIGHTS).means_)


def test_kmeans_on_batches_of_one_row_takes_every_step():
    data = np.random.default_rng(36).normal(size=(60, 2))
    streamed, whole = (
        gmmcore.KMeans(4, init=data[:4], tol=0).fit(rows)
        for rows in (lambda: iter(data[:, None]), data)
    )
    assert_allclose(streamed.cluster_centers_, whole.cluster_centers_)
