"""Moves that EM cannot make: merge two components, and use the spare one elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.mixture import scoring
from gmmcore.mixture.em import Problem
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.statistics import given_statistics

MOST_MEMBERSHIPS = 2**22  # the largest sample x components table that moves may hold
TWIN_GAP = 0.1  # squared standard deviations


class Merge(NamedTuple):
    loss: float
    spare: int
    into: int


class Split(NamedTuple):
    gain: float
    component: int  # -1 if the rows leave several
    leaving: Array  # marks the rows that go to the spare component


class Moves:
    """The moves from one mixture, worked out on its responsibilities for a weighted sample."""

    def __init__(self, problem: Problem, sample: Rows, scales: Array, parameters: Parameters):
        assert sample.weights is not None
        self.problem, self.sample, self.parameters = problem, sample, parameters
        self.weights, self.scales = sample.weights / sample.weights.sum(), scales
        self.shares = scoring.probabilities(sample, problem.threads, parameters)
        self.labels = self.shares.argmax(axis=1)

    @cached_property
    def merges(self) -> list[Merge]:
        """The components whose rows the others could best explain, each with its main rival."""
        weights = self.parameters.weights
        rest = np.log(np.maximum(1 - self.shares, 1e-7))
        losses = np.log1p(-np.minimum(weights, 1 - 1e-9)) - np.einsum("n,nk->k", self.weights, rest)
        merges: dict[frozenset[int], Merge] = {}
        for spare in losses.argsort(kind="stable")[:6].tolist():
            overlap = np.einsum("n,nk->k", self.weights * self.shares[:, spare], self.shares)
            gaps = np.square((self.parameters.means - self.parameters.means[spare]) / self.scales)
            overlap += 1e-12 / (1 + gaps.sum(axis=1))  # without any overlap, the nearest
            overlap[spare] = -1
            into = int(overlap.argmax())
            merges.setdefault(frozenset((spare, into)), Merge(losses[spare], spare, into))
        return list(merges.values())

    def split(self, component: int, members: Array) -> Split | None:
        """Cut these rows in two across their main axis, where that explains most of its variance."""
        if len(members) < 2:
            return None
        weights = self.weights[members]
        origin = self.sample.X[members[0]].astype(np.float64)
        points = (self.sample.X[members] - origin) / self.scales
        mean = np.einsum("n,nd->d", weights, points) / weights.sum()
        points -= mean
        axis = _main_axis(points, weights)
        along = np.einsum("nd,d->n", points, axis)
        order = along.argsort()
        along, weights = along[order], weights[order]
        mass, moment = np.cumsum(weights), np.cumsum(weights * along)
        variance = (weights * np.square(along)).sum() / mass[-1]
        if not variance > 0:
            return None
        between = np.square(moment[:-1]) / np.maximum(mass[:-1] * (mass[-1] - mass[:-1]), 1e-300)
        cut = between.argmax()
        left = max(1 - between[cut] / variance, 1e-6)  # 1 - 2 / pi for a Gaussian
        gain = mass[-1] * 0.5 * np.log((1 - 2 / np.pi) / left)
        threshold = (along[cut] + along[cut + 1]) / 2 + mean @ axis
        return Split(gain, component, (origin, axis / self.scales, threshold))

    @cached_property
    def splits(self) -> list[Split]:
        order = self.labels.argsort(kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        splits = filter(None, (self.split(c, members) for c, members in enumerate(groups)))
        return sorted(splits, key=lambda split: -split.gain)[:6]

    def promising(self) -> Iterator[Parameters]:
        """Mixtures one move away, likeliest to help first."""
        pairs = [
            (i + j, i, merge, split)
            for i, merge in enumerate(self.merges)
            for j, split in enumerate(self.splits)
            if split.component not in (merge.spare, merge.into)
        ]
        for *_, merge, split in sorted(pairs, key=lambda pair: pair[:2]):
            yield self.apply(merge, split)

    def resplit(self, spare: int, into: int) -> Parameters | None:
        """Merge two components and cut them afresh."""
        split = self.split(into, np.flatnonzero((self.labels == spare) | (self.labels == into)))
        return split and self.apply(Merge(0.0, spare, into), split)

    def apply(self, merge: Merge, split: Split) -> Parameters:
        shares = self._merged(merge)
        origin, normal, threshold = split.leaving
        leaving = np.einsum("nd,d->n", self.sample.X - origin, normal) > threshold
        shares[:, merge.spare] = shares[:, split.component] * leaving
        shares[:, split.component] *= ~leaving
        return self._maximize(shares)

    def adopt(self, row: int) -> Parameters:
        """Free the least useful component for the rows that are nearer `row` than their means."""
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
        return problem.maximize(
            given_statistics(self.sample, problem.threads, problem.family, k, shares.__getitem__)
        )


def _main_axis(points: Array, weights: Array) -> Array:
    """A few rounds of the power method, from the furthest row."""
    axis = points[np.einsum("nd,nd->n", points, points).argmax()]
    for _ in range(4):
        axis = np.einsum("n,nd->d", weights * np.einsum("nd,d->n", points, axis), points)
        axis = axis / (abs(axis).max() or 1.0)
    return axis


def twins(parameters: Parameters) -> list[tuple[int, int]]:
    """Pairs of components that nearly coincide. They sit on a saddle, where EM all but stops."""
    means = parameters.means
    variances = np.broadcast_to(parameters.family.variances(parameters.covariances), means.shape)
    pairs = []
    for c in range(1, len(means)):
        pooled = variances[:c] + variances[c]
        gaps = np.square(means[:c] - means[c]) * 2 / pooled
        gaps += np.square((variances[:c] - variances[c]) * 2 / pooled)
        gaps = gaps.max(axis=1)
        if gaps.min() < TWIN_GAP:
            pairs.append((c, int(gaps.argmin())))
    return pairs
