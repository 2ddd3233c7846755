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
    sample: Sample,
    units: Array,
    k: int,
    seed: tuple[int, ...],
    threads: Threads,
    progress: Progress,
) -> list[Partition]:
    """Some different partitions, tightest first."""
    filled, deviations, family = sample.filled, np.sqrt(units), FAMILIES["spherical"]
    X = ((filled.X - sample.centre) / deviations).astype(filled.dtype, copy=False)
    rows, ones = Rows(X, filled.each_weight() / filled.weight), np.ones(len(units))
    weights, variances = np.full(k, 1 / k), np.full(k, NARROW)
    problem = Problem(rows, k, family, ones, ones * np.inf, fixed=Parts(covariances=variances[:1]))
    outer, inner = share_threads(threads, SETTINGS.starts, step_work(problem))
    # The inertia of k balls in d columns is about d / k^(2 / d).
    tol = SETTINGS.kmeans_tol * len(units) / k ** (2 / len(units)) / NARROW
    search = Search(problem, Scales(ones, ones, 0 * ones, ones), tol, tol, inner, progress, False)

    def attempt(number: int) -> list[Run]:
        seeds = greedy_seeds(rows, k, np.random.default_rng((*seed, number)), inner or SERIAL)
        start = Mixture(family, weights, X[seeds].astype(float), variances, variances**-0.5)
        found = search.best_run([start])
        assert found is not None
        return [search.improve(found) if k > SETTINGS.repair else found]

    kept: list[Run] = []
    for run in sorted(
        outer.total(attempt, SETTINGS.starts), key=lambda run: -round(run.objective / tol)
    ):
        if not kept or run.objective < kept[-1].objective - tol:
            kept.append(run)
    return [
        Partition(
            sample.centre + run.mixture.means * deviations,
            scoring.labels(rows, threads, run.mixture),
        )
        for run in kept
    ]
