"""The latest impressions of an auction, which can still be clicked or reweighted."""

from typing import ClassVar

import numpy as np

from steadyarm.core.compiled import Bytes, Flags, Floats, Ints, ShortFloats, ShortInts
from steadyarm.storage.ring import Ring


class DecisionHistory(Ring):
    """An entry for each filled slot."""

    columns: ClassVar[dict[str, tuple[str, str]]] = {
        "times": ("times", "float64"),
        "prices": ("prices", "float64"),
        "winners": ("winners", "int32"),
        "explored": ("explored", "bool"),
        "clicked": ("clicked", "bool"),
        "positions": ("positions", "uint8"),
        "rates": ("rates", "float32"),
        "keys": ("keys", "int64"),
        "sources": ("sources", "int32"),
        "levels": ("levels", "uint8"),
        "advice_starts": ("advice_starts", "int64"),
    }

    times: Floats
    prices: Floats
    winners: ShortInts
    explored: Flags
    clicked: Flags
    #: The index of the ad slot.
    positions: Bytes
    #: The results of `Mechanism.record_choice`.
    rates: ShortFloats
    #: The source's key or 0, its index in the source table or −1, and the entry's level.
    keys: Ints
    sources: ShortInts
    levels: Bytes
    #: With experts: the end of the `AdviceHistory` when the entry was added.
    advice_starts: Ints

    def __init__(self, capacity: int, has_experts: bool) -> None:
        super().__init__(capacity, omitted=() if has_experts else ["advice_starts"])


class AdviceHistory(Ring):
    """For each exploring entry, a bit for each expert: whether it would have shown the winner."""

    columns: ClassVar[dict[str, tuple[str, str]]] = {"bits": ("bits", "uint8")}

    bits: Bytes
    #: The number of experts that are stored, and the bytes that an entry takes.
    expert_count: int
    width: int

    def __init__(self, entry_capacity: int, expert_count: int) -> None:
        self.expert_count, self.width = expert_count, (expert_count + 7) // 8
        super().__init__(max(entry_capacity * self.width, 1))

    def needs_capacity(self) -> bool:
        return self.end - self.start + self.width > self.capacity

    def append(self, advice: Ints, winner: int) -> None:
        for first in range(0, self.expert_count, 8):
            byte = 0
            for expert in range(first, min(first + 8, self.expert_count)):
                byte |= 128 >> (expert - first) if advice[expert] == winner else 0
            self.bits[self.get_slot(self.end)] = byte
            self.end += 1

    def read(self, start: int, winner: int, advice: Ints) -> None:
        """Write `winner` for each expert that agreed with it, and −1 for the others."""
        for first in range(0, self.expert_count, 8):
            byte = int(np.int64(self.bits[self.get_slot(start + first // 8)]))
            for expert in range(first, min(first + 8, self.expert_count)):
                advice[expert] = winner if byte & (128 >> (expert - first)) else -1
