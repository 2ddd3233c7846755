"""Stepwise online EM (Cappé and Moulines 2009): each batch adds to running statistics."""

from __future__ import annotations

from gmmcore._types import Array
from gmmcore.mixture.em import Problem
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import LEAST_SAMPLE
from gmmcore.mixture.statistics import Statistics

ROWS_PER_PARAMETER = 50
MOST_EARLY_VALUES = 2**21


def early_rows_wanted(parameters: Parameters) -> int:
    """Until a stream has had this many rows, it keeps them and refits whenever they double.

    Old batches are never shared out again, so the first estimate must already be good.
    """
    wanted = max(LEAST_SAMPLE, ROWS_PER_PARAMETER * parameters.n_free())
    return min(wanted, MOST_EARLY_VALUES // parameters.means.shape[1])


def online_step(
    problem: Problem, parameters: Parameters, counts: Array
) -> tuple[float, Parameters, Array]:
    """Merge a batch with the rows that `parameters` stand for, `counts` to a component.

    Returns the batch's mean log-likelihood, the new parameters and the new counts.
    """
    covariances = parameters.covariances.copy()
    problem.ridge.remove_from(problem.family, covariances)
    scatter = problem.family.scatter(covariances, counts, problem.source.n_features)
    batch = problem.expect(parameters)
    merged = Statistics(counts, parameters.means, scatter) + batch
    successor = problem.maximize(merged)
    if problem.fixed.weights is None:  # which counts any component that was revived
        counts = successor.weights * merged.weights.sum()
    else:
        counts = merged.weights
    return batch.log_likelihood / problem.survey.weight, successor, counts
