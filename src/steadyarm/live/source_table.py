"""Statistics for each visitor, account or address, in a hash table of bounded size."""

import math
from typing import ClassVar

import numpy as np

from steadyarm.core.compiled import (
    Bytes,
    Compiled,
    Ints,
    ShortFloats,
    ShortFloatTable,
    ShortInts,
    noinline,
)
from steadyarm.core.errors import InputError
from steadyarm.core.schema import stored, transient
from steadyarm.inference.source_model import GROUP_COUNT
from steadyarm.jit.state import Arrays, pop_array
from steadyarm.live.decisions import REVOKED_LEVEL

# Eviction takes the least recently seen of this many consecutive sources.
_EVICTION_CANDIDATES = 8
# The Bloom filter of evicted keys has this many bytes per source of the limit, or the minimum.
_FILTER_BYTES, _MIN_FILTER_BYTES = 8, 4096
_FILTER_HASHES = 4


class SourceTable(Compiled):
    """A source has an index below `count`, which is reused once the source is evicted."""

    has_external_arrays = True
    #: Each column's dtype and row shape. The attribute names are the saved keys.
    columns: ClassVar[dict[str, tuple[str, tuple[int, ...]]]] = {
        "keys": ("int64", ()),
        "first_decisions": ("int64", ()),
        "last_decisions": ("int64", ()),
        "decision_counts": ("int64", ()),
        "levels": ("uint8", ()),
        "evidence": ("float32", ()),
        "rewarded_arms": ("int32", ()),
        "rows": ("float32", (2 * GROUP_COUNT,)),
    }

    limit: int = transient()
    count: int = transient(0)
    eviction_cursor: int = stored("eviction_cursor", 0, below="limit")
    keys: Ints = transient()
    #: The numbers of its first and its latest decision.
    first_decisions: Ints = transient()
    last_decisions: Ints = transient()
    decision_counts: Ints = transient()
    #: The level that its decisions are to have.
    levels: Bytes = transient()
    evidence: ShortFloats = transient()
    #: The arm of its latest reward above 0, or else of its first decision.
    rewarded_arms: ShortInts = transient()
    #: As `SourceModel` defines them.
    rows: ShortFloatTable = transient()
    #: The first index of each hash chain and the next one after each index, or −1.
    heads: ShortInts = transient()
    links: ShortInts = transient()
    #: Empty until the table is at its limit.
    evicted_filter: Bytes = transient()

    def __init__(self, limit: int) -> None:
        self.limit, self.evicted_filter = limit, np.zeros(0, np.uint8)
        for name, (dtype, shape) in self.columns.items():
            setattr(self, name, np.zeros((0, *shape), dtype))
        self.resize(1)

    def clear_index(self) -> None:
        """Call this after `count` has been reset to 0."""
        self.heads[:], self.evicted_filter[:] = -1, 0

    def needs_capacity(self) -> bool:
        return self.count == len(self.keys) < self.limit

    def find_index(self, key: int) -> int:
        """The source's index, or −1."""
        index = int(self.heads[key & (len(self.heads) - 1)])
        while index >= 0 and self.keys[index] != key:
            index = int(self.links[index])
        return index

    def count_decision(self, key: int, number: int, arm: int) -> int:
        """Return the source's index, after adding it if it is new."""
        index = self.find_index(key)
        if index < 0:
            index = self.count if self.count < self.limit else self._evict_source()
            self.count = max(self.count, index + 1)
            chain = key & (len(self.heads) - 1)
            self.links[index], self.heads[chain] = self.heads[chain], index
            self.keys[index], self.first_decisions[index] = key, number
            self.decision_counts[index], self.levels[index], self.evidence[index] = 0, 0, 0.0
            self.rewarded_arms[index] = arm
            for column in range(2 * GROUP_COUNT):
                self.rows[index, column] = 0.0
        self.last_decisions[index] = number
        self.decision_counts[index] += 1
        return index

    def get_owner(self, index: int, number: int) -> int:
        """`index` if it still holds the source of that decision, or else −1."""
        return index if index >= 0 and self.first_decisions[index] <= number else -1

    def mark_evicted(self, key: int) -> None:
        for attempt in range(_FILTER_HASHES):
            bit = self._get_filter_bit(key, attempt)
            self.evicted_filter[bit >> 3] |= 1 << (bit & 7)

    def may_have_evicted(self, key: int) -> bool:
        is_present = len(self.evicted_filter) > 0
        for attempt in range(_FILTER_HASHES if is_present else 0):
            bit = self._get_filter_bit(key, attempt)
            is_present &= (int(self.evicted_filter[bit >> 3]) >> (bit & 7)) & 1 == 1
        return is_present

    def _get_filter_bit(self, key: int, attempt: int) -> int:
        return ((key >> 31) + attempt * (key & 0x7FFFFFFF)) % (8 * len(self.evicted_filter))

    @noinline
    def _evict_source(self) -> int:
        oldest = self.eviction_cursor
        for offset in range(1, _EVICTION_CANDIDATES):
            index = (self.eviction_cursor + offset) % self.limit
            if self.last_decisions[index] < self.last_decisions[oldest]:
                oldest = index
        self.eviction_cursor = (oldest + 1) % self.limit
        key = int(self.keys[oldest])
        self.mark_evicted(key)
        chain = key & (len(self.heads) - 1)
        previous = self.heads[chain]
        if previous == oldest:
            self.heads[chain] = self.links[oldest]
            return oldest
        while self.links[previous] != oldest:
            previous = self.links[previous]
        self.links[previous] = self.links[oldest]
        return oldest

    def resize(self, capacity: int) -> None:
        """This runs as plain Python, as do the methods below."""
        capacity = min(capacity, self.limit)
        for name, (dtype, shape) in self.columns.items():
            column = np.zeros((capacity, *shape), dtype)
            column[: self.count] = getattr(self, name)[: self.count]
            setattr(self, name, column)
        if capacity == self.limit and not len(self.evicted_filter):
            self.evicted_filter = np.zeros(self._get_filter_size(), np.uint8)
        self.heads = np.full(2 << (capacity - 1).bit_length(), -1, np.int32)
        self.links = np.full(capacity, -1, np.int32)
        # Each pass puts one more source at the head of every chain.
        indices = np.arange(self.count, dtype=np.int32)
        while len(indices):
            chains = self.keys[indices] & (len(self.heads) - 1)
            self.links[indices] = self.heads[chains]
            self.heads[chains] = indices
            indices = indices[self.heads[chains] != indices]

    def export_arrays(self, prefix: str) -> Arrays:
        arrays = {prefix + name: getattr(self, name)[: self.count].copy() for name in self.columns}
        used_size = len(self.evicted_filter) * bool(self.evicted_filter.any())
        return arrays | {prefix + "evicted_filter": self.evicted_filter[:used_size].copy()}

    def import_arrays(self, arrays: Arrays, prefix: str, decision_end: int, arm_count: int) -> None:
        """Pop and validate the result of `export_arrays`."""
        limits: dict[str, tuple[float, float]] = {
            "keys": (1, math.inf),
            "first_decisions": (0, decision_end),
            "last_decisions": (0, decision_end),
            "decision_counts": (1, math.inf),
            "levels": (0, REVOKED_LEVEL),
            "evidence": (0, 1e30),
            "rewarded_arms": (0, arm_count - 1),
            "rows": (-1e18, 1e18),
        }
        count = None
        for name, (dtype, shape) in self.columns.items():
            column = pop_array(arrays, prefix + name, dtype, (count, *shape), limits[name])
            setattr(self, name, column)
            self.count = count = len(column)
        if self.count > self.limit or not np.diff(np.sort(self.keys)).all():
            raise InputError(f'"{prefix}keys" must be unique, and at most {self.limit}.')
        self.evicted_filter = pop_array(arrays, prefix + "evicted_filter", np.uint8, (None,)).copy()
        if len(self.evicted_filter) not in (0, self._get_filter_size()):
            raise InputError(f'"{prefix}evicted_filter" must have {self._get_filter_size()} bytes.')
        self.resize(self.count + 1 + self.count // 4)

    def _get_filter_size(self) -> int:
        return max(_FILTER_BYTES * self.limit, _MIN_FILTER_BYTES)
