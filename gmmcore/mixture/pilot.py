"""A first look at a sample: the scales that make a fit indifferent to units."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.cluster.centres import residuals
from gmmcore.cluster.lloyd import lloyd
from gmmcore.cluster.seeding import greedy_seeds
from gmmcore.data import Rows, Source
from gmmcore.data.sampling import draw_sample
from gmmcore.data.survey import Survey
from gmmcore.mixture import humps, scoring
from gmmcore.mixture.degeneracy import Ridge
from gmmcore.mixture.families import FAMILIES, Family, Form
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.statistics import column_moments, given_statistics

LEAST_SAMPLE = 8000
DONORS = 200  # random rows, plus four a component, that fill gaps and show which rows are isolated
DWARFED = 100  # a variance this many times the squared interquartile range is due to outliers
FLOOR = 0.75  # of the step in which a column is recorded: the least deviation that means anything
MOST_SAMPLE_VALUES = 2**22


class Groups(NamedTuple):
    labels: Array
    inertia: float
    weights: Array | None  # that the rows had


def balls(centres: Array, scales: Array) -> Parameters:
    """A mixture whose likeliest component is the nearest centre, in these units."""
    k = len(centres)
    variances = np.tile(np.square(scales), (k, 1))
    return Parameters.of(FAMILIES["diag"], np.full(k, 1 / k), centres, variances)


def _fill_from(rows: Rows, donors: Parameters) -> Rows:
    return Rows(scoring.imputed(rows, SERIAL, donors), rows.weights)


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
        gaps: bool = False,
        noise: bool = False,
    ) -> None:
        self.source, self.survey, self.family, self.k = source, survey, family, k
        self.rng, self.threads, self.gaps, self.noise = rng, threads, gaps, noise
        self.constant: Array = survey.high == survey.low
        d = source.n_features
        wanted = min(12 * k * max(family.rows_needed(d), 8), MOST_SAMPLE_VALUES // d)
        self.size = max(wanted, LEAST_SAMPLE, 20 * k)
        self.sees_all = survey.n <= self.size

    @cached_property
    def sample(self) -> Rows:
        seed = int(self.rng.randint(2**31))
        rows = draw_sample(self.source, self.survey, self.size, seed, self.threads)
        if self.gaps and (informative := ~np.isnan(rows.X).all(axis=1)).any():
            return rows.take(np.flatnonzero(informative))
        return rows

    @cached_property
    def fill(self) -> Callable[[Rows], Rows] | None:
        """For starts, a function that fills each gap from the nearest of some complete rows."""
        if not self.gaps:
            return None
        X = self.sample.X.astype(np.float64)
        lacking = np.isnan(X)
        X = np.where(lacking.all(axis=0), self.survey.low, X)
        variances = np.nanvar(X, axis=0)
        order = self.rng.permutation(len(X))
        chosen = X[order[lacking[order].sum(axis=1).argsort(kind="stable")[: DONORS + 4 * self.k]]]
        chosen = np.where(np.isnan(chosen), np.nanmean(X, axis=0), chosen)
        return partial(
            _fill_from, donors=balls(chosen, 1e-10 * np.sqrt(variances + (variances == 0)))
        )

    @cached_property
    def filled(self) -> Rows:
        return self.sample if self.fill is None else self.fill(self.sample)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return column_moments(self.filled, self.threads)

    @cached_property
    def _sorted_columns(self) -> Array:
        columns = self.filled.X.T.astype(np.float64, order="C")
        columns.sort(axis=1)
        return columns

    @cached_property
    def _bulk_variances(self) -> Array:
        """Each column's squared interquartile range, which outliers cannot inflate; inf for 0."""
        ordered, quarter = self._sorted_columns, len(self.filled) // 4
        squares = np.square(ordered[:, -1 - quarter] - ordered[:, quarter])
        return np.where(squares > 1e-280, squares, np.inf)

    @cached_property
    def variances(self) -> Array:
        """Each column's variance, or that of its bulk where outliers dwarf it.

        If the sample shows none, the squared range stands in, and for a constant column 1.
        """
        variances, bulk = self._moments[1], self._bulk_variances
        variances = np.where(variances > DWARFED * bulk, bulk, variances)
        width = np.where(self.constant, 1.0, self.survey.high - self.survey.low)
        varies = self._sorted_columns[:, -1] > self._sorted_columns[:, 0]
        return np.where(varies, variances, np.square(width))

    @cached_property
    def scales(self) -> Array:
        """The unit in which distances along each column are measured."""
        return np.sqrt(self.family.per_column(self.variances, self.constant))

    @cached_property
    def standardised(self) -> Rows:
        """The sample as K-means sees it. With noise, isolated rows weigh next to nothing."""
        assert self.sample.weights is not None
        X = (self.filled.X - self._moments[0]) / self.scales
        weights = self.sample.weights / self.sample.weights.mean()
        if self.noise and len(X) > 4 * self.k:
            # A row is isolated if it is far from all of one random set of rows, or of another.
            size = min(DONORS + 4 * self.k, len(X) // 2)
            sets = self.rng.permutation(len(X))[: 2 * size].reshape(2, size)
            reach = np.maximum(*(residuals(Rows(X), self.threads, X[s]) for s in sets))
            weights[reach > 4 * np.quantile(reach, 0.8)] *= 1e-30
            kept = self.family.per_column(
                column_moments(Rows(X, weights), self.threads)[1], self.constant
            )
            X = X / np.sqrt(np.where(kept > 1e-20, kept, 1))
        return Rows(X, weights)

    @cached_property
    def sharpened(self) -> Rows:
        """The standardised sample, with each column stretched as far as it falls into humps.

        Standardising shrinks a column that separates groups to the size of one that is noise, and
        makes a rare flag look like a far group.
        """
        rows, steps = self.standardised, self._steps
        if self.family.form == Form.ISOTROPIC:
            return rows
        stretch = humps.stretches(self._sorted_columns, steps)
        return Rows(rows.X * (stretch / np.maximum(1, steps / self.scales)), rows.weights)

    def partition(self, rows: Rows) -> Groups:
        """K-means labels for one of the sample's scalings, from a fresh random start."""
        seeds = greedy_seeds(rows, self.k, self.rng, self.threads)
        found = lloyd(rows, rows.X[seeds], 30, 1e-4, self.threads)
        assert found.labels is not None
        return Groups(found.labels, found.inertia, rows.weights)

    @cached_property
    def first_partition(self) -> Groups:
        return self.partition(self.sharpened)

    @cached_property
    def _group_variances(self) -> tuple[Array, Array]:
        """Each column's variance within the narrowest group, and within the median one.

        Groups of tied values or very few rows do not count. If none is left, it is the whole's.
        """
        labels = self.first_partition.labels.__getitem__
        groups = given_statistics(self.filled, self.threads, FAMILIES["diag"], self.k, labels)
        sizes = np.bincount(self.first_partition.labels, minlength=self.k)[:, None]
        variances = groups.scatter / np.maximum(groups.weights, 1e-300)[:, None]
        counted = (variances > np.square(1e-14 * groups.means)) & (sizes >= min(5, sizes.max()))
        ordered = np.sort(np.where(counted, variances, np.inf), axis=0)
        median = ordered[(counted.sum(axis=0) - 1) // 2, np.arange(ordered.shape[1])]
        narrowest, median = np.where(counted.any(axis=0), [ordered[0], median], self.variances)
        return np.minimum(narrowest, self._bulk_variances), np.minimum(median, self._bulk_variances)

    @cached_property
    def typical_variances(self) -> Array:
        return self.family.per_column(self._group_variances[1], self.constant)

    @property
    def ridge(self) -> Ridge:
        """Scaled within groups: the total variance would swamp narrow groups that lie far apart."""
        return Ridge.scaled_to(self.family.per_column(self._group_variances[0], self.constant))

    @cached_property
    def _steps(self) -> Array:
        """The step in which each column is recorded: a low quantile of the gaps between values."""
        gaps = np.diff(self._sorted_columns, axis=1, prepend=np.nan)
        gaps[~(gaps > 0)] = np.inf
        gaps.sort(axis=1)
        steps = gaps[np.arange(len(gaps)), np.isfinite(gaps).sum(axis=1) // 4]
        return np.where(np.isfinite(steps), steps, 0.0)

    @cached_property
    def floors(self) -> Array:
        """The variances below which a component only fits the rounding, or a pile of equal values.

        A pile, such as the zeros in a column of amounts, counts as being as wide as its share of
        the rows times a typical deviation.
        """
        ordered, piles = self._sorted_columns, np.zeros(self.source.n_features)
        for share in (0.05, 0.1, 0.2, 0.4, 0.8):
            size = max(5, int(share * ordered.shape[1]))
            piles[(ordered[:, size:] == ordered[:, :-size]).any(axis=1) & ~self.constant] = share
        deviations = np.maximum(FLOOR * self._steps, piles * np.sqrt(self._group_variances[1]))
        return self.family.per_column(np.square(deviations), self.constant)
