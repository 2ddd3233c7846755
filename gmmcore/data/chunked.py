"""Data that is read a chunk at a time: HDF5 and Zarr arrays, and batches."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any, TypeVar

import numpy as np

from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.data.rows import Rows, Source
from gmmcore.data.validation import as_rows, check_columns, refuse_empty, refuse_weight_count

T = TypeVar("T")

SLAB_BYTES = 2**24
FRESH = "Pass a function that returns a fresh iterator each time, such as `lambda: read_batches()`."


class Chunked(Source):
    @abstractmethod
    def chunks(self) -> Iterator[Rows]:
        """One pass over the chunks, of which there is at least one and none is empty."""

    def total(self, task: Callable[[Rows, Threads], T], threads: Threads) -> T:
        results: Iterator[Any] = (task(rows, threads) for rows in self.chunks())
        total = next(results)
        for result in results:
            total += result
        return total

    def per_row(self, task: Callable[[Rows, Threads], Array], threads: Threads) -> Array:
        return np.concatenate([task(rows, threads) for rows in self.chunks()])


class Sliced(Chunked):
    """An array on disk that gives a NumPy array for a slice of its rows."""

    def __init__(self, X: Data, weights: Data) -> None:
        self.X, self.weights, self.names = X, weights, None
        self.n_features = as_rows(X[:1]).n_features
        self.length: int = X.shape[0]
        refuse_empty(X.shape)
        if np.ndim(weights) and np.shape(weights)[0] != self.length:
            refuse_weight_count(np.shape(weights), self.length)
        stored = X.chunks[0] if X.chunks and isinstance(X.chunks[0], int) else 1
        wanted = SLAB_BYTES // (self.n_features * X.dtype.itemsize)
        self.size = max(wanted // stored, 1) * stored  # so that no stored chunk is decoded twice

    def chunks(self) -> Iterator[Rows]:
        for start in range(0, self.length, self.size):
            place = slice(start, start + self.size)
            weights = self.weights[place] if np.ndim(self.weights) else self.weights
            yield as_rows(self.X[place], weights, start)


class Batches(Chunked):
    """A function that returns a fresh iterator of arrays or frames.

    The weights are an array over all rows, or a function that yields them batch by batch.
    """

    def __init__(self, read: Callable[[], Iterable[Data]], weights: Data) -> None:
        self.read = read
        self.weights: Any = weights if weights is None or callable(weights) else np.asarray(weights)
        self.rows_seen: int | None = None
        rest = self._read()
        first = next(rest, None)
        if first is None:
            raise ValueError(f"X is empty: its batches hold no rows. {FRESH}")
        refuse_empty(first.X.shape)
        self.n_features, self.names = first.n_features, first.names
        self.begun: Iterator[Rows] | None = chain([first], rest)

    def _read(self) -> Iterator[Rows]:
        batches, start = self.read(), 0
        end: Any = object()
        if hasattr(batches, "shape") or not isinstance(batches, Iterable):
            raise TypeError(f"X returned {type(batches).__name__}, not batches. {FRESH}")
        separate = callable(self.weights)
        for batch, weights in zip_longest(
            batches, self.weights() if separate else (), fillvalue=end
        ):
            if batch is end or (separate and weights is end):
                raise ValueError("X and sample_weight yield different numbers of batches.")
            if not hasattr(batch, "__len__") or len(batch):
                if not separate:
                    sliced = np.ndim(self.weights)
                    weights = self.weights[start : start + len(batch)] if sliced else self.weights
                yield (rows := as_rows(batch, weights, start))
                start += len(rows)
        if not separate and np.ndim(self.weights) and len(self.weights) != start:
            refuse_weight_count(self.weights.shape, start)
        if self.rows_seen not in (None, start):
            raise ValueError(
                f"X gave {self.rows_seen:,} rows in one pass and {start:,} in the next. {FRESH}"
            )
        self.rows_seen = start

    def chunks(self) -> Iterator[Rows]:
        batches, self.begun = self.begun or self._read(), None
        for rows in batches:
            check_columns(rows, "the first batch", self.n_features, self.names)
            self.names = rows.names if self.names is None else self.names
            yield rows
