"""Users' data, checked once and handed to the kernels block by block."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gmmcore._types import Data
from gmmcore.data.chunked import FRESH, Batches, Sliced
from gmmcore.data.rows import Rows, Source, in_memory
from gmmcore.data.validation import as_rows, is_dask, is_stored, refuse_empty

__all__ = ["Rows", "Source", "all_rows", "as_source", "in_memory"]


def as_source(X: Data, sample_weight: Data = None) -> Source:
    """The one place that tells the kinds of data apart."""
    if not isinstance(X, np.ndarray):
        if isinstance(X, Source):
            return X
        if is_dask(X):
            from gmmcore.data.distributed import Distributed

            return Distributed(X, sample_weight)
        if isinstance(X, Iterator):
            raise TypeError(f"X is a one-shot iterator, but it must be read many times. {FRESH}")
        if callable(X):
            return Batches(X, sample_weight)
        if is_stored(X) and len(X.shape) > 1:
            return Sliced(X, sample_weight)
    rows = as_rows(X, sample_weight)
    refuse_empty(rows.X.shape)
    return rows


def all_rows(who: str, X: Data, sample_weight: Data = None) -> Rows:
    """X for an algorithm that cannot work a chunk at a time."""
    source = as_source(X, sample_weight)
    if not isinstance(source, Rows):
        raise TypeError(
            f"{who} needs all rows in memory, not batches or a Dask, HDF5 or Zarr array. Load the "
            "data, or a sample of it, into a NumPy array."
        )
    return source
