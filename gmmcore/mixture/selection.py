"""Choosing the number of components and the covariance family."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gmmcore import _arguments
from gmmcore._progress import Progress
from gmmcore._table import Table
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.data import Rows, Source, as_source
from gmmcore.data.chunked import Sliced
from gmmcore.data.survey import Survey, survey
from gmmcore.mixture import scoring
from gmmcore.mixture.families import FAMILIES
from gmmcore.mixture.gaussian import GaussianMixture
from gmmcore.mixture.iterative import Fit
from gmmcore.mixture.pilot import Pilot
from gmmcore.mixture.ranking import Judge

CRITERIA = ("bic", "aic", "icl", "cv")


@dataclass(frozen=True)
class Selection:
    """The result of `select_mixture`.

    Attributes
    ----------
    best : GaussianMixture
        The winner, fitted to all rows.
    table : Table
        A row for each candidate, best first.
    criterion : str
        The column of `table` that decided.
    at_edge : bool
        Whether the best number of components is the last, or the first above 1, in the range.
    """

    best: GaussianMixture
    table: Table
    criterion: str
    at_edge: bool

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def select_mixture(
    X: Data,
    n_components: int | Iterable[int] = range(1, 10),
    covariance_types: str | Iterable[str] = tuple(FAMILIES),
    criterion: str = "bic",
    *,
    sample_weight: Data = None,
    cv: int = 5,
    verbose: int = 0,
    **arguments: Any,
) -> Selection:
    """Fit a mixture for each number of components and covariance family, and keep the best.

    Before a fit is scored, variances below the resolution of the data are raised to it, so that
    collapsing onto tied values gains nothing. For such a fit the table is worse than its `bic`.

    Parameters
    ----------
    X : anything that `GaussianMixture.fit` takes
    n_components : int or iterable of int, default 1 to 9
        But for the lowest, numbers are left out if they pass the number of rows, or if the data has
        fewer than three values for each parameter that the extra components bring.
    covariance_types : str or iterable of str, default all four
    criterion : {"bic", "aic", "icl", "cv"}, default "bic"
        Lower is better, except for "cv", the mean log-likelihood of held-out rows.
    sample_weight : array-like of shape (n_samples,), optional
    cv : int, default 5
        The number of random folds for "cv".
    verbose : int, default 0
        1 shows a progress bar.
    **arguments
        For each `GaussianMixture`, such as `random_state`, `missing` or `noise`.

    Returns
    -------
    Selection
    """
    _arguments.choice("criterion", criterion, CRITERIA)
    counts = [n_components] if isinstance(n_components, Integral) else n_components
    ks = sorted({_arguments.integer("n_components", k, 1) for k in counts})  # type: ignore[union-attr]
    names = [covariance_types] if isinstance(covariance_types, str) else covariance_types
    families = [
        _arguments.choice("covariance_types", name, FAMILIES) for name in dict.fromkeys(names)
    ]
    if not ks or not families:
        raise ValueError("n_components and covariance_types must not be empty.")
    if "covariance_type" in arguments:
        raise TypeError("select_mixture takes covariance_types, not covariance_type.")
    template, source = GaussianMixture(**arguments), as_source(X, sample_weight)
    template._check_arguments()
    with Threads(template.n_threads) as threads:
        folds = _arguments.integer("cv", cv, 2) if criterion == "cv" else 0
        sweep = _Sweep(source, template, threads, folds)
        sweep.measured.require_rows("n_components", ks[0])
        tried = {family: sweep.supported(family, ks) for family in families}
        count = sum(map(len, tried.values()))
        rows: list[dict[str, Any]] = []
        best: tuple[float, GaussianMixture, Fit] | None = None
        sign = -1 if criterion == "cv" else 1
        with Progress(verbose, "Fitting", count, "model") as progress:
            for family, supported in tried.items():
                ridge = sweep.ridge(family, supported[-1])
                for k in supported:
                    model = GaussianMixture(k, covariance_type=family, **arguments)
                    fit = model._fit(source, threads, None, ridge, sweep.measured)
                    rows.append(sweep.row(model, fit, ridge))
                    if best is None or sign * rows[-1][criterion] < best[0]:
                        best = sign * rows[-1][criterion], model, fit
                    progress.show(len(rows))
        assert best is not None
        _, model, fit = best
        model._warn_about(fit)
        model._publish_fit(fit)
    k = model.n_components
    at_edge = len(ks) > 1 and (k == ks[-1] or k == ks[0] > 1)
    notes = [f"Best by {criterion}: {model.covariance_type}, n_components={k}."]
    if at_edge:
        notes.append("That is at the edge of the range: widen n_components to look further.")
    if cut := [f"{name} above {some[-1]}" for name, some in tried.items() if some != ks]:
        notes.append(f"Left out, for want of rows: {', '.join(cut)}.")
    table = Table(sorted(rows, key=lambda row: sign * row[criterion]), notes)
    return Selection(model, table, criterion, at_edge)


class _Sweep:
    """What the candidates share: one survey, one ridge for each family, and the folds."""

    def __init__(self, source: Source, template: GaussianMixture, threads: Threads, folds: int):
        if folds and not isinstance(source, Rows | Sliced):
            raise ValueError("criterion='cv' is not available for batches or Dask. Use 'bic'.")
        self.source, self.template, self.threads, self.n_folds = source, template, threads, folds
        self.measured: Survey = survey(source, threads, template._gaps)
        if not folds and self.measured.weight < 2 < self.measured.n:
            raise ValueError(
                f"sample_weight adds up to {self.measured.weight:.3g}, and criteria count it as "
                "that many rows. Scale it so that it adds up to the number of observations."
            )
        self.rng = _arguments.random_state(template.random_state)
        self.fewest_rows = self.measured.n
        if folds:
            self.measured.require_rows("cv", folds)
            assert isinstance(source, Rows | Sliced)
            self.X, self.weights = source.X, source.weights
            self.folds = np.full(self.measured.length, -1, np.int32)
            counted = slice(None) if self.weights is None else np.asarray(self.weights) > 0
            self.folds[counted] = self.rng.permutation(self.measured.n) % folds
            self.fewest_rows -= math.ceil(self.measured.n / folds)

    def supported(self, family: str, ks: list[int]) -> list[int]:
        """Criteria mean nothing once a model has nearly as many parameters as there are values."""
        d = self.source.n_features
        each = 1 + FAMILIES[family].own_parameters(d)  # with its weight
        most = 1 + max(self.measured.n, self.measured.weight) * d / 3 / each
        return [ks[0], *(k for k in ks[1:] if k <= min(most, self.fewest_rows))]

    def ridge(self, family: str, k: int) -> Array | None:
        if self.template.reg_covar != "auto":
            return None
        gaps = self.template._gaps
        pilot = Pilot(self.source, self.measured, FAMILIES[family], k, self.rng, self.threads, gaps)
        return pilot.ridge.variances

    def _totals(self, fit: Fit, source: Source) -> Array:
        fair = Judge(fit.pilot, fit.pilot.sample).fair(fit.run.parameters)
        return source.total(partial(scoring.totals, parameters=fair), self.threads)

    def _part(self, chosen: Array) -> Source:
        return as_source(
            self.X, chosen if self.weights is None else chosen * np.asarray(self.weights)
        )

    def row(self, model: GaussianMixture, fit: Fit, ridge: Array | None) -> dict[str, Any]:
        weight, log_likelihood, entropy = self._totals(fit, self.source).tolist()
        free = fit.run.parameters.n_free(model._fixed)
        row = {
            "covariance_type": model.covariance_type,
            "n_components": model.n_components,
            **scoring.Criteria.of(free, weight, log_likelihood, entropy)._asdict(),
        }
        if self.n_folds:
            held_out = 0.0
            for fold in range(self.n_folds):
                trained = model._fit(self._part(self.folds != fold), self.threads, None, ridge)
                held_out += self._totals(trained, self._part(self.folds == fold))[1]
            row["cv"] = float(held_out / weight)
        return row | {
            "log_likelihood": log_likelihood,
            "n_parameters": free,
            "converged": fit.run.converged,
        }
