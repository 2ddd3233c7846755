"""Default fits on small and wide tables beside scikit-learn's, and what a second thread gains."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from workloads import load, options, show

import gmmcore
from gmmcore._table import Table
from gmmcore.benchmark.cases import Library, default_fit, embeddings, held_out_fit, selection
from gmmcore.benchmark.measure import best_time, isolated

WIDE = [
    (6000, 300, 8, "full"),
    (15_000, 768, 8, "full"),
    (5000, 2000, 2, "full"),
    (8000, 5000, 2, "diag"),
]


def beside(name, function, *arguments):
    ours, theirs = (isolated(function, library, *arguments) for library in ("gmmcore", "sklearn"))
    return {
        "data": name,
        "ms": 1e3 * ours.seconds,
        "speed-up": theirs.seconds / ours.seconds,
        "likelihood lead": ours.answer - theirs.answer,
    }


def small_fit(library, path):
    with np.load(path) as file:
        X, k = file["X"].astype(float), int(file["y"].max())
    return default_fit(Library(library), X, k)


def wide_fit(library, n, d, k, family):
    if family == "full":
        return held_out_fit(Library(library), embeddings(n, d, k), k)
    return default_fit(Library(library), embeddings(n, d, k), k, covariance_type=family)


def sweep(library, folder, name):
    return selection(Library(library), load(folder, name), 0)


def fit(X, k, n_threads):
    return gmmcore.GaussianMixture(k, random_state=0, n_threads=n_threads).fit(X)


def select(X, _, n_threads):
    return gmmcore.select_mixture(X, random_state=0, n_threads=n_threads)


def ward(X, k, n_threads):
    return gmmcore.AgglomerativeClustering(k, n_threads=n_threads).fit(X)


def two_fits(X, k, n_threads):
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(lambda _: fit(X, k, 1), range(2)))


THREADED = [
    (fit, "cities", None, 32),
    (fit, "100000x8x12", None, 12),
    (fit, "cover", None, 12),
    (fit, "mnist_pca50", None, 10),
    (select, "cities", 9000, 0),
    (ward, "pixels_china", None, 8),
    (two_fits, "cities", 9000, 7),
    (two_fits, "cities", None, 32),
]


def second_thread(folder, call, name, rows, k):
    X = load(folder, name, rows=rows)
    one, two = (best_time(lambda n=n: call(X, k, n), 3).seconds for n in (1, 2))
    return {
        "call": f"{call.__name__}, {len(X):,} rows of {name}",
        "ms": 1e3 * two,
        "2 threads over 1": one / two,
        "serial share": 2 * two / one - 1,
    }


if __name__ == "__main__":
    chosen = options(__doc__)
    folder = chosen.data
    if chosen.only in "small":
        paths = sorted((folder / "gagolewski").glob("*.npz"))
        show(Table([beside(path.stem, small_fit, path) for path in paths]), "speed-up")
    if chosen.only in "wide":
        rows = [beside("{:,} x {:,}, k = {}, {}".format(*w), wide_fit, *w) for w in WIDE]
        show(Table(rows), "speed-up")
    if chosen.only in "selection":
        show(Table([beside(name, sweep, folder, name) for name in ("diabetes", "faithful")]))
    if chosen.only in "threads":
        show(Table([isolated(second_thread, folder, *job) for job in THREADED]), "2 threads over 1")
