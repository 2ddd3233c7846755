"""EM with quasi-Newton extrapolation (after Jamshidian and Jennrich 1997).

EM's own step serves as the gradient, and L-BFGS learns from it how far to go. An extrapolation
that lowers the likelihood is thrown away, and the plain step is taken instead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gmmcore._kernels import load_acceleration
from gmmcore._types import Array
from gmmcore.mixture.em import Problem, Step
from gmmcore.mixture.parameters import Parameters

if TYPE_CHECKING:
    from gmmcore._kernels.acceleration import Frame

STRETCH = 1.8  # of EM's step, where nothing is known about the curvature; up to 2 is stable
FLATTEST = 0.005  # so a step is at most about 200 of EM's
STANDSTILL = 1e5  # plain steps; if so many would gain under `tol`, the fit has settled
GROWTH = 2.0  # the most that a step may outgrow the one before
LONGEST = 1.0  # in standard deviations; EM makes longer moves well by itself


def memory(n_parameters: int) -> int:
    """How many steps are remembered, at two vectors each."""
    return 8 if n_parameters < 10**6 else 2


def accelerated_steps(problem: Problem, parameters: Parameters) -> Iterator[Step]:
    kernel = load_acceleration()
    curvature = kernel.Curvature(memory(parameters.n_free()))
    log_likelihood, successor = problem.step(parameters)
    earlier = [-math.inf, -math.inf]
    step = last_gradient = None
    while True:
        frame = kernel.Frame(problem.family.correlated, *_arrays(parameters))
        gradient = frame.step_to(*_arrays(successor))
        # A plain step gains about `promise`. The fit has settled when that and the last two
        # gains are small, or when EM all but stands still.
        promise = kernel.squared_length(gradient)
        gain = min(max(promise, abs(log_likelihood - earlier[0]) / 2), STANDSTILL * promise)
        yield Step(log_likelihood, successor, gain)
        earlier = [earlier[1], log_likelihood]

        outcome = None
        if step is not None and promise < LONGEST**2:
            curvature.learn(step, last_gradient - gradient, FLATTEST)
            limit = min(LONGEST, math.sqrt(max(promise, GROWTH**2 * kernel.squared_length(step))))
            step = curvature.direction(gradient, STRETCH)
            if (length := math.sqrt(kernel.squared_length(step))) > limit:
                step *= limit / length
            outcome = _attempt(problem, parameters, frame, step, log_likelihood)
        if outcome is None:
            curvature.forget()
            step, outcome = gradient, (successor, *problem.step(successor))
        parameters, log_likelihood, successor = outcome
        last_gradient = gradient


def _arrays(parameters: Parameters) -> tuple[Array, Array, Array]:
    factors = parameters.family.lines(parameters.precisions_cholesky)
    return parameters.all_weights, parameters.means, factors


def _attempt(
    problem: Problem, origin: Parameters, frame: Frame, step: Array, to_beat: float
) -> tuple[Parameters, float, Parameters] | None:
    """The mixture at `step`, its log-likelihood and its successor, unless it is worse."""
    family = problem.family
    if (reached := frame.follow(step)) is None:
        return None
    weights, means, factors = reached
    factors = factors.reshape(family.shape(*means.shape))
    covariances = family.covariances(factors, problem.threads)
    if not covariances.max() < 1e290:
        return None
    noise = origin.noise and origin.noise._replace(weight=weights[-1])
    trial = Parameters(
        family, weights[: len(means)], means, covariances, factors, noise, origin.gaps
    )
    try:
        log_likelihood, successor = problem.step(trial)
    except ValueError:  # the plain step raises it again if the data is the cause
        return None
    return (trial, log_likelihood, successor) if log_likelihood >= to_beat else None
