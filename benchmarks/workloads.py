"""What the benchmark scripts share: their data and their summary line."""

import argparse
import statistics
from pathlib import Path

import numpy as np

from gmmcore.benchmark.cases import planted, standardise


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of .npz data sets; see README.md here")
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    return parser.parse_args()


def load(folder, name, dtype="float64", rows=None):
    """A data set with standardised columns. The name `n x d x k` generates overlapping groups."""
    if name[0].isdigit():
        return planted(*map(int, name.split("x")), dtype)
    X = np.load(folder / f"{name}.npz")["X"]
    if rows:
        X = X[np.random.default_rng(0).permutation(len(X))[:rows]]
    return np.ascontiguousarray(standardise(X), dtype)


def show(table, *columns):
    for column in columns:
        if ratios := [row[column] for row in table if row.get(column)]:
            mean = statistics.geometric_mean(ratios)
            table.notes.append(f"{column}: geometric mean {mean:.1f}, least {min(ratios):.1f}")
    print(table, flush=True)
