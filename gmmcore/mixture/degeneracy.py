"""The whole policy for data that cannot support its mixture.

A ridge keeps covariances positive definite. A component that empties takes half of another.
When fits are compared, collapsing gains nothing. One warning says what the user should know.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gmmcore._types import Array
from gmmcore.data import Source
from gmmcore.data.survey import Survey
from gmmcore.exceptions import DegenerateDataWarning, warn
from gmmcore.mixture.families import Family
from gmmcore.mixture.parameters import Parameters

RIDGE_SHARE = 1e-6  # of a column's variance within a group
# Of a component's own variances. It bounds the correlations' condition number, however wide
# the component is next to the groups that set the ridge.
JITTER = 1e-9
EMPTY = 1e-15  # a weight that vanishes in rounding


@dataclass(frozen=True)
class Ridge:
    """What is added to the diagonal of every covariance."""

    variances: Array  # one for each column
    automatic: bool

    @classmethod
    def scaled_to(cls, spread: Array) -> Ridge:
        """The automatic ridge, from each column's variance within groups."""
        return cls(RIDGE_SHARE * spread, automatic=True)

    def add_to(self, family: Family, covariances: Array) -> None:
        variances = family.variances(covariances)
        if self.automatic and family.correlated:
            variances *= 1 + JITTER
        variances += self.variances[: variances.shape[1]]

    def remove_from(self, family: Family, covariances: Array) -> None:
        variances = family.variances(covariances)
        variances -= self.variances[: variances.shape[1]]
        if self.automatic and family.correlated:
            variances /= 1 + JITTER


def swamps(ridge: Array, survey: Survey) -> bool:
    """Whether a ridge from earlier data is more than these rows could have given."""
    width = survey.high - survey.low
    return bool(((ridge > RIDGE_SHARE * np.square(width)) & (width > 0)).any())


def collapsed(parameters: Parameters, ridge: Ridge, survey: Survey) -> Array:
    """Which components have too few rows to fix a covariance, or rows that are all equal."""
    needed = parameters.family.rows_needed(parameters.means.shape[1])
    narrow = (parameters.variances < 10 * ridge.variances) | (survey.high == survey.low)
    sizes = parameters.weights * max(survey.n, survey.weight)
    return narrow.all(axis=1) | (sizes < needed + 0.5)


def revive(family: Family, weights: Array, means: Array, covariances: Array, width: Array) -> None:
    """In place, give each empty component half of the one that holds the most scatter."""
    k, d = means.shape
    for empty in np.flatnonzero(weights < EMPTY):
        variances = np.broadcast_to(family.variances(covariances), (k, d))
        scatter = weights[:, None] * variances / np.where(width > 0, np.square(width), np.inf)
        scatter[weights < EMPTY] = -1
        donor, column = np.unravel_index(scatter.argmax(), (k, d))
        if family.correlated:
            along = family.matrices(covariances, k, d)[donor, column]
        else:
            along = variances[donor] * (np.arange(d) == column)
        shift = 0.5 * along / np.sqrt(along[column]) if scatter.max() > 0 else 0
        means[empty], means[donor] = means[donor] + shift, means[donor] - shift
        weights[[empty, donor]] = (weights[empty] + weights[donor]) / 2
        sources = np.arange(k)
        sources[empty] = donor
        covariances[...] = family.select(covariances, sources)


def widen(parameters: Parameters, floors: Array) -> Parameters:
    """Raise each column's variance, given the other columns, to `floors` (broadcast to k x d)."""
    family = parameters.family
    held = 1 / family.precision_diagonals(parameters.precisions_cholesky)
    lacking = np.atleast_2d(floors)[: held.shape[0], : held.shape[1]] - held
    if lacking.max() <= 0:
        return parameters
    covariances = parameters.covariances.copy()
    family.variances(covariances)[...] += np.maximum(lacking, 0)
    return parameters.with_covariances(covariances)


def noise_box(survey: Survey, flat_variances: Array) -> Array:
    """The data's extent. In a constant column it is as dense as a Gaussian of `flat_variances`."""
    margin = np.sqrt(np.pi / 2 * flat_variances) + 4 * np.spacing(abs(survey.low))
    margin[survey.high > survey.low] = 0
    return np.array([survey.low - margin, survey.high + margin])


def ill_defined(component: int, family: Family) -> ValueError:
    which = "The shared covariance" if family.shared else f"Component {component}"
    return ValueError(
        f"Fitting the mixture failed because of an ill-defined empirical covariance. {which} has "
        "no spread in some direction: its rows are too few, tied or collinear. Use "
        "reg_covar='auto', or increase reg_covar."
    )


def report(parameters: Parameters, ridge: Ridge, survey: Survey, source: Source) -> None:
    """Warn, once, if the automatic ridge is all that gives a component some of its spread."""
    if not ridge.automatic:
        return
    family = parameters.family
    constant = survey.high == survey.low
    variances = family.variances(parameters.covariances)
    added = ridge.variances[: variances.shape[1]] + JITTER * variances
    flat = family.precision_diagonals(parameters.precisions_cholesky) * added > 0.1
    flat = flat & ~constant
    findings = []
    if constant.any():
        findings.append(f"X is constant in {_columns(source, constant)}")
    components = np.flatnonzero(flat.any(axis=1))
    for c in components[:3]:
        who = "the shared covariance" if family.shared else f"component {c}"
        findings.append(
            f"{who} has too few distinct rows, or tied or collinear values, in "
            + _columns(source, flat[c])
        )
    if len(components) > 3:
        findings.append(f"so do {len(components) - 3} more components")
    if findings:
        warn(
            DegenerateDataWarning,
            f"The fit is valid, but {'; '.join(findings)}. There the ridge (reg_covar_) sets the "
            "spread, and so the log-likelihood. Drop such columns, or use fewer components.",
        )


def _columns(source: Source, marked: Array) -> str:
    indices = np.flatnonzero(marked).tolist()
    named = ", ".join(map(source.column, indices[:3]))
    return named + (f" and {len(indices) - 3} more" if len(indices) > 3 else "")
