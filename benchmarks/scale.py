"""DBSCAN, hierarchies and k-medoids on very many rows, where no peer is timed."""

import time

from workloads import load, options

import gmmcore
from gmmcore._table import Table
from gmmcore.benchmark.measure import isolated, peak_megabytes

JOBS = [
    (gmmcore.DBSCAN(0.003, min_samples=10), "10000000x2x8", None),
    *(
        (gmmcore.AgglomerativeClustering(linkage=method), name, None)
        for method in ("ward", "single")
        for name in ("1000000x3x8", "pixels_china")
    ),
    (gmmcore.AgglomerativeClustering(linkage="average"), "cover", 15_000),
    (gmmcore.AgglomerativeClustering(linkage="complete"), "cover", 15_000),
    (gmmcore.KMedoids(10, random_state=0), "1000000x3x8", None),
]


def run(model, folder, name, rows):
    X, started = load(folder, name, rows=rows), time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - started
    return {"model": repr(model), "data": name, "s": seconds, "MB of the process": peak_megabytes()}


if __name__ == "__main__":
    folder = options(__doc__).data
    print(Table(isolated(run, model, folder, name, rows) for model, name, rows in JOBS))
