"""Constraints restrict the M-step. src/mixture/constraints.pxi has their arithmetic."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from gmmcore._types import Array

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Module


class Constraint(Protocol):
    def for_kernel(self, kernel: Module) -> Any: ...


class Parts(NamedTuple):
    """Parts of a mixture that are not to be estimated: a start, or what is held fixed."""

    weights: Array | None = None  # they share out what a background leaves
    means: Array | None = None
    covariances: Array | None = None


class Resolution(NamedTuple):
    """Each column's variance, given the columns before it in `order`, is at least its floor."""

    floors: Array
    piles: Array  # where a floor is only for components at a pile, the pile's value; else NaN
    order: Array

    def for_kernel(self, kernel: Module) -> Any:
        return kernel.Resolution(*self)
