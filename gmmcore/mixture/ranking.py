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


class Candidate(NamedTuple):
    parameters: Parameters
    fit: float  # the mean log-likelihood, less what collapsing and overfitting gain
    entropy: float  # of the responsibilities, a row


class Judge(NamedTuple):
    pilot: Pilot
    sample: Rows

    def assess(self, parameters: Parameters) -> Candidate:
        sizes = self.sizes(parameters)
        fair = self.widened(parameters, sizes, self.pilot.floors)
        weight, total, entropy = scoring.totals(self.sample, self.pilot.threads, fair)
        fit = total / weight - self._overfit(parameters, sizes)
        return Candidate(parameters, fit, entropy / weight)

    def beats(self, trial: Candidate, best: Candidate, margin: float) -> bool:
        sway = self.sway(best)
        crisper = ENTROPY_WEIGHT * ((1 - INCUMBENCY) * best.entropy - trial.entropy)
        return trial.fit + min(max(crisper, -sway), sway) > best.fit + margin

    def sway(self, best: Candidate) -> float:
        return SWAY * best.parameters.n_free() / self.pilot.survey.n

    def sizes(self, parameters: Parameters) -> Array:
        """Each component's rows in the sample: by count, or by weight if that is more."""
        labels = scoring.labels(self.sample, self.pilot.threads, parameters)
        counts = np.bincount(labels + 1, minlength=self.pilot.k + 1)[1:]
        return np.maximum(np.maximum(counts, 1), parameters.weights * len(self.sample))

    def widened(
        self, parameters: Parameters, sizes: Array, floors: Array | float = 0
    ) -> Parameters:
        """Give a typical spread to components with too few rows to fix their own."""
        few = sizes < parameters.family.rows_needed(self.sample.n_features)
        return widen(parameters, np.maximum(floors, few[:, None] * self.pilot.typical_variances))

    def fair(self, parameters: Parameters) -> Parameters:
        """The mixture, widened so that collapsing onto tied values or few rows gains nothing."""
        return self.widened(parameters, self.sizes(parameters), self.pilot.floors)

    def _overfit(self, parameters: Parameters, sizes: Array) -> float:
        """What the mean log-likelihood gains by chance, as far as that differs between fits."""
        family, means, d = parameters.family, parameters.means, self.sample.n_features
        needed, sees_all = family.rows_needed(d) + 1, self.pilot.sees_all
        own = d + family.n_parameters(2, d) - family.n_parameters(1, d)
        # Each of a component's own parameters overfits by about one of its rows' worth (AIC),
        # which matters where rows stand for different numbers of others, and by more if it has
        # few rows (half the term of AICc).
        nats = own * ((not sees_all) + needed / np.maximum(sizes - needed, 1) / 2)
        # With many columns that would rule out a small group that lies far from all others, so
        # such a group pays only a nat for each of its values. Where all rows are seen, large
        # components keep their chance gain of own / 2 nats, so it is given the same.
        for c in np.flatnonzero(sizes < 2 * needed):
            gaps = (np.square(means - means[c]) / self.pilot.typical_variances).sum(axis=1)
            if np.count_nonzero(gaps < FAR * (d + 10)) == 1:
                nats[c] = min(nats[c], d * sizes[c] - sees_all * own / 2)
        return float((nats * parameters.weights / sizes).sum())
