"""Memory maps and Dask beside the same data in memory. It writes 1.6 GB to a temporary folder."""

import pickle
import tempfile
import threading
import time
import warnings

import numpy as np
import psutil

import gmmcore
from gmmcore._table import Table
from gmmcore._threads import SERIAL
from gmmcore.benchmark.cases import common_start, planted
from gmmcore.benchmark.measure import isolated, peak_megabytes, time_per_step
from gmmcore.data import Rows
from gmmcore.mixture.em.statistics import expected_statistics


def iteration(data, start):
    model = gmmcore.GaussianMixture(**start, algorithm="em")
    return time_per_step(lambda steps: model.set_params(max_iter=steps).fit(data), 5, 3).seconds


def default_fit(path):
    """Seconds, and the peak of the memory that is not the file's own pages."""
    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while not done.wait(0.005):
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)

    threading.Thread(target=watch).start()
    started = time.perf_counter()
    gmmcore.GaussianMixture(8, random_state=0).fit(np.load(path, mmap_mode="r"))
    done.set()
    return time.perf_counter() - started, peak[0] / 1e6


def memory_map():
    part = planted(10**6, 4, 8, "float32")
    start, rng = common_start(part, 8, "full"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        mapped = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", "float32", (10**8, 4))
        for chunk in mapped.reshape(100, -1, 4):
            chunk[:] = part + 0.01 * rng.standard_normal(part.shape, np.float32)
        mapped.flush()
        seconds, megabytes = isolated(default_fit, f"{folder}/X.npy")
        whole, tenth = iteration(mapped, start), iteration(mapped[: 10**7], start)
        return {
            "100,000,000 x 4 from disk, k = 8: default fit, s": seconds,
            "  private memory of the process, MB": megabytes,
            "  an iteration, s": whole,
            "  rows a second, over in-memory": iteration(np.array(mapped), start) / whole,
            "  time, over that of a tenth of the rows": whole / tenth,
        }


def memory_of_a_fit():
    X = np.random.default_rng(0).standard_normal((2_000_000, 8))
    X[:, 0] += 4 * (np.arange(len(X), dtype=np.uint8) % 32)
    before = peak_megabytes()
    gmmcore.GaussianMixture(32, random_state=0).fit(X)
    return {"2,000,000 x 8, k = 32: MB beyond the data": peak_megabytes() - before}


def dask_cluster():
    import dask.array
    from distributed import Client, wait

    X = planted(8 * 10**6, 10, 12)
    start = common_start(X, 12, "full")
    in_memory = iteration(X, start)
    with Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        parts = [
            dask.array.from_delayed(f, (10**6, 10), float) for f in client.scatter(np.split(X, 8))
        ]
        wait(data := dask.array.concatenate(parts).persist())
        spread_out = iteration(data, start)
    model = gmmcore.GaussianMixture(**start, max_iter=0).fit(X[:1000])._mixture
    sums = expected_statistics(Rows(X[:1000]), SERIAL, model, np.ones(10))
    return {
        "8 Dask chunks of 1,000,000 x 10, k = 12: an iteration, s": spread_out,
        "  over in-memory": spread_out / in_memory,
        "  bytes to each chunk": len(pickle.dumps(model)),
        "  bytes from each chunk": len(pickle.dumps(sums)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    figures = isolated(memory_of_a_fit) | memory_map() | dask_cluster()
    print(Table({"measure": name, "value": value} for name, value in figures.items()))
