"""How far each column falls into separate humps, whatever its units.

The columns come sorted, as rows, and `steps` are those in which they are recorded.
"""

from __future__ import annotations

import numpy as np

from gmmcore._types import Array

BINS, BIN_SIZE = 32, 12
MOST_STRETCH = 30.0


def stretches(ordered: Array, steps: Array) -> Array:
    """Roughly, each column's spread over the spread within its humps; 1 if it has a single one."""
    ordered = ordered - ordered[:, ordered.shape[1] // 2, None]
    found = np.maximum(_by_valleys(ordered, steps), _by_widest_gap(ordered, steps))
    return found.clip(1, MOST_STRETCH)


def _by_valleys(ordered: Array, steps: Array) -> Array:
    """The range, over what is left of it once the valleys between large humps close.

    With one hump, the widths of equally full bins fall and then rise. A valley is a bin that is
    wider than that allows, and than most bins are.
    """
    d, n = ordered.shape
    bins = min(BINS, n // BIN_SIZE)
    if bins < 5:
        return np.ones(d)
    some = ordered[:, np.linspace(0, n - 1, bins * BIN_SIZE).round().astype(np.intp)]
    some += steps[:, None] * (np.arange(some.shape[1]) * 0.618034 % 1)  # spreads ties evenly
    widths = np.diff(np.sort(some)[:, BIN_SIZE // 2 :: BIN_SIZE])
    falling = np.minimum.accumulate(widths, axis=1)
    rising = np.minimum.accumulate(widths[:, ::-1], axis=1)[:, ::-1]
    usual = np.sort(widths)[:, int(0.75 * (bins - 1)), None]
    closed = np.minimum(widths, np.maximum(np.maximum(falling, rising), usual)).sum(axis=1)
    return widths.sum(axis=1) / np.where(closed > 0, closed, np.inf)


def _by_widest_gap(ordered: Array, steps: Array) -> Array:
    """The deviation, over that on either side of a clear gap. It sees small humps and few rows."""
    d, n = ordered.shape
    least = max(3, n // 200)  # rows on each side
    if n < 2 * least:
        return np.ones(d)
    gaps = np.diff(ordered[:, least - 1 : n - least + 1])
    counts = least + gaps.argmax(axis=1)
    below = ordered.cumsum(axis=1)[np.arange(d), counts - 1] - counts * ordered.mean(axis=1)
    total = ordered.var(axis=1)
    within = total - np.square(below) / (counts * (n - counts))
    within = np.maximum(within, np.maximum(np.square(steps), total / MOST_STRETCH**2) + 1e-300)
    clear = gaps.max(axis=1) - steps > 1.25 * np.sqrt(within)
    return np.where(clear, np.sqrt(total / within), 1)
