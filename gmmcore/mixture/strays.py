"""The rows that a mixture explains worst."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from gmmcore._threads import SERIAL, Threads
from gmmcore._types import Array
from gmmcore.data import Rows, Source
from gmmcore.data.sampling import join
from gmmcore.mixture import scoring
from gmmcore.mixture.parameters import Parameters

MOST_STRAYS = 2048


@dataclass(frozen=True)
class _Strays:
    scores: Array
    rows: Rows

    def worst(self) -> _Strays:
        if len(self.scores) <= MOST_STRAYS:
            return self
        kept = self.scores.argsort(kind="stable")[:MOST_STRAYS]
        return _Strays(self.scores[kept], self.rows.take(kept))

    def __add__(self, other: _Strays) -> _Strays:
        if not len(other.scores):
            return self
        return _Strays(np.append(self.scores, other.scores), join([self.rows, other.rows])).worst()


def _in_rows(rows: Rows, threads: Threads, parameters: Parameters, below: float) -> _Strays:
    def in_block(block: Rows, _: slice) -> _Strays:
        scores = scoring.log_densities(block, SERIAL, parameters)
        marked = np.flatnonzero(scores < below)
        if block.weights is not None:
            marked = marked[block.weights[marked] > 0]
        return _Strays(scores[marked], block.take(marked)).worst()

    return rows.blocks(in_block, parameters.row_work / 4, threads)


def find_strays(source: Source, parameters: Parameters, below: float, threads: Threads) -> Rows:
    """The least likely rows among those whose log-density is under `below`."""
    return source.total(partial(_in_rows, parameters=parameters, below=below), threads).rows
