"""Stored arrays are read in bounded slabs, and reading overlaps the work without harm."""

import signal
import sqlite3
import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from oracles import blobs

from gmmcore import GaussianMixture, KMeans
from gmmcore._threads import Threads
from gmmcore.data import as_source, overlap, slabs

X, _ = blobs([[0, 0], [9, 9]], 500)
BATCHES = np.split(X, 5)


class Counted:
    """A stored array that counts how often each of its chunks is decoded."""

    chunks = (3000, 7)

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.reads = np.zeros(-(-np.array(self.shape) // self.chunks), int)

    def __getitem__(self, place):
        rows, columns = place if isinstance(place, tuple) else (place, slice(None))
        down, across = np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns]
        self.reads[np.ix_(np.unique(down // 3000), np.unique(across // 7))] += 1
        return self.values[place].copy()


def test_tall_chunks_are_decoded_once_and_never_held_side_by_side(monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 100_000)
    stored = Counted(np.random.default_rng(0).random((7000, 200)))
    tracemalloc.start()
    sums = as_source(stored).per_row(lambda rows, _: rows.X.sum(axis=1), Threads(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(sums, stored.values.sum(axis=1))
    assert (stored.reads == 1).all()
    assert peak < 3000 * 200 * 8 / 5


@pytest.mark.parametrize("dtype", ["u1", ">f4", "?"])
def test_slabs_make_up_a_zarr_array(dtype, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 500)
    values = np.random.default_rng(0).integers(3, size=(450, 11)).astype(dtype)
    parts = list(slabs.slabs(zarr.array(values, chunks=(200, 2))))
    assert_array_equal(np.concatenate(parts), values)
    assert max(part.nbytes for part in parts) <= 1000


@pytest.fixture
def always_overlap(monkeypatch):
    monkeypatch.setattr(overlap, "HANDOVER_SECONDS", -np.inf)
    yield
    assert not [thread for thread in threading.enumerate() if thread.name == "gmmcore"]


def run(read, task, n_threads=2, weights=None):
    with Threads(n_threads) as threads:
        return as_source(read, weights).per_row(task, threads)


def test_a_reused_buffer_is_refilled_during_the_work_without_harm(always_overlap):
    refilled = threading.Semaphore(0)

    def read():
        buffer = BATCHES[0].copy()
        for batch in [*BATCHES[1:], 0]:
            yield buffer
            buffer[:] = batch
            refilled.release()

    def task(rows, _):
        assert refilled.acquire(timeout=30)
        return rows.X.copy()

    assert_array_equal(run(read, task), X)


def test_one_thread_is_all_that_is_used_if_so_asked(always_overlap):
    used = run(lambda: BATCHES, lambda *_: np.array([threading.get_ident()]), n_threads=1)
    assert set(used) == {threading.get_ident()}


def test_a_reader_that_is_bound_to_its_thread_gives_the_same_bits(always_overlap):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table points (a, b)")
        database.executemany("insert into points values (?, ?)", X.tolist())

        def read():
            cursor = database.execute("select * from points")
            return iter(lambda: cursor.fetchmany(300), [])

        one, two = (GaussianMixture(2, random_state=0, n_threads=n).fit(read) for n in (1, 2))
    assert_array_equal(one.covariances_, two.covariances_)


def test_the_first_error_is_the_one_raised(always_overlap):
    def failing_after(batch):
        yield batch
        raise OSError("unplugged")

    model = KMeans(2, n_threads=2).fit(X)
    with pytest.raises(OSError, match="unplugged"):
        model.predict(lambda: failing_after(X))
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.predict(lambda: failing_after(X * np.nan))


def test_ctrl_c_ends_the_work_and_closes_the_reader(always_overlap):
    working, closed, done, n_blocks = threading.Event(), [], [], 10**6

    def read():
        try:
            yield X
            working.wait(30)
            signal.raise_signal(signal.SIGINT)
        finally:
            closed.append(True)

    def block(index):
        working.set()
        done.append(index)

    with pytest.raises(KeyboardInterrupt):
        run(read, lambda _, threads: threads.total(block, n_blocks))
    assert closed and len(done) < n_blocks
