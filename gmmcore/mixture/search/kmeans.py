"""K-means partitions of the sample, which the search starts from.

K-means is EM for equal Gaussians that are too narrow to share a row, so the same steps and the
same moves serve. The moves make up for unlucky seeds while that is still cheap.
"""

from __future__ import annotations

import numpy as np

from gmmcore._progress import Progress
from gmmcore._threads import SERIAL, Threads
from gmmcore.cluster.seeding import greedy_seeds
from gmmcore.data import Rows
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.em.constraints import Parts
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search.partitions import Partition
from gmmcore.mixture.search.scales import Sample, Scales
from gmmcore.mixture.search.search import Search, share_threads
from gmmcore.mixture.search.settings import SETTINGS

NARROW = 1e-12  # a variance, in standard units
UNUSED = 1e100  # the variances that do not matter: all, as they are fixed
Seeds = tuple[int, ...]


def partitions(
    sample: Sample, scales: Scales, k: int, seed: Seeds, threads: Threads, progress: Progress
) -> list[Partition]:
    """One in the columns' whole spreads; and, if it differs, one in their spreads where densest.

    That stretches the columns that fall into humps, so that columns of noise hide no groups.
    """
    filled, family, d = sample.filled, FAMILIES["spherical"], len(sample.centre)
    ones, row_weights = np.ones(d), filled.each_weight() / filled.weight
    weights, variances = np.full(k, 1 / k), np.full(k, NARROW)
    fixed = Parts(covariances=variances[:1])
    standard = scales._replace(units=ones, floors=0 * ones)
    stretch = scales.units / scales.dense
    n_runs = 1 + bool(stretch.max() > SETTINGS.stretch * stretch.min())
    outer, inner = share_threads(threads, n_runs, 2 * len(filled) * family.layout.work(k, d))

    def attempt(number: int) -> list[Partition]:
        deviations = np.sqrt(scales.dense if number else scales.units)
        X = ((filled.X - sample.centre) / deviations).astype(filled.dtype, copy=False)
        problem = Problem(Rows(X, row_weights), k, family, ones, UNUSED * ones, fixed=fixed)
        # A nat in all, were the balls as wide as k of them must be to fill the space.
        nat = (scales.units / deviations**2).sum() / d / k ** (2 / d) / NARROW / sample.independent
        search = Search(problem, standard, nat, nat, inner, progress, thorough=False)
        rng = np.random.default_rng((*seed, number))
        means = X[greedy_seeds(search.rows, k, rng, inner or SERIAL)].astype(np.float64)
        run = search.best_run([Mixture(family, weights, means, variances, variances**-0.5)])
        assert run is not None
        balls = (search.improve(run) if k > 2 else run).mixture  # a move takes three
        labels = scoring.labels(search.rows, inner or SERIAL, balls)
        return [Partition(sample.centre + balls.means * deviations, labels)]

    found = outer.total(attempt, n_runs)
    pairs = len(np.unique(found[0].labels * k + found[-1].labels)) if n_runs > 1 else k
    return found if pairs > k else found[:1]
