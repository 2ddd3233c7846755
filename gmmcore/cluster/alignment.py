"""Renumbering clusters so that they match earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gmmcore._kernels import load_pairwise
from gmmcore._threads import SERIAL
from gmmcore._types import Array, Data
from gmmcore.cluster import centres as measure
from gmmcore.data import Rows
from gmmcore.data.labels import Labels, as_labels, overlaps

REMEMBERED_COSTS = 2**23


def matching_order(costs: Array) -> Array:
    """The order in which to list k clusters so that they take the numbers of their matches.

    `costs` has a row for each cluster and a column for each earlier one. Clusters without a
    match, or whose match's number is k or more, fill the numbers that are left.
    """
    k, m = costs.shape
    return _order(k, m, np.ascontiguousarray(costs if k <= m else costs.T, np.float64).__getitem__)


def order_of_centres(centres: Array, earlier: Array) -> Array:
    """`matching_order` by distance, with no whole table of the costs if that is large."""
    fewer, more = sorted([centres, earlier], key=len)
    others = Rows(np.asfortranarray(more))

    @lru_cache(REMEMBERED_COSTS // len(more))
    def line(c: int) -> Array:  # concave, so one far centre displaces no others
        return np.sqrt(measure.distances(others, SERIAL, fewer[c, None])[:, 0])

    return _order(len(centres), len(earlier), line)


def _order(k: int, m: int, line: Callable[[int], Array]) -> Array:
    """`line(i)` has the costs for one of the k clusters or, if they are fewer, of the m earlier."""
    matching = load_pairwise().Matching(min(k, m), max(k, m), line, None, None, np.inf)
    for row in np.arange(min(k, m))[:, None]:  # such costs seldom tie, so one at a time
        matching.advance(row)
    matches, order = matching.matches, np.full(k, -1)
    if k <= m:
        kept = np.flatnonzero((matches >= 0) & (matches < k))
        order[matches[kept]] = kept
    else:
        order[:m] = matches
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
    return np.asarray(labels.values.astype(object) == -1, bool)


def _best_matches(ours: Labels, theirs: Labels) -> Array:
    """For each of our clusters c, one of their m, or m + c; so that the overlaps are greatest."""
    k, m = len(ours.values), len(theirs.values)
    mine, other, counts = overlaps(ours, theirs)
    kept = ~_is_noise(ours)[mine] & ~_is_noise(theirs)[other]
    starts, columns = mine[kept].searchsorted(np.arange(k + 1)), other[kept].astype(np.intp)
    matching = load_pairwise().Matching(k, m, -1.0 * counts[kept], starts, columns, 0.0)
    waiting = np.arange(k)
    while len(waiting):
        waiting = waiting[: matching.advance(waiting)]
    return np.where(matching.matches >= 0, matching.matches, m + np.arange(k))
