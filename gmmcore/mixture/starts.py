"""Starts other than the search: scikit-learn's four, labels, and given parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.cluster.lloyd import lloyd
from gmmcore.cluster.seeding import greedy_seeds, random_seeds, seeding_lanes
from gmmcore.data import Rows, in_memory
from gmmcore.mixture import scoring
from gmmcore.mixture.em import Problem
from gmmcore.mixture.families import Family
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot, balls
from gmmcore.mixture.ranking import Judge
from gmmcore.mixture.statistics import Statistics, given_statistics

METHODS = ("auto", "kmeans", "k-means++", "random", "random_from_data")


Fill = Callable[[Rows], Rows] | None


def _labelled(
    rows: Rows, threads: Threads, family: Family, k: int, labels: Array, fill: Fill
) -> Statistics:
    own = labels[rows.start : rows.start + len(rows)]
    return given_statistics(rows, threads, family, k, own.__getitem__, fill)


def from_labels(problem: Problem, k: int, labels: Array, fill: Fill = None) -> Parameters:
    task = partial(_labelled, family=problem.family, k=k, labels=labels, fill=fill)
    return problem.maximize(problem.source.total(task, problem.threads))


def _nearest(
    rows: Rows, threads: Threads, family: Family, centres: Parameters, fill: Fill
) -> Statistics:
    def labels(place: slice) -> Array:
        return scoring.labels(rows.take(place), SERIAL, centres)

    return given_statistics(rows, threads, family, len(centres.means), labels, fill)


def from_means(problem: Problem, means: Array, scales: Array, fill: Fill = None) -> Parameters:
    """Give each row to the nearest mean, measuring the columns in `scales`."""
    centres = balls(means, scales)._replace(gaps=problem.gaps)
    task = partial(_nearest, family=problem.family, centres=centres, fill=fill)
    return problem.maximize(problem.source.total(task, problem.threads))


def classic_start(method: str, problem: Problem, pilot: Pilot) -> Parameters:
    """One of scikit-learn's starts.

    With a numeric `reg_covar` they work, as there, on all rows in their own units. Otherwise,
    and with gaps, noise or data that is not in memory, they work on the standardised sample,
    and "kmeans" keeps the better of that and its sharpened form.
    """
    k, rng, threads, family = pilot.k, pilot.rng, problem.threads, problem.family
    if in_memory(problem.source) and not (problem.ridge.automatic or pilot.gaps or pilot.noise):
        rows = measured = problem.source
        scales = np.ones(rows.n_features)
    else:
        rows = Rows(pilot.filled.X, pilot.standardised.weights) if pilot.noise else pilot.filled
        measured = pilot.standardised
        scales = pilot.scales

    if method == "random":

        def memberships(place: slice) -> Array:
            shares = rng.uniform(size=(len(rows.X[place]), k))
            return shares / shares.sum(axis=1, keepdims=True)

        return problem.maximize(given_statistics(rows, SERIAL, family, k, memberships))

    def spread_seeds(view: Rows) -> Array:
        return greedy_seeds(view, k, rng, threads, seeding_lanes(view, problem.survey))

    def from_kmeans(view: Rows) -> Parameters:
        centres = view.X[spread_seeds(view)].astype(np.float64)
        labels = lloyd(view, centres, 300, 1e-4, threads).labels
        assert labels is not None
        return from_labels(replace(problem, source=rows), k, labels)

    if method == "kmeans" and measured is rows:
        return from_kmeans(rows)
    if method == "kmeans":
        judge = Judge(pilot, pilot.sample)
        return max(map(from_kmeans, (measured, pilot.sharpened)), key=lambda p: judge.assess(p).fit)
    if method == "k-means++":
        seeds = spread_seeds(measured)
    elif rows.weights is None:
        seeds = rng.choice(len(rows), k, replace=False)
    else:
        seeds = random_seeds(rows, k, rng)
    means = rows.X[seeds].astype(np.float64, order="C")
    if not problem.ridge.variances.all():
        return from_means(problem, means, scales, pilot.fill)
    single_rows = np.zeros(family.shape(*means.shape))
    scatter = family.scatter(single_rows, np.ones(k), rows.n_features)
    return problem.maximize(Statistics(np.ones(k), means, scatter))
