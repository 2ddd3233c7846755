"""The merges of each linkage, as rows of (a row of one cluster, a row of the other, height)."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmmcore._blocks import LEAST_WORK, MOST_WORK
from gmmcore._kernels import load_neighbors, load_pairwise
from gmmcore._machine import require_memory, total_memory
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.cluster.tree import build_tree, over_leaves
from gmmcore.data.labels import as_labels
from gmmcore.data.spaces import Space

if TYPE_CHECKING:
    from gmmcore._kernels.neighbors import Merger, Tree

Show = Callable[[int], None]  # is told how many merges have been made

# Complete and average linkage end on a matrix, once the clusters are down to this share of the
# rows. That is under a quarter of the whole matrix.
MATRIX_SHARE = 0.45
LEAST_MATRIX_SHARE = 0.25  # a machine must have room, twice over, for the matrix of this share
TINY_MATRIX, SMALL_MATRIX = 200, 600  # clusters
# With many columns the tree prunes nothing, so up to 200 MB the whole matrix is the better deal.
# Ward and single linkage search more cheaply than the other two, and need more columns for that.
MANY_COLUMNS, VERY_MANY_COLUMNS, MODEST_MATRIX = 32, 96, 7000
MATRIX_WORK = 250  # what an entry of the matrix costs over its life
FEW_POINTS = 32  # in a cluster whose neighbour is still cheap to find in the tree


class Linkage(IntEnum):
    """As in src/spatial/chain.pxi."""

    WARD = 0
    SINGLE = 1
    COMPLETE = 2
    AVERAGE = 3


def _run(
    chain: Merger,
    until: int,
    show: Show,
    done: int = 0,
    work: float = math.inf,
    dearest: float = math.inf,
) -> Array:
    """The chain's merges so far, once it has made `until` or done `work`, in short goes."""
    while chain.n_merges < until and chain.work < work:
        chain.run(until, min(MOST_WORK / 4, work - chain.work), dearest)
        show(done + chain.n_merges)
    return chain.merges[: chain.n_merges]


def _renamed(merges: Array, rows: Array) -> Array:
    return np.column_stack([rows[merges[:, :2].astype(np.intp)], merges[:, 2]])


def on_matrix(matrix: Array, sizes: Array, linkage: Linkage, show: Show, done: int = 0) -> Array:
    """From a condensed matrix, squared for Ward. Only single linkage leaves it as it was."""
    kernel, n = load_neighbors("float64"), len(sizes)
    if linkage == Linkage.SINGLE:
        return _run(kernel.Prim(matrix, n), n - 1, show, done)
    merges = _run(kernel.MatrixChain(matrix, sizes, linkage), n - 1, show, done)
    if linkage == Linkage.WARD:
        merges[:, 2] = np.sqrt(np.maximum(merges[:, 2], 0))
    return merges


def on_points(space: Space, linkage: Linkage, threads: Threads, show: Show) -> Array:
    n, d = space.points.shape
    by_members = linkage in (Linkage.COMPLETE, Linkage.AVERAGE)
    wide = d > (MANY_COLUMNS if by_members else VERY_MANY_COLUMNS)
    if (wide and n <= MODEST_MATRIX) or n <= (SMALL_MATRIX if by_members else TINY_MATRIX):
        matrix = _between_groups(space, np.arange(n), np.arange(n + 1), linkage, threads)
        if linkage == Linkage.WARD:
            np.square(matrix, out=matrix)
        return on_matrix(matrix, np.ones(n), linkage, show)
    if by_members:
        return _from_members(space, linkage, threads, show)
    return (_ward if linkage == Linkage.WARD else _single)(space, threads, show)


def _single(space: Space, threads: Threads, show: Show) -> Array:
    tree = build_tree(space.points, space.metric, threads)
    spanning, components = load_neighbors("float64").Spanning(tree), tree.n
    while components > 1:
        over_leaves(spanning.search, tree, threads)
        components = spanning.merge()
        show(tree.n - components)
    spanning.edges[:, 2] = space.metric.from_sums(spanning.edges[:, 2])
    return spanning.edges


class _Means(NamedTuple):
    """Ward's clusters. A mean is an offset from one of its rows, which keeps it accurate."""

    rows: Array
    anchors: Array
    offsets: Array
    sizes: Array  # 0 once merged away
    nearest: Array  # -1 where it is not known

    def mutual_pairs(self, tree: Tree, threads: Threads) -> Array:
        """The first of each two clusters that are each other's nearest."""
        nearest, everyone = self.nearest, np.arange(tree.n)
        search = partial(
            load_neighbors("float64").ward_nearest, tree, self.sizes[tree.rows], nearest
        )
        over_leaves(partial(search, smallest=self.sizes.min()), tree, threads)
        return np.flatnonzero((nearest[nearest] == everyone) & (nearest > everyone))

    def merge_pairs(self, a: Array) -> Array:
        rows, anchors, offsets, sizes, nearest = self
        b = nearest[a]
        gaps = (anchors[b] - anchors[a]) + (offsets[b] - offsets[a])
        share = sizes[b] / (sizes[a] + sizes[b])
        squares = 2 * sizes[a] * share * np.einsum("nd,nd->n", gaps, gaps)
        offsets[a] += gaps * share[:, None]
        sizes[a], sizes[b] = sizes[a] + sizes[b], 0
        # A merged cluster is never nearer than both its parts, so other neighbours stand.
        numbers = np.cumsum(sizes > 0) - 1
        numbers[a] = numbers[b] = -1
        nearest[:] = numbers[nearest]
        return np.column_stack([rows[a], rows[b], squares])

    def merge_by_chain(self, tree: Tree, count: int, show: Show, done: int) -> Array:
        chain = load_neighbors("float64").WardChain(tree, self.anchors, self.offsets, self.sizes)
        merges = _run(chain, count, show, done)
        self.sizes[tree.rows], self.nearest[:] = chain.cluster_sizes(), -1
        return _renamed(merges, self.rows[tree.rows])

    def survivors(self) -> _Means:
        kept = np.flatnonzero(self.sizes)
        return _Means(*(part.take(kept, axis=0) for part in self))


