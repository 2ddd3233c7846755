"""The E-step: everything that the M-step needs to know about some rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmmcore._kernels import load_mixture
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.mixture.families import FAMILIES, Family
from gmmcore.mixture.parameters import CANCELLATION_LIMIT, Arithmetic, Parameters, safest_arithmetic

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Moments


@dataclass(frozen=True)
class Statistics:
    """Each component's weight, mean and scatter about that mean, in float64.

    The scatter is (k, d, d) for "full", pooled as (1, d, d) for "tied", and otherwise (k, d).
    `log_likelihood` is the weighted total under the parameters that shared out the rows.
    """

    weights: Array
    means: Array
    scatter: Array
    log_likelihood: float = 0.0

    def __add__(self, other: Statistics) -> Statistics:
        """The pairwise merge of Chan, Golub and LeVeque (1979)."""
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights > 0, weights, 1))[:, None]
        gap = other.means - self.means
        scaled = gap * np.sqrt(self.weights[:, None] * share)
        if self.scatter.ndim == 2:
            between = np.square(scaled)
        elif len(self.scatter) == len(weights):
            between = scaled[:, :, None] * scaled[:, None, :]
        else:
            between = np.einsum("ki,kj->ij", scaled, scaled)
        # Moving from the heavier mean keeps it exact when the other side is empty.
        means = np.where(share > 0.5, other.means - (1 - share) * gap, self.means + share * gap)
        scatter = self.scatter + other.scatter + between
        return Statistics(weights, means, scatter, self.log_likelihood + other.log_likelihood)

    def __mul__(self, factor: float) -> Statistics:
        return Statistics(
            self.weights * factor, self.means, self.scatter * factor, self.log_likelihood * factor
        )


class _NotFinite(Exception):
    """Some row in `args[0]` has no finite log-density."""


def statistics(
    rows: Rows, threads: Threads, parameters: Parameters, ridge: Array, safely: bool = False
) -> Statistics:
    """One fused pass: responsibilities under `parameters`, and the moments that they weight.

    Variances below `ridge` need not be accurate. `safely` rules out the faster arithmetic.
    """

    def sum_about(centres: Array, arithmetic: Arithmetic) -> Moments:
        densities = parameters.densities(arithmetic)

        def sum_block(block: Rows, _: slice) -> Moments:
            moments = load_mixture(arithmetic.precision).Moments(arithmetic.form, centres)
            if not moments.add_expected(block.X, block.weights, densities):
                raise _NotFinite(block)
            return moments

        return rows.blocks(sum_block, 2 * parameters.family.work(*centres.shape), threads)

    family = parameters.family
    first = safest_arithmetic(family) if safely else parameters.fastest_arithmetic(rows)
    return _accurately(sum_about, first, family, parameters.means, ridge)


def given_statistics(
    rows: Rows, threads: Threads, family: Family, k: int, memberships: Callable[[slice], Array]
) -> Statistics:
    """The statistics of a partition. `memberships` gives a block's labels, or its k columns."""

    def sum_about(centres: Array, arithmetic: Arithmetic) -> Moments:
        def sum_block(block: Rows, place: slice) -> Moments:
            moments = load_mixture("float64").Moments(arithmetic.form, centres)
            moments.add_given(block.X, block.weights, memberships(place).astype(np.float64))
            return moments

        return rows.blocks(sum_block, family.work(*centres.shape), threads)

    first = Arithmetic("float64", family.form)
    centres = np.broadcast_to(rows.X[0].astype(np.float64), (k, rows.n_features))
    return _accurately(sum_about, first, family, centres, np.zeros(rows.n_features))


def column_moments(rows: Rows, threads: Threads) -> tuple[Array, Array]:
    """Each column's mean and variance."""
    labels = np.broadcast_to(0.0, len(rows))
    whole = given_statistics(rows, threads, FAMILIES["diag"], 1, labels.__getitem__)
    return whole.means[0], whole.scatter[0] / whole.weights[0]


def _accurately(
    sum_about: Callable[[Array, Arithmetic], Moments],
    arithmetic: Arithmetic,
    family: Family,
    centres: Array,
    ridge: Array,
) -> Statistics:
    """Sum about `centres`. If the means lie many deviations away, sum again about them."""
    for attempts_left in (3, 2, 1, 0):
        try:
            moments = sum_about(centres, arithmetic)
        except _NotFinite as failure:
            if arithmetic.precision == "float64":
                failure.args[0].refuse_values()
        else:
            weights, means, scatter, cancellation = moments.about_means(ridge)
            if cancellation < CANCELLATION_LIMIT[arithmetic.precision] or not attempts_left:
                break
            if np.isfinite(means).all():
                centres = means
        arithmetic = safest_arithmetic(family)
    if arithmetic.form != family.form:
        scatter = scatter.sum(axis=0, keepdims=True)
    return Statistics(weights, means, scatter, moments.log_likelihood)
