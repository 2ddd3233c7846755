"""Starts other than the search: scikit-learn's four, labels, and given parameters."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmcore import _arguments
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.cluster.lloyd import lloyd
from gmmcore.cluster.seeding import greedy_seeds, random_seeds
from gmmcore.data import Rows
from gmmcore.data.rows import LARGEST
from gmmcore.exceptions import InvalidParameterError
from gmmcore.mixture import scoring
from gmmcore.mixture.em import Problem
from gmmcore.mixture.families import FAMILIES, Family, NotPositiveDefinite
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.statistics import Statistics, column_moments, given_statistics

METHODS = ("auto", "kmeans", "k-means++", "random", "random_from_data")


class Given(NamedTuple):
    """The parts of a start that the user has supplied."""

    weights: Array | None = None
    means: Array | None = None
    covariances: Array | None = None
    labels: Array | None = None

    def overrule(self, start: Parameters) -> Parameters:
        if self.covariances is not None:
            start = Parameters.of(start.family, start.weights, start.means, self.covariances)
        return start._replace(
            weights=start.weights if self.weights is None else self.weights,
            means=start.means if self.means is None else self.means,
        )


def check_weights(name: str, value: Data, k: int) -> Array:
    weights = _arguments.array(name, value, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise InvalidParameterError(
            f"The parameter {name!r} should be normalized: in the range [0, 1], with a sum of 1. "
            f"Got a least value of {weights.min():.5g} and a sum of {weights.sum():.8g}."
        )
    return weights if abs(weights.sum() - 1) < 1e-14 else weights / weights.sum()


def check_means(name: str, value: Data, k: int, d: int) -> Array:
    means = _arguments.array(name, value, (k, d))
    if abs(means).max() > LARGEST:
        raise InvalidParameterError(f"The parameter {name!r} is too large: its squares overflow.")
    return means


def check_definite(name: str, value: Data, family: Family, k: int, d: int) -> Array:
    """Covariances or precisions, made exactly symmetric."""
    matrices = _arguments.array(name, value, family.shape(k, d))
    wanted = "symmetric, positive-definite" if family.correlated else "positive"
    if family.correlated:
        deviations = np.sqrt(abs(np.einsum("...ii->...i", matrices)))
        mirrored = matrices.swapaxes(-1, -2)
        if (
            abs(matrices - mirrored) > 1e-5 * deviations[..., None] * deviations[..., None, :]
        ).any():
            raise InvalidParameterError(f"The parameter {name!r} should be {wanted}.")
        matrices = np.ascontiguousarray((matrices + mirrored) / 2)
    try:
        family.factors(matrices)
    except NotPositiveDefinite as failure:
        raise InvalidParameterError(
            f"The parameter {name!r} should be {wanted}; that of component {failure.component} "
            "is not."
        ) from None
    return matrices


def check_labels(name: str, value: Data, k: int, n: int) -> Array:
    """Labels 0 to k - 1 as they are; any k other values are numbered in sorted order."""
    labels = np.asarray(value)
    if labels.shape != (n,):
        raise InvalidParameterError(
            f"The parameter {name!r} should have the shape of {(n,)}, but got {labels.shape}."
        )
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < k:
        return labels
    try:
        values, labels = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InvalidParameterError(f"The parameter {name!r} has missing labels.") from error
    if len(values) != k or (values != values).any():
        raise InvalidParameterError(
            f"The parameter {name!r} should hold the integers 0 to {k - 1}, or {k} other values "
            f"and no NaN, but it has {len(values)} values, from {values[0]} to {values[-1]}."
        )
    return labels


def _labelled(rows: Rows, threads: Threads, family: Family, k: int, labels: Array) -> Statistics:
    return given_statistics(rows, threads, family, k, labels[rows.start :].__getitem__)


def from_labels(problem: Problem, k: int, labels: Array) -> Parameters:
    task = partial(_labelled, family=problem.family, k=k, labels=labels)
    return problem.maximize(problem.source.total(task, problem.threads))


def _nearest(rows: Rows, threads: Threads, family: Family, balls: Parameters) -> Statistics:
    def labels(place: slice) -> Array:
        return scoring.labels(rows.take(place), SERIAL, balls)

    return given_statistics(rows, threads, family, len(balls.means), labels)


def from_means(problem: Problem, means: Array, scales: Array) -> Parameters:
    """Give each row to the nearest mean, measuring the columns in `scales`."""
    k = len(means)
    variances = np.tile(np.square(scales), (k, 1))
    balls = Parameters.of(FAMILIES["diag"], np.full(k, 1 / k), means, variances)
    task = partial(_nearest, family=problem.family, balls=balls)
    return problem.maximize(problem.source.total(task, problem.threads))


def classic_start(method: str, problem: Problem, pilot: Pilot) -> Parameters:
    """One of scikit-learn's starts.

    With a numeric `reg_covar` they work, as there, on all rows in their own units. Otherwise,
    and for data that is not in memory, they work on the standardised sample.
    """
    k, rng, threads, family = pilot.k, pilot.rng, problem.threads, problem.family
    if problem.source.in_memory and not problem.ridge.automatic:
        assert isinstance(problem.source, Rows)
        rows = measured = problem.source
        scales = np.ones(rows.n_features)
    else:
        rows, measured, scales = pilot.sample, pilot.standardised, pilot.scales

    if method == "random":
        seed = int(rng.randint(2**31))

        def memberships(place: slice) -> Array:
            shares = np.random.default_rng([seed, place.start]).random((len(rows.X[place]), k))
            return shares / shares.sum(axis=1, keepdims=True)

        return problem.maximize(given_statistics(rows, threads, family, k, memberships))

    if method == "random_from_data" and len(rows) >= k:
        seeds = random_seeds(rows, k, rng)
    else:
        seeds = greedy_seeds(measured, k, rng, threads)
    if method == "kmeans":
        tol = 1e-4 * column_moments(measured, threads)[1].mean()
        labels = lloyd(measured, measured.X[seeds].astype(np.float64), 300, tol, threads).labels
        return from_labels(replace(problem, source=rows), k, labels)
    means = rows.X[seeds].astype(np.float64, order="C")
    if not problem.ridge.variances.all():
        return from_means(problem, means, scales)
    covariances = np.zeros(family.shape(*means.shape))
    problem.ridge.add_to(family, covariances)
    return Parameters.of(family, np.full(k, 1 / k), means, covariances)
