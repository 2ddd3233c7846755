"""Scores that compare the spread within clusters to that between their means."""

from __future__ import annotations

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.cluster import centres as measure
from gmmcore.data import Rows, all_rows
from gmmcore.data.labels import Labels, as_labels
from gmmcore.data.survey import survey


def clusters_of(labels: Data, n: int) -> Labels:
    """Labels that a score is defined for."""
    found = as_labels(labels, n=n)
    if not 1 < len(found.counts) < n:
        raise ValueError(
            f"Number of labels is {len(found.counts)}. Valid values are 2 to n_samples - 1 "
            "(inclusive)."
        )
    return found


def _about_means(
    who: str, X: Data, labels: Data, n_threads: int | None
) -> tuple[Labels, Array, Array]:
    """The clusters, their means, and each row's squared distance from its own."""
    rows = all_rows(who, X)
    clusters = clusters_of(labels, len(rows))
    with Threads(n_threads) as threads, np.errstate(invalid="ignore", over="ignore"):
        means = measure.group_means(rows, threads, clusters.codes, len(clusters.counts))
        squares = measure.residuals(rows, threads, means, clusters.codes)
        if not 1e-250 < squares.sum() < np.inf:
            survey(rows, threads)  # which names the cause, unless the clusters are just points
    return clusters, means, squares


def calinski_harabasz_score(X: Data, labels: Data, *, n_threads: int | None = None) -> float:
    """The variance between clusters over that within them. Higher is better.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
    n_threads : int, optional
    """
    clusters, means, squares = _about_means("calinski_harabasz_score", X, labels, n_threads)
    n, k, within = len(squares), len(means), squares.sum()
    means -= means[0]
    gaps = np.square(means - np.average(means, axis=0, weights=clusters.counts)).sum(axis=1)
    return float((clusters.counts * gaps).sum() * (n - k) / (within * (k - 1))) if within else 1.0


def davies_bouldin_score(X: Data, labels: Data, *, n_threads: int | None = None) -> float:
    """The mean over clusters of the worst ratio of two radii to the gap between. Lower is better.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
    n_threads : int, optional
    """
    clusters, means, squares = _about_means("davies_bouldin_score", X, labels, n_threads)
    radii = np.bincount(clusters.codes, np.sqrt(squares, out=squares)) / clusters.counts
    total, size = 0.0, 1 + 2**20 // len(means)
    for first in range(0, len(means), size):
        gaps = measure.distances(Rows(means[first : first + size]), SERIAL, means)
        ratios = (radii[first : first + size, None] + radii) / np.where(gaps > 0, gaps, np.inf)
        total += ratios.max(axis=1).sum()
    return float(total / len(means))
