"""One pass that gives rows their nearest centres, and sums what would move the centres."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmmcore._kernels import load_centroids
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.cluster import centres as measure
from gmmcore.data import Rows


class Bounds(NamedTuple):
    """What src/centroids/assignment.pxi keeps between passes."""

    labels: Array
    safe_until: Array
    drift: Array


@dataclass(slots=True)
class Sums:
    lines: Array  # for each centre: its pull, weight and count
    inertia: float  # of the rows that were looked at
    fingerprint: int  # of the labels, if there were no bounds

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.lines + other.lines,
            self.inertia + other.inertia,
            self.fingerprint + other.fingerprint,
        )

    @property
    def pulls(self) -> Array:
        """The weighted sums of x - centre."""
        return self.lines[:, :-2]

    @property
    def weights(self) -> Array:
        return self.lines[:, -2]

    @property
    def counts(self) -> Array:
        """Of the rows that have a weight."""
        return self.lines[:, -1]

    def mean_variance(self, centres: Array) -> float:
        """That of the data's columns, if every row was looked at."""
        weights, total = self.weights[:, None], self.weights.sum()
        gaps = centres - centres[weights.argmax()]
        gaps -= (self.pulls + weights * gaps).sum(axis=0) / total
        scatter = self.inertia + ((2 * self.pulls + weights * gaps) * gaps).sum()
        return max(0.0, scatter) / total / gaps.shape[1]


def assignment_sums(
    rows: Rows, threads: Threads, centres: Array, bounds: Bounds | None = None
) -> Sums:
    """With `bounds`, the sums are the changes since the labels in it were given."""
    kernel, (k, d) = load_centroids(measure.lanes_for(rows, centres)), centres.shape
    laid_out = kernel.Centres(centres)

    def assign_block(block: Rows, place: slice) -> Sums:
        if bounds is None:
            state: tuple[Array, ...] = (np.full(len(block), -1, np.int32),)
        else:
            state = bounds.labels[place], bounds.safe_until[place], bounds.drift
        assignment = kernel.Assignment(laid_out, block.X, block.weights, *state)
        lines = np.zeros((k, d + 2))
        if not assignment.run(lines):
            block.refuse_values()
        return Sums(lines, assignment.inertia, hash((block.start, assignment.fingerprint)))

    work = measure.row_work(centres)  # without bounds, every row is summed as well
    return rows.blocks(assign_block, work + 128 if bounds is None else work / 4, threads)


def moved_by(centres: Array, pulls: Array, weights: Array) -> Array:
    """Means, from the weighted sums of x - centre. A centre of no weight stays where it is."""
    return centres + pulls / np.where(weights > 0, weights, np.inf)[:, None]
