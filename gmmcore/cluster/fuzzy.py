"""The `FuzzyCMeans` estimator (Bezdek 1981)."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gmmcore import _arguments
from gmmcore._kernels import load_centroids
from gmmcore._progress import Progress
from gmmcore._restarts import best_of
from gmmcore._threads import Threads
from gmmcore._types import Array, Callback, Data, Seed
from gmmcore.cluster import centres as measure
from gmmcore.cluster.assignment import assignment_sums, moved_by
from gmmcore.cluster.base import CentreClusterer
from gmmcore.cluster.swaps import closest_pair
from gmmcore.data import Rows, Source, as_source, in_memory
from gmmcore.data.survey import Survey, survey
from gmmcore.exceptions import ConvergenceWarning, DegenerateDataWarning, warn

COINCIDENT = 0.1  # of the rows' typical distance from their nearest centre


def _sums(rows: Rows, threads: Threads, centres: Array, m: float) -> Array:
    """For each centre the sums of u^m (x - centre, 1); then the objective and the inertia."""
    kernel, (k, d) = load_centroids("float64"), centres.shape
    laid_out = kernel.Centres(centres)

    def sum_block(block: Rows, _: slice) -> Array:
        sums = np.zeros((k + 1, d + 1))
        sums[k, :2] = kernel.fuzzy_step(laid_out, block.X, block.weights, m, sums[:k])
        return sums

    return rows.blocks(sum_block, 2 * measure.row_work(centres) + 40 * k, threads)


def _memberships(rows: Rows, threads: Threads, centres: Array, m: float) -> Array:
    kernel, out = load_centroids("float64"), np.empty((len(rows), len(centres)))
    laid_out = kernel.Centres(centres)

    def fill_block(block: Rows, place: slice) -> None:
        if len(block) and not kernel.memberships(laid_out, block.X, m, out[place]):
            block.refuse_values()

    rows.blocks(fill_block, measure.row_work(centres) + 40 * len(centres), threads)
    return out


class _Run(NamedTuple):
    centres: Array
    history: list[float]  # the objective at the start and after each step
    spread: float  # the mean squared distance from the nearest centre
    converged: bool
    stopped: bool


class FuzzyCMeans(CentreClusterer):
    """Fuzzy c-means: each row belongs to every cluster, to a degree.

    It minimises the sum of weight * membership^m * squared distance. Those of its arguments that
    are not listed here are as in `KMeans`.

    Parameters
    ----------
    n_clusters : int, default 8
    m : float above 1, default 2
        The fuzziness. Near 1 the result is that of K-means. With many columns, use less than 2.
    max_iter : int, default 1000
    tol : float, default 1e-4
        Stop when no centre moves by this share of the rows' typical distance from the nearest.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        The greatest membership. Only for data in memory; otherwise use `predict`.
    objective_ : float
    objective_history_ : list of float
        The objective after each step.
    converged_ : bool
    n_iter_ : int
    """

    m: float
    tol: float
    n_init: int | str
    objective_: float
    objective_history_: list[float]
    converged_: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float = 2.0,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        n_threads: int | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._store(locals())

    @property
    def _m(self) -> float:
        return _arguments.number("m", self.m, 1, 100, above=True)

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Cluster X: an array, a frame or any large-data source. `y` is ignored."""
        k, n_starts = self._check_arguments(), self._n_starts(self.n_init, 10)
        step = partial(_sums, m=self._m)
        _arguments.number("tol", self.tol, 0)
        source, rng = as_source(X, sample_weight), _arguments.random_state(self.random_state)
        with Threads(self.n_threads) as threads:
            measured = survey(source, threads)
            measured.require_rows("n_clusters", k)

            def attempt(_: int, progress: Progress) -> _Run:
                centres, observe = (
                    self._start(source, measured, rng, threads),
                    self._observer(progress),
                )
                return self._run(source, step, centres, measured.weight, threads, observe)

            best = best_of(n_starts, attempt, lambda run: run.history[-1], self.verbose)
            labelled = {}
            if in_memory(source):
                labelled["labels_"] = measure.nearest(source, threads, best.centres)
            self._warn_about(best, threads)
        return self._publish(
            source.n_features,
            source.names,
            cluster_centers_=best.centres,
            objective_=best.history[-1],
            objective_history_=best.history[1:],
            converged_=best.converged,
            n_iter_=len(best.history) - 1,
            **labelled,
        )

    def predict_proba(self, X: Data) -> Array:
        """Each row's memberships, which add up to 1, of shape (n_samples, n_clusters)."""
        return self._per_row(partial(_memberships, m=self._m), X)

    def _start(
        self, source: Source, measured: Survey, rng: np.random.RandomState, threads: Threads
    ) -> Array:
        """Drawn seeds move to the means of their rows: on a row, a centre would be stuck there."""
        seeds = super()._start(source, measured, rng, threads)
        if not isinstance(self.init, str):
            return seeds
        sums = source.total(partial(assignment_sums, centres=seeds), threads)
        return moved_by(seeds, sums.pulls, sums.weights)

    def _run(
        self,
        source: Source,
        step: partial[Array],
        centres: Array,
        weight: float,
        threads: Threads,
        observe: Callback | None,
    ) -> _Run:
        history: list[float] = []
        converged = stopped = False
        while True:
            sums = source.total(partial(step, centres=centres), threads)
            pulls, weights, (objective, inertia) = sums[:-1, :-1], sums[:-1, -1], sums[-1, :2]
            history.append(float(objective))
            spread = inertia / weight
            if converged or stopped or len(history) > self.max_iter:
                return _Run(centres, history, spread, converged, stopped)
            moved = moved_by(centres, pulls, weights)
            converged = bool(np.square(moved - centres).sum(axis=1).max() <= self.tol**2 * spread)
            centres = moved
            stopped = observe is not None and bool(observe(len(history), centres))

    def _warn_about(self, run: _Run, threads: Threads) -> None:
        a, b, gap = closest_pair(run.centres, threads)
        if gap <= COINCIDENT * np.sqrt(run.spread):
            warn(
                DegenerateDataWarning,
                f"Centres {a} and {b} have collapsed together, as happens when m is too high for "
                f"the number of columns. Lower m from {self.m} towards 1, or lower n_clusters.",
            )
        elif not run.converged and not run.stopped:
            warn(
                ConvergenceWarning,
                f"The fit did not converge in max_iter={self.max_iter} steps. Raise it, or tol.",
            )
