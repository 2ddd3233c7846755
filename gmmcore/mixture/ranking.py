"""Which of two fits is the better one. The likelihood alone would reward collapse and chance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gmmcore._types import Array
from gmmcore.data import Rows
from gmmcore.mixture import scoring
from gmmcore.mixture.degeneracy import widen
from gmmcore.mixture.parameters import Parameters
from gmmcore.mixture.pilot import Pilot

# Where groups overlap, many wrong fits are about as likely as the true one, but blurrier. So a
# share of the assignment entropy counts against a fit, a little less so for the best so far.
# Together these decide only differences of up to SWAY nats for each parameter, which is noise.
ENTROPY_WEIGHT, INCUMBENCY, SWAY = 0.5, 0.1, 1.5
FAR = 10  # times the squared distance that a row may well lie from its mean
FAR_IN_A_COLUMN = 7  # standard deviations


class Candidate(NamedTuple):
    parameters: Parameters
    fit: float  # the mean log-likelihood, less what collapsing and overfitting gain
    entropy: float  # of the responsibilities, a row
    counts: Array  # each component's distinct rows in the sample


class Judge(NamedTuple):
    pilot: Pilot
    sample: Rows

    def assess(self, parameters: Parameters) -> Candidate:
        counts = self._counts(parameters)
        fair = self.widened(parameters, counts, self.pilot.floors)
        weight, total, entropy = scoring.totals(self.sample, self.pilot.threads, fair)
        fit = total / weight - self._overfit(parameters, counts)
        return Candidate(parameters, fit, entropy / weight, counts)

    def beats(self, trial: Candidate, best: Candidate, margin: float) -> bool:
        sway = self.sway(best)
        crisper = ENTROPY_WEIGHT * ((1 - INCUMBENCY) * best.entropy - trial.entropy)
        return trial.fit + min(max(crisper, -sway), sway) > best.fit + margin

    def sway(self, best: Candidate) -> float:
        return SWAY * best.parameters.n_free() / self.pilot.survey.n

    def _counts(self, parameters: Parameters) -> Array:
        labels = scoring.labels(self.sample, self.pilot.threads, parameters)
        return np.bincount(labels + 1, minlength=self.pilot.k + 1)[1:]

    def widened(
        self, parameters: Parameters, counts: Array, floors: Array | float = 0
    ) -> Parameters:
        """Give a typical spread to components with too few rows to fix their own."""
        few = self._too_few(counts)[:, None]
        return widen(parameters, np.maximum(floors, few * self.pilot.typical_variances))

    def fair(self, parameters: Parameters) -> Parameters:
        """The mixture, widened so that collapsing onto tied values or few rows gains nothing."""
        return self.widened(parameters, self._counts(parameters), self.pilot.floors)

    def sizes(self, parameters: Parameters, counts: Array) -> Array:
        """Each component's rows in the sample: by count, or by weight if that is more."""
        return np.maximum(np.maximum(counts, 1), parameters.weights * len(self.sample))

    def _too_few(self, counts: Array) -> Array:
        return np.maximum(counts, 1) < self.pilot.family.rows_needed(self.sample.n_features)

    def _overfit(self, parameters: Parameters, counts: Array) -> float:
        """What the mean log-likelihood gains by chance, as far as that differs between fits."""
        family, d, sees_all = parameters.family, self.sample.n_features, self.pilot.sees_all
        sizes, needed = self.sizes(parameters, counts), family.rows_needed(d) + 1
        own = family.own_parameters(d)
        # Each of a component's own parameters overfits by about one of its rows' worth (AIC),
        # which matters where rows stand for different numbers of others, and by more if it has
        # few rows (half the term of AICc).
        nats = own * ((not sees_all) + needed / np.maximum(sizes - needed, 1) / 2)
        # With many columns that would rule out a small group that lies far from all others. Such
        # a group pays a nat for each parameter that it fits: only its mean, if it is widened.
        # Where all rows are seen, large components keep their chance gain, so it gets the same.
        fitted = np.where(self._too_few(counts), d, own)
        for c in np.flatnonzero(sizes < 2 * needed).tolist():
            if self._stands_apart(parameters.means, c):
                nats[c] = min(nats[c], fitted[c] - sees_all * own / 2)
        return float((nats * parameters.weights / sizes).sum())

    def _stands_apart(self, means: Array, c: int) -> bool:
        gaps = np.square(means - means[c]) / self.pilot.typical_variances
        near_in_all = gaps.sum(axis=1) < FAR * (means.shape[1] + 10)
        return np.count_nonzero(near_in_all & (gaps.max(axis=1) < FAR_IN_A_COLUMN**2)) == 1
