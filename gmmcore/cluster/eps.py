"""Choosing DBSCAN's eps."""

from __future__ import annotations

import numpy as np

from gmmcore import _arguments
from gmmcore._blocks import block_size
from gmmcore._kernels import load_neighbors
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.cluster.tree import build_tree, indexable_rows, search_work, spanning_edges
from gmmcore.data import Rows
from gmmcore.data.spaces import Metric, Space, as_space, metric_named

SELECTION_WORK = 600  # what each of a point's k neighbours costs, in finding the k-th
# Time in the hierarchy is log(eps), within a factor of SPAN of the knee.
SPAN = 8
RIVAL_SHARE = 0.25  # a cluster lives on if it takes in one that is smaller than this share of it
CHANCE_LIFE = 0.2  # pieces that last no longer than this do not beat one whole cluster
DISCOUNT = 0.125  # above the knee, a score is divided by this power of eps / knee


class Neighbourhoods:
    """Each row's k-distance, and what DBSCAN would make of the rows at every eps."""

    def __init__(self, space: Space, k: int, threads: Threads) -> None:
        n = len(space.points)
        if k > n:
            _arguments.refuse("min_samples", k, f"at most the number of rows, {n}")
        self.space, self.k, self.threads, self.floors = space, k, threads, np.empty(n)
        if space.metric == Metric.PRECOMPUTED:
            self.tree = None
            Rows(space.points).blocks(self._from_matrix, 50 * n, threads)
        else:
            self.tree = tree = build_tree(space.points, space.metric, threads)
            find = load_neighbors("float64").kth_nearest
            size = block_size(n, search_work(tree, k) + SELECTION_WORK * k, 64)
            threads.in_blocks(lambda run: find(tree, k, run.start, run.stop, self.floors), n, size)
        self.curve = space.metric.from_sums(np.sort(self.floors))

    def _from_matrix(self, block: Rows, place: slice) -> None:
        self.floors[place] = np.partition(block.X, self.k - 1)[:, self.k - 1]

    def hierarchy(self, floored: bool = True) -> Array:
        """A linkage matrix of the eps at which rows are linked: if `floored`, as core points."""
        floors = self.floors * floored
        if self.tree is None:
            edges = _spanning_edges_of_matrix(self.space.points, floors)
        else:
            edges = spanning_edges(self.tree, self.threads, floors=floors, neighbours=self.k)
            edges[:, 2] = self.space.metric.from_sums(edges[:, 2])
        return load_neighbors("float64").dendrogram(edges, False)


def _spanning_edges_of_matrix(matrix: Array, floors: Array) -> Array:
    """Prim's algorithm. No edge is shorter than the floor of either of its ends."""
    n, row, floors = len(matrix), 0, floors.copy()
    edges, nearest, partners = np.empty((n - 1, 3)), np.full(n, np.inf), np.zeros(n)
    for edge in edges:
        floor, floors[row], nearest[row] = floors[row], np.inf, np.inf
        lengths = np.maximum(np.maximum(matrix[row], floors), floor)
        partners[lengths < nearest] = row
        row = int(np.minimum(nearest, lengths, out=nearest).argmin())
        edge[:] = partners[row], row, nearest[row]
    return edges


