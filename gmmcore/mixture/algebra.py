"""Mixtures made from mixtures: marginals, conditionals and renumberings."""

from __future__ import annotations

import numpy as np

from gmmcore._kernels import load_mixture
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.cluster.alignment import matching_order
from gmmcore.data import Rows
from gmmcore.mixture import scoring
from gmmcore.mixture.parameters import Parameters, safest_arithmetic


def marginal(parameters: Parameters, columns: Array) -> Parameters:
    noise = parameters.noise and parameters.noise._replace(box=parameters.noise.box[:, columns])
    narrowed = parameters._replace(
        means=np.ascontiguousarray(parameters.means[:, columns]), noise=noise
    )
    return narrowed.with_covariances(parameters.family.marginal(parameters.covariances, columns))


def other_columns(parameters: Parameters, columns: Array) -> Array:
    return np.setdiff1d(np.arange(parameters.means.shape[1]), columns)


def conditional(parameters: Parameters, columns: Array, values: Array) -> Parameters:
    """The mixture over the other columns, given the values in these."""
    rest, known = other_columns(parameters, columns), marginal(parameters, columns)
    weights = scoring.probabilities(Rows(values[None]), SERIAL, known)[0]
    result = marginal(parameters, rest)._replace(weights=weights)
    if not parameters.family.correlated:
        return result
    # With the given columns first, the factor's corner V is that of the conditional precision,
    # and the block B above it gives the mean: V'(y - mean of y) + B'(x - mean of x) = 0.
    factors = marginal(parameters, np.append(columns, rest)).precisions_cholesky
    above = factors[..., : len(columns), len(columns) :]
    corner = factors[..., len(columns) :, len(columns) :]
    pulls = (values - known.means)[:, None, :] @ above
    shifts = np.linalg.solve(corner.swapaxes(-1, -2), pulls.swapaxes(-1, -2))[..., 0]
    covariances = parameters.family.covariances(corner)
    return result._replace(means=result.means - shifts).with_covariances(covariances)


def regression(
    rows: Rows, threads: Threads, parameters: Parameters, with_covariance: bool
) -> Array:
    """For rows that hold the mixture's first columns, the conditional mean of the t others.

    With the covariance, each row's result is (1 + t) x t: the mean, then the matrix.
    """
    given, d = rows.n_features, parameters.means.shape[1]
    t = d - given
    densities = parameters._replace(gaps=True).densities(safest_arithmetic(parameters.family))
    out = np.empty((len(rows), 1 + t * with_covariance, t))

    def regress_block(block: Rows, place: slice) -> None:
        if not len(block):
            return
        whole = np.full((len(block), d), np.nan)
        whole[:, :given] = block.X
        filled = whole.copy()
        covariances = np.zeros((len(block), t, t)) if with_covariance else None
        unwanted_gaps = not parameters.gaps and np.isnan(block.X).any()
        if unwanted_gaps or not load_mixture("float64").impute(
            densities, whole, filled, covariances
        ):
            block.refuse_values(parameters.gaps)
        out[place, 0] = filled[:, given:]
        if with_covariance:
            out[place, 1:] = covariances

    rows.blocks(regress_block, 4 * parameters.row_work, threads)
    return out


def matching(parameters: Parameters, earlier: Parameters) -> Array:
    """The order of components that best matches `earlier`, by symmetric KL divergence."""
    divergences = _twice_divergence(parameters, earlier) + _twice_divergence(earlier, parameters).T
    # On a log scale, one component that has moved far does not displace those that have not.
    return matching_order(np.log1p(np.maximum(divergences, 0)))


def _twice_divergence(a: Parameters, b: Parameters) -> Array:
    """Of each of a's components from each of b's, less the log determinants, which cancel."""
    k, d = b.means.shape
    precisions = b.family.precisions(b.precisions_cholesky)
    if not b.family.correlated:
        diagonals = np.broadcast_to(b.family.variances(precisions), (k, d))
        lines = [(np.square(a.means - b.means[c]) + a.variances) @ diagonals[c] for c in range(k)]
        return np.column_stack(lines) - d
    precisions = b.family.matrices(precisions, k, d)
    gaps = (a.means - mean for mean in b.means)
    distances = np.column_stack(
        [((g @ p) * g).sum(axis=1) for g, p in zip(gaps, precisions, strict=True)]
    )
    return distances + np.tensordot(a.matrices, precisions, ([1, 2], [1, 2])) - d
