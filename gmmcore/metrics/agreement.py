"""How well two labellings of the same rows agree."""

from __future__ import annotations

import math

import numpy as np

from gmmcore import _arguments
from gmmcore._types import Array, Data
from gmmcore.data.labels import as_labels, overlaps

MEANS = {
    "min": min,
    "geometric": lambda a, b: math.sqrt(a * b),
    "arithmetic": lambda a, b: (a + b) / 2,
    "max": max,
}


def _pairs(counts: Array) -> int:
    return int((counts * (counts - 1) // 2).sum())


def adjusted_rand_score(labels_true: Data, labels_pred: Data) -> float:
    """The share of pairs of rows that two labellings treat alike: 1 if all, about 0 by chance.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Any integers or strings. Their order does not matter.
    """
    a = as_labels(labels_true, "labels_true")
    b = as_labels(labels_pred, "labels_pred", len(a.codes))
    both, in_a, in_b = _pairs(overlaps(a, b)[2]), _pairs(a.counts), _pairs(b.counts)
    if both == in_a == in_b:
        return 1.0
    pairs = math.comb(len(a.codes), 2)  # Python's integers keep the products exact
    return 2 * (both * pairs - in_a * in_b) / ((in_a + in_b) * pairs - 2 * in_a * in_b)


def normalized_mutual_info_score(
    labels_true: Data, labels_pred: Data, *, average_method: str = "arithmetic"
) -> float:
    """The mutual information of two labellings over the mean of their entropies: 0 to 1.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
    average_method : {"min", "geometric", "arithmetic", "max"}, default "arithmetic"
    """
    mean = MEANS[_arguments.choice("average_method", average_method, MEANS)]
    a = as_labels(labels_true, "labels_true")
    n = len(a.codes)
    b = as_labels(labels_pred, "labels_pred", n)
    if len(a.counts) <= 1 or len(b.counts) <= 1:
        return float(len(a.counts) == len(b.counts))
    in_a, in_b, counts = overlaps(a, b)
    information = (counts * np.log(counts / a.counts[in_a] * (n / b.counts[in_b]))).sum()
    entropies = (float((c * np.log(n / c)).sum()) for c in (a.counts, b.counts))
    return float(np.clip(information / mean(*entropies), 0, 1))  # type: ignore[operator]