def knee(curve: Array) -> float:
    """The point of a rising curve that lies furthest below its chord.

    Rows far above the 99th percentile are left out, or they would make a knee of the very end.
    """
    curve = curve[curve <= 5 * curve[(len(curve) - 1) * 99 // 100]]
    return float(curve[(np.linspace(curve[0], curve[-1], len(curve)) - curve).argmax()])


def most_lasting(near: Neighbourhoods, scale: float, noise: float) -> float:
    """The eps near `scale` at which the most rows lie in clusters that last as eps grows.

    Chance gaps cut a shape into pieces that soon merge; the shape itself then lasts much longer.
    This is the excess of mass of Campello, Moulavi and Sander (2013), for one eps throughout.
    """
    Z = near.hierarchy()
    heights, following = Z[:, 2], np.append(Z[:, 2], np.inf)[1:]
    times = np.log((heights / scale).clip(1 / SPAN, SPAN))
    scores = load_neighbors("float64").persistence(Z, times, 2 * near.k, RIVAL_SHARE, CHANCE_LIFE)
    scores *= np.exp(-DISCOUNT * times.clip(0))
    least = max(near.curve[len(Z) // 2], scale / SPAN, noise)  # most rows are to be core points
    untied = following > heights * (1 + 1e-9) + noise
    scores *= untied & (least <= heights) & (heights <= SPAN * scale)
    if not (scores > 0).any():
        return scale * (1 + 1e-9)  # so that rounding cannot exclude the rows at the knee
    best = scores.argmax()
    return float(min(1.01 * heights[best], (heights[best] + following[best]) / 2))


def curve_and_eps(space: Space, min_samples: int, threads: Threads) -> tuple[Array, float]:
    """The k-distances, for a k of at least 2, and the suggested eps."""
    near = Neighbourhoods(space, max(min_samples, min(2, len(space.points))), threads)
    curve = near.curve
    grain = _rounding(space)
    noise = grain
    if space.metric != Metric.PRECOMPUTED:
        terms = grain if space.metric == Metric.MANHATTAN else np.square(grain)
        noise = space.metric.from_sums(terms.sum())
    if (scale := knee(curve)) > noise:
        return curve, most_lasting(near, scale, float(noise))
    # Most rows have that many duplicates: go half way to the nearest distinct row.
    gaps = near.hierarchy(floored=False)[:, 2]
    gaps = gaps[gaps > noise]
    return curve, float(gaps.min()) / 2 if len(gaps) else max(1.0, 2 * float(noise))


def _rounding(space: Space) -> Array:
    """For each column, or for a matrix, how far rounding can put equal values apart."""
    some = space.points[:: 1 + len(space.points) // 1000]
    if space.metric == Metric.PRECOMPUTED:
        return 4e-15 * np.median(some.max(axis=1))
    return 4e-15 * np.quantile(abs(some), 0.9, axis=0) * (np.ptp(space.box, axis=0) > 0)


def quick_eps(space: Space, min_samples: int, threads: Threads) -> float:
    """A rough suggestion: a large `min_samples` is cut down, and the rows are thinned to match."""
    step = max(1, min_samples // 20)
    points = space.points[::step, :: step if space.metric == Metric.PRECOMPUTED else 1]
    return curve_and_eps(
        space._replace(points=np.ascontiguousarray(points)), min_samples // step, threads
    )[1]


def k_distances(
    X: Data, min_samples: int = 5, *, metric: str = "euclidean", n_threads: int | None = None
) -> Array:
    """For each row, the least eps at which it is a core point, in rising order.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or a square matrix for "precomputed"
    min_samples : int, default 5
        As in `DBSCAN`, the row itself counts.
    metric : {"euclidean", "manhattan", "cosine", "haversine", "precomputed"}
    n_threads : int, optional
    """
    k, rows = _arguments.integer("min_samples", min_samples, 1), indexable_rows("k_distances", X)
    with Threads(n_threads) as threads:
        return Neighbourhoods(as_space(rows, metric_named(metric), threads), k, threads).curve


def suggest_eps(
    X: Data, min_samples: int = 5, *, metric: str = "euclidean", n_threads: int | None = None
) -> float:
    """An eps for `DBSCAN`: the one whose clusters last longest as eps grows.

    Most rows are core points at it, and it is positive even on discrete data.

    Parameters
    ----------
    X, min_samples, metric, n_threads : as in `k_distances`
    """
    k, rows = _arguments.integer("min_samples", min_samples, 1), indexable_rows("suggest_eps", X)
    with Threads(n_threads) as threads:
        return curve_and_eps(as_space(rows, metric_named(metric), threads), k, threads)[1]
