"""Greedy k-means++ against a naive one, however the rows are cut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gmmcore._threads import Threads
from gmmcore.cluster import seeding
from gmmcore.data import Rows


def naive_seeds(X, weights, k, trials, rng):
    def draw(masses, count):
        return masses.cumsum().searchsorted(rng.random(count) * masses.sum(), "right")

    seeds, nearest = [], np.full(len(X), np.inf)
    for _ in range(k):
        tried = draw(weights * nearest, trials) if seeds else draw(weights, 1)
        table = np.minimum(nearest, ((X - X[tried, None]) ** 2).sum(axis=2))
        best = (table @ weights).argmin()
        seeds.append(tried[best])
        nearest = table[best]
    return seeds


@pytest.mark.parametrize("size", [7, 300, 480, 960, 4800])
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_any_blocks_give_the_naive_seeds(monkeypatch, size, n_threads, dtype, generator):
    monkeypatch.setattr(seeding, "block_size", lambda *_: size)
    rng = np.random.default_rng(0)
    X, weights = rng.integers(-20, 20, (1500, 3)), rng.integers(0, 3, 1500)
    rows = Rows(X.astype(dtype), weights)
    with Threads(n_threads) as threads:
        seeds = seeding.greedy_seeds(rows, 9, generator(1), threads, rows.precision, 4)
    assert_array_equal(seeds, naive_seeds(X, weights, 9, 4, generator(1)))


def test_seeds_are_different_rows_when_few_values_are():
    X = np.repeat([[0.0], [1.0]], 3, axis=0)
    seeds = seeding.greedy_seeds(Rows(X), 5, np.random.default_rng(0), Threads(1))
    assert len(set(seeds)) == 5
    assert set(X[seeds[:2], 0]) == {0, 1}
