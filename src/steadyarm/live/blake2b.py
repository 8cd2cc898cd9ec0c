"""Keyed BLAKE2b (RFC 7693) of one block, for compiled code.

`hashlib` compresses the key's block again for every message, and takes longer than the rest of a
decision. Here that block is compressed once.
"""

import struct
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.compiled import ArrayKind

type LongWords = Annotated[NDArray[np.uint64], ArrayKind("uint64", 1)]

BLOCK_SIZE, WORD_COUNT = 128, 16

# Python's integers need this to wrap around.
_MASK = 2**64 - 1
_IV = struct.unpack(
    ">8Q",
    bytes.fromhex(
        "6a09e667f3bcc908 bb67ae8584caa73b 3c6ef372fe94f82b a54ff53a5f1d36f1"
        "510e527fade682d1 9b05688c2b3e6c1f 1f83d9abfb41bd6b 5be0cd19137e2179"
    ),
)
_PERMUTATIONS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
# The order of the message's words in each of the 12 rounds.
_SIGMA = np.array([[int(x, 16) for x in row] for row in 2 * _PERMUTATIONS.split()], np.uint8)[:12]


def create_final_state(key: bytes, digest_size: int) -> list[int]:
    """The working vector for the block that follows the key's, and is the last."""
    chain = [_IV[0] ^ 0x01010000 ^ (len(key) << 8) ^ digest_size, *_IV[1:]]
    block = struct.unpack(f"<{WORD_COUNT}Q", key.ljust(BLOCK_SIZE, b"\0"))
    words = run_rounds([*chain, *_IV], block, BLOCK_SIZE)  # type: ignore[arg-type]
    chain = [word ^ words[index] ^ words[index + 8] for index, word in enumerate(chain)]
    return [*chain, *_IV[:6], _IV[6] ^ _MASK, _IV[7]]


def run_rounds(v: LongWords, m: LongWords, byte_count: int) -> tuple[int, ...]:
    """The working vector `v` after mixing in the block `m`, which ends at `byte_count`."""
    v0, v1, v2, v3, v4, v5, v6, v7 = v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
    v8, v9, v10, v11, v13, v14, v15 = v[8], v[9], v[10], v[11], v[13], v[14], v[15]
    v12 = v[12] ^ byte_count
    for r in range(len(_SIGMA)):
        v0, v4, v8, v12 = _mix(v0, v4, v8, v12, m[_SIGMA[r, 0]], m[_SIGMA[r, 1]])
        v1, v5, v9, v13 = _mix(v1, v5, v9, v13, m[_SIGMA[r, 2]], m[_SIGMA[r, 3]])
        v2, v6, v10, v14 = _mix(v2, v6, v10, v14, m[_SIGMA[r, 4]], m[_SIGMA[r, 5]])
        v3, v7, v11, v15 = _mix(v3, v7, v11, v15, m[_SIGMA[r, 6]], m[_SIGMA[r, 7]])
        v0, v5, v10, v15 = _mix(v0, v5, v10, v15, m[_SIGMA[r, 8]], m[_SIGMA[r, 9]])
        v1, v6, v11, v12 = _mix(v1, v6, v11, v12, m[_SIGMA[r, 10]], m[_SIGMA[r, 11]])
        v2, v7, v8, v13 = _mix(v2, v7, v8, v13, m[_SIGMA[r, 12]], m[_SIGMA[r, 13]])
        v3, v4, v9, v14 = _mix(v3, v4, v9, v14, m[_SIGMA[r, 14]], m[_SIGMA[r, 15]])
    return v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, v10, v11, v12, v13, v14, v15


def _mix(a: int, b: int, c: int, d: int, x: int, y: int) -> tuple[int, int, int, int]:
    a = (a + x + b) & _MASK
    d = _rotate_right(d ^ a, 32)
    c = (c + d) & _MASK
    b = _rotate_right(b ^ c, 24)
    a = (a + y + b) & _MASK
    d = _rotate_right(d ^ a, 16)
    c = (c + d) & _MASK
    return a, _rotate_right(b ^ c, 63), c, d


def _rotate_right(word: int, bit_count: int) -> int:
    return ((word >> bit_count) | (word << (64 - bit_count))) & _MASK
