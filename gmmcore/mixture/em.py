"""Expectation-maximisation: the M-step, one iteration, and the stopping rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmcore._threads import Threads
from gmmcore.data import Source
from gmmcore.data.survey import Survey
from gmmcore.mixture.degeneracy import EMPTY, Ridge, ill_defined, revive
from gmmcore.mixture.families import Family, NotPositiveDefinite
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.statistics import Statistics, statistics


@dataclass(frozen=True)
class Problem:
    """The data, and all that stays fixed while a mixture is fitted to it."""

    source: Source
    survey: Survey
    family: Family
    ridge: Ridge
    threads: Threads

    def expect(self, parameters: Parameters, safely: bool = False) -> Statistics:
        """The E-step: one pass over the data."""
        task = partial(statistics, parameters=parameters, ridge=self.ridge.variances, safely=safely)
        return self.source.total(task, self.threads)

    def maximize(self, statistics: Statistics) -> Parameters:
        """The M-step."""
        weights, means = statistics.weights / statistics.weights.sum(), statistics.means
        emptied = weights.min() < EMPTY
        counts = np.maximum(statistics.weights, 1e-300) if emptied else statistics.weights
        covariances = self.family.estimate(statistics.scatter, counts)
        self.ridge.add_to(self.family, covariances)
        if emptied:
            means = means.copy()
            revive(self.family, weights, means, covariances, self.survey.high - self.survey.low)
        try:
            return Parameters.of(self.family, weights, means, covariances, self.threads)
        except NotPositiveDefinite as failure:
            raise ill_defined(failure.component, self.family) from None

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        """The mean log-likelihood of `parameters`, and their successor."""
        statistics = self.expect(parameters)
        try:
            successor = self.maximize(statistics)
        except ValueError:  # the faster arithmetic may have been too coarse for this step
            successor = self.maximize(self.expect(parameters, safely=True))
        return statistics.log_likelihood / self.survey.weight, successor


class Step(NamedTuple):
    log_likelihood: float  # per row, before the step
    parameters: Parameters  # after it
    gain: float  # what `tol` is compared with


class Run(NamedTuple):
    parameters: Parameters
    history: list[float]
    converged: bool
    stopped: bool = False  # by the observer

    @property
    def log_likelihood(self) -> float:
        return self.history[-1] if self.history else -math.inf


Observer = Callable[[int, Step], object]


def plain_steps(problem: Problem, parameters: Parameters, before: float) -> Iterator[Step]:
    """Textbook EM. `before` is the log-likelihood that the first gain is measured from."""
    while True:
        log_likelihood, parameters = problem.step(parameters)
        yield Step(log_likelihood, parameters, log_likelihood - before)
        before = log_likelihood


def converge(
    start: Parameters,
    steps: Iterator[Step],
    tol: float,
    max_iter: int,
    observe: Observer | None = None,
) -> Run:
    """Take steps until one gains less than `tol`, or `observe` returns True."""
    parameters, history = start, []
    for iteration, step in zip(range(1, max_iter + 1), steps, strict=False):
        parameters = step.parameters
        history.append(step.log_likelihood)
        converged = abs(step.gain) < tol
        stopped = observe is not None and bool(observe(iteration, step))
        if converged or stopped:
            return Run(parameters, history, converged, stopped)
    return Run(parameters, history, converged=False)