def _ward(space: Space, threads: Threads, show: Show) -> Array:
    """Merge all mutual nearest neighbours at once, round after round.

    Ties or ever-growing gaps can leave few such pairs. Then a chain halves the clusters instead.
    """
    n, parts, anchors = len(space.points), [], space.points - _exact_origin(space)
    means = _Means(np.arange(n), anchors, np.zeros(anchors.shape), np.ones(n), np.full(n, -1))
    while (m := len(means.rows)) > 1:
        tree = build_tree(means.anchors + means.offsets, space.metric, threads)
        if m > SMALL_MATRIX and len(pairs := means.mutual_pairs(tree, threads)) > m / 25:
            parts.append(means.merge_pairs(pairs))
        else:
            parts.append(
                means.merge_by_chain(tree, m // 2 if m > SMALL_MATRIX else m - 1, show, n - m)
            )
        means = means.survivors()
        show(n - len(means.rows))
    merges = np.concatenate(parts)
    merges[:, 2] = np.sqrt(merges[:, 2])
    return merges


def _exact_origin(space: Space) -> Array:
    """Where subtracting is exact, in columns that span less than a factor of two, their edge."""
    low, high = space.box
    return np.where((high <= 2 * low) | (low >= 2 * high), low, 0.0)


def check_room(n: int, linkage: Linkage) -> None:
    require_memory(
        2 * 4 * (LEAST_MATRIX_SHARE * n) ** 2,
        f"{linkage.name.capitalize()} linkage of {n:,} rows",
        "Ward and single linkage need memory only in proportion to the rows. Or cluster a sample.",
    )


def _early_merges(
    space: Space, linkage: Linkage, threads: Threads, show: Show
) -> tuple[Array, Array]:
    """The merges that are cheap without a matrix, and the cluster that they leave each row in."""
    n, d = space.points.shape
    found: tuple[Array, ...] = np.unique(
        space.points, return_index=True, return_inverse=True, axis=0
    )
    points, rows, place = found[0], found[1], found[2].ravel()
    repeats = np.flatnonzero(rows[place] != np.arange(n))
    tree = build_tree(points, space.metric, threads)
    chain = load_neighbors("float64").MembersChain(tree, np.bincount(place) * 1.0, linkage)
    run = partial(_run, chain, show=show, done=len(repeats))
    # A search costs in proportion to the cluster's points, so large clusters are left alone
    # unless the matrix would not fit otherwise.
    run(tree.n - int(MATRIX_SHARE * n), work=10 * n * n * (d + 8), dearest=FEW_POINTS)
    run(tree.n - int(math.sqrt(total_memory() / 8)))  # until the matrix fits in half the memory
    # Go on while merges cost less than the matrix's rows that they save.
    while (left := tree.n - chain.n_merges) > SMALL_MATRIX:
        until, worth = chain.n_merges + left // 8, MATRIX_WORK * left * (left // 8)
        if len(run(until, work=chain.work + worth, dearest=4 * FEW_POINTS)) < until:
            break
    slots = np.empty(tree.n, np.intp)
    slots[tree.rows] = chain.slots()
    equal = np.column_stack([rows[place[repeats]], repeats, np.zeros(len(repeats))])
    found_by_chain = _renamed(chain.merges[: chain.n_merges], rows[tree.rows])
    return np.concatenate([equal, found_by_chain]), slots[place]


def _from_members(space: Space, linkage: Linkage, threads: Threads, show: Show) -> Array:
    """Complete or average linkage: by tree while that is cheaper, then on a matrix of the rest."""
    first, slots = _early_merges(space, linkage, threads, show)
    clusters = as_labels(slots)
    order, starts = clusters.groups()
    matrix = _between_groups(space, order, starts, linkage, threads)
    rest = on_matrix(matrix, clusters.counts.astype(np.float64), linkage, show, len(first))
    return np.concatenate([first, _renamed(rest, order[starts[:-1]])])


def _between_groups(
    space: Space, order: Array, starts: Array, linkage: Linkage, threads: Threads
) -> Array:
    """The condensed matrix of the groups order[starts[c] : starts[c + 1]]."""
    n, m, row_work = len(order), len(starts) - 1, len(order) * space.pair_work
    size = int(max(96, LEAST_WORK / row_work, min(n / 32, MOST_WORK / row_work)))
    cuts = sorted({*starts.searchsorted(np.arange(0, n, size)).tolist(), m})
    matrix, greatest = np.zeros(m * (m - 1) // 2), linkage == Linkage.COMPLETE

    def fill(i: int) -> None:
        load_pairwise().between_groups(
            space.points, space.metric, order, starts, cuts[i], cuts[i + 1], greatest, matrix
        )

    threads.total(fill, len(cuts) - 1)
    return matrix
