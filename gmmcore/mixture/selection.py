"""Choosing the number of components and the covariance family."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gmmcore import _arguments
from gmmcore._progress import Progress
from gmmcore._table import Table
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.data import Rows, Source, as_source
from gmmcore.data.chunked import Sliced
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.dataset import Dataset, too_light
from gmmcore.mixture.estimators.gaussian import GaussianMixture
from gmmcore.mixture.fit import Result, check_memory, fit
from gmmcore.mixture.model import scoring
from gmmcore.mixture.search.settings import SETTINGS
from gmmcore.mixture.specification import Specification
from gmmcore.mixture.start import whole_number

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

    Parameters
    ----------
    X : anything that `GaussianMixture.fit` takes
    n_components : int or iterable of int, default 1 to 9
        But for the lowest, numbers are left out if the data has too few rows for them.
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
    wanted = template._specification(source)
    folds = _arguments.integer("cv", cv, 2) if criterion == "cv" else 0
    with Threads(template.n_threads) as threads:
        sweep = _Sweep(source, template, ks[-1], folds, threads)
        sweep.data.survey.require_rows("n_components", ks[0])
        tried = {family: sweep.supported(family, ks) for family in families}
        models = [
            GaussianMixture(k, covariance_type=family, **arguments)
            for family, supported in tried.items()
            for k in supported
        ]
        with Progress(verbose, "Fitting", len(models), "model") as progress:
            found = sweep.run(models, wanted, criterion, progress)
        model = found.model._publish_result(found.result, found.wanted, threads)
    rows, sign, k = found.rows, -1 if criterion == "cv" else 1, model.n_components
    at_edge = len(ks) > 1 and (k == ks[-1] or k == ks[0] > 1)
    notes = [f"Best by {criterion}: {model.covariance_type}, n_components={k}."]
    if at_edge:
        notes.append("That is at the edge of the range: widen n_components to look further.")
    if cut := [f"{name} above {some[-1]}" for name, some in tried.items() if some != ks]:
        notes.append(f"Left out, for want of rows: {', '.join(cut)}.")
    table = Table(sorted(rows, key=lambda row: (sign * row[criterion], row["n_components"])), notes)
    return Selection(model, table, criterion, at_edge)


class _Found(NamedTuple):
    """Some candidates' rows of the table, and the best of them."""

    rows: list[dict[str, Any]]
    loss: float
    model: GaussianMixture
    wanted: Specification
    result: Result

    def __add__(self, other: _Found) -> _Found:  # type: ignore[override]
        return (
            other if (other.loss, other.wanted.k) < (self.loss, self.wanted.k) else self
        )._replace(rows=self.rows + other.rows)


class _Sweep:
    """What the candidates share: the data with its sample and scales, and the folds."""

    def __init__(
        self, source: Source, template: GaussianMixture, k: int, folds: int, threads: Threads
    ) -> None:
        if folds and not isinstance(source, Rows | Sliced):
            raise ValueError("criterion='cv' is not available for batches or Dask. Use 'bic'.")
        self.threads, self.data = threads, Dataset(source, k, threads, template._gaps)
        survey = self.data.survey
        if not folds and survey.weight < 2 < survey.n:
            raise too_light(survey.weight, "criteria count it as")
        self.fewest_rows = survey.n - (folds and math.ceil(survey.n / folds))
        self.folds: list[tuple[Dataset, Source]] = []
        if folds:
            survey.require_rows("cv", folds)
            assert isinstance(source, Rows | Sliced)
            weights = np.ones(1, bool) if source.weights is None else np.asarray(source.weights)
            numbers = np.full(survey.length, -1, np.int32)
            shuffled = _arguments.random_state(template.random_state).permutation(survey.n)
            numbers[np.broadcast_to(weights > 0, survey.length)] = shuffled % folds
            for fold in range(folds):
                kept = as_source(source.X, weights * (numbers != fold))
                held_out = template._scored(as_source(source.X, weights * (numbers == fold)))
                self.folds.append((Dataset(kept, k, threads, template._gaps), held_out))

    def supported(self, family: str, ks: list[int]) -> list[int]:
        """Criteria mean nothing once the rows are not enough for each component's own."""
        rows = max(self.data.survey.n, self.data.survey.weight)
        return [
            ks[0],
            *(k for k in ks[1:] if k <= min(rows / SETTINGS.least_rows, self.fewest_rows)),
        ]

    def run(
        self,
        models: list[GaussianMixture],
        wanted: Specification,
        criterion: str,
        progress: Progress,
    ) -> _Found:
        """Candidates go side by side if the sample is all there is; else each uses every thread."""
        done, sign = itertools.count(1), -1 if criterion == "cv" else 1
        apart = wanted.callback is None and self.data.small()
        outer, inner = (self.threads, SERIAL) if apart else (SERIAL, self.threads)
        seed = whole_number(wanted.seed)
        ks = sorted({model.n_components for model in models}, reverse=True)  # the longest first

        def candidate(model: GaussianMixture) -> _Found:
            own = model._with_labels(model._specification(self.data.source), self.data)
            own = own._replace(seed=seed)
            check_memory(own.family, own.k, self.data.source.n_features, self.threads.count)
            result = fit(self.data, own, inner)
            row = self._row(result, own, inner)
            progress.show(next(done))
            return _Found([row], sign * row[criterion], model, own, result)

        def of_one_size(index: int) -> _Found:
            found = (candidate(model) for model in models if model.n_components == ks[index])
            return functools.reduce(operator.add, found)

        return outer.total(of_one_size, len(ks))

    def _row(self, result: Result, wanted: Specification, threads: Threads) -> dict[str, Any]:
        def totals(found: Result, source: Source) -> Array:
            return source.total(partial(scoring.totals, mixture=found.run.mixture), threads)

        weight, log_likelihood, entropy = totals(result, self.data.source).tolist()
        free = result.run.mixture.n_free(wanted.fixed)
        row = {
            "covariance_type": wanted.family.name,
            "n_components": wanted.k,
            **scoring.Criteria.of(free, weight, log_likelihood, entropy)._asdict(),
        }
        if self.folds:
            held_out = (totals(fit(kept, wanted, threads), rest)[1] for kept, rest in self.folds)
            row["cv"] = float(sum(held_out) / weight)
        return row | {
            "log_likelihood": log_likelihood,
            "n_parameters": free,
            "converged": result.run.converged,
        }
