"""The latest decisions, in 20 bytes each."""

from typing import ClassVar

import numpy as np

from steadyarm.core.compiled import Flags, Floats, Ints, ShortFloats, ShortInts, Words, WordTable
from steadyarm.inference.delay import BUCKET_COUNT
from steadyarm.storage.ring import Ring

#: The fields of a decision's word, as (shift, bit count). The layout and the values are saved.
ARM, STATUS, LEVEL, DETAIL = (0, 17), (17, 3), (20, 4), (24, 6)
#: Whether it has received any reward, and whether it has been passed to the policy feed.
HAS_RECEIVED, IS_RELEASED = (30, 1), (31, 1)

#: A decision is `REJECTED` while it waits for a valid reward after an invalid one. The detail of a
#: `CENSORED` one is its exposure, in units of 1/`FULL_EXPOSURE`.
OPEN, REJECTED, EXPIRED, CENSORED, WITHDRAWN = range(5)
#: The reward is 0, is 1, or is in `rewards`. The detail is its delay bucket.
REWARD_LOW, REWARD_HIGH, REWARD_VALUE = range(5, 8)
STATUS_COUNT = 8
FULL_EXPOSURE = BUCKET_COUNT - 1

#: Up to `MAX_LEVEL`, a decision's weight is 2^−level. Powers of two are added and removed exactly.
MAX_LEVEL, SUSPICIOUS_LEVEL, CAPPED_LEVEL, REVOKED_LEVEL = range(12, 16)


def read_field[Word: (int, Ints)](word: Word, field: tuple[int, int]) -> Word:
    return (word >> field[0]) & ((1 << field[1]) - 1)


def write_field(word: int, field: tuple[int, int], value: int) -> int:
    return word + ((value - read_field(word, field)) << field[0])


def get_weight(level: int) -> float:
    return 1.0 / (1 << level) if level <= MAX_LEVEL else 0.0


class DecisionRing(Ring):
    """The columns after `sources` are omitted until they are needed."""

    columns: ClassVar[dict[str, tuple[str, str]]] = {
        "times": ("times", "float64"),
        "words": ("words", "uint32"),
        "sources": ("sources", "int32"),
        "propensities": ("propensities", "float32"),
        "rewards": ("rewards", "float64"),
        "restricted": ("restricted", "bool"),
        "exact_propensities": ("exact_propensities", "float64"),
        "notes": ("notes", "int64"),
        "contexts": ("contexts", "uint32"),
    }
    tables = ("contexts",)

    times: Floats
    words: Words
    #: The index in the source table, or −1.
    sources: ShortInts
    propensities: ShortFloats
    rewards: Floats
    #: Whether the arm may depend on the visitor, through the available arms or the context.
    restricted: Flags
    exact_propensities: Floats
    notes: Ints
    #: The nonzero features, as `ContextStore` packs them.
    contexts: WordTable
    is_next_restricted: bool = False

    def __init__(self, capacity: int, keeps_receipts: bool) -> None:
        unused = {"propensities"} if keeps_receipts else {"exact_propensities", "notes"}
        super().__init__(capacity, omitted={"rewards", "restricted", "contexts", *unused})

    def append(self, time: float, word: int, source: int, propensity: float, note: int) -> None:
        slot = self.get_slot(self.end)
        self.times[slot], self.words[slot], self.sources[slot] = time, word, source
        if len(self.notes) > 0:
            self.exact_propensities[slot], self.notes[slot] = propensity, note
        else:
            self.propensities[slot] = propensity
        if len(self.restricted) > 0:
            self.restricted[slot] = self.is_next_restricted
        self.end += 1

    def get_receipt(self, slot: int) -> tuple[float, int]:
        if len(self.notes) > 0:
            return float(self.exact_propensities[slot]), int(self.notes[slot])
        return float(np.float64(self.propensities[slot])), 0

    def is_restricted(self, slot: int) -> bool:
        return len(self.restricted) > 0 and bool(self.restricted[slot])

    def get_word(self, slot: int) -> int:
        return int(np.int64(self.words[slot]))

    def get_field(self, slot: int, field: tuple[int, int]) -> int:
        return read_field(self.get_word(slot), field)

    def set_field(self, slot: int, field: tuple[int, int], value: int) -> None:
        self.words[slot] = write_field(self.get_word(slot), field, value)

    def get_reward(self, slot: int, imputed_reward: float) -> float:
        status = self.get_field(slot, STATUS)
        if status == REWARD_VALUE:
            return float(self.rewards[slot])
        return float(status - REWARD_LOW) if status >= REWARD_LOW else imputed_reward

    def set_reward(self, slot: int, reward: float) -> None:
        if reward == 0.0 or reward == 1.0:
            self.set_field(slot, STATUS, REWARD_LOW + int(reward))
        else:
            self.set_field(slot, STATUS, REWARD_VALUE)
            self.rewards[slot] = reward
