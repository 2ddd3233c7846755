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
from gmmcore.data.sampling import draw_sample
from gmmcore.data.survey import survey
from gmmcore.plot.style import Axes, colour

MOST_POINTS = 20_000
LEAST_PER_CLUSTER = 50
LAZY_SAMPLE = 200_000


def rows_of(X: Data, model: Any = None) -> Rows:
    """The rows, or a sample if they are not in memory. A model's own columns are required."""
    source = model._known_source(X) if hasattr(model, "_known_source") else as_source(X)
    with Threads(None) as threads:
        measured = survey(source, threads, gaps=True)
        rows = (
            source
            if isinstance(source, Rows) and source.in_memory
            else draw_sample(source, measured, LAZY_SAMPLE, 0, threads)
        )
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


def draw_ellipses(ax: Axes, means: Array, covariances: Array) -> list[Any]:
    """Each 2-D Gaussian's ring at two standard deviations, which holds 86% of it."""
    from matplotlib.patheffects import withStroke

    angles = np.linspace(0, 2 * np.pi, 100)
    circle, rings = 2 * np.array([np.cos(angles), np.sin(angles)]), []
    for c, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        scales = np.sqrt(covariance.diagonal()) + 1e-300
        variances, directions = np.linalg.eigh(covariance / scales / scales[:, None])
        ring = mean[:, None] + scales[:, None] * (directions * np.sqrt(variances.clip(0))) @ circle
        halo = [withStroke(linewidth=3, foreground="white")]
        rings += ax.plot(*ring, color=colour(c), linewidth=1.5, path_effects=halo, zorder=3)
    return rings


def draw_points(ax: Axes, points: Array, **style: Any) -> Any:
    size = float(np.clip(12_000 / max(len(points), 1), 2, 22))
    return ax.scatter(
        *points.T, **({"s": size, "linewidths": 0, "rasterized": len(points) > 2000} | style)
    )
