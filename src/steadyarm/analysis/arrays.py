"""Grouping and summing for arrays with an element for each row of a log."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from steadyarm.core.compiled import Floats, FloatTable

type Array = NDArray[Any]

#: The temporary arrays of this many rows fit in the processor's cache.
CHUNK_ROWS = 2**15


def split_rows(row_count: int) -> Iterator[slice]:
    starts = range(0, row_count, CHUNK_ROWS)
    return (slice(start, min(start + CHUNK_ROWS, row_count)) for start in starts)


def convert_column(column: pl.Series, dtype: DTypeLike | None = None) -> Array:
    """`column.to_numpy()`, with one copy that NumPy allocates, which is several times faster."""
    chunks = [chunk.to_numpy() for chunk in column.get_chunks()]
    return np.concatenate(chunks, dtype=dtype, casting="unsafe")


def sum_by(indices: Array, size: int, values: Array | None = None) -> Floats:
    """`np.bincount`, without its conversion of all `indices` and `values` to 64 bits."""
    sums = np.zeros(size)
    for rows in split_rows(len(indices)):
        np.add.at(sums, indices[rows], 1.0 if values is None else values[rows].astype(float))
    return sums


def sum_cells(cells: Array, shape: tuple[int, int], values: Array | None = None) -> FloatTable:
    return sum_by(cells, shape[0] * shape[1], values).reshape(shape)


def divide(numerators: Array | float, denominators: Array | float) -> Floats:
    """0 where the denominator is 0."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))


def index_largest(sizes: Array, max_count: int) -> Array:
    """Each element's rank from the largest, or `max_count` if that is lower."""
    ranks = np.full(len(sizes), max_count, np.int32)
    largest = np.argsort(-sizes, kind="stable")[:max_count]
    ranks[largest] = np.arange(len(largest))
    return ranks


def find_first_rows(hashes: Array) -> Array:
    """For each of the 64-bit `hashes`, the index of its first occurrence.

    With a million distinct values, one vectorized sort is several times faster than a hash table.
    """
    count = len(hashes)
    index_bits = count.bit_length()
    keys = hashes >> index_bits
    keys <<= index_bits
    keys |= np.arange(count, dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.int32) & (2**index_bits - 1)
    keys >>= index_bits
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    firsts = np.empty(count, np.int32)
    firsts[order] = np.repeat(order[starts], np.diff(starts, append=count))
    # A few hashes differ only in the bits that the index has replaced.
    rows = np.flatnonzero(hashes[firsts] != hashes)
    _, indices, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
    firsts[rows] = rows[indices][inverse]
    return firsts
