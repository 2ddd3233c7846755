"""The spatial index behind DBSCAN and the hierarchies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gmmcore._blocks import MOST_WORK
from gmmcore._kernels import load_neighbors
from gmmcore._threads import Threads
from gmmcore._types import Array, Precision
from gmmcore.data.spaces import Metric

if TYPE_CHECKING:
    from gmmcore._kernels.neighbors import Tree

MOST_ROWS = 2**30  # places and cluster numbers are 32-bit


def build_tree(
    points: Array,
    metric: Metric,
    threads: Threads,
    precision: Precision = "float64",
    origin: Array | None = None,
) -> Tree:
    n, d = points.shape
    if n > MOST_ROWS:
        raise ValueError(f"X has {n:,} rows; the limit for this algorithm is {MOST_ROWS:,}.")
    leaf_size = 32 if d <= 4 and precision == "float64" else 64
    tree = load_neighbors(precision).Tree(
        points, np.zeros(d) if origin is None else origin, metric, leaf_size
    )
    if branches := tree.plant(max(n // 6, 4096) if n < 2**21 else 2**18):
        threads.total(tree.grow, branches)
    tree.join()
    return tree


def over_leaves(
    task: Callable[[int, int], None],
    tree: Tree,
    threads: Threads,
    show: Callable[[float], None] | None = None,
) -> None:
    """Call `task(low, high)` on runs of leaves, which are soon over even if nothing is pruned."""
    visited = min(tree.n, 2000 * 2 ** min(tree.d, 30))  # points that a leaf may be measured against
    size = int(
        max(1, min(max(tree.n_leaves / 16, 64 / tree.d), 8 * MOST_WORK / (64 * visited * tree.d)))
    )
    runs = -(-tree.n_leaves // size)

    def run(index: int) -> None:
        task(index * size, min(tree.n_leaves, (index + 1) * size))
        if show is not None:
            show((index + 1) / runs)

    threads.total(run, runs)
