"""The one driver of a fit: choose starts, run each to convergence, keep the best."""

from __future__ import annotations

import copy
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from gmmcore import _arguments
from gmmcore._machine import require_memory
from gmmcore._progress import Progress, says_stop
from gmmcore._restarts import best_of
from gmmcore._threads import Threads
from gmmcore._types import Array, Seed
from gmmcore.data import Rows, in_memory
from gmmcore.mixture.components.families import FAMILIES, Family
from gmmcore.mixture.dataset import Dataset
from gmmcore.mixture.em.loop import Observer, Run, Schedule, Step, climb, maximize
from gmmcore.mixture.em.problem import Problem
from gmmcore.mixture.em.statistics import Statistics, one_group
from gmmcore.mixture.model import scoring
from gmmcore.mixture.model.mixture import Mixture
from gmmcore.mixture.search import starts
from gmmcore.mixture.search.scales import balls, rows_needed
from gmmcore.mixture.search.search import Search
from gmmcore.mixture.search.strays import adopt_strays
from gmmcore.mixture.search.kmeans import partitions
from gmmcore.mixture.search.settings import SETTINGS
from gmmcore.mixture.specification import Specification


class Result(NamedTuple):
    run: Run
    problem: Problem
    data: Dataset

    def log_likelihood(self, threads: Threads) -> float:
        """The mean over the data, under the final mixture."""
        if self.run.settled:
            return self.run.history[-1]
        task = partial(scoring.totals, mixture=self.run.mixture._replace(posterior=None))
        weight, total, _ = self.data.source.total(task, threads).tolist()
        return float(total / weight)


def check_memory(family: Family, k: int, d: int, n_threads: int) -> None:
    size = int(np.prod(family.shape(k, d))) + k * d
    require_memory(
        8 * size * (14 + 2 * n_threads) + 8000 * (k + 4 * d) * n_threads,
        f"Fitting {k:,} component(s) with {family.name!r} covariances to {d:,} columns",
        "Use covariance_type='diag', fewer components or fewer columns.",
    )


def whole_number(seed: Seed) -> int:
    """A seed that tasks can share, whichever thread runs them first."""
    return int(seed if isinstance(seed, Integral) else _arguments.random_state(seed).randint(2**31))


def fit(data: Dataset, wanted: Specification, threads: Threads) -> Result:
    data.survey.require_rows("n_components", wanted.k)
    job = _Job(data, wanted, threads)
    run = best_of(job.n_starts, job.attempt, lambda run: -run.objective, wanted.verbose)
    return Result(run, job.problem, data)


