"""Random rows from a mixture."""

from __future__ import annotations

import numpy as np

from gmmcore._kernels import load_cholesky
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.mixture.model.mixture import Mixture

BLOCK_VALUES = 2**16


def draw(
    mixture: Mixture, n: int, rng: np.random.RandomState, threads: Threads
) -> tuple[Array, Array]:
    """n rows, grouped by component with the background last, and their labels."""
    k, d = mixture.means.shape
    counts = rng.multinomial(n, mixture.all_weights / mixture.all_weights.sum())
    labels = np.repeat(np.append(np.arange(k), -1)[: len(counts)], counts)
    X = np.empty((n, d))
    seed = int(rng.randint(2**31))
    factors, size = mixture.layout.lines(mixture.precisions_cholesky), 1 + BLOCK_VALUES // d
    ends = np.cumsum(counts).tolist()
    blocks = [
        (c, X[first : min(first + size, ends[c])])
        for c in range(k)
        for first in range(ends[c] - counts[c], ends[c], size)
    ]
    n_streams = max(1, min(len(blocks), X.size // BLOCK_VALUES))

    def fill(stream: int) -> None:
        generator = np.random.Generator(np.random.SFC64([seed, stream]))
        for c, block in blocks[stream::n_streams]:
            generator.standard_normal(out=block)
            load_cholesky().colour(block, mixture.means[c], factors[c % len(factors)])

    threads.total(fill, n_streams)
    if mixture.noise is not None:
        X[n - counts[k] :] = mixture.noise.draw(counts[k], rng)
    return X, labels
