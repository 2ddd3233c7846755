"""The `BayesianGaussianMixture` estimator."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np

from gmmcore import _arguments
from gmmcore._types import Array, Data, Seed
from gmmcore.mixture import checks, interchange, starts, variational
from gmmcore.mixture.em import Problem
from gmmcore.mixture.iterative import Callback, Fit, IterativeMixture
from gmmcore.mixture.parameters import Parameters, Posterior
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.statistics import one_group
from gmmcore.mixture.variational import Prior, VariationalProblem

PRIOR_TYPES = ("dirichlet_process", "dirichlet_distribution")


class BayesianGaussianMixture(IterativeMixture):
    """A Gaussian mixture with priors, fitted by variational inference.

    Components that the data does not need end with weights near zero. Those of its arguments
    and attributes that are not listed here are as in `GaussianMixture`.

    Parameters
    ----------
    tol : float, default 1e-3
        The fit has converged when the lower bound, a total over all rows, gains less than this.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default "kmeans"
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, default 1 / n_components
        Lower values leave fewer components in use.
    mean_precision_prior : float, default 1
        How many rows `mean_prior` counts as.
    mean_prior : array-like of shape (n_features,), default the mean of X
    degrees_of_freedom_prior : float above n_features - 1, default n_features
    covariance_prior : float or array-like, default the covariance of X
        Shaped like one component's covariance.

    Attributes
    ----------
    weight_concentration_ : ndarray, or for the process a pair of them, of shape (n_components,)
    mean_precision_ : ndarray of shape (n_components,)
    degrees_of_freedom_ : ndarray of shape (n_components,), or a float for "tied"
    weight_concentration_prior_, mean_precision_prior_, mean_prior_ : the priors that were used
    degrees_of_freedom_prior_, covariance_prior_ : likewise
    """

    _start_methods = starts.METHODS[1:]  # all but the search

    weight_concentration_prior_type: str
    covariance_prior: Data
    mean_prior: Data

    weight_concentration_: Any
    mean_precision_: Array
    degrees_of_freedom_: Any
    mean_precision_prior_: float
    weight_concentration_prior_: float
    mean_prior_: Array
    degrees_of_freedom_prior_: float
    covariance_prior_: Any
    _sticks_: Array

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Data = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        labels_init: Data = None,
        n_threads: int | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._store(locals())

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A copy of a fitted `sklearn.mixture.BayesianGaussianMixture`."""
        return interchange.from_sklearn(cls, model)

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.mixture.BayesianGaussianMixture` that predicts the same."""
        self._require_fit()
        if (self._sticks != np.arange(len(self.means_))).any():
            raise ValueError(
                "scikit-learn cannot represent a Dirichlet process that align_to has renumbered."
            )
        return interchange.to_sklearn(self, "BayesianGaussianMixture")

    @property
    def _sticks(self) -> Array:
        """Each component's turn in a Dirichlet process, which `align_to` does not change."""
        return getattr(self, "_sticks_", np.arange(len(self.means_)))

    @property
    def _parameters(self) -> Parameters:
        parameters, turns = super()._parameters, self._sticks.argsort()
        log_weights = variational.log_weights(
            np.array(self.weight_concentration_, np.float64)[..., turns],
            self.mean_precision_[turns],
            np.broadcast_to(self.degrees_of_freedom_, len(turns))[turns],
            self._width(),
        )
        counts = self.mean_precision_ - self.mean_precision_prior_
        return parameters._replace(posterior=Posterior(counts, log_weights[self._sticks]))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        _arguments.choice(
            "weight_concentration_prior_type", self.weight_concentration_prior_type, PRIOR_TYPES
        )

    def _number(self, name: str, default: float, above: float = 0) -> float:
        value = getattr(self, name)
        return default if value is None else _arguments.number(name, value, above, above=True)

    def _problem(self, pilot: Pilot, kept: Array | None) -> Problem:
        plain, family, d = super()._problem(pilot, kept), pilot.family, pilot.source.n_features
        whole = pilot.source.total(partial(one_group, family=family), pilot.threads)
        one = family.shape(1, d) if family.shared else family.shape(1, d)[1:]
        if self.covariance_prior is None:
            freedom = np.where(whole.weights > 1, whole.weights - 1, whole.weights)
            covariance = family.estimate(whole.scatter, freedom)
            if plain.ridge.automatic:
                plain.ridge.add_to(family, covariance)
        else:
            given = _arguments.array("covariance_prior", self.covariance_prior, one)
            given = given.reshape(family.shape(1, d))
            covariance = checks.check_definite("covariance_prior", given, family, 1, d)
        mean = whole.means[0] if self.mean_prior is None else self.mean_prior
        prior = Prior(
            self.weight_concentration_prior_type == "dirichlet_process",
            self._number("weight_concentration_prior", 1 / pilot.k),
            self._number("mean_precision_prior", 1.0),
            _arguments.array("mean_prior", mean, (d,)),
            self._number("degrees_of_freedom_prior", d, above=d - 1),
            covariance.reshape(one)[()],
        )
        return VariationalProblem(**vars(plain), prior=prior)

    def _results(self, fit: Fit) -> dict[str, Any]:
        posterior = fit.run.parameters.posterior
        assert isinstance(fit.problem, VariationalProblem) and posterior is not None
        prior, family = fit.problem.prior, fit.problem.family
        concentrations = prior.concentrations(posterior.counts)
        freedom = prior.freedom(posterior.counts, family)
        return super()._results(fit) | {
            "weight_concentration_": tuple(concentrations) if prior.process else concentrations,
            "mean_precision_": prior.mean_precision + posterior.counts,
            "degrees_of_freedom_": float(freedom[0]) if family.shared else freedom,
            "weight_concentration_prior_": prior.concentration,
            "mean_precision_prior_": prior.mean_precision,
            "mean_prior_": prior.mean,
            "degrees_of_freedom_prior_": prior.degrees_of_freedom,
            "covariance_prior_": prior.covariance,
        }

    def _reordered(self, order: Array) -> dict[str, Any]:
        def reorder(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(reorder, value))
            return value[order] if np.ndim(value) else value

        names = ("weight_concentration_", "mean_precision_", "degrees_of_freedom_")
        changes = {name: reorder(getattr(self, name)) for name in names}
        if isinstance(self.weight_concentration_, tuple):
            changes["_sticks_"] = self._sticks[order]
        return super()._reordered(order) | changes
