"""The lanes and the layout in which the kernel can use a mixture without losing accuracy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gmmcore._kernels import load_mixture
from gmmcore._threads import Threads
from gmmcore._types import Precision
from gmmcore.data import Rows
from gmmcore.data import rows as limits
from gmmcore.mixture.components.gaussian import Form, Layout
from gmmcore.mixture.model.mixture import Mixture

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Densities, Module

T = TypeVar("T")


class Arithmetic(NamedTuple):
    precision: Precision
    form: Form

    @property
    def kernel(self) -> Module:
        return load_mixture(self.precision)

    def densities(self, mixture: Mixture, gaps: bool, weighted: bool = True) -> Densities:
        """The kernel's copy. Unless `weighted`, it measures distances and has no background."""
        weights = box = None
        if weighted:
            weights = mixture.posterior.log_weights if mixture.posterior else mixture.all_weights
            box = mixture.noise and mixture.noise.box
        factors = mixture.layout.lines(mixture.precisions_cholesky)
        densities = self.kernel.Densities(self.form, *mixture.means.shape, box)
        return densities.load(weights, bool(mixture.posterior), mixture.means, factors, gaps)


def safest(layout: Layout) -> Arithmetic:
    """float64, with every row measured from each component's own mean."""
    return Arithmetic("float64", Form.FULL if layout.shared else layout.form)


def fastest(mixture: Mixture, rows: Rows) -> Arithmetic:
    """float32 for float32 rows, and whitening once for "tied", where they lose no accuracy."""
    layout, plain = mixture.layout, safest(mixture.layout)
    form = plain.form if rows.gaps or mixture.noise else layout.form
    narrowest = rows.precision if len(rows) > limits.FEW_ROWS else "float64"
    for arithmetic in Arithmetic(narrowest, form), Arithmetic("float64", form):
        if arithmetic == plain or arithmetic.kernel.is_accurate(
            form,
            mixture.means,
            layout.lines(mixture.covariances),
            layout.lines(mixture.precisions_cholesky),
        ):
            return arithmetic
    return plain


def row_work(mixture: Mixture, rows: Rows) -> float:
    """Roughly, the multiply-adds in one row's log-densities."""
    return mixture.layout.work(*mixture.means.shape, rows.gaps)


class _NotFinite(Exception):
    """Some row in `args[0]` has no finite log-density."""


def run_pass(
    task: Callable[[Module, Densities, Rows, slice], T | None],
    rows: Rows,
    threads: Threads,
    mixture: Mixture,
    *,
    work: float = 1,
    safely: bool = False,
    weighted: bool = True,
) -> T:
    """Add up `task` over blocks. It costs `work` times their log-densities.

    A task returns None if some row has no finite log-density. Then float32 may have overflowed, so
    the pass is made again in float64; failing that, the row is refused.
    """
    arithmetic = safest(mixture.layout) if safely else fastest(mixture, rows)
    kernel, densities = arithmetic.kernel, arithmetic.densities(mixture, rows.gaps, weighted)

    def run_block(block: Rows, place: slice) -> T:
        if (result := task(kernel, densities, block, place)) is None:
            raise _NotFinite(block)
        return result

    try:
        return rows.blocks(run_block, work * row_work(mixture, rows), threads)
    except _NotFinite as failure:
        block: Rows = failure.args[0]
    if arithmetic == safest(mixture.layout):
        block.refuse_values()
    return run_pass(task, rows, threads, mixture, work=work, safely=True, weighted=weighted)
