"""Timing and peak memory, each measurement in a process of its own."""

from __future__ import annotations

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
PATIENCE = 0.4  # seconds


class Timing(NamedTuple):
    seconds: float
    answer: Any


def best_time(call: Callable[[], Any], patience: float = 1) -> Timing:
    """The fastest of as many calls as fit into `patience` times PATIENCE."""
    times: list[float] = []
    while sum(times) < patience * PATIENCE:
        answer = None  # so that two results are never held at once
        started = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - started)
    return Timing(min(times), answer)


def time_per_step(fit: Callable[[int], Any], steps: int, patience: float = 1) -> Timing:
    """A longer fit minus a shorter one, so that set-up does not count."""
    fit(1)
    short, long = best_time(lambda: fit(1), patience), best_time(lambda: fit(1 + steps), patience)
    return Timing((long.seconds - short.seconds) / steps, long.answer)


def peak_megabytes() -> float:
    """This process's greatest resident memory so far; NaN on Windows."""
    if sys.platform == "win32":
        return float("nan")
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def _quietly(function: Callable[..., T], *arguments: Any) -> T:
    warnings.simplefilter("ignore")
    return function(*arguments)


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """Call in a fresh process, away from other libraries' spinning threads and peak memory."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(_quietly, function, *arguments).result()
