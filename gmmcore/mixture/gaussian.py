"""The `GaussianMixture` estimator."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Self

import numpy as np

from gmmcore import _arguments
from gmmcore._progress import Progress
from gmmcore._threads import Threads
from gmmcore._types import Array, Data, Seed
from gmmcore.data import Source, as_source
from gmmcore.data.survey import survey
from gmmcore.mixture import algebra, checks, interchange, streaming
from gmmcore.mixture.em import Run, Step
from gmmcore.mixture.iterative import Callback, Fit, IterativeMixture
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.streaming import EarlyRows


class GaussianMixture(IterativeMixture):
    """A Gaussian mixture, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default 1
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        A matrix for each component, one matrix for all, a variance for each component and
        column, or a variance for each component.
    tol : float, default 1e-6
        The fit has converged when a step changes the mean log-likelihood by less than this.
    reg_covar : "auto" or float, default "auto"
        What is added to the diagonal of each covariance. "auto" is a millionth of each column's
        variance within groups, so that units do not matter. A number is added as it is.
    max_iter : int, default 1000
    n_init : int, default 1
        The number of starts. The best fit is kept.
    init_params : {"auto", "kmeans", "k-means++", "random", "random_from_data"}, default "auto"
        "auto" tries several starts on a sample and repairs the best by splitting and merging.
    weights_init, means_init, precisions_init : array-like, optional
        Parts of the start, shaped like the fitted attributes. With `means_init`, the other parts
        come from giving each row to its nearest mean.
    random_state : int, RandomState or Generator, optional
    warm_start : bool, default False
        Whether `fit` continues from the fitted model.
    verbose : int, default 0
        1 shows a progress bar. 2 also prints a line every `verbose_interval` iterations.
    verbose_interval : int, default 10
    algorithm : {"accelerated", "em"}, default "accelerated"
        "em" takes textbook steps, equal to scikit-learn's. "accelerated" extrapolates them.
    missing : {"error", "marginalize"}, default "error"
        "marginalize" takes NaN as missing at random, in the fit and in every other method.
    labels_init : array-like of shape (n_samples,), optional
        Start from this partition of the rows.
    noise : bool, default False
        Add a uniform background for outliers, whose rows get the label -1.
    fixed : collection of "weights", "means" and "covariances", default ()
        The parts that stay at their start.
    forgetting : float from 0 to 1, default 0
        The share of the past that `partial_fit` forgets at each batch.
    n_threads : int, optional
        The default is OMP_NUM_THREADS, or else every usable core. It never changes the result.
    callback : callable, optional
        Called after each iteration as ``callback(iteration, log_likelihood, parameters)``, where
        `parameters` has `weights`, `means` and `covariances`. Returning True stops the fit.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (k, d, d) for "full", (d, d) for "tied", (k, d) for "diag", (k,) for "spherical".
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last M-step.
    lower_bounds_ : list of float
        The same for every iteration.
    reg_covar_ : ndarray of shape (n_features,)
        The variance that was added in each column.
    weight_seen_ : float
        The total weight of the rows that the model stands for.
    noise_weight_ : float
    noise_bounds_ : ndarray of shape (2, n_features)
        Only with `noise`: the background's weight, and the box that sets its density.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after fitting a frame whose column names are all strings.
    """

    forgetting: float
    _counts_: Array
    _early_rows_: Array
    _early_weights_: Array
    _next_refit_: int

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-6,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        algorithm: str = "accelerated",
        missing: str = "error",
        labels_init: Data = None,
        noise: bool = False,
        fixed: str | Collection[str] = (),
        forgetting: float = 0.0,
        n_threads: int | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._store(locals())

    @classmethod
    def from_parameters(
        cls, weights: Data, means: Data, covariances: Data, covariance_type: str = "full"
    ) -> Self:
        """A model that is ready to use, from arrays shaped like the fitted attributes."""
        shape = _arguments.array("means", means).shape
        if len(shape) != 2 or 0 in shape:
            _arguments.refuse("means", means, "of shape (n_components, n_features)")
        k, d = shape
        family = cls(covariance_type=covariance_type)._family
        parameters = Parameters.of(
            family,
            checks.check_weights("weights", weights, k),
            checks.check_means("means", means, k, d),
            checks.check_definite("covariances", covariances, family, k, d),
        )
        return cls._from(parameters)

    @classmethod
    def _from(cls, parameters: Parameters, names: Array | None = None, **settings: Any) -> Self:
        k, d = parameters.means.shape
        model = cls(
            k,
            covariance_type=parameters.covariance_type,
            missing="marginalize" if parameters.gaps else "error",
            noise=parameters.noise is not None,
            **settings,
        )
        return model._publish(d, names, **model._run_attributes(Run(parameters, [], False)))

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A copy of a fitted `sklearn.mixture.GaussianMixture`."""
        result = interchange.from_sklearn(cls, model)
        result.weight_seen_ = float(streaming.early_rows_wanted(result._parameters))  # a guess
        return result

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.mixture.GaussianMixture` that predicts the same."""
        return interchange.to_sklearn(self, "GaussianMixture")

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Update the mixture with one batch, by stepwise online EM.

        The first batch needs at least `n_components` rows. A new stream keeps its first 8,000
        rows, or 50 for each parameter, up to 16 MB, and fits them exactly; after that, memory and
        time are constant.
        """
        self._check_arguments()
        if self.noise:
            raise ValueError("partial_fit is not available with noise=True. Use fit on batches.")
        fitted = self.__sklearn_is_fitted__()
        if fitted and _adds_nothing(X, sample_weight):
            return self
        source = self._known_source(X, sample_weight) if fitted else as_source(X, sample_weight)
        with Threads(self.n_threads) as threads:
            if not fitted:
                return self._restart(source, threads)
            early = EarlyRows.extended(vars(self), source, self.forgetting)
            if early and len(early.rows) >= early.next_refit:
                return self._restart(early.rows, threads)
            return self._step(source, early, threads)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        _arguments.number("forgetting", self.forgetting, 0, 1)

    def _restart(self, source: Source, threads: Threads) -> Self:
        """Fit all that the stream has had, ridge included. Components keep their numbers."""
        last = self._last_fit() if self.__sklearn_is_fitted__() else None
        guided = self._fixed or self.means_init is not None
        fit = self._fit(source, threads, last if guided else None)
        parameters = fit.run.parameters
        if last is not None and not guided:
            parameters = parameters.select(algebra.matching(parameters, last))
        early = EarlyRows.after_refit(source, parameters) if self.labels_init is None else None
        state = early.attributes() if early else {}
        return self._publish_fit(fit._replace(run=fit.run._replace(parameters=parameters)), **state)

    def _step(self, source: Source, early: EarlyRows | None, threads: Threads) -> Self:
        last, measured = self._last_fit(), survey(source, threads, self._gaps, whole=False)
        rng = _arguments.random_state(self.random_state if self._kept_ridge() is None else None)
        pilot = Pilot(source, measured, last.family, len(last.means), rng, threads, last.gaps)
        problem = self._problem(pilot, self._kept_ridge()).holding(self._fixed, last)
        # A model that was never fitted weighs as much as its first batch.
        seen = getattr(self, "weight_seen_", measured.weight)
        counts = getattr(self, "_counts_", last.weights * seen) * (1 - self.forgetting)
        log_likelihood, parameters, counts = streaming.online_step(problem, last, counts)
        n_iter = getattr(self, "n_iter_", 0) + 1
        if observe := self._observer(Progress(0, "")):
            observe(n_iter, Step(log_likelihood, parameters, np.nan))
        state = early.attributes() if early else {}
        state |= {"n_iter_": n_iter, "weight_seen_": float(counts.sum())}
        if problem.fixed.weights is not None:
            state["_counts_"] = counts
        results = self._results(Fit(Run(parameters, [log_likelihood], False), problem, pilot))
        return self._publish(source.n_features, self._names, **(results | state))

    def _reordered(self, order: Array) -> dict[str, Any]:
        counts = {"_counts_": vars(self)["_counts_"][order]} if hasattr(self, "_counts_") else {}
        return super()._reordered(order) | counts


def _adds_nothing(X: Data, sample_weight: Data) -> bool:
    """Whether a batch in memory is empty or weightless."""
    if hasattr(type(X), "to_delayed") or not hasattr(X, "__len__"):
        return False
    return len(X) == 0 or (np.shape(sample_weight) == (len(X),) and not np.any(sample_weight))
