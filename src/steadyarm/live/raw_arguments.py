"""Converts a caller's source, decision id and reward in compiled code, which is faster."""

import struct

import numpy as np

from steadyarm.core.compiled import Compiled, Ints, noinline
from steadyarm.core.schema import transient
from steadyarm.live.blake2b import BLOCK_SIZE, WORD_COUNT, LongWords, create_final_state, run_rounds
from steadyarm.live.settings import Settings
from steadyarm.live.sources import KEY_SIZE

#: Writes a source into `source_buffer`: a word whose last byte is the length, and a padded block.
pack_source = struct.Struct(f"7x{BLOCK_SIZE + 1}p").pack_into


class RawArguments(Compiled):
    """Each method returns −1 for an argument that it leaves to the checks in Python."""

    source_buffer: LongWords = transient()
    hash_state: LongWords = transient()
    #: The offset from a decision's number to its id, and the first number that has this offset.
    id_range: Ints = transient()
    low: float = transient()
    high: float = transient()

    def __init__(self, settings: Settings) -> None:
        self.source_buffer = np.zeros(1 + WORD_COUNT, np.uint64)
        self.hash_state, self.id_range = np.zeros(WORD_COUNT, np.uint64), np.array([0, 2**62])
        self.low, self.high = settings.reward_range

    def set_secret(self, secret: bytes) -> None:
        """This runs as plain Python."""
        self.hash_state[:] = np.array(create_final_state(secret, KEY_SIZE), np.uint64)

    @noinline
    def compute_key(self) -> int:
        """What `SourceHasher` gives for the source in the buffer."""
        size = np.int64(self.source_buffer[0] >> 56)
        if not 0 < size < BLOCK_SIZE:
            return -1
        words = run_rounds(self.hash_state, self.source_buffer[1:], np.uint64(BLOCK_SIZE + size))  # type: ignore[arg-type]
        digest, key = self.hash_state[0] ^ words[0] ^ words[8], np.uint64(0)
        for index in range(KEY_SIZE):  # The key is the digest read as big-endian.
            key = (key << 8) | ((digest >> (8 * index)) & np.uint64(0xFF))
        return max(int(np.int64(key >> 1)), 1)

    def find_number(self, decision_id: int) -> int:
        number = int(decision_id - self.id_range[0])
        return number if number >= self.id_range[1] else -1

    def rescale(self, reward: float) -> float:
        is_valid = self.low <= reward <= self.high
        return (reward - self.low) / (self.high - self.low) if is_valid else -1.0
