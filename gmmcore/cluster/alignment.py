"""Renumbering clusters so that they match earlier ones."""

from __future__ import annotations

import numpy as np

from gmmcore._types import Array, Data
from gmmcore.data.labels import as_labels, overlaps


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


def align_labels(labels: Data, reference: Data) -> Array:
    """Rename clusters so that as many rows as possible have their label in `reference`.

    Parameters
    ----------
    labels, reference : array-like of shape (n_samples,)
        Any integers or strings. -1 is noise: it stays -1, and no cluster is given it.

    Returns
    -------
    ndarray of shape (n_samples,)
        Clusters that are left over get new numbers, above those of `reference`.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    ours = as_labels(labels)
    theirs = as_labels(reference, "reference", len(ours.codes))
    k, m = len(ours.values), len(theirs.values)
    noise, their_noise = (
        np.array([v == -1 for v in side.values.tolist()], bool) for side in (ours, theirs)
    )
    mine, other, counts = overlaps(ours, theirs)
    kept = ~noise[mine] & ~their_noise[other]
    # Each cluster also has a column of its own, which is worth less than any overlap.
    cells = np.append(mine[kept], np.arange(k)), np.append(other[kept], m + np.arange(k))
    worth = csr_matrix((np.append(counts[kept] + 1.0, np.ones(k)), cells), (k, m + k))
    matches = min_weight_full_bipartite_matching(worth, maximize=True)[1]
    unmatched = np.flatnonzero((matches >= m) & ~noise)
    unused = np.setdiff1d(np.flatnonzero(~their_noise), matches)[: len(unmatched)]
    matches[unmatched[: len(unused)]] = unused
    numeric = theirs.values.dtype.kind in "biuf"
    fresh = np.full(k, -1)
    first = max(int(theirs.values.max(initial=0)) + 1, 0) if numeric else m
    fresh[unmatched[len(unused) :]] = first + np.arange(len(unmatched) - len(unused))
    names = np.append(
        theirs.values
        if np.can_cast(theirs.values.dtype, np.int64) or theirs.values.dtype.kind == "f"
        else theirs.values.astype(object),
        fresh,
    )
    return names[matches][ours.codes]
