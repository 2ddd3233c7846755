from typing import Protocol, Self

from gmmcore._types import Array

class Densities:
    def __init__(
        self,
        form: int,
        weights: Array | None,
        in_logs: bool,
        means: Array,
        factors: Array,
        box: Array | None = None,
        gaps: bool = False,
    ) -> None: ...

class Moments:
    log_likelihood: float
    entropy: float
    background: float
    def __init__(self, form: int, centres: Array) -> None: ...
    def add_expected(
        self, rows: Array, row_weights: Array | None, model: Densities, entropy: bool
    ) -> bool: ...
    def add_given(self, rows: Array, row_weights: Array | None, memberships: Array) -> None: ...
    def __iadd__(self, other: Moments) -> Self: ...
    def about_means(
        self, floor: Array, limit: float
    ) -> tuple[Array, Array, Array, Array | None]: ...

class Module(Protocol):
    def totals(
        self, model: Densities, rows: Array, row_weights: Array | None
    ) -> tuple[float, float] | None: ...
    def scores(self, model: Densities, rows: Array, out: Array) -> bool: ...
    def labels(self, model: Densities, rows: Array, out: Array) -> bool: ...
    def probabilities(self, model: Densities, rows: Array, out: Array) -> bool: ...
    def distances(self, model: Densities, rows: Array, out: Array) -> bool: ...
    def impute(
        self, model: Densities, rows: Array, out: Array, covariances: Array | None = None
    ) -> bool: ...
    Densities: type[Densities]
    Moments: type[Moments]
