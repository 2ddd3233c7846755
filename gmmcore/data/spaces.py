"""Rows as points with a distance between them, in the forms of src/common/metric.pxd."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gmmcore import _arguments
from gmmcore._blocks import block_size
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data.rows import Rows
from gmmcore.data.survey import Survey, survey
from gmmcore.exceptions import warn

QUERY_MULTIPLE = 24  # fills the kernel's strips on every target


class Metric(IntEnum):
    EUCLIDEAN = 0
    MANHATTAN = 1
    COSINE = 2
    HAVERSINE = 3
    PRECOMPUTED = 4

    def to_sum(self, distance: float) -> float:
        """The sum over columns at which points are this far apart."""
        if self == Metric.HAVERSINE:
            return (2 * math.sin(distance / 2)) ** 2 if distance < math.pi else 5.0
        return distance * {Metric.EUCLIDEAN: distance, Metric.COSINE: 2}.get(self, 1)

    def from_sums(self, sums: Array) -> Array:
        if self == Metric.HAVERSINE:
            return 2 * np.arcsin(np.minimum(np.sqrt(sums) / 2, 1))
        if self == Metric.COSINE:
            return sums / 2
        return np.sqrt(sums) if self == Metric.EUCLIDEAN else sums


METRICS = {metric.name.lower(): metric for metric in Metric} | {
    "l2": Metric.EUCLIDEAN,
    "l1": Metric.MANHATTAN,
    "cityblock": Metric.MANHATTAN,
}


def metric_named(name: object) -> Metric:
    return METRICS[_arguments.choice("metric", name, METRICS)]


class Space(NamedTuple):
    """C-ordered float64 points, or a matrix of distances."""

    points: Array
    metric: Metric
    survey: Survey  # of the rows that they were made from

    @property
    def box(self) -> Array:
        """Bounds on the points' columns."""
        if self.metric in (Metric.COSINE, Metric.HAVERSINE):
            return np.outer([-1.0, 1.0], np.ones(self.points.shape[1]))
        return np.array([self.survey.low, self.survey.high])

    @property
    def pair_work(self) -> int:
        return 30 if self.metric == Metric.PRECOMPUTED else 2 * self.points.shape[1] + 16


def as_space(rows: Rows, metric: Metric, threads: Threads, square: bool = True) -> Space:
    """Check the values, and place the rows so that the kernels can measure them.

    `square` says that they are to be measured against each other, not against fitted rows.
    """
    measured = survey(Rows(rows.X, names=rows.names), threads)
    if metric != Metric.PRECOMPUTED:
        if square and _looks_like_distances(rows, measured):
            warn(
                UserWarning,
                "X is taken for rows of coordinates, but it looks like a matrix of distances: "
                "symmetric, with zeros on its diagonal. If it is one, pass metric='precomputed'.",
            )
        return Space(embed(rows.X, metric), metric, measured)
    if square:
        require_square(rows)
    if measured.low.min() < 0:
        raise ValueError("Negative values in data passed as distances, with metric='precomputed'.")
    return Space(rows.take(slice(0, None)).X, metric, measured)


def _looks_like_distances(rows: Rows, measured: Survey) -> bool:
    """Whether the matrix is non-negative, hollow and symmetric, but for rounding."""
    X, slack = rows.X, 1e-6 * measured.high.max()
    if len(X) != rows.n_features or not -slack <= measured.low.min() <= X.diagonal().max() < slack:
        return False
    return all(abs(X[i, i:] - X[i:, i].astype(np.float64)).max() <= slack for i in range(len(X)))


def require_square(rows: Rows) -> None:
    if len(rows) != rows.n_features:
        raise ValueError(
            f"With metric='precomputed', X must be square; its shape is {rows.X.shape}."
        )


def embed(X: Array, metric: Metric) -> Array:
    points = np.require(X, np.float64, ["C", "A"])
    if metric == Metric.COSINE:
        # A row of zeros has no direction: it gets an axis of its own, at distance 1 from all.
        sizes = abs(points).max(axis=1, keepdims=True)
        points = np.hstack([points / np.where(sizes > 0, sizes, 1), sizes == 0])
        points /= np.sqrt(np.einsum("nd,nd->n", points, points))[:, None]
    elif metric == Metric.HAVERSINE:
        if points.shape[1] != 2 or abs(points[:, 0]).max() > 1.5708:
            raise ValueError(
                "With metric='haversine', X must have two columns: latitude, then longitude, in "
                "radians. Convert degrees with numpy.radians."
            )
        (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(points.T), np.sin(points.T)
        points = np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])
    return points


def in_runs(task: Callable[[slice], None], n: int, work_each: float, threads: Threads) -> None:
    """Call `task` on runs of range(n) that are worth a thread and soon over."""
    threads.in_blocks(task, n, block_size(n, work_each, QUERY_MULTIPLE))
