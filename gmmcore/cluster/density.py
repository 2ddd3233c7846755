"""DBSCAN's core points and labels, from coordinates."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmmcore._kernels import load_neighbors
from gmmcore._progress import Progress
from gmmcore._threads import Threads
from gmmcore._types import Array, Precision
from gmmcore.cluster.tree import build_tree, over_leaves
from gmmcore.data.spaces import Metric

if TYPE_CHECKING:
    from gmmcore._kernels.neighbors import Tree


class Clusters(NamedTuple):
    labels: Array
    cores: Array  # their rows


class Reach:
    """Points in a tree, in the narrowest lanes that decide nearly every pair for this eps."""

    def __init__(self, points: Array, metric: Metric, eps: float, box: Array, threads: Threads):
        """`box` has the bounds of these points and of any that will be attached."""
        self.points, self.metric, self.threads = points, metric, threads
        radius, d = min(metric.to_sum(eps), 1e300), points.shape[1]
        if metric in (Metric.COSINE, Metric.HAVERSINE):  # a tie must survive the embedding
            radius = (math.sqrt(radius) + 1e-15) ** 2
        power = 1 if metric == Metric.MANHATTAN else 2
        length, extent = radius ** (1 / power), np.linalg.norm(box[1] - box[0], power)
        # Rounding the coordinates moves a distance by up to `slack`; rounding the sum, by a share.
        slack, share = 1.2e-7 * extent, 1.2e-7 * (d + 8)
        single = (
            slack < 1e-3 * length and share < 1e-2 and length > 1e-12 and max(extent, length) < 1e12
        )
        self.precision: Precision = "float32" if single else "float64"
        self.origin = box.mean(axis=0) if single else None
        if not single:
            slack, share = 0.0, 2.3e-16 * (d + 8)
        inner = (length - slack) ** power * (1 - share)
        outer = (length + slack) ** power * (1 + share) + 1e-300
        self.tree = self._plant(points)
        self.density = load_neighbors(self.precision).Density(
            self.tree, points, radius, inner, outer
        )

    def _plant(self, points: Array) -> Tree:
        return build_tree(points, self.metric, self.threads, self.precision, self.origin)

    def cluster(self, weights: Array | None, min_samples: float, progress: Progress) -> Clusters:
        tree, density = self.tree, self.density
        labels = np.empty(tree.n, np.intp)

        def stage(number: int) -> partial[None] | None:
            return None if progress.bar is None else partial(_show_stage, progress, number)

        by_place = None if weights is None else weights[tree.rows].astype(np.float64)
        mixed_signs = by_place is not None and bool(by_place.min() < 0)
        find_cores = partial(density.find_cores, by_place, min_samples, mixed_signs)
        mean_weight = 1.0 if by_place is None else float(by_place.mean())
        neighbours = tree.n if mixed_signs else min_samples / max(mean_weight, min_samples / tree.n)
        over_leaves(find_cores, tree, self.threads, neighbours, stage(0))
        density.prepare_links()
        over_leaves(density.link_within, tree, self.threads)
        over_leaves(density.link_between, tree, self.threads, neighbours, stage(1))
        density.number(labels)
        cores = np.flatnonzero(labels >= 0)
        if 0 < len(cores) < tree.n:
            density.take_labels(labels)
            attach = partial(density.attach, tree, self.points, out=labels)
            over_leaves(attach, tree, self.threads, neighbours, stage(2))
        progress.show(100)
        return Clusters(labels, cores)

    def attach(self, labels: Array, points: Array) -> Array:
        """For new points, the lowest of the `labels` of the tree's points in reach, or -1."""
        out, home = np.full(len(points), -1, np.intp), self._plant(points)
        self.density.take_labels(labels)
        attach = partial(self.density.attach, home, points, out=out)
        over_leaves(attach, home, self.threads, searched=self.tree)
        return out


def _show_stage(progress: Progress, stage: int, share: float) -> None:
    progress.show(math.floor(100 * (stage + share) / 3))
