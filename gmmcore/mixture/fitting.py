"""A whole fit: choose starts, run each to convergence, keep the best."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from gmmcore._machine import require_memory
from gmmcore._types import Array
from gmmcore.mixture.acceleration import accelerated_steps, memory
from gmmcore.mixture.em import Given, Observer, Problem, Run, Step, converge, plain_steps
from gmmcore.mixture.families import Family
from gmmcore.mixture.moves import MOST_MEMBERSHIPS, Moves, twins
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.search import Search
from gmmcore.mixture.starts import classic_start, from_labels, from_means

ALGORITHMS = ("accelerated", "em")
MOST_RESPLITS, RESPLIT_STEPS = 3, 50


class Schedule(NamedTuple):
    algorithm: str
    tol: float
    max_iter: int


def check_memory(family: Family, k: int, d: int, n_threads: int) -> None:
    size = family.n_parameters(k, d) + k * d
    copies = 16 + 2 * memory(size) + 4 * n_threads  # parameters, steps and each thread's sums
    require_memory(
        8 * size * copies + 8000 * (k + 4 * d) * n_threads,
        f"Fitting {k:,} component(s) with {family.name!r} covariances to {d:,} columns",
        "Use covariance_type='diag', fewer components or fewer columns.",
    )


def choose_start(
    method: str, given: Given, labels: Array | None, problem: Problem, pilot: Pilot
) -> Parameters:
    """What is given, completed from labels, from the nearest given means, or by `method`."""
    if given.weights is not None and given.means is not None and given.covariances is not None:
        return problem.mixture(given.weights, given.means, given.covariances)
    if labels is not None:
        start = from_labels(problem, pilot.k, labels, pilot.fill)
    elif given.means is not None:
        start = from_means(problem, given.means, pilot.scales, pilot.fill)
    elif method == "auto":
        start = Search(problem, pilot).run()
    else:
        start = classic_start(method, problem, pilot)
    if all(part is None for part in given):
        return start
    own = (start.weights / start.weights.sum(), start.means, start.covariances)
    weights, means, covariances = (
        a if a is not None else b for a, b in zip(given, own, strict=True)
    )
    return problem.mixture(weights, means, covariances)


def finish(
    start: Parameters,
    schedule: Schedule,
    problem: Problem,
    pilot: Pilot,
    observe: Observer | None = None,
    before: float = -math.inf,
) -> Run:
    """Run EM on all the data."""
    if schedule.algorithm == "em":
        steps = plain_steps(problem, start, before)
    else:
        steps = _past_saddles(start, schedule.tol, problem, pilot)
    return converge(start, steps, schedule.tol, schedule.max_iter, observe)


def _past_saddles(start: Parameters, tol: float, problem: Problem, pilot: Pilot) -> Iterator[Step]:
    """Accelerated steps that go on, when they settle, if splitting twins afresh gains."""
    while True:
        for step in accelerated_steps(problem, start):
            if step.gain < tol and (escape := _escape(step, tol, problem, pilot)):
                yield step._replace(gain=escape.log_likelihood - step.log_likelihood)
                start = escape.parameters
                break
            yield step


def _escape(step: Step, tol: float, problem: Problem, pilot: Pilot) -> Run | None:
    """A likelier fit from splitting twins afresh, if a few short runs find one."""
    pairs = twins(step.parameters)[:MOST_RESPLITS]
    if (
        not pairs
        or problem.fixed.means is not None
        or len(pilot.sample) * pilot.k > 4 * MOST_MEMBERSHIPS
    ):
        return None
    moves = Moves(problem, pilot.sample, pilot.scales, step.parameters, pilot.floors)
    for pair in pairs:
        if start := moves.resplit(*pair):
            run = converge(start, accelerated_steps(problem, start), tol, RESPLIT_STEPS)
            if run.log_likelihood > step.log_likelihood + 10 * tol:
                return run
    return None
