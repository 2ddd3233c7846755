"""The first pass of a fit, which checks every value and measures the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gmmcore._kernels import load_extent
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.data.rows import LARGEST, STRIP_ROWS, Rows, Source
from gmmcore.data.validation import require_weight


@dataclass(frozen=True)
class Survey:
    """The count, total weight and column ranges of the rows whose weight is positive."""

    n: int
    length: int  # of the data, rows of weight zero included
    weight: float
    low: Array
    high: Array
    complete: bool  # whether no value is missing

    def __add__(self, other: Survey) -> Survey:
        return Survey(
            self.n + other.n,
            self.length + other.length,
            self.weight + other.weight,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.complete and other.complete,
        )

    @property
    def origin(self) -> Array:
        """The point of the ranges that is nearest zero. Subtracting it costs no value accuracy."""
        return np.clip(0.0, self.low, self.high)

    def require_rows(self, name: str, k: int) -> None:
        if self.n < k:
            raise ValueError(
                f"Expected n_samples >= {name} but got {name} = {k}, n_samples = {self.n} (rows "
                f"of weight zero do not count). Lower {name}."
            )


def _survey_rows(rows: Rows, threads: Threads) -> Survey:
    def survey_block(block: Rows, _: slice) -> Survey:
        low, high = np.empty((2, block.n_features))
        finite = load_extent(block.precision).extent(block.X, block.weights, low, high)
        if not (finite or block.gaps) or low.min() < -LARGEST or high.max() > LARGEST:
            block.refuse_values()
        n = len(block) if block.weights is None else int(np.count_nonzero(block.weights))
        return Survey(n, len(block), block.weight, low, high, finite)

    return rows.blocks(survey_block, 8 * rows.n_features, threads, STRIP_ROWS)


def survey(source: Source, threads: Threads, gaps: bool = False, whole: bool = True) -> Survey:
    """With `gaps`, NaN is allowed. Unless the source is the `whole` data, any range will do."""
    source.locate()
    result = (source.with_gaps() if gaps else source).total(_survey_rows, threads)
    require_weight(result.weight)
    for index, width in enumerate((result.high - result.low).tolist() if whole else []):
        if width < 0:
            raise ValueError(f"Nothing is observed in {source.column(index)} of X. Drop it.")
        if 0 < width < 1 / LARGEST:
            raise ValueError(
                f"The values in {source.column(index)} of X span only {width:.3g}, which is too "
                "small: their squares underflow. Rescale the column."
            )
    return result
