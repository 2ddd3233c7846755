"""What any fitted mixture can do."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gmmcore import _arguments
from gmmcore._estimator import Estimator
from gmmcore._threads import Threads
from gmmcore._types import Array, Data, Seed
from gmmcore.data.validation import require_weight
from gmmcore.mixture import scoring
from gmmcore.mixture.families import FAMILIES, Family
from gmmcore.mixture.parameters import Parameters


class MixtureModel(Estimator):
    """The public attributes are the model: as in scikit-learn, assigning to them changes it."""

    _estimator_type = "density_estimator"

    covariance_type: str
    random_state: Seed
    n_threads: int | None

    weights_: Array
    means_: Array
    covariances_: Array
    precisions_: Array
    precisions_cholesky_: Array

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    def _width(self) -> int:
        return len(self.means_[0])

    @property
    def _family(self) -> Family:
        return FAMILIES[_arguments.choice("covariance_type", self.covariance_type, FAMILIES)]

    @property
    def _parameters(self) -> Parameters:
        self._require_fit()
        family = self._family
        means = np.ascontiguousarray(self.means_, np.float64)
        factors = np.ascontiguousarray(self.precisions_cholesky_, np.float64)
        fitted_as = getattr(self, "_fitted_family_", family.name)
        if factors.shape != family.shape(*means.shape) or fitted_as != family.name:
            raise ValueError(
                f"The fitted attributes are not those of covariance_type={family.name!r}. Set it "
                "back, or fit again without warm_start."
            )
        if hasattr(self, "covariances_"):
            covariances = np.ascontiguousarray(self.covariances_, np.float64)
        else:
            covariances = family.covariances(factors)
        weights = np.ascontiguousarray(self.weights_, np.float64)
        return Parameters(family, weights, means, covariances, factors)

    @staticmethod
    def _attributes(parameters: Parameters) -> dict[str, Any]:
        return {
            "weights_": parameters.weights,
            "means_": parameters.means,
            "covariances_": parameters.covariances,
            "precisions_cholesky_": parameters.precisions_cholesky,
            "precisions_": parameters.family.precisions(parameters.precisions_cholesky),
            "_fitted_family_": parameters.family.name,
        }

    def _per_row(self, task: Callable[..., Array], X: Data) -> Array:
        source = self._known_source(X)
        with Threads(self.n_threads) as threads:
            return source.per_row(partial(task, parameters=self._parameters), threads)

    def _totals(self, X: Data, sample_weight: Data, entropy: bool = False) -> list[float]:
        source = self._known_source(X, sample_weight)
        task = partial(scoring.totals, parameters=self._parameters, entropy=entropy)
        with Threads(self.n_threads) as threads:
            totals: list[float] = source.total(task, threads).tolist()
        require_weight(totals[0])
        return totals

    def predict(self, X: Data) -> Array:
        """The likeliest component of each row, as an array of shape (n_samples,)."""
        return self._per_row(scoring.labels, X)

    def predict_proba(self, X: Data) -> Array:
        """Each component's probability for each row, of shape (n_samples, n_components)."""
        return self._per_row(scoring.probabilities, X)

    def score_samples(self, X: Data) -> Array:
        """The log-density at each row, of shape (n_samples,)."""
        return self._per_row(scoring.log_densities, X)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The mean log-density of the rows, weighted by `sample_weight`. `y` is ignored."""
        weight, log_likelihood, _ = self._totals(X, sample_weight)
        return log_likelihood / weight

    def aic(self, X: Data, sample_weight: Data = None) -> float:
        """Akaike's information criterion; lower is better. Weights count as repeated rows."""
        _, log_likelihood, _ = self._totals(X, sample_weight)
        return 2 * self._n_parameters() - 2 * log_likelihood

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion; lower is better. Weights count as repeated rows."""
        weight, log_likelihood, _ = self._totals(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * log_likelihood

    def icl(self, X: Data, sample_weight: Data = None) -> float:
        """BIC plus twice the entropy of the responsibilities, which favours distinct clusters."""
        weight, log_likelihood, entropy = self._totals(X, sample_weight, entropy=True)
        return self._n_parameters() * math.log(weight) - 2 * (log_likelihood - entropy)

    def _n_parameters(self) -> int:
        return self._parameters.n_free

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw rows from the mixture.

        Parameters
        ----------
        n_samples : int, default 1
        random_state : int, RandomState or Generator, optional
            The default is the estimator's own, so an integer there repeats the same rows.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features), grouped by component
        labels : ndarray of shape (n_samples,)
        """
        parameters = self._parameters
        n = _arguments.integer("n_samples", n_samples, 1)
        rng = _arguments.random_state(self.random_state if random_state is None else random_state)
        with Threads(self.n_threads) as threads:
            return draw(parameters, n, rng, threads)


def draw(
    parameters: Parameters, n: int, rng: np.random.RandomState, threads: Threads
) -> tuple[Array, Array]:
    counts = rng.multinomial(n, parameters.weights / parameters.weights.sum())
    labels = np.repeat(np.arange(len(counts)), counts)
    X = np.empty((n, parameters.means.shape[1]))
    seed = int(rng.randint(2**31))
    for c, end in enumerate(np.cumsum(counts)):
        noise = np.random.default_rng([seed, c]).standard_normal((counts[c], X.shape[1]))
        X[end - counts[c] : end] = parameters.means[c] + parameters.family.colour(
            noise, parameters.covariances, c
        )
    return X, labels
