"""Renumbering clusters so that they match earlier ones."""

from __future__ import annotations

import numpy as np

from gmmcore._types import Array, Data
from gmmcore.data.labels import Labels, as_labels, overlaps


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
    ours = as_labels(labels)
    theirs = as_labels(reference, "reference", len(ours.codes))
    m, matches = len(theirs.values), _best_matches(ours, theirs)
    # Clusters without a match take the reference's unused names, and then new numbers.
    unmatched = np.flatnonzero((matches >= m) & ~_is_noise(ours))
    unused = np.setdiff1d(np.flatnonzero(~_is_noise(theirs)), matches)[: len(unmatched)]
    matches[unmatched[: len(unused)]] = unused
    known, kind = theirs.values, theirs.values.dtype.kind
    first_new = max(int(known.max(initial=0)) + 1, 0) if kind in "biuf" else m
    new = np.full(len(ours.values), -1)
    new[unmatched[len(unused) :]] = first_new + np.arange(len(unmatched) - len(unused))
    if not (np.can_cast(known.dtype, np.int64) or kind == "f"):
        known = known.astype(object)
    return np.append(known, new)[matches][ours.codes]


def _is_noise(labels: Labels) -> Array:
    return np.array([value == -1 for value in labels.values.tolist()], bool)


def _best_matches(ours: Labels, theirs: Labels) -> Array:
    """For each of our clusters c, one of their m, or m + c; so that the overlaps are greatest."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    k, m = len(ours.values), len(theirs.values)
    mine, other, counts = overlaps(ours, theirs)
    kept = ~_is_noise(ours)[mine] & ~_is_noise(theirs)[other]
    # Each cluster also has a column of its own, which is worth less than any overlap.
    cells = np.append(mine[kept], np.arange(k)), np.append(other[kept], m + np.arange(k))
    worth = csr_matrix((np.append(counts[kept] + 1.0, np.ones(k)), cells), (k, m + k))
    return min_weight_full_bipartite_matching(worth, maximize=True)[1]
