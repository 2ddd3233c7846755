"""Renumbering clusters so that they match earlier ones."""

from __future__ import annotations

import numpy as np

from gmmcore._types import Array


def matching_order(costs: Array) -> Array:
    """The order in which to list k clusters so that they take the numbers of their matches.

    `costs` has a row for each cluster and a column for each earlier one. Clusters without a
    match, or whose match's number is k or more, fill the numbers that are left.
    """
    from scipy.optimize import linear_sum_assignment

    k = len(costs)
    clusters, numbers = linear_sum_assignment(costs)
    order = np.full(k, -1)
    order[numbers[numbers < k]] = clusters[numbers < k]
    order[order < 0] = np.setdiff1d(np.arange(k), order)
    return order
