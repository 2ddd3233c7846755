from collections.abc import Callable
from typing import Protocol

from gmmcore._types import Array
from gmmcore.data import Rows

class Centres:
    def __init__(self, centres: Array) -> None: ...
    def add_up(
        self, block: Array, row_weights: Array | None, labels: Array, sums: Array
    ) -> None: ...
    def residuals(self, block: Array, labels: Array, out: Array) -> None: ...
    def distances(self, block: Array, out: Array) -> bool: ...

class Assignment:
    inertia: float
    fingerprint: int
    def __init__(
        self,
        centres: Centres,
        block: Array,
        row_weights: Array | None,
        labels: Array,
        safe_until: Array | None = None,
        drift: Array | None = None,
    ) -> None: ...
    def run(self, sums: Array | None = None) -> bool: ...

class Seeding:
    def __init__(self, n: int, d: int, trials: int, stretch: int) -> None: ...
    def run(
        self,
        rows: Rows,
        share_pass: Callable[[], None] | None,
        seeds: Array,
        uniforms: Array,
        patience: int,
    ) -> int: ...
    def try_block(self, block: Rows, start: int) -> None: ...

class Module(Protocol):
    SEEDING_STRETCH: int
    def crispness(self, block: Array) -> tuple[float, float] | None: ...
    def memberships(self, centres: Centres, block: Array, m: float, out: Array) -> bool: ...
    def fuzzy_step(
        self, centres: Centres, block: Array, row_weights: Array | None, m: float, sums: Array
    ) -> tuple[float, float]: ...
    Centres: type[Centres]
    Assignment: type[Assignment]
    Seeding: type[Seeding]
