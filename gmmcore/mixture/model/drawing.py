"""Random rows from a mixture."""

from __future__ import annotations

import numpy as np

from gmmcore._blocks import block_size
from gmmcore._kernels import load_cholesky
from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.mixture.model.mixture import Mixture

NORMAL_WORK = 30  # the multiply-adds that take as long as drawing a normal value
SLAB_WIDTH = 24  # the kernel draws this many rows at once, or a divisor of it


def draw(
    mixture: Mixture, n: int, rng: np.random.RandomState, threads: Threads
) -> tuple[Array, Array]:
    """n rows, grouped by component with the background last, and their labels."""
    k, d = mixture.means.shape
    counts = rng.multinomial(n, mixture.all_weights / mixture.all_weights.sum())
    labels = np.repeat(np.append(np.arange(k), -1)[: len(counts)], counts)
    X, key = np.empty((n, d)), int(rng.randint(2**64, dtype=np.uint64))
    factors = mixture.layout.lines(mixture.precisions_cholesky)

    def fill(place: slice) -> None:
        load_cholesky().draw(X[place], labels[place], mixture.means, factors, key, place.start)

    n_gaussian = int(counts[:k].sum())
    size = block_size(n_gaussian, NORMAL_WORK * d + factors.shape[1] / 2, SLAB_WIDTH)
    threads.in_blocks(fill, n_gaussian, size)
    if mixture.noise is not None:
        X[n_gaussian:] = mixture.noise.draw(counts[k], rng)
    return X, labels
