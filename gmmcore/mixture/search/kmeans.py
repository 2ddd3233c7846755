"""K-means partitions of the sample, which the search starts from.

K-means is EM for equal Gaussians that are too narrow to share a row, so the same steps and the
same moves serve. The moves make up for unlucky seeds while that is still cheap.
"""

from __future__ import annotations

import numpy as np

from gmmcore._progress import Progress
from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.cluster.seeding import greedy_seeds
from gmmcore.data import Rows
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.em.constraints import Parts
from gmmcore.mixture.em.loop import Run, step_work
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search.partitions import Partition
from gmmcore.mixture.search.scales import Sample, Scales
from gmmcore.mixture.search.search import Search, share_threads
from gmmcore.mixture.search.settings import SETTINGS

NARROW = 1e-12  # a variance, in standard units


def partitions(
    sample: Sample, scales: Scales, k: int, seed: tuple[int, ...], threads: Threads, progress: Progress
) -> list[Partition]:
    """Partitions in the columns' whole spreads, and in the spreads where they are densest.

    The second kind stretches columns that fall into humps, so that columns of noise hide no groups.
    """
    filled, family = sample.filled, FAMILIES["spherical"]
    ones, row_weights = np.ones(filled.n_features), filled.each_weight() / filled.weight
    weights, variances = np.full(k, 1 / k), np.full(k, NARROW)
    work = 2 * len(filled) * family.layout.work(k, filled.n_features)
    outer, inner = share_threads(threads, SETTINGS.starts, work)

    def attempt(number: int) -> list[Partition]:
        units = scales.dense if number % 2 and SETTINGS.dense else scales.units
        deviations = np.sqrt(units)
        X = ((filled.X - sample.centre) / deviations).astype(filled.dtype, copy=False)
        rows = Rows(X, row_weights)
        problem = Problem(rows, k, family, ones, ones * np.inf, fixed=Parts(covariances=variances[:1]))
        # k balls leave about 1 / k^(2 / d) of the inertia.
        tol = SETTINGS.kmeans_tol * (scales.units / units).sum() / k ** (2 / len(units)) / NARROW
        search = Search(problem, Scales(ones, ones, ones, 0 * ones, ones), tol, tol, inner, progress, False)
        seeds = greedy_seeds(rows, k, np.random.default_rng((*seed, number)), inner or SERIAL)
        start = Mixture(family, weights, X[seeds].astype(float), variances, variances**-0.5)
        run = search.best_run([start])
        assert run is not None
        centres = (search.improve(run) if k > SETTINGS.repair else run).mixture
        labels = scoring.labels(rows, inner or SERIAL, centres)
        return [Partition(sample.centre + centres.means * deviations, labels)]

    different = {}
    for found in outer.total(attempt, SETTINGS.starts):
        different.setdefault(np.sort(np.bincount(found.labels, row_weights)).round(9).tobytes(), found)
    return list(different.values())
