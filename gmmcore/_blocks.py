"""How a job is cut into blocks: by its shape alone, so that the thread count changes no result."""

from __future__ import annotations

import math

# Work is counted in multiply-adds.
LEAST_WORK, MOST_WORK = 4e6, 1e9  # worth handing to a thread; soon over after Ctrl-C
ENOUGH_BLOCKS = 64


def block_size(n: int, work_each: float, multiple: int = 1, most: float = math.inf) -> int:
    """How many of n items a block takes: about `most` at most, and a `multiple` of so many.

    Only where one multiple would hold up Ctrl-C is a block smaller than that.
    """
    if multiple * work_each > 16 * MOST_WORK:
        return max(1, int(16 * MOST_WORK / work_each))
    largest = min(MOST_WORK / work_each, most)
    size = min(max(LEAST_WORK / work_each, n / ENOUGH_BLOCKS, 2 * multiple), largest)
    count = max(1, int(n / max(size, multiple)))
    if count < ENOUGH_BLOCKS and size < largest / 2:
        count = 1 << count.bit_length() - 1  # few blocks should share out evenly
    size = max(1, -(-n // count))
    return size + -size % multiple
