"""Stepwise online EM (Cappé and Moulines 2009): each batch adds to running statistics."""

from __future__ import annotations

from typing import Any, NamedTuple

from gmmcore._types import Array
from gmmcore.data import Rows, Source, in_memory
from gmmcore.data.sampling import join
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


class EarlyRows(NamedTuple):
    """What a young stream has had so far, and the number of rows that brings the next refit."""

    rows: Rows
    next_refit: int

    @classmethod
    def after_refit(cls, source: Source, parameters: Parameters) -> EarlyRows | None:
        wanted = early_rows_wanted(parameters)
        if not isinstance(source, Rows) or len(source) >= wanted:
            return None
        return cls(join([source.take(slice(0, None))]), min(2 * len(source), wanted))

    @classmethod
    def extended(cls, state: dict[str, Any], batch: Source, forgetting: float) -> EarlyRows | None:
        """The rows in an estimator's attributes and then the batch, if they are still kept."""
        if "_early_rows_" not in state or not in_memory(batch):
            return None
        kept = Rows(state["_early_rows_"], state["_early_weights_"] * (1 - forgetting))
        rows = join([kept, batch.take(slice(0, None))])
        rows.names = state.get("feature_names_in_")
        return cls(rows, state["_next_refit_"])

    def attributes(self) -> dict[str, Any]:
        return {
            "_early_rows_": self.rows.X,
            "_early_weights_": self.rows.weights,
            "_next_refit_": self.next_refit,
        }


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
    if problem.fixed.weights is None:  # the new weights allow for any revived component
        counts = successor.weights * merged.weights.sum()
    else:
        counts = merged.weights
    return batch.log_likelihood / problem.survey.weight, successor, counts
