"""A first look at a sample: the scales that make a fit indifferent to units."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.cluster.lloyd import Assignment, lloyd
from gmmcore.cluster.seeding import greedy_seeds
from gmmcore.data import Rows, Source
from gmmcore.data.sampling import draw_sample
from gmmcore.data.survey import Survey
from gmmcore.mixture.degeneracy import Ridge
from gmmcore.mixture.families import FAMILIES, Family
from gmmcore.mixture.statistics import column_moments, given_statistics

LEAST_SAMPLE = 8000
MOST_SAMPLE_VALUES = 2**22


class Pilot:
    """Each part is worked out on first use; a fit from a given start may need none."""

    def __init__(
        self,
        source: Source,
        survey: Survey,
        family: Family,
        k: int,
        rng: np.random.RandomState,
        threads: Threads,
    ) -> None:
        self.source, self.survey, self.family, self.k = source, survey, family, k
        self.rng, self.threads = rng, threads
        self.constant: Array = survey.high == survey.low
        d = source.n_features
        wanted = min(12 * k * max(family.rows_needed(d), 8), MOST_SAMPLE_VALUES // d)
        self.size = max(wanted, LEAST_SAMPLE, 20 * k)
        self.sees_all = survey.n <= self.size

    @cached_property
    def sample(self) -> Rows:
        seed = int(self.rng.randint(2**31))
        return draw_sample(self.source, self.survey, self.size, seed, self.threads)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return column_moments(self.sample, self.threads)

    @cached_property
    def variances(self) -> Array:
        """Each column's variance. The range stands in if the sample shows none, and then 1."""
        width = np.where(self.constant, 1.0, self.survey.high - self.survey.low)
        return np.where(np.ptp(self.sample.X, axis=0) > 0, self._moments[1], np.square(width))

    @cached_property
    def scales(self) -> Array:
        """The unit in which distances along each column are measured."""
        return np.sqrt(self.family.per_column(self.variances, self.constant))

    @cached_property
    def standardised(self) -> Rows:
        assert self.sample.weights is not None
        X = (self.sample.X - self._moments[0]) / self.scales
        return Rows(X, self.sample.weights / self.sample.weights.mean())

    def partition(self) -> Assignment:
        """K-means labels for the sample, from a fresh random start."""
        rows = self.standardised
        seeds = greedy_seeds(rows, self.k, self.rng, self.threads)
        return lloyd(rows, rows.X[seeds], 30, 1e-4, self.threads)

    @cached_property
    def first_partition(self) -> Assignment:
        return self.partition()

    @cached_property
    def _group_variances(self) -> tuple[Array, Array]:
        """Each column's variance within the narrowest group, and within the median one.

        Groups of tied values or very few rows do not count. If none is left, it is the whole's.
        """
        labels = self.first_partition.labels.__getitem__
        groups = given_statistics(self.sample, self.threads, FAMILIES["diag"], self.k, labels)
        sizes = np.bincount(self.first_partition.labels, minlength=self.k)[:, None]
        variances = groups.scatter / np.maximum(groups.weights, 1e-300)[:, None]
        counted = (variances > np.square(1e-14 * groups.means)) & (sizes >= min(5, sizes.max()))
        ordered = np.sort(np.where(counted, variances, np.inf), axis=0)
        median = ordered[(counted.sum(axis=0) - 1) // 2, np.arange(ordered.shape[1])]
        narrowest, median = np.where(counted.any(axis=0), [ordered[0], median], self.variances)
        return narrowest, median

    @property
    def typical_variances(self) -> Array:
        return self.family.per_column(self._group_variances[1], self.constant)

    @property
    def ridge(self) -> Ridge:
        """Scaled within groups: the total variance would swamp narrow groups that lie far apart."""
        return Ridge.scaled_to(self.family.per_column(self._group_variances[0], self.constant))

    @cached_property
    def resolution(self) -> Array:
        """The step in which each column is recorded: a low quantile of its gaps, 0 if constant."""
        gaps = np.diff(np.sort(self.sample.X.T, axis=1).astype(np.float64), axis=1, prepend=np.nan)
        gaps[~(gaps > 0)] = np.inf
        gaps.sort(axis=1)
        steps = gaps[np.arange(len(gaps)), np.isfinite(gaps).sum(axis=1) // 4]
        return np.where(np.isfinite(steps), steps, 0.0)
