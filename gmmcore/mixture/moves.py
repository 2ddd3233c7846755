"""Moves that EM cannot make: merge two components, and use the spare one elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.mixture import scoring
from gmmcore.mixture.degeneracy import widen
from gmmcore.mixture.em import Problem
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.statistics import given_statistics

MOST_MEMBERSHIPS = 2**22  # the largest sample x components table that moves may hold
SHORTLIST = 6
TWIN_GAP = 0.1  # squared standard deviations


class Merge(NamedTuple):
    spare: int
    into: int


class Split(NamedTuple):
    """A component's rows part at the plane (x - origin) . normal = 0."""

    gain: float
    component: int
    origin: Array
    normal: Array


class Moves:
    """The moves from one mixture, worked out on its responsibilities for a weighted sample."""

    def __init__(
        self, problem: Problem, sample: Rows, scales: Array, parameters: Parameters, floors: Array
    ) -> None:
        """Merges are compared with variances raised to `floors`."""
        self.floors = floors
        assert sample.weights is not None
        self.problem, self.observed, self.scales = problem, sample, scales
        threads, X, weights = problem.threads, sample.X, sample.weights
        self.background = None
        if parameters.gaps:
            X = scoring.imputed(sample, threads, parameters)
        if parameters.noise is not None:  # the moves see only what the background leaves
            share = scoring.probabilities(sample, threads, parameters)[:, -1]
            self.background = (weights * share).sum()
            weights = weights * (1 + 1e-9 - share.astype(float))
        self.sample, self.weights = Rows(X, weights), weights / weights.sum()
        self.parameters = parameters._replace(noise=None)
        self.shares = scoring.probabilities(sample, threads, self.parameters)
        self.labels = self.shares.argmax(axis=1)

    @cached_property
    def merges(self) -> list[Merge]:
        """The components that would be missed least, each with its main rival, cheapest first."""
        weights, means = self.parameters.weights, self.parameters.means
        own = np.arange(len(self.labels)), self.labels
        others = self.shares.astype(np.float64)
        others[own] = 0
        rest = 1 - others  # the part of each row's density that is left without each component
        rest[own] = others.sum(axis=1) + 1e-300
        missed = np.log1p(1e-9 - weights) - np.einsum("n,nk->k", self.weights, np.log(rest))
        merges: dict[frozenset[int], Merge] = {}
        for spare in missed.argsort(kind="stable")[:SHORTLIST].tolist():
            overlap = np.einsum("n,nk->k", self.weights * self.shares[:, spare], self.shares)
            gaps = np.square((means - means[spare]) / self.scales).sum(axis=1)
            overlap += 1e-12 / (1 + gaps)  # without any overlap, the nearest
            overlap[spare] = -1
            into = int(overlap.argmax())
            merges.setdefault(frozenset((spare, into)), Merge(spare, into))
        return sorted(merges.values(), key=self._loss)

    def _loss(self, merge: Merge) -> float:
        """Minus the log-likelihood once the pair has become one Gaussian."""
        shares = self._merged(merge)
        shares[:, merge] = shares[:, merge.into, None] / 2
        merged = widen(self._maximize(shares), self.floors)
        return -scoring.totals(self.observed, self.problem.threads, merged)[1]

    def split(self, component: int, members: Array) -> Split | None:
        """The better cut of these rows: across their main axis, or their most two-humped column."""
        if len(members) < 2:
            return None
        weights = self.weights[members]
        mass, origin = weights.sum(), self.sample.X[members[0]].astype(np.float64)
        weights = weights / mass
        columns = np.ascontiguousarray(((self.sample.X[members] - origin) / self.scales).T)
        mean = np.einsum("dn,n->d", columns, weights)
        columns -= mean[:, None]
        best = None
        for axis in (_main_axis(columns, weights), _two_humped_axis(columns, weights)):
            explained, threshold = _best_cut(np.einsum("dn,d->n", columns, axis), weights)
            # In nats, next to the cut of a Gaussian, which explains 2 / pi, give or take chance.
            gain = 0.5 * np.log((1 - 2 / np.pi) / max(1 - explained, 1e-6))
            gain = mass * (gain - 2 / np.sqrt(len(members)))
            if explained > 0 and (best is None or gain > best.gain):
                point = origin + (mean + threshold * axis) * self.scales
                best = Split(gain, component, point, axis / self.scales)
        return best

    @cached_property
    def splits(self) -> list[Split]:
        order = self.labels.argsort(kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        splits = filter(None, (self.split(c, members) for c, members in enumerate(groups)))
        return sorted(splits, key=lambda split: -split.gain)[:SHORTLIST]

    def promising(self) -> Iterator[Parameters]:
        """Mixtures one move away, likeliest to help first."""
        pairs = [
            (i + j + 3 * (split.component == merge.into and split.gain <= 0), i, merge, split)
            for i, merge in enumerate(self.merges)
            for j, split in enumerate(self.splits)
            if split.component != merge.spare
        ]
        for *_, merge, split in sorted(pairs, key=lambda pair: pair[:2]):
            yield self.apply(merge, split)

    def resplit(self, spare: int, into: int) -> Parameters | None:
        """Merge two components and cut them afresh."""
        together = self.shares[:, spare] + self.shares[:, into]
        split = self.split(into, np.flatnonzero(together >= self.shares.max(axis=1) / 2))
        return split and self.apply(Merge(spare, into), split)

    def apply(self, merge: Merge, split: Split) -> Parameters:
        shares = self._merged(merge)
        leaving = np.einsum("nd,d->n", self.sample.X - split.origin, split.normal) > 0
        shares[:, merge.spare] = shares[:, split.component] * leaving
        shares[:, split.component] *= ~leaving
        return self._maximize(shares)

    def adoption(self) -> Parameters:
        """Free a component for the least likely row, and those nearer it than their own means."""
        row = scoring.log_densities(self.sample, self.problem.threads, self.parameters).argmin()
        merge, X = self.merges[0], self.sample.X
        to_row = np.square((X - X[row].astype(np.float64)) / self.scales).sum(axis=1)
        to_mean = np.square((X - self.parameters.means[self.labels]) / self.scales).sum(axis=1)
        shares = self._merged(merge)
        shares[to_row < to_mean] = np.arange(shares.shape[1]) == merge.spare
        return self._maximize(shares)

    def _merged(self, merge: Merge) -> Array:
        shares = self.shares.copy()
        shares[:, merge.into] += shares[:, merge.spare]
        shares[:, merge.spare] = 0
        return shares

    def _maximize(self, shares: Array) -> Parameters:
        problem, k = self.problem, shares.shape[1]
        found = given_statistics(
            self.sample, problem.threads, problem.family, k, shares.__getitem__
        )
        return problem.maximize(replace(found, background=self.background))


def _main_axis(columns: Array, weights: Array) -> Array:
    """A few rounds of the power method, from the furthest row. The result has length 1 or 0."""
    axis = columns[:, np.einsum("dn,dn->n", columns, columns).argmax()]
    for _ in range(4):
        axis = np.einsum("dn,n->d", columns, weights * np.einsum("dn,d->n", columns, axis))
        axis = axis / (abs(axis).max() or 1.0)  # or its square might overflow
        axis = axis / (np.sqrt(np.square(axis).sum()) or 1.0)
    return axis


def _two_humped_axis(columns: Array, weights: Array) -> Array:
    """The column of least kurtosis minus squared skewness: 1 for two points, 3 for a Gaussian."""
    variances = np.einsum("dn,dn,n->d", columns, columns, weights)
    z = columns / np.sqrt(np.where(variances > 0, variances, 1.0))[:, None]
    cubes = z * z * z * weights
    shape = np.einsum("dn,dn->d", cubes, z) - np.square(cubes.sum(axis=1))
    return 1.0 * (np.arange(len(columns)) == np.where(variances > 0, shape, np.inf).argmin())


def _best_cut(values: Array, weights: Array) -> tuple[float, float]:
    """Otsu's threshold for centred values, and the share of their variance that it explains."""
    order = values.argsort()
    values, weights = values[order], weights[order]
    below, moments = np.cumsum(weights[:-1]), weights * values
    between = np.square(np.cumsum(moments[:-1])) / np.maximum(below * (1 - below), 1e-15)
    cut, variance = between.argmax(), (moments * values).sum()
    return between[cut] / variance if variance > 0 else 0.0, (values[cut] + values[cut + 1]) / 2


def twins(parameters: Parameters) -> list[tuple[int, int]]:
    """Pairs of components that nearly coincide. They sit on a saddle, where EM all but stops."""
    means, variances = parameters.means, parameters.variances
    pairs = []
    for c in range(1, len(means)):
        pooled = variances[:c] + variances[c]
        gaps = np.square(means[:c] - means[c]) * 2 / pooled
        gaps += np.square((variances[:c] - variances[c]) * 2 / pooled)
        gaps = gaps.max(axis=1)
        if gaps.min() < TWIN_GAP:
            pairs.append((c, int(gaps.argmin())))
    return pairs
