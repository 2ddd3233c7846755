"""Improving a mixture on a sample, where trying things is cheap: short runs, and moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmcore._blocks import LEAST_WORK, MOST_WORK
from gmmcore._progress import Progress
from gmmcore._threads import SERIAL, Threads
from gmmcore.data import Rows
from gmmcore.mixture.em.loop import IllDefinedCovariance, Run, Schedule, climb, step_work
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.em.statistics import Statistics
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search.moves import Moves
from gmmcore.mixture.search.scales import Scales
from gmmcore.mixture.search.settings import SETTINGS


@dataclass(frozen=True)
class Search:
    problem: Problem  # on the sample's rows
    scales: Scales
    tol: float  # of a short run, for each unit of weight
    margin: float  # by which one fit must beat another, likewise
    threads: Threads | None  # None within one of several searches that go side by side
    progress: Progress
    thorough: bool = True  # whether to try every cut, and moves that are not sure to gain

    @property
    def rows(self) -> Rows:
        assert isinstance(self.problem.source, Rows)
        return self.problem.source

    def best_run(
        self, starts: Sequence[Mixture | Statistics], rival: Run | None = None, stakes=None
    ) -> Run | None:
        """The best of short runs, if it beats `rival`."""
        target = -math.inf if rival is None else rival.objective + self.margin
        variational = self.problem.conjugate is not None
        tol = self.tol * (self.rows.weight if variational else 1)
        schedule = Schedule(tol, SETTINGS.steps, accelerated=self.thorough, target=target)
        outer, inner = share_threads(self.threads, len(starts), step_work(self.problem))

        def run(index: int) -> list[Run]:
            try:
                own = target + (stakes[index] if stakes else 0)
                found = climb(self.problem, starts[index], schedule._replace(target=own), inner)
                return [found] if found.objective > own else []
            except IllDefinedCovariance:
                return []

        best = rival
        for found in outer.total(run, len(starts)):
            if best is None or self.beats(found, best):
                best = found
        return None if best is rival else best

    def beats(self, trial: Run, best: Run) -> bool:
        """Whether a fit gains more than a search can by chance, among all those that it tries."""
        lead = trial.objective - best.objective - self.margin
        if lead > 0:
            lead -= max(0, self._overfit(trial.mixture) - self._overfit(best.mixture))
        return lead > 0

    def _overfit(self, mixture: Mixture) -> float:
        if (shrinkage := self.problem.shrinkage) is None or mixture.layout.shared:
            return 0
        rows = self.rows.weight / shrinkage.row_weight
        support = mixture.weights * (rows / shrinkage.enough)
        own = mixture.family.n_parameters(1, mixture.means.shape[1])
        return (
            SETTINGS.risk
            * own
            * float(np.minimum(support, 1 / np.maximum(support, 1) ** 2).sum())
            / rows
        )

    def improve(self, best: Run) -> Run:
        """Make moves until none gains."""
        for number in range(SETTINGS.rounds):
            self.progress.note(f"searching, round {number + 1}")
            moves = Moves(
                self.problem,
                best.mixture,
                self.scales,
                self.tol,
                self.thorough,
                self.threads or SERIAL,
            )
            margin = self.margin * self.rows.weight
            sure = moves.sure(margin)
            better = self.best_run([sure], best) if sure else None
            if not better and self.thorough and (hopeful := moves.hopeful(margin)):
                better = self.best_run([h[0] for h in hopeful], best, [min(h[1] / self.rows.weight, SETTINGS.stake) for h in hopeful])
            if not better:
                break
            best = better
        return best

    def improve_from(self, start: Mixture) -> Mixture:
        found = self.best_run([start])
        return start if found is None else self.improve(found).mixture


def share_threads(
    threads: Threads | None, n_runs: int, work: float
) -> tuple[Threads, Threads | None]:
    """The threads for some runs, and those within each. Runs of short steps go side by side."""
    if threads is not None and (n_runs == 1 or work > MOST_WORK):
        return SERIAL, threads
    return threads if threads and 10 * work > LEAST_WORK else SERIAL, None
