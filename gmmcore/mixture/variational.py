"""Variational inference for a mixture with conjugate priors (Bishop 2006, section 10.2).

The E-step is the usual one with other constants, so only the M-step and the bound differ.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmmcore._types import Array
from gmmcore.mixture.em import Problem
from gmmcore.mixture.families import Family
from gmmcore.mixture.parameters import Parameters, Posterior
from gmmcore.mixture.statistics import Statistics


class Prior(NamedTuple):
    process: bool  # a Dirichlet process (stick-breaking) rather than a Dirichlet distribution
    concentration: float
    mean_precision: float
    mean: Array
    degrees_of_freedom: float
    covariance: Array  # of one component

    def concentrations(self, counts: Array) -> Array:
        """The Dirichlet's parameters, or the two Beta parameters of each stick, as rows."""
        if not self.process:
            return self.concentration + counts
        later = np.append(np.cumsum(counts[:0:-1])[::-1], 0)
        return np.array([1 + counts, self.concentration + later])

    def freedom(self, counts: Array, family: Family) -> Array:
        """Each component's degrees of freedom. A tied covariance gets the mean count."""
        if family.shared:
            counts = np.full(len(counts), counts.mean())
        return self.degrees_of_freedom + counts


def mean_weights(concentrations: Array) -> Array:
    if concentrations.ndim == 2:
        taken, left = concentrations / concentrations.sum(axis=0)
        concentrations = taken * np.append(1, np.cumprod(left[:-1]))
    return concentrations / concentrations.sum()


def log_weights(concentrations: Array, mean_precisions: Array, freedom: Array, d: int) -> Array:
    """E[log weight], plus E[log density] less the log-density at the point estimates."""
    from scipy.special import digamma

    expected = digamma(concentrations) - digamma(concentrations.sum(axis=0))
    if concentrations.ndim == 2:
        expected = expected[0] + np.append(0, np.cumsum(expected[1, :-1]))
    log_det = digamma((freedom - np.arange(d)[:, None]) / 2).sum(axis=0) + d * np.log(2 / freedom)
    return expected + (log_det - d / mean_precisions) / 2


@dataclass(frozen=True, kw_only=True)
class VariationalProblem(Problem):
    prior: Prior

    def maximize(self, statistics: Statistics) -> Parameters:
        prior, family = self.prior, self.family
        counts, (k, d) = statistics.weights, statistics.means.shape
        mean_precisions, freedom = prior.mean_precision + counts, prior.freedom(counts, family)
        gaps = statistics.means - prior.mean
        between = statistics.scatter_of(gaps, counts * prior.mean_precision / mean_precisions)
        own = family.estimate(statistics.scatter, np.maximum(counts, 1e-300))
        self.ridge.add_to(family, own)
        covariances = family.estimate(family.scatter(own, counts, d) + between, freedom)
        ones = np.ones(k)
        priors = np.broadcast_to(prior.covariance, family.shape(k, d))
        covariances += family.estimate(family.scatter(priors, ones, d), freedom)
        means = prior.mean + gaps * (counts / mean_precisions)[:, None]
        concentrations = prior.concentrations(counts)
        posterior = Posterior(counts, log_weights(concentrations, mean_precisions, freedom, d))
        parameters = self.mixture(mean_weights(concentrations), means, covariances)
        return parameters._replace(posterior=posterior)

    def step(self, parameters: Parameters) -> tuple[float, Parameters]:
        """The evidence lower bound after the step, less constants, and the new posterior."""
        # The bound is a total over rows, so float32 would drown `tol` in rounding.
        statistics = self.expect(parameters, safely=True, entropy=True)
        successor = self.maximize(statistics)
        return statistics.entropy - self._log_normalisers(successor, statistics.weights), successor

    def _log_normalisers(self, parameters: Parameters, counts: Array) -> float:
        """Of the posterior's Wisharts, its Dirichlet or Betas, and its means."""
        from scipy.special import gammaln

        d, factors = parameters.means.shape[1], parameters.precisions_cholesky
        freedom = self.prior.freedom(counts, self.family)
        concentrations = self.prior.concentrations(counts)
        diagonals = np.broadcast_to(self.family.variances(factors), parameters.means.shape)
        half_log_det = np.log(diagonals).sum(axis=1) + d / 2 * (math.log(2) - np.log(freedom))
        gammas = gammaln((freedom - np.arange(d)[:, None]) / 2).sum()
        wisharts = -(freedom * half_log_det).sum() - gammas
        weights = gammaln(concentrations.sum(axis=0)).sum() - gammaln(concentrations).sum()
        return float(wisharts + weights + d / 2 * np.log(self.prior.mean_precision + counts).sum())
