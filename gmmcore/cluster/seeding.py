"""Choosing the rows that K-means starts from."""

from __future__ import annotations

import math

import numpy as np

from gmmcore._kernels import load_centroids
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data import Rows


def _draw(masses: Array, n: int, rng: np.random.RandomState) -> Array:
    """n rows, each with probability proportional to its mass."""
    cumulative = np.cumsum(masses, dtype=np.float64)
    rows = cumulative.searchsorted(rng.random_sample(n) * cumulative[-1], side="right")
    return np.minimum(rows, len(masses) - 1)


def greedy_seeds(rows: Rows, k: int, rng: np.random.RandomState, threads: Threads) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the indices of k rows.

    Each step draws a few rows in proportion to their squared distance from the seeds so far,
    and keeps the one that lowers the total most.
    """
    trials = 2 + int(math.log(k))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    nearest = np.full(len(rows), np.inf, rows.dtype)
    lowered = np.empty((trials, len(rows)), rows.dtype)

    def best_of(candidates: Array) -> int:
        kernel = load_centroids(rows.dtype).Centres(rows.X[candidates].astype(np.float64))
        tried = lowered[: len(candidates)]

        def try_block(block: Rows, place: slice) -> Array:
            potentials = np.zeros(len(candidates))
            kernel.try_each(block.X, block.weights, nearest[place], tried[:, place], potentials)
            return potentials

        best = rows.blocks(try_block, 4 * trials * (rows.n_features + 2), threads).argmin()
        nearest[:] = tried[best]
        return int(candidates[best])

    seeds = [best_of(_draw(weights, 1, rng))]
    while len(seeds) < k:
        masses = weights * nearest
        seeds.append(best_of(_draw(masses if masses.any() else weights, trials, rng)))
    return np.array(seeds)


def random_seeds(rows: Rows, k: int, rng: np.random.RandomState) -> Array:
    """The indices of k different rows, drawn in proportion to their weights."""
    shares = None if rows.weights is None else rows.weights.astype(np.float64) / rows.weight
    return rng.choice(len(rows), size=k, replace=False, p=shares)
