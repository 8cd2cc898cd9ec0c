"""Operations on contiguous float arrays that compile to vector instructions, also in checked code.

Each covers the length of the shorter array, and rounds as it does in plain Python.
"""

import numpy as np

from steadyarm.core.compiled import Floats, FloatTable, primitive

#: The numbers in one vector, and in the shortest vector that is used.
BLOCK_SIZE, HALF_BLOCK_SIZE = 8, 4
#: `compute_dot` keeps this many partial sums for arrays of at least `LONG_COUNT` numbers.
LONG_BLOCK_SIZE, LONG_COUNT = 32, 128


@primitive
def compute_dot(left: Floats, right: Floats) -> float:
    count = min(len(left), len(right))
    size = 1 if count < BLOCK_SIZE else BLOCK_SIZE if count < LONG_COUNT else LONG_BLOCK_SIZE
    products, end = left[:count] * right[:count], count - count % size
    if size == 1:
        return float(products.cumsum()[-1]) if count else 0.0
    block = products[:end].reshape(-1, size).sum(axis=0)
    # The last block ends with the arrays, and omits the products that it shares with the previous.
    block[size - (count - end) :] += products[end:]
    sums = block.tolist()
    while half := len(sums) // 2:
        sums = [first + second for first, second in zip(sums[:half], sums[half:], strict=True)]
    return float(sums[0])


@primitive
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    """Add `factor` times `source` to `target`. They must not overlap."""
    count = min(len(target), len(source))
    target[:count] += factor * source[:count]


@primitive
def combine_rows(target: Floats, weights: Floats, table: FloatTable) -> None:
    """Set the whole half blocks of `target` to the sum of the rows of `table` times `weights`."""
    count, width = min(len(weights), len(table)), min(len(target), table.shape[1])
    width -= width % HALF_BLOCK_SIZE
    np.sum(weights[:count, None] * table[:count, :width], axis=0, out=target[:width])


@primitive
def prefetch(values: Floats) -> None:
    """Start to load the beginning of `values` into the cache."""
