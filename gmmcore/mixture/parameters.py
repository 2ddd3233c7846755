"""A mixture's parameters, and the arithmetic in which the kernel can safely use them."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmmcore._kernels import load_mixture
from gmmcore._types import Array, Precision
from gmmcore.data import Rows
from gmmcore.data.rows import FEW_ROWS
from gmmcore.mixture.families import Family, Form

if TYPE_CHECKING:
    from gmmcore._kernels.mixture import Densities

# The factor by which cancellation may magnify rounding errors in squared terms.
CANCELLATION_LIMIT: dict[Precision, float] = {"float32": 1e3, "float64": 1e5}


class Arithmetic(NamedTuple):
    precision: Precision
    form: Form


def safest_arithmetic(family: Family) -> Arithmetic:
    """float64, with every row measured from each component's own mean."""
    return Arithmetic("float64", Form.FULL if family.form == Form.SHARED else family.form)


class Noise(NamedTuple):
    """A uniform background. Its density is that of the box, inside it and outside."""

    weight: float
    box: Array  # the lower and upper bound of each column


class Posterior(NamedTuple):
    """What a variational fit knows beyond the point estimates."""

    counts: Array
    log_weights: Array  # expected log weights, and what uncertainty takes from each density


class Parameters(NamedTuple):
    """A mixture, in the shapes of scikit-learn's fitted attributes. Treat it as immutable."""

    family: Family
    weights: Array
    means: Array
    covariances: Array
    precisions_cholesky: Array
    noise: Noise | None = None
    gaps: bool = False  # whether NaN marks a missing value
    posterior: Posterior | None = None

    @classmethod
    def of(cls, family: Family, weights: Array, means: Array, covariances: Array) -> Parameters:
        return cls(family, weights, means, covariances, family.factors(covariances))

    def with_covariances(self, covariances: Array) -> Parameters:
        factors = self.family.factors(covariances)
        return self._replace(covariances=covariances, precisions_cholesky=factors)

    @property
    def covariance_type(self) -> str:
        return self.family.name

    @property
    def all_weights(self) -> Array:
        """The components' weights, then the background's."""
        return self.weights if self.noise is None else np.append(self.weights, self.noise.weight)

    @property
    def variances(self) -> Array:
        """Of shape (k, d), whatever the family."""
        return np.broadcast_to(self.family.variances(self.covariances), self.means.shape)

    @property
    def matrices(self) -> Array:
        """The covariances, of shape (k, d, d)."""
        return self.family.matrices(self.covariances, *self.means.shape)

    @property
    def row_work(self) -> float:
        return self.family.work(*self.means.shape)

    def n_free(self, fixed: Collection[str] = ()) -> int:
        k, d = self.means.shape
        parts = {"weights": k - 1, "means": k * d, "covariances": self.family.n_parameters(k, d)}
        return sum(n for name, n in parts.items() if name not in fixed) + (self.noise is not None)

    def select(self, components: Array) -> Parameters:
        """These components, in this order, with their weights as they are."""
        return self._replace(
            weights=self.weights[components],
            means=self.means[components],
            covariances=self.family.select(self.covariances, components),
            precisions_cholesky=self.family.select(self.precisions_cholesky, components),
            posterior=self.posterior and Posterior(*(part[components] for part in self.posterior)),
        )

    def fastest_arithmetic(self, rows: Rows) -> Arithmetic:
        """float32 for float32 rows, and whitening once for "tied", where they lose no accuracy."""
        safest, form = safest_arithmetic(self.family), self.family.form
        if self.gaps or self.noise is not None:
            form = safest.form
        single = len(rows) > FEW_ROWS and rows.precision == "float32"
        if not single and form != Form.SHARED:
            return safest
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
        return Arithmetic("float64", form) if spread < CANCELLATION_LIMIT["float64"] else safest

    def densities(self, arithmetic: Arithmetic, weighted: bool = True) -> Densities:
        """The kernel's copy. Unless `weighted`, it measures distances and has no background."""
        factors = self.family.lines(self.precisions_cholesky)
        if arithmetic.form != self.family.form:
            factors = np.broadcast_to(factors, (len(self.means), factors.shape[1]))
        weights = box = None
        if weighted:
            weights = self.all_weights if self.posterior is None else self.posterior.log_weights
            box = self.noise and self.noise.box
        return load_mixture(arithmetic.precision).Densities(
            arithmetic.form,
            weights,
            self.posterior is not None,
            self.means,
            factors,
            box,
            self.gaps,
        )
