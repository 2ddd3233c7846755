"""The `GaussianMixture` estimator."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from gmmcore import _arguments
from gmmcore._progress import Progress
from gmmcore._threads import Threads
from gmmcore._types import Array, Data, Seed
from gmmcore.data import as_source
from gmmcore.data.survey import survey
from gmmcore.exceptions import ConvergenceWarning, warn
from gmmcore.mixture import degeneracy, fitting, starts
from gmmcore.mixture.degeneracy import Ridge
from gmmcore.mixture.em import Problem, Run, Step
from gmmcore.mixture.model import MixtureModel
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.search import Search


class GaussianMixture(MixtureModel):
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
    labels_init : array-like of shape (n_samples,), optional
        Start from this partition of the rows.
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
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after fitting a frame whose column names are all strings.
    """

    converged_: bool
    n_iter_: int
    lower_bound_: float
    lower_bounds_: list[float]
    reg_covar_: Array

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
        labels_init: Data = None,
        n_threads: int | None = None,
        callback: Callable[[int, float, Parameters], object] | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.algorithm = algorithm
        self.labels_init = labels_init
        self.n_threads = n_threads
        self.callback = callback

    @classmethod
    def from_parameters(
        cls, weights: Data, means: Data, covariances: Data, covariance_type: str = "full"
    ) -> Self:
        """A model that is ready to use, from arrays shaped like the fitted attributes."""
        shape = _arguments.array("means", means).shape
        if len(shape) != 2 or 0 in shape:
            _arguments.refuse("means", means, "of shape (n_components, n_features)")
        k, d = shape
        model = cls(k, covariance_type=covariance_type)
        parameters = Parameters.of(
            model._family,
            starts.check_weights("weights", weights, k),
            starts.check_means("means", means, k, d),
            starts.check_definite("covariances", covariances, model._family, k, d),
        )
        return model._publish_run(Run(parameters, [], converged=False), None)

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit the mixture. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A weight of w counts like w copies of the row.
        """
        k, schedule, family = self._check_arguments(), self._schedule(), self._family
        warm = self.warm_start and self.__sklearn_is_fitted__()
        source = self._known_source(X, sample_weight) if warm else as_source(X, sample_weight)
        rng = _arguments.random_state(self.random_state)
        with Threads(self.n_threads) as threads:
            fitting.check_memory(family, k, source.n_features, threads.count)
            measured = survey(source, threads)
            measured.require_rows("n_components", k)
            given = (
                self._last_fit(k) if warm else self._given(k, source.n_features, measured.length)
            )
            pilot = Pilot(source, measured, family, k, rng, threads)
            problem = Problem(source, measured, family, self._ridge(pilot, warm), threads)
            before = getattr(self, "lower_bound_", -math.inf) if warm else -math.inf
            n_starts = self.n_init if given.means is None and given.labels is None else 1
            runs: list[Run] = []
            while len(runs) < n_starts and not (runs and runs[-1].stopped):
                title = f"Start {len(runs) + 1}/{n_starts}"
                with Progress(self.verbose, title) as progress:
                    start = fitting.choose_start(self.init_params, given, problem, pilot)
                    observe = self._observer(progress)
                    runs.append(fitting.finish(start, schedule, problem, pilot, observe, before))
            if len(runs) > 1 and self.init_params == "auto":
                search = Search(problem, pilot)
                best = max(runs, key=lambda run: search.judge(run.parameters).fit)
            else:
                best = max(runs, key=lambda run: run.log_likelihood)
        if best.history and not best.converged and not best.stopped:
            warn(
                ConvergenceWarning,
                f"The fit did not converge in max_iter={self.max_iter} iterations. Raise max_iter "
                "or tol, continue with warm_start=True, or use fewer components.",
            )
        if best.history:
            degeneracy.report(best.parameters, problem.ridge, measured, source)
        return self._publish_run(best, source.names, reg_covar_=problem.ridge.variances)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _check_arguments(self) -> int:
        _arguments.integer("n_init", self.n_init, 1)
        _arguments.choice("init_params", self.init_params, starts.METHODS)
        _arguments.flag("warm_start", self.warm_start)
        _arguments.integer("verbose", self.verbose, 0)
        _arguments.integer("verbose_interval", self.verbose_interval, 1)
        _arguments.function("callback", self.callback)
        if isinstance(self.reg_covar, str):
            _arguments.choice("reg_covar", self.reg_covar, ["auto"])
        else:
            _arguments.number("reg_covar", self.reg_covar, 0)
        return _arguments.integer("n_components", self.n_components, 1)

    def _schedule(self) -> fitting.Schedule:
        return fitting.Schedule(
            _arguments.choice("algorithm", self.algorithm, fitting.ALGORITHMS),
            _arguments.number("tol", self.tol, 0),
            _arguments.integer("max_iter", self.max_iter, 0),
        )

    def _given(self, k: int, d: int, n: int) -> starts.Given:
        family, parts = self._family, {}
        if self.weights_init is not None:
            parts["weights"] = starts.check_weights("weights_init", self.weights_init, k)
        if self.means_init is not None:
            parts["means"] = starts.check_means("means_init", self.means_init, k, d)
        if self.precisions_init is not None:
            precisions = starts.check_definite(
                "precisions_init", self.precisions_init, family, k, d
            )
            parts["covariances"] = family.inverse(precisions)
        if self.labels_init is not None:
            parts["labels"] = starts.check_labels("labels_init", self.labels_init, k, n)
        return starts.Given(**parts)

    def _last_fit(self, k: int) -> starts.Given:
        last = self._parameters
        if len(last.means) != k:
            raise ValueError(
                f"warm_start continues a fit of {len(last.means)} components, but n_components is "
                f"now {k}. Set warm_start=False to start afresh."
            )
        return starts.Given(last.weights, last.means, last.covariances)

    def _ridge(self, pilot: Pilot, warm: bool) -> Ridge:
        if not isinstance(self.reg_covar, str):
            return Ridge(np.full(pilot.source.n_features, float(self.reg_covar)), automatic=False)
        if warm and hasattr(self, "reg_covar_") and self.reg_covar_.all():
            return Ridge(self.reg_covar_, automatic=True)
        return pilot.ridge

    def _observer(self, progress: Progress) -> Callable[[int, Step], object] | None:
        def observe(iteration: int, step: Step) -> object:
            figures = f"log-likelihood {step.log_likelihood:.6f}, gain {step.gain:.1e}"
            progress.show(iteration, figures)
            if self.verbose > 1 and iteration % self.verbose_interval == 0:
                progress.write(f"Iteration {iteration}: {figures}")
            if self.callback is None:
                return False
            answer = self.callback(iteration, step.log_likelihood, copy.deepcopy(step.parameters))
            return answer is True or answer is np.True_

        return observe if self.verbose or self.callback is not None else None

    def _publish_run(self, run: Run, names: Array | None, **more: object) -> Self:
        return self._publish(
            run.parameters.means.shape[1],
            names,
            converged_=run.converged,
            n_iter_=len(run.history),
            lower_bound_=run.log_likelihood,
            lower_bounds_=run.history,
            **self._attributes(run.parameters),
            **more,
        )
