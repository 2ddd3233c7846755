"""Random rows from a mixture."""

from __future__ import annotations

import numpy as np

from gmmcore._threads import Threads
from gmmcore._types import Array
from gmmcore.mixture.parameters import Parameters


def draw(
    parameters: Parameters, n: int, rng: np.random.RandomState, threads: Threads
) -> tuple[Array, Array]:
    """n rows, grouped by component with the background last, and their labels."""
    k, d = parameters.means.shape
    counts = rng.multinomial(n, parameters.all_weights / parameters.all_weights.sum())
    labels = np.repeat(np.append(np.arange(k), -1)[: len(counts)], counts)
    X = np.empty((n, d))
    seed = int(rng.randint(2**31))
    for c, end in enumerate(np.cumsum(counts[:k])):
        noise = np.random.default_rng([seed, c]).standard_normal((counts[c], d))
        coloured = parameters.family.colour(noise, parameters.covariances, c)
        X[end - counts[c] : end] = parameters.means[c] + coloured
    if parameters.noise is not None:
        low, high = parameters.noise.box
        X[n - counts[k] :] = rng.uniform(low, high, (counts[k], d))
    return X, labels
