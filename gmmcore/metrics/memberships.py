"""Scores for soft clusterings, from memberships such as `predict_proba` returns."""

from __future__ import annotations

import math

import numpy as np

from gmmcore import _arguments
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.cluster import centres as measure
from gmmcore.data import Rows, all_rows


def _checked(memberships: Data) -> Array:
    shares = np.asarray(memberships, np.float64)
    if (
        shares.ndim != 2
        or not shares.size
        or not (shares.min() >= 0 and abs(np.einsum("nk->n", shares) - 1).max() < 1e-4)
    ):
        raise ValueError(
            "memberships must have shape (n_samples, n_clusters), with no negative value and rows "
            "that add up to 1."
        )
    return shares


def partition_coefficient(memberships: Data) -> float:
    """The mean of each row's sum of squared memberships: 1 if crisp, 1 / k if all are equal.

    Parameters
    ----------
    memberships : array-like of shape (n_samples, n_clusters)
    """
    shares = _checked(memberships)
    return float(np.einsum("nk,nk->", shares, shares) / len(shares))


def partition_entropy(memberships: Data) -> float:
    """The mean entropy of the rows' memberships, in nats: 0 if crisp, log k if all are equal.

    Parameters
    ----------
    memberships : array-like of shape (n_samples, n_clusters)
    """
    shares = _checked(memberships)
    logs = np.maximum(shares, 1e-300)
    return abs(float(np.einsum("nk,nk->", shares, np.log(logs, out=logs)) / len(shares)))


def xie_beni_index(
    X: Data,
    memberships: Data,
    centers: Data = None,
    m: float = 2.0,
    *,
    n_threads: int | None = None,
) -> float:
    """The fuzzy objective for a row, over the least squared gap between centres. Lower is better.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    memberships : array-like of shape (n_samples, n_clusters)
    centers : array-like of shape (n_clusters, n_features), optional
        The default is the means that the memberships, raised to `m`, give.
    m : float, default 2
    n_threads : int, optional
    """
    rows, shares, m = (
        all_rows("xie_beni_index", X),
        _checked(memberships),
        _arguments.number("m", m, 1),
    )
    (n, k), d = shares.shape, rows.n_features
    if n != len(rows) or k < 2:
        raise ValueError(
            f"memberships must have {len(rows)} rows and 2 or more columns, not {shares.shape}."
        )
    if centers is None:
        origin, raised = rows.X[0].astype(np.float64), shares**m
        centers = origin + raised.T @ (rows.X - origin) / raised.sum(axis=0)[:, None]
        if not np.isfinite(rows.X).all():
            rows.refuse_values()
    centres = _arguments.array("centers", centers, (k, d))

    def objective(block: Rows, place: slice) -> float:
        distances = measure.distances(block, SERIAL, centres)
        return float(np.einsum("nk,nk,nk->", shares[place] ** m, distances, distances))

    with Threads(n_threads) as threads:
        total = rows.blocks(objective, 40 * k + measure.row_work(centres), threads)
    gaps = measure.distances(Rows(centres), SERIAL, centres)
    np.fill_diagonal(gaps, np.inf)
    return total / (n * float(gaps.min()) ** 2) if gaps.min() else math.inf