class _Job:
    def __init__(self, data: Dataset, wanted: Specification, threads: Threads) -> None:
        self.data, self.wanted, self.threads = data, wanted, threads
        self.problem = data.problem(wanted, threads)
        self.guided = not (wanted.last is wanted.given.means is wanted.labels is None)
        self.n_starts = 1 if self.guided else wanted.n_starts
        self.searches = wanted.method == "auto" and not self.guided
        if self.searches:
            self.seed = whole_number(wanted.seed)
        elif not self.guided:
            self.rng = _arguments.random_state(wanted.seed)

    def attempt(self, number: int, progress: Progress) -> Run:
        wanted = self.wanted
        start = self._start(number, progress)
        problem = self.problem.holding(wanted.fixed, start)
        if self.searches and self._too_few_values():
            problem = self.problem.holding({"weights", "means", *wanted.fixed}, start)
        tol = SETTINGS.tolerance(start.n_free()) if wanted.tol is None else wanted.tol
        schedule = Schedule(tol, wanted.max_iter, wanted.accelerated, settle=True)
        observe = observer(wanted, progress)
        run = climb(problem, start, schedule, self.threads, observe, wanted.last_bound)
        left = wanted.max_iter - len(run.history)
        if run.settled and left and not (self.searches or run.stopped or wanted.fixed):
            return self._past_saddle(run, schedule._replace(max_iter=left), progress)
        return run

    def _start(self, number: int, progress: Progress) -> Mixture:
        """What is given, completed from labels, from the nearest given means, or by the method."""
        wanted, noise = self.wanted, self.problem.noise
        if (last := wanted.last) is not None:
            kept = noise and last.noise and noise._replace(weight=last.noise.weight)
            return last.with_noise(kept or noise)
        parts = wanted.given
        if any(part is None for part in parts):
            found = self._search(number, progress) if self.searches else self._partition()
            start = found if isinstance(found, Mixture) else maximize(self.problem, found)
            if all(part is None for part in parts):
                return start
            own = start.with_noise(None).weights, start.means, start.covariances
            parts = parts._make(a if a is not None else b for a, b in zip(parts, own, strict=True))
        return Mixture.of(wanted.family, *parts).with_noise(noise)  # type: ignore[arg-type]

    def _partition(self) -> Statistics:
        data, wanted, threads = self.data, self.wanted, self.threads
        source, layout, k = data.source, wanted.family.layout, wanted.k
        if wanted.labels is not None:
            centres = np.tile((data.survey.low + data.survey.high) / 2, (k, 1))
            fill = data.filler(threads)
            return starts.by_labels(source, threads, layout, centres, wanted.labels, fill)
        if wanted.given.means is not None:
            return self._nearest(wanted.given.means)
        # As in scikit-learn, a numeric ridge goes with all rows in their own units.
        if in_memory(source) and wanted.ridge is not None and not (source.gaps or wanted.noise):
            rows = scaled = source
        else:
            sample, units = data.sample(threads), data.scales(layout, threads)[0].units
            rows = sample.filled
            scaled = Rows((rows.X - sample.centre) / np.sqrt(units), rows.weights)
        found = starts.classic_start(
            wanted.method, rows, scaled, data.survey, layout, k, self.rng, threads
        )
        return found if wanted.ridge != 0 or found.scatter.any() else self._nearest(found.means)

    def _nearest(self, means: np.ndarray) -> Statistics:
        data, layout, threads = self.data, self.wanted.family.layout, self.threads
        guide = balls(means, data.scales(layout, threads)[0].units)
        return starts.by_likeliest(data.source, threads, layout, guide, data.filler(threads))

    def _too_few_values(self) -> bool:
        """Whether each distinct row can have a component of its own, as it then does."""
        sample = self.data.sample(self.threads)
        return (
            1 < len(sample.rows) <= self.wanted.k
            and sample.share == 1
            and not self.problem.conjugate
        )

    def _searcher(self, wanted: Specification, progress: Progress) -> Search:
        data, threads = self.data, self.threads
        problem, count = data.on_sample(wanted, self.problem, threads), data.sample(threads).count
        scales, d = data.scales(wanted.family.layout, threads)[0], data.source.n_features
        free = wanted.k * (d + 1) + wanted.family.n_parameters(wanted.k, d)
        tol = max(SETTINGS.tol, SETTINGS.noise * free / count)
        return Search(problem, scales, tol, SETTINGS.margin / count, threads, progress)

    def _search(self, number: int, progress: Progress) -> Mixture | Statistics:
        data, wanted, threads = self.data, self.wanted, self.threads
        sample, layout, k = data.sample(threads), wanted.family.layout, wanted.k
        if k == 1 or self._too_few_values():
            own = np.arange(len(sample.rows)) % k
            centres = np.tile(sample.centre, (k, 1))
            found = starts.by_labels(sample.filled, threads, layout, centres, own)
            return maximize(data.on_sample(wanted, self.problem, threads), found)
        d, units = len(sample.centre), data.scales(layout, threads)[0].units
        found = partitions(sample, units, k, (self.seed, number), threads, progress)
        search = self._searcher(wanted._replace(conjugate=None), progress)
        best = None if layout.correlated and d > SETTINGS.wide else self._best_on_sample(search, found)
        if layout.correlated and d > 1 and (best is None or self._short(best.mixture)):
            plain = self._searcher(wanted._replace(family=FAMILIES["diag"], conjugate=None), progress)
            guide = self._best_on_sample(plain, found).mixture
            if best is None and not wanted.conjugate:
                guide, fill = self._with_strays(plain, guide), data.filler(threads)
                return starts.by_likeliest(data.source, threads, layout, guide, fill)
            labels = scoring.labels(sample.rows, threads, guide)
            safer = self._best_on_sample(search, [(guide.means, labels)])
            best = best if best and search.beats(best, safer) else safer
        mixture = best.mixture
        if wanted.conjugate:
            search = self._searcher(wanted, progress)
            mixture = search.improve_from(mixture.select(np.argsort(-mixture.weights, kind="stable")))
        return self._with_strays(search, mixture)

    def _short(self, mixture: Mixture) -> bool:
        rows = self.data.sample(self.threads).count * (1 if mixture.layout.shared else mixture.weights.min())
        return rows < SETTINGS.few * rows_needed(mixture.layout, *mixture.means.shape)

    def _best_on_sample(self, search: Search, found: list[tuple[Array, Array]]) -> Run:
        filled, layout = self.data.sample(self.threads).filled, search.problem.family.layout
        rows = Rows(filled.X, search.problem.source.weights)
        begun = [starts.by_labels(rows, self.threads, layout, *partition) for partition in found]
        if (first := search.best_run(begun)) is None:
            return Run(maximize(search.problem, begun[0]), -np.inf, [], False)
        return search.improve(first)

    def _with_strays(self, search: Search, best: Mixture) -> Mixture:
        if self.data.sample(self.threads).share == 1 or self.wanted.noise:
            return best
        return adopt_strays(search, best, self.data.source, self.data.survey, self.threads)

    def _past_saddle(self, run: Run, schedule: Schedule, progress: Progress) -> Run:
        """Components that nearly coincide sit on a saddle, where EM all but stops."""
        if not has_twins(run.mixture):
            return run
        start = self._searcher(self.wanted, progress).improve_from(run.mixture)
        observe = observer(self.wanted, progress, len(run.history))
        further = climb(self.problem, start, schedule, self.threads, observe)
        if further.objective > run.objective + schedule.tol:
            return further._replace(history=run.history + further.history)
        return run


def has_twins(mixture: Mixture) -> bool:
    means, variances = mixture.means, mixture.variances
    for c in range(1, len(means)):
        pooled = (variances[:c] + variances[c]) / 2
        unlike = np.square(means[:c] - means[c]) / pooled
        unlike += np.square((variances[:c] - variances[c]) / pooled)
        if unlike.max(axis=1).min() < 0.1:
            return True
    return False


def observer(wanted: Specification, progress: Progress, done: int = 0) -> Observer | None:
    def observe(step: Step) -> object:
        iteration = done + step.iteration
        figures = f"log-likelihood {step.bound:.6f}, gain {step.gain:.1e}"
        progress.show(iteration, figures)
        if wanted.verbose > 1 and iteration % wanted.verbose_interval == 0:
            progress.write(f"Iteration {iteration}: {figures}")
        if wanted.callback is None:
            return False
        return says_stop(wanted.callback(iteration, step.bound, copy.deepcopy(step.mixture)))

    return observe if wanted.verbose or wanted.callback is not None else None
