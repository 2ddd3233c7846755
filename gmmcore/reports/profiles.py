"""What each cluster is like."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gmmcore._table import Table, column_titles
from gmmcore._threads import SERIAL
from gmmcore._types import Array, Data
from gmmcore.data import Rows, all_rows
from gmmcore.data.labels import as_labels
from gmmcore.data.survey import survey
from gmmcore.data.validation import as_frame

NOTABLE = 0.4  # standard deviations of a column, between a cluster's mean and the rest's
TWIN_GAP = 2.0  # within-cluster deviations; at less, two equal Gaussians make one hump
MOST_COMPARED = 300  # clusters, in the search for twins
TYPICAL_ROWS = 3
OWN_COLUMNS = ("cluster", "size", "share", "sets it apart", "typical rows")


class _Columns(NamedTuple):
    """For each cluster and column, over the values that are not missing."""

    means: Array
    variances: Array
    leads: Array  # over the mean of the other rows, in the column's standard deviations
    remoteness: Array  # for each row, from its cluster's mean


def _describe(rows: Rows, codes: Array, weights: Array, k: int, origins: Array) -> _Columns:
    means, variances, leads = np.empty((3, k, rows.n_features))
    remoteness = np.where(weights > 0, 0.0, np.inf)
    for j, values in enumerate(rows.X.T):
        values = values.astype(np.float64)
        missing = np.isnan(values)
        seen, origin = np.where(missing, 0, weights), origins[j]
        values -= origin
        values[missing] = 0
        totals, sums = np.bincount(codes, seen, k), np.bincount(codes, seen * values, k)
        with np.errstate(invalid="ignore", divide="ignore"):
            own, others = sums / totals, (sums.sum() - sums) / (totals.sum() - totals)
            squares = np.square(values - np.nan_to_num(own)[codes])
            scatter = np.bincount(codes, seen * squares, k)
            between = np.nansum(totals * np.square(own - sums.sum() / totals.sum()))
            variance = (scatter.sum() + between) / totals.sum() or 1.0
            means[:, j], variances[:, j] = origin + own, scatter / totals
            leads[:, j] = np.nan_to_num((own - others) / np.sqrt(variance), posinf=0, neginf=0)
        remoteness += np.where(missing, 1, squares / variance)
    return _Columns(means, variances, leads, remoteness)


def _twins(columns: _Columns, clusters: Array) -> list[tuple[int, int]]:
    """Pairs whose means and spreads are both alike; each cluster names its nearest earlier one."""
    pairs = []
    for place, c in enumerate(clusters[1:], 1):
        earlier = clusters[:place]
        pooled = (columns.variances[earlier] + columns.variances[c]) / 2 + 1e-300
        with np.errstate(over="ignore"):
            gaps = np.nansum(np.square(columns.means[earlier] - columns.means[c]) / pooled, axis=1)
        unlike = (abs(columns.variances[earlier] - columns.variances[c]) > pooled).any(axis=1)
        gaps[unlike] = np.inf
        if gaps.min() < TWIN_GAP**2:
            pairs.append((earlier[gaps.argmin()], c))
    return pairs


def profile(X: Data, labels: Data, sample_weight: Data = None) -> Table:
    """Each cluster's size, share and means, what sets it apart, and its most typical rows.

    The table's notes point out tiny clusters and near-twins. Missing values are passed over.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        -1 is noise.
    sample_weight : array-like of shape (n_samples,), optional
        Shares and means are weighted; sizes count rows.

    Returns
    -------
    Table
        Typical rows are positions in X, as for `X[i]` or `X.iloc[i]`.
    """
    rows = all_rows("profile", X, sample_weight)
    origins = survey(rows, SERIAL, gaps=True).origin
    clusters = as_labels(labels, n=len(rows))
    names, k = clusters.values.tolist(), len(clusters.values)
    weights = rows.each_weight()
    columns = _describe(rows, clusters.codes, weights, k, origins)
    shares = np.bincount(clusters.codes, weights) / weights.sum()
    frame = as_frame(X)
    titles = column_titles(rows.names if frame is None else frame.names, rows.n_features)
    order, starts = clusters.groups()
    headings = [f"{title} mean" if title in OWN_COLUMNS else title for title in titles]
    table = Table()
    for c, name in enumerate(names):
        members, leads = order[starts[c] : starts[c + 1]], columns.leads[c]
        remoteness = columns.remoteness[members]
        nearest = remoteness.argpartition(range(count := min(TYPICAL_ROWS, len(members))))[:count]
        notable = [
            j for j in np.argsort(-abs(leads), kind="stable")[:3] if abs(leads[j]) >= NOTABLE
        ]
        table.append(
            {"cluster": name, "size": len(members), "share": float(shares[c])}
            | dict(zip(headings, columns.means[c].tolist(), strict=True))
            | {
                "sets it apart": ", ".join(
                    f"{'high' if leads[j] > 0 else 'low'} {titles[j]}" for j in notable
                ),
                "typical rows": members[nearest].tolist(),
            }
        )
    real = np.array([c for c, name in enumerate(names) if name != -1], np.intp)
    if len(real) < k:
        table.notes.append("Cluster -1 is noise.")
    if tiny := [names[c] for c in real if shares[c] < min(0.02, 0.1 / len(real))]:
        table.notes.append(
            f"Tiny, so perhaps outliers rather than segments: {', '.join(map(str, tiny))}."
        )
    largest = np.sort(real[np.argsort(-shares[real])[:MOST_COMPARED]])
    pairs = _twins(columns, largest[shares[largest] > 0])
    if twins := [f"{names[a]} and {names[b]}" for a, b in pairs]:
        table.notes.append(f"Near-twins, so perhaps one cluster: {'; '.join(twins)}.")
    return table
