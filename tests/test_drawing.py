"""The distribution of `sample`'s rows, and the generator behind them."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gmmcore._kernels import load_cholesky
from gmmcore._threads import SERIAL, Threads
from gmmcore.mixture.components.families import FAMILIES
from gmmcore.mixture.components.uniform import Uniform
from gmmcore.mixture.model.drawing import draw
from gmmcore.mixture.model.mixture import Mixture

pytestmark = pytest.mark.usefixtures("target")


def normals(n, key=0, stream=0):
    out = np.empty(n)
    load_cholesky().normals(out, key, stream)
    return out


def threefry(key, a, b):
    keys, whole = [key, 0, key ^ 0x1BD11BDAA9FC1A22], 2**64
    a = (a + key) % whole
    for done, bits in enumerate(((16, 42, 12, 31, 16, 32, 24, 21) * 3)[:20], 1):
        a = (a + b) % whole
        b = (b << bits | b >> 64 - bits) % whole ^ a
        if done % 4 == 0:
            group = done // 4
            a, b = (a + keys[group % 3]) % whole, (b + keys[(group + 1) % 3] + group) % whole
    return a, b


@pytest.mark.parametrize(("key", "stream"), [(0, 0), (2**64 - 5, 2**40)])
def test_values_are_box_and_muller_of_threefry(key, stream):
    assert threefry(0, 0, 0) == (0xC2B6E3A8C2C69865, 0x6F81ED42F350084D)  # Random123's own answer
    bits = np.array([threefry(key, pair, stream) for pair in range(5 * 64)], np.uint64)
    u, v = (1 - (bits >> np.uint64(12)) / 2**52).T.reshape(2, 5, 64)
    pairs = np.sqrt(-2 * np.log(u)) * np.exp(2j * np.pi * (v - 0.5))
    wanted = np.hstack([pairs.real, pairs.imag]).ravel()
    for n in 1, 127, 128, 129, 640:
        assert_allclose(normals(n, key, stream), wanted[:n], rtol=0, atol=1e-13)


def test_values_are_standard_normal():
    values = normals(2_000_000)
    n = len(values)
    assert stats.kstest(values[: n // 8], "norm").pvalue > 0.001
    power = np.ones(n)
    for mean, variance in [(0, 1), (1, 2), (0, 15), (3, 96)]:
        power *= values
        assert abs(power.mean() - mean) < 4 * np.sqrt(variance / n)
    for edge in (2, 3, 4):
        expected = n * stats.norm.sf(edge)
        for count in (values > edge).sum(), (values < -edge).sum():
            assert abs(count - expected) < 4 * np.sqrt(expected)


@pytest.mark.parametrize("power", [1, 2])
def test_lanes_batches_streams_and_keys_are_independent(power):
    n = 2000
    sources = [(256, 0, 0), (128, 0, 1), (128, 1, 0)]
    lines = np.hstack([normals(size * n, *source).reshape(n, -1) for size, *source in sources])
    found = np.corrcoef(lines.T**power)[np.triu_indices(lines.shape[1], 1)] * np.sqrt(n)
    assert abs(found).max() < 5.5
    assert found.std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("d", [1, 2, 7, 8, 25, 70])
def test_each_row_is_coloured_by_its_component(d, family):
    weights, means, covariances = oracles.random_mixture(5, d, family)
    mixture = Mixture.of(FAMILIES[family], weights, means, covariances)
    white = Mixture.of(FAMILIES["spherical"], weights, 0 * means, np.ones(5))
    (X, labels), (Z, _) = (draw(m, 150, np.random.RandomState(0), SERIAL) for m in (mixture, white))
    roots = np.linalg.cholesky(oracles.dense(covariances, family, 5, d))
    assert_allclose(X, means[labels] + np.einsum("nij,nj->ni", roots[labels], Z), atol=1e-12)


def test_blocks_neither_repeat_nor_depend_on_threads():
    mixture = Mixture.of(FAMILIES["diag"], np.ones(2) / 2, np.zeros((2, 8)), np.ones((2, 8)))
    with Threads(3) as threads:
        one, many = (draw(mixture, 100_000, np.random.RandomState(0), t) for t in (SERIAL, threads))
    assert_array_equal(one[0], many[0])
    assert_array_equal(one[1], many[1])
    assert len(np.unique(one[0][:, 0])) == 100_000


@pytest.mark.parametrize("share", [1e-9, 0.5, 1 - 1e-9])
def test_the_background_comes_last(share):
    mixture = Mixture.of(FAMILIES["diag"], np.array([0.5, 0, 0.5]), *np.ones((2, 3, 2)))
    noisy = mixture.with_noise(Uniform(share, np.array([[50.0, 50], [60, 60]])))
    X, labels = draw(noisy, 200, np.random.RandomState(0), SERIAL)
    assert_array_equal(labels == -1, np.sort(X[:, 0] >= 50))
    assert (labels == -1).mean() == pytest.approx(share, abs=0.1)
    assert 1 not in labels
