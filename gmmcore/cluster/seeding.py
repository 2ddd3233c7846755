"""Choosing the rows that K-means starts from."""

from __future__ import annotations

import math

import numpy as np

from gmmcore import _arguments
from gmmcore._kernels import load_centroids
from gmmcore._threads import Threads
from gmmcore._types import Array, Data, Precision, Seed
from gmmcore.data import Rows, all_rows
from gmmcore.data.survey import Survey, survey


def seeding_lanes(rows: Rows, measured: Survey) -> Precision:
    """float32 if the rows are, and their squared distances cannot leave its range."""
    return rows.precision if 1e-9 < (measured.high - measured.low).max() < 1e9 else "float64"


def greedy_seeds(
    rows: Rows,
    k: int,
    rng: np.random.RandomState,
    threads: Threads,
    precision: Precision = "float64",
    trials: int | None = None,
) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the indices of k rows.

    Each step draws a few rows in proportion to their squared distance from the seeds so far,
    and keeps the one that lowers the total most.
    """
    kernel, n, trials = load_centroids(precision), len(rows), trials or 2 + int(math.log(k))
    stretch = kernel.SEEDING_STRETCH
    nearest = np.full(n, np.inf, precision)

    def potentials(tried: list[int]) -> Array:
        centres = kernel.Centres(rows.X[tried].astype(np.float64))
        out = np.empty((-(-n // stretch), len(tried)))

        def try_block(block: Rows, place: slice) -> None:
            kernel.try_seeds(
                centres, block.X, block.weights, nearest[place], out[place.start // stretch :]
            )

        rows.blocks(try_block, (len(tried) + 4) * (rows.n_features + 4), threads)
        return out

    def draw(masses: Array, winner: int) -> list[int]:
        """Rows in proportion to `nearest`, of which `masses` has the total for each stretch."""
        centre, ends = kernel.Centres(rows.X[winner, None].astype(np.float64)), masses.cumsum()
        targets, drawn = rng.random_sample(trials) * ends[-1], []
        for target, index in zip(targets, ends[:-1].searchsorted(targets, "right"), strict=True):
            place = slice(index * stretch, (index + 1) * stretch)
            part, rest = rows.take(place), target - ends[index] + masses[index]
            drawn.append(
                place.start + kernel.find_seed(centre, part.X, part.weights, nearest[place], rest)
            )
        return drawn

    seeds = [_any_row(rows, rng)]
    masses = potentials(seeds)[:, 0]
    while len(seeds) < k and masses.any():
        tried = [seeds[-1], *draw(masses, seeds[-1])]
        table = potentials(tried)
        best = 1 + table[:, 1:].sum(axis=0).argmin()
        seeds.append(tried[best])
        masses = table[:, best]
    if len(seeds) < k:  # every row lies on a seed
        spare = np.setdiff1d(
            np.arange(n) if rows.weights is None else rows.weights.nonzero(), seeds
        )
        seeds += np.resize(np.append(spare, seeds), k - len(seeds)).tolist()
    return np.array(seeds)


def _any_row(rows: Rows, rng: np.random.RandomState) -> int:
    if rows.weights is None:
        return int(rng.random_sample() * len(rows))
    ends = np.cumsum(rows.weights, dtype=np.float64)
    return int(ends[:-1].searchsorted(rng.random_sample() * ends[-1], "right"))


def random_seeds(rows: Rows, k: int, rng: np.random.RandomState) -> Array:
    """The indices of k rows, drawn by their weights; different ones if there are k."""
    weights = rows.each_weight()
    return rng.choice(
        len(rows), k, replace=bool(np.count_nonzero(weights) < k), p=weights / weights.sum()
    )


def kmeans_plusplus(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Data = None,
    x_squared_norms: Data = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
    n_threads: int | None = None,
) -> tuple[Array, Array]:
    """Choose rows to start K-means from, by greedy k-means++.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : optional
        scikit-learn's speed hint. Distances come from differences here, so it is not needed.
    random_state : int, RandomState or Generator, optional
    n_local_trials : int, default 2 + log(n_clusters)
        How many rows are tried for each seed; 1 is plain k-means++.
    n_threads : int, optional

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
    """
    k, rng = _arguments.integer("n_clusters", n_clusters, 1), _arguments.random_state(random_state)
    trials = (
        None if n_local_trials is None else _arguments.integer("n_local_trials", n_local_trials, 1)
    )
    rows = all_rows("kmeans_plusplus", X, sample_weight)
    with Threads(n_threads) as threads:
        measured = survey(rows, threads)
        measured.require_rows("n_clusters", k)
        seeds = greedy_seeds(rows, k, rng, threads, seeding_lanes(rows, measured), trials)
    return rows.take(seeds).X, seeds
