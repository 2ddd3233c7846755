"""Expectation-maximisation: the M-step, one iteration, and the stopping rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data import Source
from gmmcore.data.survey import Survey
from gmmcore.mixture.degeneracy import EMPTY, Ridge, ill_defined, revive
from gmmcore.mixture.families import Family, NotPositiveDefinite
from gmmcore.mixture.parameters import Noise, Parameters
from gmmcore.mixture.statistics import Statistics, accurately, statistics

FIRST_NOISE_WEIGHT = 0.1


class Given(NamedTuple):
    """Parts of a mixture that are not to be estimated: a start, or what is held fixed."""

    weights: Array | None = None
    means: Array | None = None
    covariances: Array | None = None


@dataclass(frozen=True)
class Problem:
    """The data, and all that stays the same while a mixture is fitted to it."""

    source: Source
    survey: Survey
    family: Family
    ridge: Ridge
    threads: Threads
    gaps: bool = False
    noise_box: Array | None = None
    fixed: Given = Given()  # noqa: RUF009

    def expect(
        self, parameters: Parameters, safely: bool = False, entropy: bool = False
    ) -> Statistics:
        """The E-step: one pass over the data."""
        floor = self.ridge.variances

        def sum_about(centres: Array, safely: bool) -> Statistics:
            task = partial(
                statistics,
                centres=centres,
                safely=safely,
                parameters=parameters,
                floor=floor,
                entropy=entropy,
            )
            return self.source.total(task, self.threads)

        return accurately(sum_about, parameters.means, floor, safely)

    def maximize(self, statistics: Statistics) -> Parameters:
        """The M-step."""
        family, fixed, masses = self.family, self.fixed, statistics.weights.tolist()
        total = sum(masses)
        if fixed.means is not None:
            statistics = statistics.about(fixed.means)
        weights, means = statistics.weights / (total or 1), statistics.means
        emptied = min(masses) < EMPTY * (total or 1)
        counts = np.maximum(statistics.weights, 1e-300) if emptied else statistics.weights
        covariances = family.estimate(statistics.scatter, counts)
        self.ridge.add_to(family, covariances)
        if emptied and fixed.means is None and total:
            means = means.copy()
            revive(family, weights, means, covariances, self.survey.high - self.survey.low)
        elif emptied:
            weights = counts / counts.sum()
        background = statistics.background
        return self.mixture(
            weights if fixed.weights is None else fixed.weights,
            means,
            covariances if fixed.covariances is None else fixed.covariances,
            FIRST_NOISE_WEIGHT if background is None else background / (total + background),
        )

    def mixture(
        self,
        weights: Array,
        means: Array,
        covariances: Array,
        noise_weight: float = FIRST_NOISE_WEIGHT,
    ) -> Parameters:
        """Parameters of this problem's kind. `weights` share out what the background leaves."""
        try:
            factors = self.family.factors(covariances, self.threads)
        except NotPositiveDefinite as failure:
            raise ill_defined(failure.component, self.family) from None
        noise = None
        if self.noise_box is not None:
            noise = Noise(min(max(noise_weight, EMPTY), 1 - 1e-9), self.noise_box)
            weights = weights * (1 - noise.weight)
        return Parameters(self.family, weights, means, covariances, factors, noise, self.gaps)

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        """The mean log-likelihood of `parameters`, and their successor."""
        statistics = self.expect(parameters)
        try:
            successor = self.maximize(statistics)
        except ValueError:  # the faster arithmetic may have been too coarse for this step
            successor = self.maximize(self.expect(parameters, safely=True))
        return statistics.log_likelihood / self.survey.weight, successor

    def resume(self, last: Parameters) -> Parameters:
        """An earlier fit as a start."""
        if last.noise is None and self.noise_box is None:
            return last
        weight = FIRST_NOISE_WEIGHT if last.noise is None else last.noise.weight
        return self.mixture(last.weights / last.weights.sum(), last.means, last.covariances, weight)

    def holding(self, names: Collection[str], start: Parameters) -> Problem:
        """This problem with the named parts fixed where `start` has them."""
        if not names:
            return self
        parts = Given(start.weights, start.means, start.covariances)
        if start.noise is not None:
            parts = parts._replace(weights=start.weights / start.weights.sum())
        return replace(self, fixed=Given(**{name: getattr(parts, name) for name in names}))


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
