"""Lloyd's algorithm for K-means."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gmmcore._kernels import load_centroids
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data import Rows


class Assignment(NamedTuple):
    labels: Array
    distances: Array  # squared, to the nearest centre
    sums: Array  # for each centre, the weighted sums of (x - centre, 1)
    weights: Array | None

    @property
    def inertia(self) -> float:
        return float((self.distances * (1 if self.weights is None else self.weights)).sum())


def assign(rows: Rows, centres: Array, threads: Threads) -> Assignment:
    k, d = centres.shape
    kernel = load_centroids(rows.dtype).Centres(centres)
    labels, distances = np.empty(len(rows), np.intp), np.empty(len(rows))

    def assign_block(block: Rows, place: slice) -> Array:
        sums = np.zeros((k, d + 1))
        kernel.assign(block.X, block.weights, labels[place], distances[place], sums)
        return sums

    sums = rows.blocks(assign_block, (k + 16) * (d + 2), threads)
    return Assignment(labels, distances, sums, rows.weights)


def lloyd(rows: Rows, centres: Array, max_iter: int, tol: float, threads: Threads) -> Assignment:
    """The assignment, once the centres' squared moves add up to `tol` or less."""
    for _ in range(max_iter):
        _, distances, sums, _ = assignment = assign(rows, centres, threads)
        weights = sums[:, -1:]
        if weights.all():
            moves = sums[:, :-1] / weights
        else:  # an empty cluster takes one of the rows that are furthest from their centres
            moves = sums[:, :-1] / np.where(weights > 0, weights, 1)
            empty = np.flatnonzero(weights == 0)
            if rows.weights is not None:
                distances[rows.weights == 0] = 0
            for cluster, row in zip(empty, np.argsort(-distances, kind="stable"), strict=False):
                if distances[row] > 0:
                    moves[cluster] = rows.X[row] - centres[cluster]
        if not moves.any():
            return assignment
        centres = centres + moves
        if np.square(moves).sum() <= tol:
            break
    return assign(rows, centres, threads)
