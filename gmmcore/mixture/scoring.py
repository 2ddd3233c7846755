"""What a fixed mixture says about each row."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gmmcore._kernels import load_mixture
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.mixture.parameters import Arithmetic, Parameters, safest_arithmetic


class _Writer:
    """One of the kernel's scoring functions, ready for a mixture."""

    def __init__(self, name: str, parameters: Parameters, arithmetic: Arithmetic) -> None:
        self.precision = arithmetic.precision
        self.function = getattr(load_mixture(self.precision), name)
        self.densities = parameters.densities(arithmetic, weighted=name != "distances")

    def write(self, X: Array, out: Array) -> bool:
        if out.dtype.kind != "f" or out.dtype == self.precision:
            return self.function(self.densities, X, out)
        wide = np.empty(out.shape, self.precision)
        finite = self.function(self.densities, X, wide)
        if finite:
            out[...] = wide.clip(np.finfo(out.dtype).min, np.finfo(out.dtype).max)
        return finite


def _fill(out: Array, name: str, rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    fastest = _Writer(name, parameters, parameters.fastest_arithmetic(rows))

    def fill_block(block: Rows, place: slice) -> None:
        if len(block) and not fastest.write(block.X, out[place]):
            safest = _Writer(name, parameters, safest_arithmetic(parameters.family))
            if not safest.write(block.X, out[place]):
                block.refuse_values(parameters.gaps)

    rows.blocks(fill_block, parameters.row_work, threads)
    return out


def labels(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    return _fill(np.empty(len(rows), np.intp), "labels", rows, threads, parameters)


def log_densities(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    return _fill(np.empty(len(rows), rows.dtype), "scores", rows, threads, parameters)


def probabilities(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    out = np.empty((len(rows), len(parameters.all_weights)), rows.dtype)
    return _fill(out, "probabilities", rows, threads, parameters)


def distances(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    out = np.empty((len(rows), len(parameters.weights)), rows.dtype)
    return _fill(out, "distances", rows, threads, parameters)


def totals(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    """The rows' total weight, log-likelihood and assignment entropy."""
    arithmetic = parameters.fastest_arithmetic(rows)
    fastest = parameters.densities(arithmetic)

    def total_block(block: Rows, _: slice) -> Array:
        sums = load_mixture(arithmetic.precision).totals(fastest, block.X, block.weights)
        if sums is None:
            safest = parameters.densities(safest_arithmetic(parameters.family))
            sums = load_mixture("float64").totals(safest, block.X, block.weights)
        return np.array([block.weight, *(sums or block.refuse_values(parameters.gaps))])

    return rows.blocks(total_block, parameters.row_work, threads)


class Criteria(NamedTuple):
    """Information criteria; lower is better."""

    bic: float
    aic: float
    icl: float

    @classmethod
    def of(cls, n_free: int, weight: float, log_likelihood: float, entropy: float = 0) -> Criteria:
        """From the number of free parameters, and `totals`."""
        bic = n_free * math.log(weight) - 2 * log_likelihood
        return cls(bic, 2 * n_free - 2 * log_likelihood, bic + 2 * entropy)


def imputed(rows: Rows, threads: Threads, parameters: Parameters) -> Array:
    """The rows, with each NaN replaced by its conditional mean."""
    densities = parameters._replace(gaps=True).densities(safest_arithmetic(parameters.family))
    out = np.empty(rows.X.shape, rows.dtype)

    def impute_block(block: Rows, place: slice) -> None:
        filled = block.X.astype(np.float64, order="C")
        if len(block) and not load_mixture("float64").impute(densities, block.X, filled):
            block.refuse_values(gaps=True)
        out[place] = filled

    rows.blocks(impute_block, 2 * parameters.row_work, threads)
    return out
