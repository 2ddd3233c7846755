from typing import Protocol

from gmmcore._types import Array

class Centres:
    def __init__(self, centres: Array) -> None: ...
    def assign(
        self,
        block: Array,
        row_weights: Array | None,
        labels_out: Array,
        distances_out: Array,
        sums: Array | None,
    ) -> None: ...
    def try_each(
        self,
        block: Array,
        row_weights: Array | None,
        nearest: Array,
        lowered: Array,
        potentials: Array,
    ) -> None: ...

class Module(Protocol):
    Centres: type[Centres]
