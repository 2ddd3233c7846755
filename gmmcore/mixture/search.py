"""init_params="auto": look for a good optimum on a sample, where trying things is cheap.

Several K-means starts are run briefly. The best is repaired by merging and splitting. Then one
pass over all rows looks for far groups that the sample missed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from itertools import chain, islice, zip_longest

import numpy as np

from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.data.extremes import lowest_rows
from gmmcore.data.sampling import distinct, join
from gmmcore.mixture import scoring
from gmmcore.mixture.acceleration import accelerated_steps
from gmmcore.mixture.em import Problem, Step, converge
from gmmcore.mixture.moves import MOST_MEMBERSHIPS, Moves
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Groups, Pilot
from gmmcore.mixture.ranking import Candidate, Judge
from gmmcore.mixture.starts import from_labels

TOL, MAX_ITER = 1e-4, 40  # of each short run
# The search may cost as much as this many passes over all rows, or so many multiply-adds.
PASSES, LEAST_BUDGET = 20, 1.6e10
STEP_OVERHEAD = 1e6
CRISP = 1e-3  # nats of assignment entropy a row
MOST_STRAYS = 2048
FEW_SAMPLED = 10  # rows
STRAY_MARGIN = 15  # nats below the sample's 0.2% quantile


class Search:
    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        self.whole, self.pilot = problem, pilot
        self._work_on(pilot.sample)
        self.row_work = problem.family.work(pilot.k, pilot.source.n_features)
        self.budget = max(LEAST_BUDGET, PASSES * problem.survey.n * self.row_work)
        self.margin = TOL  # by which a fit must beat the best so far
        self.stray_budget = self.budget / 5

    def _work_on(self, sample: Rows) -> None:
        self.sample, self.judge = sample, Judge(self.pilot, sample)
        survey = replace(self.whole.survey, weight=sample.weight)
        self.problem = replace(self.whole, source=sample, survey=survey)

    def run(self) -> Parameters:
        if self.pilot.k == 1:
            return self._start(self.pilot.first_partition)
        best = self._improve(self._start(self.pilot.first_partition))
        can_move = len(self.sample) * self.pilot.k <= MOST_MEMBERSHIPS
        if not (can_move and self._is_plain(best)):
            best = self._best_start(best)
            # The smaller the sample's share of the data, the more failures are worth their time.
            patience = int(np.clip(self.whole.survey.n / len(self.sample), 3, 24))
            best = self._repair(best, patience) if can_move else best
        if can_move and not self.pilot.sees_all and self.whole.noise_box is None:
            best = self._adopt_strays(best)
        if self.pilot.sees_all:
            return best.parameters
        return self.judge.widened(best.parameters, best.counts)

    def _start(self, partition: Groups) -> Parameters:
        problem = replace(self.problem, source=Rows(self.pilot.filled.X, partition.weights))
        return from_labels(problem, self.pilot.k, partition.labels)

    def _moves(self, parameters: Parameters) -> Moves:
        return Moves(self.problem, self.sample, self.pilot.scales, parameters, self.pilot.floors)

    def _improve(self, start: Parameters, target: float = -math.inf) -> Candidate:
        """A short run, which gives up if its pace cannot take the log-likelihood to `target`."""

        def hopeless(iteration: int, step: Step) -> bool:
            reach = step.log_likelihood + (MAX_ITER - iteration) * step.gain
            return iteration > 4 and reach < target

        run = converge(start, accelerated_steps(self.problem, start), TOL, MAX_ITER, hopeless)
        self.budget -= (len(run.history) + 5) * self._step_cost()
        return self.judge.assess(run.parameters)

    def _is_plain(self, found: Candidate) -> bool:
        """Whether components lie well apart, each with rows enough, and none has two humps."""
        parameters = found.parameters
        if (
            found.entropy > CRISP
            or parameters.noise is not None
            or self.judge.widened(parameters, found.counts, self.pilot.floors) is not parameters
        ):
            return False
        splits = self._moves(parameters).splits
        return not splits or splits[0].gain <= 0

    def _best_start(self, from_first: Candidate) -> Candidate:
        """Try K-means partitions, tightest first, for up to half of the budget."""
        k, reserve = self.pilot.k, self.budget / 2
        cost = 20 * k * (len(self.sample) * (self.sample.n_features + 4) + STEP_OVERHEAD / 20)
        count = int(np.clip(reserve / 2 / cost, 1, np.clip(2 * k, 6, 12)))
        # The second view counts isolated rows in full: they may be a wide group, and not noise.
        view = Rows(self.pilot.standardised.X, self.sample.weights)
        sharp = [self.pilot.first_partition]
        sharp += [self.pilot.partition(self.pilot.sharpened) for _ in range((count - 1) // 2)]
        plain = [self.pilot.partition(view) for _ in range(count // 2)]
        self.budget -= count * cost
        # Inertias compare only within a view, so the two take turns.
        turns = zip_longest(*(sorted(side, key=lambda g: g.inertia) for side in (sharp, plain)))
        first, *others = {_signature(g.labels): g for g in chain(*turns) if g}.values()
        known = {_signature(sharp[0].labels): from_first}
        best = known.get(_signature(first.labels)) or self._improve(self._start(first))
        for other in others:
            if self.budget < reserve:
                break
            trial = known.get(_signature(other.labels))
            trial = trial or self._improve(self._start(other), best.fit - self.judge.sway(best))
            if self.judge.beats(trial, best, self.margin):
                best = trial
        return best

    def _repair(self, best: Candidate, patience: int, adopting: bool = False) -> Candidate:
        """Make moves until `patience` in a row have failed."""
        while self.budget > 0:
            moves = self._moves(best.parameters)
            self.budget -= 2 * len(moves.merges) * self._step_cost()
            starts = chain([moves.adoption()] if adopting else [], moves.promising())
            for start in islice(starts, patience):
                trial = self._improve(start, best.fit)
                likelier = trial.fit > best.fit + self.margin
                if likelier and self.judge.beats(trial, best, self.margin):
                    best = trial
                    break
                if self.budget <= 0:
                    break
            else:
                break
        return best

    def _adopt_strays(self, best: Candidate) -> Candidate:
        """Add the rows that are far less likely than most in the sample; offer them components."""
        threads, counts = self.problem.threads, best.counts
        fair = self.judge.widened(best.parameters, counts)
        # Small components may stand for groups that the sample barely touched: leave them out.
        small = self.judge.sizes(best.parameters, counts) < FEW_SAMPLED
        bulk = fair.select(np.flatnonzero(~small)) if not small.all() else fair
        scores = scoring.log_densities(self.sample, threads, bulk)
        # Rows that a fit has not seen score lower, by a nat for each parameter a sampled row.
        margin = STRAY_MARGIN + bulk.n_free() / len(scores)
        below = float(np.partition(scores, len(scores) // 500)[len(scores) // 500]) - margin
        score = partial(scoring.log_densities, parameters=bulk)
        strays = lowest_rows(self.whole.source, score, MOST_STRAYS, threads, below)
        if not len(strays):
            return best
        # The sample's own strays give way to the complete set, unless that was cut short.
        complete = len(strays) < MOST_STRAYS
        kept = self.sample.take(np.flatnonzero(scores >= below)) if complete else self.sample
        self._work_on(distinct(join([kept, strays]), self.whole.survey))
        self.budget, self.margin = max(self.budget, self.stray_budget), TOL / 20
        return self._repair(self._improve(fair), patience=3, adopting=True)

    def _step_cost(self) -> float:
        return len(self.sample) * self.row_work + STEP_OVERHEAD


def _signature(labels: Array) -> bytes:
    """The same for partitions that differ only in their numbering."""
    return np.sort(np.bincount(labels, np.sqrt(np.arange(1, len(labels) + 1)))).tobytes()
