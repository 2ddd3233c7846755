"""Choosing DBSCAN's eps."""

from __future__ import annotations

from functools import partial

import numpy as np

from gmmcore import _arguments
from gmmcore._kernels import load_neighbors
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.cluster.tree import build_tree, over_leaves
from gmmcore.data import all_rows
from gmmcore.data.spaces import Metric, Space, as_space, metric_named


def sorted_k_distances(space: Space, k: int, threads: Threads) -> Array:
    n = len(space.points)
    if k > n:
        _arguments.refuse("min_samples", k, f"at most the number of rows, {n}")
    if space.metric == Metric.PRECOMPUTED:
        return np.sort([np.partition(row, k - 1)[k - 1] for row in space.points]).astype(np.float64)
    tree, sums = build_tree(space.points, space.metric, threads), np.empty(n)
    over_leaves(partial(load_neighbors("float64").kth_nearest, tree, k, out=sums), tree, threads)
    return space.metric.from_sums(np.sort(sums))


def knee(curve: Array) -> float:
    """The point of a rising curve that lies furthest below its chord.

    Rows far above the 99th percentile are left out, or they would make a knee of the very end.
    """
    curve = curve[curve <= 5 * curve[(len(curve) - 1) * 99 // 100]]
    return float(curve[(np.linspace(curve[0], curve[-1], len(curve)) - curve).argmax()])


def curve_and_eps(space: Space, min_samples: int, threads: Threads) -> tuple[Array, float]:
    """The k-distances, for a k of at least 2, and the eps that they suggest."""
    curve = sorted_k_distances(space, max(min_samples, min(2, len(space.points))), threads)
    grain = _rounding(space)
    noise = grain
    if space.metric != Metric.PRECOMPUTED:
        terms = grain if space.metric == Metric.MANHATTAN else np.square(grain)
        noise = space.metric.from_sums(terms.sum())
    if (eps := knee(curve)) > noise:
        return curve, eps * (1 + 1e-9)  # so that rounding cannot exclude the rows at the knee
    # Most rows have that many duplicates: go half way to the nearest distinct row.
    if space.metric == Metric.PRECOMPUTED:
        gaps = np.array([row.min(where=row > noise, initial=np.inf) for row in space.points])
    else:
        cells = np.round(space.points / np.where(grain > 0, 16 * grain, 1e-150))
        points = space.points[np.unique(cells, axis=0, return_index=True)[1]]
        gaps = sorted_k_distances(space._replace(points=points), min(2, len(points)), threads)
    gaps = gaps[(gaps > noise) & (gaps < np.inf)]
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
    k, rows = _arguments.integer("min_samples", min_samples, 1), all_rows("k_distances", X)
    with Threads(n_threads) as threads:
        return sorted_k_distances(as_space(rows, metric_named(metric), threads), k, threads)


def suggest_eps(
    X: Data, min_samples: int = 5, *, metric: str = "euclidean", n_threads: int | None = None
) -> float:
    """An eps for `DBSCAN`: the knee of `k_distances`. It is positive even on discrete data.

    Parameters
    ----------
    X, min_samples, metric, n_threads : as in `k_distances`
    """
    k, rows = _arguments.integer("min_samples", min_samples, 1), all_rows("suggest_eps", X)
    with Threads(n_threads) as threads:
        return curve_and_eps(as_space(rows, metric_named(metric), threads), k, threads)[1]
