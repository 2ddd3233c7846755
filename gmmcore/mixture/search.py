"""init_params="auto": look for a good optimum on a sample, where trying things is cheap."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.data.sampling import distinct, join
from gmmcore.mixture import scoring
from gmmcore.mixture.acceleration import accelerated_steps
from gmmcore.mixture.degeneracy import widen
from gmmcore.mixture.em import Problem, converge
from gmmcore.mixture.moves import MOST_MEMBERSHIPS, Moves
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.starts import from_labels

STARTS = 4
TRIES = 3
TOL = 1e-4
MAX_ITER = 40
ENTROPY_WEIGHT = 0.25
OPTIMISM = 0.5
BUDGET = 30
LEAST_BUDGET = 4e9
STRAYS = 256
LOG = False


class Candidate(NamedTuple):
    rank: float
    fit: float
    parameters: Parameters


class Search:
    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        self.whole, self.pilot = problem, pilot
        self._use(pilot.sample)
        self.row_work = problem.family.work(pilot.k, pilot.source.n_features)
        self.budget = max(LEAST_BUDGET, BUDGET * problem.survey.n * self.row_work)
        self.floors = problem.family.per_column(np.square(0.75 * pilot.resolution), pilot.constant)

    def _use(self, sample: Rows) -> None:
        self.sample = sample
        survey = replace(self.whole.survey, weight=sample.weight)
        self.problem = replace(self.whole, source=sample, survey=survey)

    def run(self) -> Parameters:
        k = self.pilot.k
        if k == 1:
            return from_labels(self.problem, k, self.pilot.first_partition)
        best = self.repair(max(self.starts(), key=lambda candidate: candidate.rank))
        if self.whole.survey.n > len(self.sample):
            best = self.gather_strays(best)
            return self.widened(best.parameters, 0.0)
        return best.parameters

    def starts(self):
        seen = set()
        reserve = self.budget / 2
        for start in range(STARTS):
            labels = self.pilot.partition() if start else self.pilot.first_partition
            _, firsts = np.unique(labels, return_index=True)
            key = (np.sort(firsts).tobytes(), np.sort(np.bincount(labels)).tobytes())
            if key not in seen:
                seen.add(key)
                yield self.improve(from_labels(self.problem, self.pilot.k, labels))
            if self.budget < reserve:
                return

    def improve(self, start: Parameters) -> Candidate:
        run = converge(start, accelerated_steps(self.problem, start), TOL, MAX_ITER)
        self.budget -= (len(run.history) + 5) * (len(self.sample) * self.row_work + 1e6)
        result = self.judge(run.parameters)
        if LOG: print(f"   {len(run.history)} ll {run.log_likelihood:.4f} fit {result.fit:.4f} rank {result.rank:.4f} budget {self.budget:.2g}")
        return result

    def widened(self, parameters: Parameters, floors: Array | float) -> Parameters:
        d = self.sample.n_features
        few = parameters.weights * len(self.sample) < parameters.family.rows_needed(d)
        return widen(parameters, np.maximum(floors, few[:, None] * self.pilot.typical_variances))

    def judge(self, parameters: Parameters) -> Candidate:
        fair = self.widened(parameters, self.floors)
        weight, fit, entropy = scoring.totals(self.sample, self.problem.threads, fair, True)
        family, n, d = parameters.family, len(self.sample), self.sample.n_features
        needed = family.rows_needed(d) + 1
        own = d + family.n_parameters(2, d) - family.n_parameters(1, d)
        optimism = own * (needed / np.maximum(parameters.weights * n - needed, 1)).sum() / n
        fit = fit / weight - OPTIMISM * optimism
        return Candidate(fit - ENTROPY_WEIGHT * entropy / weight, fit, parameters)

    def moves(self, best: Candidate) -> Moves:
        return Moves(self.problem, self.sample, self.pilot.scales, best.parameters)

    def repair(self, best: Candidate) -> Candidate:
        while self.budget > 0 and len(self.sample) * self.pilot.k <= MOST_MEMBERSHIPS:
            if LOG: print(' repair')
            for start in islice(self.moves(best).promising(), TRIES):
                trial = self.improve(start)
                if trial.rank > best.rank + TOL and trial.fit > best.fit + TOL:
                    best = trial
                    break
                if self.budget < 0:
                    return best
            else:
                break
        return best

    def gather_strays(self, best: Candidate) -> Candidate:
        threads = self.problem.threads
        least = float(scoring.log_densities(self.sample, threads, best.parameters).min())
        task = partial(_strays, parameters=best.parameters, below=least - 10)
        strays = self.whole.source.total(task, threads)
        if not len(strays.scores) or len(self.sample) * self.pilot.k > MOST_MEMBERSHIPS:
            return best
        if LOG: print(' strays', len(strays.scores))
        self._use(distinct(join([self.sample, strays.rows]), self.whole.survey))
        base = self.widened(best.parameters, 0.0)
        best = self.improve(base)
        for _ in range(self.pilot.k):
            worst = scoring.log_densities(self.sample, threads, base).argmin()
            trial = self.improve(Moves(self.problem, self.sample, self.pilot.scales, base).adopt(worst))
            if trial.fit < best.fit + TOL:
                break
            best, base = trial, trial.parameters
        return best


class Strays(NamedTuple):
    """The least likely rows, STRAYS at most."""

    scores: Array
    rows: Rows

    def __add__(self, other: Strays) -> Strays:  # type: ignore[override]
        return _worst(np.append(self.scores, other.scores), join([self.rows, other.rows]))


def _worst(scores: Array, rows: Rows) -> Strays:
    kept = scores.argsort(kind="stable")[:STRAYS]
    return Strays(scores[kept], rows.take(kept))


def _strays(rows: Rows, threads: Threads, parameters: Parameters, below: float) -> Strays:
    def in_block(block: Rows, _: slice) -> Strays:
        scores = scoring.log_densities(block, SERIAL, parameters)
        marked = scores < below
        if block.weights is not None:
            marked &= block.weights > 0
        return _worst(scores[marked], block.take(np.flatnonzero(marked)))

    return rows.blocks(in_block, parameters.family.work(*parameters.means.shape), threads)
