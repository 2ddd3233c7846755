"""What a fixed mixture says about each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gmmcore._threads import Threads
from gmmcore._types import Array, Precision
from gmmcore.data import Rows
from gmmcore.mixture.parameters import Parameters, safest_arithmetic

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Densities


def _fill(
    out: Array,
    method: Callable[[Densities], Callable[[Array, Array], bool]],
    rows: Rows,
    threads: Threads,
    parameters: Parameters,
) -> Array:
    """Fill `out` with one of the kernel's scoring methods."""
    arithmetic = parameters.fastest_arithmetic(rows)
    write = method(parameters.densities(arithmetic))

    def attempt(
        write: Callable[[Array, Array], bool], precision: Precision, X: Array, part: Array
    ) -> bool:
        if part.dtype.kind != "f" or part.dtype == precision:
            return write(X, part)
        result = np.empty(part.shape, precision)
        finite = write(X, result)
        if finite:
            part[...] = np.maximum(result, np.finfo(part.dtype).min)
        return finite

    def fill_block(block: Rows, place: slice) -> None:
        if not attempt(write, arithmetic.precision, block.X, out[place]):
            safely = method(parameters.densities(safest_arithmetic(parameters.family)))
            if not attempt(safely, "float64", block.X, out[place]):
                block.refuse_values()

    rows.blocks(fill_block, parameters.family.work(*parameters.means.shape), threads)
    return out


def labels(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    return _fill(np.empty(len(rows), np.intp), lambda d: d.label, rows, threads, parameters)


def log_densities(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    return _fill(np.empty(len(rows), rows.dtype), lambda d: d.score, rows, threads, parameters)


def probabilities(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    out = np.empty((len(rows), len(parameters.weights)), rows.dtype)
    return _fill(out, lambda d: d.probabilities, rows, threads, parameters)


def totals(rows: Rows, threads: Threads, parameters: Parameters, entropy: bool = False) -> Array:
    """The rows' total weight, log-likelihood and, on request, assignment entropy."""
    fastest = parameters.densities(parameters.fastest_arithmetic(rows))

    def total_block(block: Rows, _: slice) -> Array:
        sums = fastest.totals(block.X, block.weights, entropy)
        if sums is None:
            safest = parameters.densities(safest_arithmetic(parameters.family))
            sums = safest.totals(block.X, block.weights, entropy) or block.refuse_values()
        return np.array([block.weight, *sums])

    return rows.blocks(total_block, parameters.family.work(*parameters.means.shape), threads)
