"""Checks of the parts of a mixture that users supply."""

from __future__ import annotations

import numpy as np

from gmmcore import _arguments
from gmmcore._types import Array, Data
from gmmcore.data.rows import LARGEST
from gmmcore.exceptions import InvalidParameterError
from gmmcore.mixture.families import Family, NotPositiveDefinite


def check_weights(name: str, value: Data, k: int) -> Array:
    weights = _arguments.array(name, value, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise InvalidParameterError(
            f"The parameter {name!r} should be normalized: in the range [0, 1], with a sum of 1. "
            f"Got a least value of {weights.min():.5g} and a sum of {weights.sum():.8g}."
        )
    return weights if abs(weights.sum() - 1) < 1e-14 else weights / weights.sum()


def check_means(name: str, value: Data, k: int, d: int) -> Array:
    means = _arguments.array(name, value, (k, d))
    if abs(means).max() > LARGEST:
        raise InvalidParameterError(f"The parameter {name!r} is too large: its squares overflow.")
    return means


def check_definite(name: str, value: Data, family: Family, k: int, d: int) -> Array:
    """Covariances or precisions, made exactly symmetric."""
    matrices = _arguments.array(name, value, family.shape(k, d))
    wanted = "symmetric, positive-definite" if family.correlated else "positive"
    if family.correlated:
        deviations = np.sqrt(abs(np.einsum("...ii->...i", matrices)))
        mirrored = matrices.swapaxes(-1, -2)
        if (
            abs(matrices - mirrored) > 1e-5 * deviations[..., None] * deviations[..., None, :]
        ).any():
            raise InvalidParameterError(f"The parameter {name!r} should be {wanted}.")
        matrices = np.ascontiguousarray((matrices + mirrored) / 2)
    try:
        family.factors(matrices)
    except NotPositiveDefinite as failure:
        raise InvalidParameterError(
            f"The parameter {name!r} should be {wanted}; that of component {failure.component} "
            "is not."
        ) from None
    return matrices


def check_labels(name: str, value: Data, k: int, n: int) -> Array:
    """Labels 0 to k - 1 as they are; any k other values are numbered in sorted order."""
    labels = np.asarray(value)
    if labels.shape != (n,):
        raise InvalidParameterError(
            f"The parameter {name!r} should have the shape of {(n,)}, but got {labels.shape}."
        )
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < k:
        return labels
    try:
        values, labels = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InvalidParameterError(f"The parameter {name!r} has missing labels.") from error
    if len(values) != k or (values != values).any():
        raise InvalidParameterError(
            f"The parameter {name!r} should hold the integers 0 to {k - 1}, or {k} other values "
            f"and no NaN, but it has {len(values)} values, from {values[0]} to {values[-1]}."
        )
    return labels
