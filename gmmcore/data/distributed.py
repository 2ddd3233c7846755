"""Dask arrays and frames. Tasks run where the chunks are, and only their results travel."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array, Data
from gmmcore.data.rows import Rows, Source
from gmmcore.data.validation import as_rows, check_columns, refuse_empty, refuse_weight_count

T = TypeVar("T")

FAN_IN = 16
UNKNOWN_START = 2**40  # times its number, stands in for the place of a chunk


class Distributed(Source):
    def __init__(self, X: Data, weights: Data) -> None:
        if hasattr(X, "columns"):
            self.example = as_rows(X._meta)
            self.parts = [[part] for part in X.to_delayed()]
            self.lengths: list[Any] = [math.nan] * X.npartitions
        else:
            if X.ndim == 2 and math.isnan(X.shape[1]):
                raise ValueError("The width of X is unknown. Call X.compute_chunk_sizes() first.")
            self.example = as_rows(np.empty((0, *X.shape[1:]), X.dtype))
            self.parts = X.to_delayed().tolist()
            self.lengths = list(X.chunks[0])
        self.n_features, self.names = self.example.n_features, self.example.names
        refuse_empty((sum(self.lengths), self.n_features))
        self.weights = self._split(weights)

    def locate(self) -> None:
        if math.isnan(sum(self.lengths)):
            self.lengths = list(dask.compute(*(dask.delayed(len)(row[0]) for row in self.parts)))
            refuse_empty((sum(self.lengths), self.n_features))

    def _split(self, weights: Data) -> list[Any]:
        """The weights of each chunk."""
        if weights is None or np.isscalar(weights):
            return [weights] * len(self.parts)
        if dask.is_dask_collection(weights) and hasattr(weights, "to_dask_array"):
            weights = weights.to_dask_array()
        weights = dask.array.asarray(weights)
        if weights.ndim != 1:
            raise ValueError("sample_weight must have one dimension: one weight for each row.")
        if not np.array_equal(weights.chunks[0], self.lengths, equal_nan=True):
            self.locate()
            if math.isnan(weights.shape[0]):
                weights = weights.copy().compute_chunk_sizes()
            if weights.shape[0] != sum(self.lengths):
                refuse_weight_count(weights.shape, sum(self.lengths))
            weights = weights.rechunk((tuple(self.lengths),))
        return weights.to_delayed().tolist()

    def _submit(self, task: Callable[[Rows, Threads], Any], threads: Threads, empty: Any) -> Any:
        """A delayed result for each chunk. Dask's threads do the work, unless told otherwise."""
        run = dask.delayed(_OnChunk(task, threads.requested or 1, self.example, empty), pure=False)
        starts = np.cumsum([0, *self.lengths])[:-1]
        numbers = [None] * len(starts) if np.isfinite(starts).all() else range(len(starts))
        return [
            run(parts, weights, int(start) if number is None else number * UNKNOWN_START, number)
            for parts, weights, start, number in zip(
                self.parts, self.weights, starts, numbers, strict=True
            )
        ]

    def total(self, task: Callable[[Rows, Threads], T], threads: Threads) -> T:
        level = self._submit(task, threads, None)
        while len(level) > FAN_IN:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(_add, pure=False)(*group) for group in groups]
        result = _add(*dask.compute(*level, optimize_graph=False))
        refuse_empty((result is not None, self.n_features))
        return result

    def per_row(self, task: Callable[[Rows, Threads], Array], threads: Threads) -> Any:
        empty = task(self.example, SERIAL)
        pieces = [
            dask.array.from_delayed(piece, (length, *empty.shape[1:]), meta=empty)
            for piece, length in zip(self._submit(task, threads, empty), self.lengths, strict=True)
        ]
        return dask.array.concatenate(pieces, allow_unknown_chunksizes=True)


class _OnChunk:
    """A task, wrapped so that Dask sends it as it is."""

    def __init__(
        self, task: Callable[[Rows, Threads], Any], n_threads: int, example: Rows, empty: Any
    ) -> None:
        self.task, self.n_threads, self.example, self.empty = task, n_threads, example, empty
        self.__name__ = "gmmcore"

    def __call__(self, parts: list[Data], weights: Data, start: int, number: int | None) -> Any:
        if len(parts[0]) == 0:
            return self.empty
        rows = as_rows(parts[0] if len(parts) == 1 else np.hstack(parts), weights, start)
        check_columns(rows, "the Dask collection", self.example.n_features, self.example.names)
        rows.chunk = None if number is None else (number, start)
        with Threads(self.n_threads) as threads:
            return self.task(rows, threads)


def _add(*results: Any) -> Any:
    """The sum, in order, of the results of the chunks that had rows."""
    present = [result for result in results if result is not None]
    return functools.reduce(operator.add, present) if present else None
