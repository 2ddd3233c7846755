"""Lloyd's algorithm for K-means.

Rows in memory keep Hamerly's (2010) bound, so a step looks only at those that may have changed
sides, and sums only those that did. Other sources keep nothing for a row.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmcore._kernels import load_centroids
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.cluster import centres as measure
from gmmcore.data import Rows, Source
from gmmcore.data.extremes import lowest_rows

Observer = Callable[[int, Array], object]

FEW_ROWS = 600  # not worth keeping bounds for


class Partition(NamedTuple):
    centres: Array
    labels: Array | None  # only for rows in memory
    inertia: float
    n_iter: int
    n_empty: int
    stopped: bool


class _Bounds(NamedTuple):
    labels: Array
    safe_until: Array
    drift: Array


def assignment_sums(
    rows: Rows, threads: Threads, centres: Array, bounds: _Bounds | None = None
) -> Array:
    """For each centre, the sums of (x - centre, weight, count); then (inertia, fingerprint).

    With `bounds`, they are the changes since the labels in it were given. Without, the
    fingerprint of the labels can tell whether they have changed.
    """
    kernel, (k, d) = load_centroids(measure.lanes_for(rows, centres)), centres.shape
    laid_out = kernel.Centres(centres)

    def assign_block(block: Rows, place: slice) -> Array:
        if bounds is None:
            state: tuple[Array, ...] = (np.full(len(block), -1, np.int32),)
        else:
            state = bounds.labels[place], bounds.safe_until[place], bounds.drift
        sums = np.zeros((k + 1, d + 2))
        assignment = kernel.Assignment(laid_out, block.X, block.weights, *state)
        if not assignment.run(sums[:k]):
            block.refuse_values()
        sums[k, 0], sums[k, 1] = assignment.inertia, assignment.fingerprint >> 32
        return sums

    work = measure.row_work(centres)  # without bounds, every row is summed as well
    return rows.blocks(assign_block, work + 128 if bounds is None else work / 4, threads)


def moved_by(centres: Array, pulls: Array, weights: Array) -> Array:
    """Means, from the weighted sums of x - centre. A centre of no weight stays where it is."""
    return centres + pulls / np.where(weights > 0, weights, np.inf)[:, None]


class _Assigner:
    """Assigns rows step after step, knowing that each centre is the mean of its last rows."""

    def __init__(self, source: Source, k: int, threads: Threads) -> None:
        self.source, self.k, self.threads = source, k, threads
        self.bounds: _Bounds | None = None
        self.forget()

    def forget(self) -> None:
        self.totals = np.zeros((self.k, 2))
        self.heaviest = np.zeros(self.k)
        self.fingerprint, self.unchanged = b"", False
        if isinstance(self.source, Rows) and self.source.in_memory and len(self.source) > FEW_ROWS:
            n = len(self.source)
            self.bounds = _Bounds(np.full(n, -1, np.int32), np.zeros(n), np.zeros(self.k))

    def assign(self, centres: Array) -> tuple[Array, float]:
        """The sums, and the inertia of the rows that were looked at."""
        task = partial(assignment_sums, centres=centres, bounds=self.bounds)
        result = self.source.total(task, self.threads)
        sums, fingerprint = result[:-1], result[-1, 1:2].tobytes() + result[:-1, -1].tobytes()
        self.unchanged = self.bounds is None and fingerprint == self.fingerprint
        self.fingerprint = fingerprint
        if self.bounds is not None:
            self.totals = sums[:, -2:] = self.totals + sums[:, -2:]
            # What is left of a cluster that has all but emptied would be mostly rounding.
            if (1e4 * self.totals[:, 0] < self.heaviest).any():
                self.forget()
                return self.assign(centres)
            self.heaviest = np.maximum(self.heaviest, self.totals[:, 0])
        return sums, result[-1, 0]

    def moved(self, lengths: Array) -> None:
        if self.bounds is not None:
            ordered = np.sort(lengths)[-2:]
            rivals = np.where(lengths == ordered[-1], ordered[0], ordered[-1])
            self.bounds.drift[:] = (self.bounds.drift + lengths + rivals) * (1 + 1e-15)


def _remoteness(rows: Rows, threads: Threads, centres: Array) -> Array:
    return -measure.residuals(rows, threads, centres)


def _refill(source: Source, centres: Array, sums: Array, threads: Threads) -> bool:
    """In `sums`, give empty clusters the rows furthest from their centres. Return whether any."""
    empty = np.flatnonzero(sums[:, -1] == 0)
    far = lowest_rows(source, partial(_remoteness, centres=centres), len(empty), threads)
    weights = np.ones(len(far)) if far.weights is None else far.weights
    donors = measure.nearest(far, SERIAL, centres)
    for cluster, donor, x, weight in zip(empty, donors, far.X, weights, strict=False):
        if sums[donor, -1] > 1 and (abs(x - centres[donor]) > 1e-15 * abs(centres[donor])).any():
            sums[donor] -= [*(weight * (x - centres[donor])), weight, 1]
            sums[cluster] = [*(weight * (x - centres[cluster])), weight, 1]
    return bool(sums[empty, -1].any())


def mean_variance(centres: Array, sums: Array, inertia: float) -> float:
    """That of the data's columns, from one complete assignment."""
    pulls, weights = sums[:, :-2], sums[:, -2:-1]
    gaps = centres - centres[weights.argmax()]
    gaps -= (pulls + weights * gaps).sum(axis=0) / weights.sum()
    return (
        max(0.0, inertia + ((2 * pulls + weights * gaps) * gaps).sum())
        / weights.sum()
        / gaps.shape[1]
    )


def lloyd(
    source: Source,
    centres: Array,
    max_iter: int,
    tol: float,
    threads: Threads,
    observe: Observer | None = None,
) -> Partition:
    """Step until the centres' squared moves add up to `tol` of a column's variance, or less."""
    assigner, stopped, n_iter = _Assigner(source, len(centres), threads), False, 0
    sums, inertia = assigner.assign(centres)
    variance = mean_variance(centres, sums, inertia)
    while n_iter < max_iter and not stopped:
        n_iter += 1
        refilled = not sums[:, -1].all() and _refill(source, centres, sums, threads)
        moved = moved_by(centres, sums[:, :-2], sums[:, -2] * (sums[:, -1] > 0))
        squares = np.square(moved - centres).sum(axis=1)
        centres, shift = moved, squares.sum()
        stopped = observe is not None and bool(observe(n_iter, centres))
        if shift == 0 or (assigner.unchanged and not refilled):  # no row has changed sides
            break
        if refilled:
            assigner.forget()
        assigner.moved(np.sqrt(squares))
        sums, inertia = assigner.assign(centres)
        if shift <= tol * variance:
            break
    labels = assigner.bounds and assigner.bounds.labels
    if labels is None and isinstance(source, Rows) and source.in_memory:
        labels = measure.nearest(source, threads, centres)
    inertia = source.total(partial(measure.inertia, centres=centres, labels=labels), threads)
    return Partition(centres, labels, inertia, n_iter, int((sums[:, -1] == 0).sum()), stopped)
