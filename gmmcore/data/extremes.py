"""The rows with the lowest scores, from any source."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.data.rows import Rows, Source
from gmmcore.data.sampling import join

Score = Callable[[Rows, Threads], Array]


@dataclass(frozen=True)
class _Lowest:
    scores: Array
    rows: Rows
    count: int

    def cut(self) -> _Lowest:
        kept = self.scores.argsort(kind="stable")[: self.count]
        return _Lowest(self.scores[kept], self.rows.take(kept), self.count)

    def __add__(self, other: _Lowest) -> _Lowest:
        if not len(other.scores):
            return self
        scores, rows = np.append(self.scores, other.scores), join([self.rows, other.rows])
        return _Lowest(scores, rows, self.count).cut()


def _in_rows(rows: Rows, threads: Threads, score: Score, count: int, below: float) -> _Lowest:
    def in_block(block: Rows, _: slice) -> _Lowest:
        scores = score(block, SERIAL)
        marked = np.flatnonzero(scores < below)
        if block.weights is not None:
            marked = marked[block.weights[marked] > 0]
        if len(marked) > count:
            marked = np.sort(marked[scores[marked].argpartition(count)[:count]])
        return _Lowest(scores[marked], block.take(marked), count).cut()

    return rows.blocks(in_block, 30 * rows.n_features, threads)


def lowest_rows(
    source: Source, score: Score, count: int, threads: Threads, below: float = math.inf
) -> Rows:
    """Up to `count` rows of positive weight that score under `below`, lowest first."""
    return source.total(partial(_in_rows, score=score, count=count, below=below), threads).rows
