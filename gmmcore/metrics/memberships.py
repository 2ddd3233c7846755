"""Scores for soft clusterings, from memberships such as `predict_proba` returns."""

from __future__ import annotations

import math

import numpy as np

from gmmcore import _arguments
from gmmcore._kernels import load_centroids
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.cluster import centres as measure
from gmmcore.cluster.swaps import closest_pair
from gmmcore.data import Rows, all_rows
from gmmcore.data.survey import survey


def _crispness(shares: Rows) -> Array:
    """The partition coefficient and entropy, of memberships that have been checked."""

    def in_block(block: Rows, _: slice) -> Array:
        if (sums := load_centroids("float64").crispness(block.X)) is None:
            raise ValueError("Each row of memberships must add up to 1, with no negative value.")
        return np.array(sums)

    with Threads(None) as threads:
        return shares.blocks(in_block, 16 * shares.n_features, threads) / len(shares)


def partition_coefficient(memberships: Data) -> float:
    """The mean of each row's sum of squared memberships: 1 if crisp, 1 / k if all are equal.

    Parameters
    ----------
    memberships : array-like of shape (n_samples, n_clusters)
    """
    return float(_crispness(all_rows("partition_coefficient", memberships))[0])


def partition_entropy(memberships: Data) -> float:
    """The mean entropy of the rows' memberships, in nats: 0 if crisp, log k if all are equal.

    Parameters
    ----------
    memberships : array-like of shape (n_samples, n_clusters)
    """
    return float(_crispness(all_rows("partition_entropy", memberships))[1])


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
    rows = all_rows("xie_beni_index", X)
    shares = all_rows("xie_beni_index", memberships).X
    m = _arguments.number("m", m, 1)
    _crispness(Rows(shares))
    (n, k), d = shares.shape, rows.n_features
    if n != len(rows) or k < 2:
        raise ValueError(
            f"memberships must have {len(rows)} rows and 2 or more columns, not {shares.shape}."
        )
    with Threads(n_threads) as threads:
        if centers is None:
            shares = shares[:, shares.any(axis=0)]  # a cluster without members has no centre
            centers = _fuzzy_means(rows, shares, m, threads)
        centres = _arguments.array("centers", centers, (shares.shape[1], d))

        def objective(block: Rows, place: slice) -> float:
            distances = measure.distances(block, SERIAL, centres)
            return float(np.einsum("nk,nk,nk->", shares[place] ** m, distances, distances))

        total = rows.blocks(objective, 40 * k + measure.row_work(centres), threads)
        gap = closest_pair(centres, threads)[2]
    return total / (n * gap**2) if gap else math.inf


def _fuzzy_means(rows: Rows, shares: Array, m: float, threads: Threads) -> Array:
    origin = survey(rows, threads).origin

    def add_block(block: Rows, place: slice) -> Array:
        raised = shares[place].astype(np.float64) ** m
        return raised.T @ np.column_stack([block.X - origin, np.ones(len(block))])

    sums = rows.blocks(add_block, shares.shape[1] * (rows.n_features + 40), threads)
    return origin + sums[:, :-1] / sums[:, -1:]
