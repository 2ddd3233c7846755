"""The E-step: everything that the M-step needs to know about some rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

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
    The other fields are weighted totals under the parameters that shared out the rows.
    """

    weights: Array
    means: Array
    scatter: Array
    log_likelihood: float = 0.0
    entropy: float = 0.0  # of the responsibilities, if it was asked for
    background: float | None = None  # the weight that noise took
    doubt: Array | None = None  # where the scatter's diagonal is below this, it is inaccurate

    def __add__(self, other: Statistics) -> Statistics:
        """The pairwise merge of Chan, Golub and LeVeque (1979)."""
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights > 0, weights, 1))[:, None]
        gap = other.means - self.means
        between = self.scatter_of(gap, self.weights * share[:, 0])
        # Moving from the heavier mean keeps it exact when the other side is empty.
        means = np.where(share > 0.5, other.means - (1 - share) * gap, self.means + share * gap)
        scatter = self.scatter + other.scatter + between
        return Statistics(
            weights,
            means,
            scatter,
            self.log_likelihood + other.log_likelihood,
            self.entropy + other.entropy,
            _sum_of_known(self.background, other.background),
            _sum_of_known(self.doubt, other.doubt),
        )

    def scatter_of(self, gaps: Array, weights: Array) -> Array:
        """Each component's weight times gap gap', shaped like the scatter."""
        scaled = gaps * np.sqrt(weights)[:, None]
        if self.scatter.ndim == 2:
            return np.square(scaled)
        if len(self.scatter) == len(weights):
            return scaled[:, :, None] * scaled[:, None, :]
        return np.einsum("ki,kj->ij", scaled, scaled)[None]

    def about(self, means: Array) -> Statistics:
        """With the scatter taken about other means."""
        extra = self.scatter_of(self.means - means, self.weights)
        return replace(self, means=means, scatter=self.scatter + extra)

    def accurate(self, floor: Array) -> bool:
        """Whether the scatter can be trusted, down to the variances in `floor`."""
        if self.doubt is None:
            return True
        diagonals = self.scatter if self.scatter.ndim == 2 else np.einsum("kii->ki", self.scatter)
        weights = self.weights if len(diagonals) == len(self.weights) else self.weights.sum()
        left = diagonals + np.outer(weights, floor)
        return bool(((self.doubt <= left) & (left < np.inf)).all())


def _sum_of_known(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


class _NotFinite(Exception):
    """Some row in `args[0]` has no finite log-density."""


def statistics(
    rows: Rows,
    threads: Threads,
    centres: Array,
    safely: bool,
    *,
    parameters: Parameters,
    floor: Array,
    entropy: bool = False,
) -> Statistics:
    """One fused pass: responsibilities under `parameters`, and the moments that they weight.

    The sums are taken about `centres`. `safely` rules out the faster arithmetic.
    """
    family = parameters.family
    arithmetic = safest_arithmetic(family) if safely else parameters.fastest_arithmetic(rows)
    kernel, densities = load_mixture(arithmetic.precision), parameters.densities(arithmetic)

    def sum_block(block: Rows, _: slice) -> Moments:
        moments = kernel.Moments(arithmetic.form, centres)
        if not moments.add_expected(block.X, block.weights, densities, entropy):
            raise _NotFinite(block)
        return moments

    try:
        moments = rows.blocks(sum_block, 2 * parameters.row_work, threads)
    except _NotFinite as failure:
        if arithmetic.precision == "float64":
            failure.args[0].refuse_values(parameters.gaps)
        return statistics(
            rows, threads, centres, True, parameters=parameters, floor=floor, entropy=entropy
        )
    return _centred(moments, arithmetic, family, floor, parameters.noise is not None)


def _centred(
    moments: Moments, arithmetic: Arithmetic, family: Family, floor: Array, noise: bool = False
) -> Statistics:
    limit = CANCELLATION_LIMIT[arithmetic.precision]
    weights, means, scatter, doubt = moments.about_means(floor, limit)
    if arithmetic.form != family.form:  # "tied", summed component by component
        scatter = scatter.sum(axis=0, keepdims=True)
        doubt = None if doubt is None else doubt.sum(axis=0, keepdims=True)
    background = moments.background if noise else None
    return Statistics(
        weights, means, scatter, moments.log_likelihood, moments.entropy, background, doubt
    )


def accurately(
    sum_about: Callable[[Array, bool], Statistics],
    centres: Array,
    floor: Array,
    safely: bool = False,
) -> Statistics:
    """Sum about `centres`. If the means lie many deviations away, sum again about them."""
    result = sum_about(centres, safely)
    for _ in range(3):
        if result.accurate(floor):
            break
        if np.isfinite(result.means).all():
            centres = result.means
        result = sum_about(centres, True)
    return result


def given_statistics(
    rows: Rows,
    threads: Threads,
    family: Family,
    k: int,
    memberships: Callable[[slice], Array],
    fill: Callable[[Rows], Rows] | None = None,
) -> Statistics:
    """The statistics of a partition.

    `memberships` gives a block's labels, or its k columns. `fill` replaces its missing values.
    """
    floor = np.zeros(rows.n_features)

    def sum_about(centres: Array, safely: bool) -> Statistics:
        arithmetic = safest_arithmetic(family) if safely else Arithmetic("float64", family.form)

        def sum_block(block: Rows, place: slice) -> Moments:
            moments = load_mixture("float64").Moments(arithmetic.form, centres)
            block = block if fill is None else fill(block)
            moments.add_given(block.X, block.weights, memberships(place).astype(np.float64))
            return moments

        moments = rows.blocks(sum_block, family.work(*centres.shape), threads)
        return _centred(moments, arithmetic, family, floor)

    first = rows.X[:1].astype(np.float64)
    return accurately(sum_about, np.repeat(np.where(first == first, first, 0), k, axis=0), floor)


def one_group(rows: Rows, threads: Threads, family: Family) -> Statistics:
    return given_statistics(rows, threads, family, 1, np.broadcast_to(0.0, len(rows)).__getitem__)


def column_moments(rows: Rows, threads: Threads) -> tuple[Array, Array]:
    """Each column's mean and variance."""
    whole = one_group(rows, threads, FAMILIES["diag"])
    return whole.means[0], whole.scatter[0] / whole.weights[0]
