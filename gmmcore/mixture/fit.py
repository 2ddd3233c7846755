"""The one driver of a fit: choose starts, run each to convergence, keep the best."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmcore._machine import require_memory
from gmmcore._progress import Progress, says_stop
from gmmcore._restarts import best_of
from gmmcore._threads import SERIAL, Threads
from gmmcore.mixture.components.families import Family
from gmmcore.mixture.dataset import Dataset
from gmmcore.mixture.em.loop import Observer, Run, Schedule, Step, climb
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search.settings import SETTINGS
from gmmcore.mixture.specification import Specification
from gmmcore.mixture.start import Starter


class Result(NamedTuple):
    run: Run
    problem: Problem
    data: Dataset

    def log_likelihood(self, threads: Threads) -> float:
        """The mean over the data, under the final mixture."""
        if self.run.settled:
            return self.run.history[-1]
        task = partial(scoring.totals, mixture=self.run.mixture._replace(posterior=None))
        weight, total, _ = self.data.source.total(task, threads).tolist()
        return float(total / weight)


def check_memory(family: Family, k: int, d: int, n_threads: int) -> None:
    size = math.prod(family.shape(k, d)) + k * d
    require_memory(
        8 * size * (14 + 2 * n_threads) + 8000 * (k + 4 * d) * n_threads,
        f"Fitting {k:,} component(s) with {family.name!r} covariances to {d:,} columns",
        "Use covariance_type='diag', fewer components or fewer columns.",
    )


def fit(data: Dataset, wanted: Specification, threads: Threads) -> Result:
    data.survey.require_rows("n_components", wanted.k)
    problem = data.problem(wanted, threads)
    watched = wanted.verbose or wanted.callback is not None
    apart = wanted.n_starts > 1 and wanted.method == "auto" and not watched and data.small()
    outer, inner = (threads, SERIAL) if apart else (SERIAL, threads)
    starter = Starter(data, wanted, problem, inner)
    attempt = partial(_attempt, starter)
    n_starts = 1 if starter.guided else wanted.n_starts
    run = best_of(n_starts, attempt, lambda run: -run.objective, wanted.verbose, outer)
    return Result(run, problem, data)


def _attempt(starter: Starter, number: int, progress: Progress) -> Run:
    wanted, threads, start = starter.wanted, starter.threads, starter.start(number, progress)
    fixed = {"weights", "means", *wanted.fixed} if starter.one_row_each else wanted.fixed
    problem = starter.problem.holding(fixed, start)
    tol = automatic_tol(start) if wanted.tol is None else wanted.tol
    schedule = Schedule(tol, wanted.max_iter, wanted.accelerated, settle=True)
    run = climb(problem, start, schedule, threads, observer(wanted, progress), wanted.last_bound)
    done = len(run.history)
    may_move = (
        run.settled and done < wanted.max_iter and wanted.k > 1 and not (run.stopped or fixed)
    )
    n = starter.data.survey.n
    if starter.searches or not (may_move and (_stuck(start, n) or _stuck(run.mixture, n))):
        return run
    start = starter.search(wanted, progress).improve_from(run.mixture)
    schedule = schedule._replace(max_iter=wanted.max_iter - done)
    further = climb(problem, start, schedule, threads, observer(wanted, progress, done))
    if further.objective > run.objective + tol:
        return further._replace(history=run.history + further.history)
    return run


def automatic_tol(mixture: Mixture) -> float:
    """Each parameter adds to the sampling noise of the likelihood, and to the gain of a step."""
    return min(max(1e-6, 2e-8 * mixture.n_free()), 1e-3)


def _stuck(mixture: Mixture, n: int) -> bool:
    """Whether a component has faded away, or two sit on a saddle."""
    means, variances = mixture.means, mixture.variances
    for c in range(1, len(means)):
        pooled = (variances[:c] + variances[c]) / 2
        unlike = np.square(means[:c] - means[c]) / pooled
        unlike += np.square((variances[:c] - variances[c]) / pooled)
        if unlike.max(axis=1).min() < SETTINGS.twins**2:
            return True
    return bool(mixture.weights.min() * n < 0.5)


def observer(wanted: Specification, progress: Progress, done: int = 0) -> Observer | None:
    def observe(step: Step) -> object:
        iteration = done + step.iteration
        figures = f"log-likelihood {step.bound:.6f}, gain {step.gain:.1e}"
        progress.show(iteration, figures)
        if wanted.verbose > 1 and iteration % wanted.verbose_interval == 0:
            progress.write(f"Iteration {iteration}: {figures}")
        if wanted.callback is None:
            return False
        return says_stop(wanted.callback(iteration, step.bound, copy.deepcopy(step.mixture)))

    return observe if wanted.verbose or wanted.callback is not None else None
