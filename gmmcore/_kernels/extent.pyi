from typing import Protocol

from gmmcore._types import Array

class Module(Protocol):
    def extent(self, block: Array, row_weights: Array | None, low: Array, high: Array) -> bool: ...
