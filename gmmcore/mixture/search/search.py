"""init_params="auto": look for the best optimum on a sample, where trying things is cheap.

A few K-means starts are run briefly, and the best is improved by moves. Then one pass over all
rows looks for far groups that the sample missed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gmmcore._blocks import LEAST_WORK, MOST_WORK
from gmmcore._progress import Progress
from gmmcore._threads import SERIAL, Threads
from gmmcore.cluster.seeding import greedy_seeds
from gmmcore.data import Rows, Source
from gmmcore.data.extremes import lowest_rows
from gmmcore.data.sampling import distinct, join
from gmmcore.data.survey import Survey
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.em.constraints import Parts
from gmmcore.mixture.em.loop import IllDefinedCovariance, Run, Schedule, climb, step_work
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.em.statistics import Statistics
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search.moves import Moves
from gmmcore.mixture.search.scales import Sample, Scales
from gmmcore.mixture.search.settings import SETTINGS
from gmmcore.mixture.search.starts import by_labels

Start = Callable[[Threads | None], Mixture | Statistics]
HARD = 1e-12  # a variance, in standard units, at which each row has one component


class Search:
    """`problem` is posed on the sample's rows."""

    def __init__(
        self, problem: Problem, sample: Sample, scales: Scales, threads: Threads, progress: Progress
    ) -> None:
        self.problem, self.sample, self.scales = problem, sample, scales
        self.threads, self.progress = threads, progress
        assert isinstance(problem.source, Rows)
        self.weight = problem.source.weight
        self.margin = SETTINGS.margin * self.weight / sample.count  # by which a move must gain

    def from_kmeans(self, seed: tuple[int, ...], others: list[Start]) -> Run:
        """The best of short runs from K-means partitions, and from these other starts."""
        filled = self.sample.filled
        X = (filled.X - self.sample.centre) / np.sqrt(self.scales.units)
        scaled = Rows(X.astype(filled.dtype, copy=False), filled.each_weight() / self.weight)
        numbers = range(SETTINGS.starts)
        best = self.best_run(
            [*others, *(partial(self._kmeans, scaled, (*seed, n)) for n in numbers)]
        )
        if best is None:  # raise the error
            start = self._kmeans(scaled, seed, self.threads)
            return climb(self.problem, start, Schedule(SETTINGS.tol, SETTINGS.steps), self.threads)
        return best

    def _kmeans(self, scaled: Rows, seed: tuple[int, ...], threads: Threads | None) -> Statistics:
        """Lloyd's steps are EM's, for equal Gaussians that are too narrow to share a row."""
        (k, d), family = (self.problem.k, scaled.n_features), FAMILIES["spherical"]
        seeds = greedy_seeds(scaled, k, np.random.default_rng(seed), threads or SERIAL)
        weights, variances = np.full(k, 1 / k), np.full(k, HARD)
        start = Mixture(family, weights, scaled.X[seeds].astype(float), variances, variances**-0.5)
        fixed = Parts(weights=weights, covariances=variances)
        problem = Problem(scaled, k, family, np.ones(d), np.full(d, np.inf), fixed=fixed)
        schedule = Schedule(SETTINGS.tol / HARD, SETTINGS.kmeans_steps, accelerated=False)
        centres = climb(problem, start, schedule, threads).mixture
        labels = scoring.labels(scaled, threads or SERIAL, centres)
        means = self.sample.centre + centres.means * np.sqrt(self.scales.units)
        rows = Rows(self.sample.filled.X, self.problem.source.weights)  # type: ignore[attr-defined]
        return by_labels(rows, threads or SERIAL, self.problem.family.layout, means, labels)

    def best_run(self, starts: list[Start], target: float = -math.inf) -> Run | None:
        """The best of short runs that pass `target`. They go side by side if steps are short."""
        work = step_work(self.problem)
        tol = SETTINGS.tol * (self.weight if self.problem.conjugate else 1)
        schedule = Schedule(tol, SETTINGS.steps, target=target)
        inner = self.threads if work > MOST_WORK or len(starts) == 1 else None

        def run(index: int) -> list[Run]:
            try:
                return [climb(self.problem, starts[index](inner), schedule, inner)]
            except IllDefinedCovariance:
                return []

        outer = self.threads if inner is None and 10 * work > LEAST_WORK else SERIAL
        best = None
        for found in outer.total(run, len(starts)):
            if found.objective > target:
                best, target = found, found.objective + self.margin / self.weight
        return best

    def improve(self, best: Run) -> Run:
        """Make moves until none gains."""
        for number in range(SETTINGS.rounds):
            self.progress.note(f"searching, round {number + 1}: objective {best.objective:.4f}")
            moves = Moves(self.problem, best.mixture, self.scales, self.threads)
            starts: list[Start] = [partial(_given, m) for m in moves.candidates(self.margin)]
            target = best.objective + self.margin / self.weight
            if not starts or not (better := self.best_run(starts, target)):
                break
            best = better
        return best

    def improve_from(self, start: Mixture) -> Mixture:
        found = self.best_run([partial(_given, start)])
        return start if found is None else self.improve(found).mixture

    def adopt_strays(self, best: Mixture, whole: Source, survey: Survey) -> Mixture:
        """Add the rows that are far less likely than the sample's, and offer them components."""
        rows = self.problem.source
        assert isinstance(rows, Rows)
        # Small components may stand for groups that the sample barely touched: leave them out.
        large = best.weights * self.sample.count >= min(
            SETTINGS.ties, self.sample.count / len(best.means)
        )
        bulk = best._replace(posterior=None).select(np.flatnonzero(large))
        scores = scoring.log_densities(rows, self.threads, bulk)
        # Rows that a fit has not seen score lower, by a nat for each parameter a sampled row.
        margin = SETTINGS.stray_margin + bulk.n_free() / len(scores)
        below = float(np.partition(scores, len(scores) // 500)[len(scores) // 500]) - margin
        score = partial(scoring.log_densities, mixture=bulk)
        strays = lowest_rows(whole, score, SETTINGS.strays, self.threads, below)
        if not len(strays):
            return best
        # The sample's own strays give way to the complete set, unless that was cut short.
        kept = rows.take(np.flatnonzero(scores >= below)) if len(strays) < SETTINGS.strays else rows
        strays = Rows(strays.X, strays.each_weight() * (self.weight / survey.weight))
        joined = distinct(join([kept, strays]), survey)
        self.problem = replace(self.problem, source=joined.with_gaps() if rows.gaps else joined)
        self.margin *= self.sample.share
        return self.improve_from(best)


def _given(start: Mixture | Statistics, _: Threads | None) -> Mixture | Statistics:
    return start
