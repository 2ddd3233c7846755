"""A mixture's parameters, and the arithmetic in which the kernel can safely use them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmmcore._kernels import load_mixture
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Precision
from gmmcore.data import Rows
from gmmcore.mixture.families import Family, Form

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Densities

# The factor by which cancellation may magnify rounding errors in squared terms.
CANCELLATION_LIMIT: dict[Precision, float] = {"float32": 1e3, "float64": 1e5}
FEW_ROWS = 1000  # not worth checking whether float32 would do


class Arithmetic(NamedTuple):
    precision: Precision
    form: Form


def safest_arithmetic(family: Family) -> Arithmetic:
    """float64, with every row measured from each component's own mean."""
    return Arithmetic("float64", Form.FULL if family.form == Form.SHARED else family.form)


class Parameters(NamedTuple):
    """A mixture, in the shapes of scikit-learn's fitted attributes. Treat it as immutable."""

    family: Family
    weights: Array
    means: Array
    covariances: Array
    precisions_cholesky: Array

    @classmethod
    def of(
        cls,
        family: Family,
        weights: Array,
        means: Array,
        covariances: Array,
        threads: Threads = SERIAL,
    ) -> Parameters:
        return cls(family, weights, means, covariances, family.factors(covariances, threads))

    @property
    def covariance_type(self) -> str:
        return self.family.name

    @property
    def n_free(self) -> int:
        k, d = self.means.shape
        return self.family.n_parameters(k, d) + k * d + k - 1

    def select(self, components: Array) -> Parameters:
        """These components, in this order, with their weights as they are."""
        return self._replace(
            weights=self.weights[components],
            means=self.means[components],
            covariances=self.family.select(self.covariances, components),
            precisions_cholesky=self.family.select(self.precisions_cholesky, components),
        )

    def fastest_arithmetic(self, rows: Rows) -> Arithmetic:
        """float32 for float32 rows, and whitening once for "tied", where they lose no accuracy."""
        form = self.family.form
        single = len(rows) > FEW_ROWS and rows.precision == "float32"
        if not single and form != Form.SHARED:
            return Arithmetic("float64", form)
        precisions = self.family.precision_diagonals(self.precisions_cholesky)
        spread = 0.0
        if form == Form.SHARED:
            spread = (np.square(self.means - self.means[0]) * precisions).max()
        if single:
            collinearity = (self.family.variances(self.covariances) * precisions).max()
            offset = (np.square(self.means) * precisions).max()  # magnifies the means' rounding
            in_range = precisions.min() > 1e-20 and precisions.max() < 1e20
            if in_range and max(spread, collinearity, offset / 100) < CANCELLATION_LIMIT["float32"]:
                return Arithmetic("float32", form)
        if spread < CANCELLATION_LIMIT["float64"]:
            return Arithmetic("float64", form)
        return safest_arithmetic(self.family)

    def densities(self, arithmetic: Arithmetic) -> Densities:
        factors = self.family.lines(self.precisions_cholesky)
        if arithmetic.form != self.family.form:
            factors = np.broadcast_to(factors, (len(self.means), factors.shape[1]))
        kernel = load_mixture(arithmetic.precision)
        return kernel.Densities(arithmetic.form, self.weights, self.means, factors)
