"""From many rows and columns to what fits in a picture."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gmmcore import _arguments
from gmmcore._table import column_titles
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.data import Rows, as_source
from gmmcore.data.labels import Labels
from gmmcore.data.sampling import rows_or_sample
from gmmcore.data.survey import survey

MOST_POINTS = 20_000
LEAST_PER_CLUSTER = 50
LAZY_SAMPLE = 200_000


def rows_of(X: Data, model: Any = None) -> Rows:
    """The rows, or a sample if they are not in memory. A model's own columns are required."""
    source = model._known_source(X) if hasattr(model, "_known_source") else as_source(X)
    with Threads(None) as threads:
        measured = survey(source, threads, gaps=True)
        rows = rows_or_sample(source, measured, LAZY_SAMPLE, None, threads)
    names = getattr(model, "feature_names_in_", None) if source.names is None else source.names
    return Rows(rows.X, rows.weights, names)


def thinned(n: int, labels: Labels | None = None) -> Array:
    """About MOST_POINTS of n rows, in random order. Small clusters keep enough to be seen."""
    rng, chance = np.random.default_rng(0), np.array(MOST_POINTS / n)
    if labels is not None:
        least = min(LEAST_PER_CLUSTER, MOST_POINTS / len(labels.counts))
        chance = np.maximum(chance, least / labels.counts)[labels.codes]
    return rng.permutation(np.flatnonzero(rng.random(n) < chance))


class View(NamedTuple):
    """A linear map onto one or two axes: (x - origin) @ basis."""

    origin: Array
    basis: Array
    titles: list[str]

    @classmethod
    def of(cls, rows: Rows, columns: Data = None) -> View:
        """The chosen columns; else all, if they are one or two; else two principal components."""
        d = rows.n_features
        titles = column_titles(rows.names, d)
        if columns is not None or d <= 2:
            chosen = _arguments.columns(range(d) if columns is None else columns, d, rows.names)
            if len(chosen) > 2:
                _arguments.refuse("columns", columns, "one or two columns")
            return cls(
                np.zeros(d), 1.0 * (np.arange(d)[:, None] == chosen), [titles[j] for j in chosen]
            )
        X = rows.X[thinned(len(rows))].astype(np.float64)
        origin, deviations = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
        deviations[np.nanmax(X, axis=0) == np.nanmin(X, axis=0)] = np.inf
        standardised = np.nan_to_num((X - origin) / deviations)
        variances, directions = (
            a[..., ::-1] for a in np.linalg.eigh(standardised.T @ standardised)
        )
        main = abs(directions[:, :2]).argmax(axis=0)
        directions = directions[:, :2] * np.sign(directions[main, [0, 1]])
        shares = variances[:2] / (variances.sum() or 1)
        names = [
            f"PC {i + 1}: {shares[i]:.0%} of variance\nled by {titles[main[i]]}" for i in (0, 1)
        ]
        return cls(origin, directions / deviations[:, None], names)

    def points(self, X: Array, model: Any = None) -> Array:
        """Gaps are imputed by the model if it can; otherwise their rows come out as NaN."""
        used = self.basis.any(axis=1)
        if np.isnan(X[:, used]).any() and hasattr(model, "impute"):
            X = model.impute(X)
        return (X[:, used] - self.origin[used]) @ self.basis[used]

    def gaussians(self, means: Array, matrices: Array) -> tuple[Array, Array]:
        return (means - self.origin) @ self.basis, self.basis.T @ matrices @ self.basis
