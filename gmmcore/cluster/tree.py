"""The spatial index behind DBSCAN and the hierarchies."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gmmcore._blocks import block_size
from gmmcore._kernels import load_neighbors
from gmmcore._threads import Threads
from gmmcore._types import Array, Data, Precision
from gmmcore.data import Rows, all_rows
from gmmcore.data.spaces import Metric

if TYPE_CHECKING:
    from gmmcore._kernels.neighbors import Tree

T = TypeVar("T")

MOST_ROWS = 2**30  # places and cluster numbers are 32-bit
SPLIT_WORK = 200  # what a value costs in building a tree
VISIT_WORK = 2000  # what a point's walk costs, apart from its distances


def require_few_enough(X: Data) -> None:
    """Refuse a table with too many rows for a tree, by its shape alone."""
    shape: tuple[object, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int) and shape[0] > MOST_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; the limit for this algorithm is {MOST_ROWS:,}.")


def indexable_rows(who: str, X: Data) -> Rows:
    require_few_enough(X)
    return all_rows(who, X)


def build_tree(
    points: Array,
    metric: Metric,
    threads: Threads,
    precision: Precision = "float64",
    origin: Array | None = None,
) -> Tree:
    n, d = points.shape
    leaf_size = 32 if d <= 4 and precision == "float64" else 64
    tree = load_neighbors(precision).Tree(
        points, np.zeros(d) if origin is None else origin, metric, leaf_size
    )
    # A level or so at a time until there are branches for every thread, and then the rest.
    size, least = 1.5 * n, 2 * block_size(n, SPLIT_WORK * (d + 4))
    while branches := tree.sprout():
        size = size / 2 if size > 2 * least else 0
        threads.total(partial(tree.grow, int(size)), branches)
        tree.graft()
    tree.finish()
    return tree


def search_work(tree: Tree, neighbours: float = 1) -> float:
    """What it may cost a point to find so many neighbours, if little is pruned."""
    visited = (100 + 2 * neighbours) * 2 ** min(tree.d, 30)
    return min(tree.n, visited) * (tree.d + 2) / 2 + VISIT_WORK


def over_leaves(
    task: Callable[[int, int], T],
    tree: Tree,
    threads: Threads,
    neighbours: float = 1,
    show: Callable[[float], None] | None = None,
    searched: Tree | None = None,
) -> T:
    """Add up `task(low, high)` over runs of leaves.

    Their points each seek so many neighbours in the tree that is `searched`: by default, their own.
    """

    def run(leaves: slice) -> T:
        result = task(leaves.start, leaves.stop)
        if show is not None:
            show(leaves.stop / tree.n_leaves)
        return result

    leaf_work = search_work(searched or tree, neighbours) * tree.n / tree.n_leaves
    return threads.in_blocks(run, tree.n_leaves, block_size(tree.n_leaves, leaf_work))


def spanning_edges(
    tree: Tree,
    threads: Threads,
    show: Callable[[int], None] | None = None,
    floors: Array | None = None,
    neighbours: int = 1,
) -> Array:
    """A minimum spanning tree as (row, row, the metric's sum). `show` is told how many so far."""
    spanning, components = load_neighbors("float64").Spanning(tree, floors), tree.n
    while components > 1:
        over_leaves(spanning.search, tree, threads, neighbours)
        components = spanning.merge()
        if show is not None:
            show(tree.n - components)
    return spanning.edges
