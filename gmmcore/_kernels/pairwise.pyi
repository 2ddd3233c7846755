from collections.abc import Callable
from typing import Protocol

from gmmcore._types import Array

class Matching:
    matches: Array
    def __init__(
        self,
        n: int,
        m: int,
        costs: Array | Callable[[int], Array],
        starts: Array | None,
        columns: Array | None,
        forfeit: float,
    ) -> None: ...
    def advance(self, rows: Array) -> int: ...

class Module(Protocol):
    Matching: type[Matching]
    def two_nearest(
        self,
        points: Array,
        metric: int,
        queries: Array,
        others: Array,
        labels: Array,
        nearest: Array,
        second: Array,
    ) -> None: ...
    def separations(
        self,
        points: Array,
        metric: int,
        order: Array,
        starts: Array,
        queries: Array,
        labels: Array,
        extremes: bool,
        out: Array,
    ) -> None: ...
    def between_groups(
        self,
        points: Array,
        metric: int,
        order: Array,
        starts: Array,
        low: int,
        high: int,
        greatest: bool,
        condensed: Array,
    ) -> None: ...
    def best_swaps(
        self,
        points: Array,
        metric: int,
        order: Array,
        starts: Array,
        state: Array,
        medoids: Array,
        groups: Array,
        candidates: Array,
        changes: Array,
        replaced: Array,
    ) -> None: ...
