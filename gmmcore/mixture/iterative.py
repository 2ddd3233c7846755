"""The fit that every mixture estimator shares: starts, EM, progress and warnings."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from gmmcore import _arguments
from gmmcore._estimator import weight_argument
from gmmcore._progress import Progress, says_stop
from gmmcore._table import Table, column_titles
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.data import Source, as_source
from gmmcore.data.survey import Survey, survey
from gmmcore.data.validation import check_columns, column_names
from gmmcore.exceptions import ConvergenceWarning, warn
from gmmcore.mixture import checks, degeneracy, fitting, starts
from gmmcore.mixture.degeneracy import Ridge
from gmmcore.mixture.em import Given, Observer, Problem, Run, Step
from gmmcore.mixture.families import Form
from gmmcore.mixture.model import MixtureModel
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.ranking import Judge
from gmmcore.mixture.scoring import Criteria
from gmmcore.mixture.summary import component_table

Callback = Callable[[int, float, Parameters], object]


class Fit(NamedTuple):
    run: Run
    problem: Problem
    pilot: Pilot


class IterativeMixture(MixtureModel):
    """The values here stand in for the arguments that a subclass's constructor does not take."""

    _start_methods: tuple[str, ...] = starts.METHODS

    n_components: int
    tol: float
    reg_covar: float | str
    max_iter: int
    n_init: int
    init_params: str
    warm_start: bool
    verbose: int
    verbose_interval: int
    callback: Callback | None
    algorithm: str = "em"
    noise: bool = False
    weights_init: Data = None
    means_init: Data = None
    precisions_init: Data = None
    labels_init: Data = None

    converged_: bool
    n_iter_: int
    lower_bound_: float
    lower_bounds_: list[float]
    reg_covar_: Array
    weight_seen_: float
    _automatic_ridge_: bool

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit the mixture. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, a data frame, a memory map, an HDF5, Zarr or Dask array, a Dask frame, or a
            function that returns a fresh iterator of batches.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A weight of w counts like w copies of the row.
        """
        self._check_arguments()
        warm = self.warm_start and self.__sklearn_is_fitted__()
        source = self._known_source(X, sample_weight) if warm else as_source(X, sample_weight)
        with Threads(self.n_threads) as threads:
            last = self._last_fit() if warm else None
            fit = self._fit(source, threads, last, self._kept_ridge() if warm else None)
            self._warn_about(fit)
            return self._publish_fit(fit)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        self.fit(X, **weight_argument(sample_weight))
        return self.predict(X)

    def summary(self, X: Data = None, sample_weight: Data = None) -> Table:
        """Each component's weight, means and standard deviations, with convergence and BIC.

        Parameters
        ----------
        X, sample_weight : optional
            The data for the BIC. Without them it is the training data's, at the last iteration.
        """
        parameters, history = self._parameters, getattr(self, "lower_bounds_", [])
        k, d = parameters.means.shape
        notes = [f"{k} component(s) with {parameters.covariance_type} covariances."]
        if history:
            state = "Converged" if self.converged_ else "Not converged"
            notes.append(f"{state} after {self.n_iter_} iteration(s).")
        weight = getattr(self, "weight_seen_", None)
        if X is not None:
            notes.append(f"BIC {self.bic(X, sample_weight):,.1f}")
        elif weight and history and len(history) == self.n_iter_ and parameters.posterior is None:
            criteria = Criteria.of(self._n_parameters(), weight, weight * history[-1])
            notes.append(f"BIC {criteria.bic:,.1f}")
        return component_table(parameters, column_titles(self._names, d), notes)

    def _check_arguments(self) -> None:
        for name, least in (("n_components", 1), ("n_init", 1), ("max_iter", 0), ("verbose", 0)):
            _arguments.integer(name, getattr(self, name), least)
        _arguments.integer("verbose_interval", self.verbose_interval, 1)
        _arguments.choice("init_params", self.init_params, self._start_methods)
        _arguments.choice("algorithm", self.algorithm, fitting.ALGORITHMS)
        _arguments.number("tol", self.tol, 0)
        _arguments.flag("warm_start", self.warm_start)
        _arguments.flag("noise", self.noise)
        _arguments.function("callback", self.callback)
        if isinstance(self.reg_covar, str):
            _arguments.choice("reg_covar", self.reg_covar, ["auto"])
        else:
            _arguments.number("reg_covar", self.reg_covar, 0)

    def _fit(
        self,
        source: Source,
        threads: Threads,
        last: Parameters | None = None,
        ridge: Array | None = None,
        measured: Survey | None = None,
    ) -> Fit:
        """Fit without changing the estimator. `ridge` is an automatic one to keep."""
        k = int(self.n_components)
        fixed = self._fixed
        rng = _arguments.random_state(self.random_state)
        fitting.check_memory(self._family, k, source.n_features, threads.count)
        given = self._given(source)
        measured = measured or survey(source, threads, self._gaps)
        measured.require_rows("n_components", k)
        labels = self.labels_init
        if labels is not None and last is None:
            labels = checks.check_labels("labels_init", labels, k, measured.length)
        pilot = Pilot(source, measured, self._family, k, rng, threads, self._gaps, self.noise)
        if ridge is not None and last is not None and degeneracy.swamps(ridge, measured):
            ridge = None
        problem = self._problem(pilot, ridge)
        schedule = fitting.Schedule(self.algorithm, float(self.tol), int(self.max_iter))
        before = -math.inf if last is None else getattr(self, "lower_bound_", -math.inf)
        n_starts = self.n_init if last is None and given.means is None and labels is None else 1
        runs: list[Run] = []
        while len(runs) < n_starts and not (runs and runs[-1].stopped):
            with Progress(self.verbose, f"Start {len(runs) + 1}/{n_starts}") as progress:
                if last is None:
                    start = fitting.choose_start(self.init_params, given, labels, problem, pilot)
                else:
                    start = problem.resume(last)
                held, observe = problem.holding(fixed, start), self._observer(progress)
                runs.append(fitting.finish(start, schedule, held, pilot, observe, before))
        if len(runs) > 1 and self.init_params == "auto":
            judge = Judge(pilot, pilot.sample)
            return Fit(max(runs, key=lambda run: judge.assess(run.parameters).fit), problem, pilot)
        return Fit(max(runs, key=lambda run: run.log_likelihood), problem, pilot)

    def _given(self, source: Source) -> Given:
        d = source.n_features
        k, family, parts = int(self.n_components), self._family, {}
        if self.weights_init is not None:
            parts["weights"] = checks.check_weights("weights_init", self.weights_init, k)
        if self.means_init is not None:
            parts["means"] = checks.check_means("means_init", self.means_init, k, d)
            check_columns(source, "means_init", d, column_names(self.means_init))
        if self.precisions_init is not None:
            precisions = checks.check_definite(
                "precisions_init", self.precisions_init, family, k, d
            )
            parts["covariances"] = family.inverse(precisions)
        return Given(**parts)

    def _last_fit(self) -> Parameters:
        last = self._parameters
        if len(last.means) != self.n_components:
            raise ValueError(
                f"The fit to continue has {len(last.means)} components, but n_components is now "
                f"{self.n_components}. Call fit with warm_start=False to start afresh."
            )
        return last

    def _kept_ridge(self) -> Array | None:
        return self.reg_covar_ if getattr(self, "_automatic_ridge_", False) else None

    def _problem(self, pilot: Pilot, kept: Array | None) -> Problem:
        if not isinstance(self.reg_covar, str):
            ridge = Ridge(np.full(pilot.source.n_features, float(self.reg_covar)), automatic=False)
        else:
            ridge = pilot.ridge if kept is None else Ridge(kept, automatic=True)
        box = None
        if self.noise:  # spherical components stay as wide in a constant column as in the others
            wide = pilot.family.form == Form.ISOTROPIC
            box = degeneracy.noise_box(
                pilot.survey, pilot.typical_variances if wide else ridge.variances
            )
        return Problem(
            pilot.source, pilot.survey, pilot.family, ridge, pilot.threads, pilot.gaps, box
        )

    def _observer(self, progress: Progress) -> Observer | None:
        def observe(iteration: int, step: Step) -> object:
            figures = f"log-likelihood {step.log_likelihood:.6f}, gain {step.gain:.1e}"
            progress.show(iteration, figures)
            if self.verbose > 1 and iteration % self.verbose_interval == 0:
                progress.write(f"Iteration {iteration}: {figures}")
            if self.callback is None:
                return False
            parameters = copy.deepcopy(step.parameters)
            return says_stop(self.callback(iteration, step.log_likelihood, parameters))

        return observe if self.verbose or self.callback is not None else None

    def _warn_about(self, fit: Fit) -> None:
        run, problem, _ = fit
        if run.history and not run.converged and not run.stopped:
            warn(
                ConvergenceWarning,
                f"The fit did not converge in max_iter={self.max_iter} iterations. Raise max_iter "
                "or tol, continue with warm_start=True, or use fewer components.",
            )
        if run.history:
            degeneracy.report(run.parameters, problem.ridge, problem.survey, problem.source)

    def _results(self, fit: Fit) -> dict[str, Any]:
        return self._run_attributes(fit.run) | {
            "reg_covar_": fit.problem.ridge.variances,
            "_automatic_ridge_": fit.problem.ridge.automatic,
            "weight_seen_": float(fit.problem.survey.weight),
        }

    def _publish_fit(self, fit: Fit, **more: Any) -> Self:
        source = fit.problem.source
        return self._publish(source.n_features, source.names, **(self._results(fit) | more))

    def _run_attributes(self, run: Run) -> dict[str, Any]:
        return self._attributes(run.parameters) | {
            "converged_": run.converged,
            "n_iter_": len(run.history),
            "lower_bound_": run.log_likelihood,
            "lower_bounds_": run.history,
        }
