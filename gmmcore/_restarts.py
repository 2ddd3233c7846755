"""The loop over starts that every iterative estimator shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

from gmmcore._progress import Progress
from gmmcore._threads import SERIAL, Threads


class Attempt(Protocol):
    @property
    def stopped(self) -> bool:
        """Whether a callback stopped it, which ends the restarts too."""


A = TypeVar("A", bound=Attempt)


def best_of(
    n_starts: int,
    attempt: Callable[[int, Progress], A],
    loss: Callable[[A], float],
    verbose: int,
    threads: Threads = SERIAL,
) -> A:
    """The attempt of least loss. Of those that differ only by rounding, the first wins.

    With `threads`, attempts go side by side, and none may be stopped.
    """

    def run(number: int) -> list[A]:
        with Progress(verbose, f"Start {number + 1}/{n_starts}") as progress:
            return [attempt(number, progress)]

    in_turn = (run(number)[0] for number in range(n_starts))
    best = None
    for found in in_turn if threads is SERIAL else threads.total(run, n_starts):
        if best is None or loss(found) < loss(best) - 1e-12 * abs(loss(best)):
            best = found
        if found.stopped:
            break
    assert best is not None
    return best
