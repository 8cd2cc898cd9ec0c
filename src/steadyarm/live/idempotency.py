"""The decisions of recent requests by idempotency key, so that a retry gets the same one."""

import struct
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays, pop_array
from steadyarm.live.assignments import Choice

#: At least this many of the latest keys are kept, and fewer than twice as many.
MIN_RETAINED_KEYS = 250_000

# A `RequestKey` and a `Choice`. As bytes, they take a third of the memory of a tuple.
_ENTRY = struct.Struct("<qqqqdd")


class RequestKey(NamedTuple):
    """The keyed hashes of an idempotency key, and of that key with the request's arguments."""

    key: int
    checksum: int


class IdempotencyCache:
    def __init__(self) -> None:
        self._older: dict[int, bytes] = {}
        self._newer: dict[int, bytes] = {}

    def find(self, request: RequestKey) -> Choice | None:
        if not (entry := self._newer.get(request.key) or self._older.get(request.key)):
            return None
        _, checksum, number, arm, probability, time = _ENTRY.unpack(entry)
        if checksum != request.checksum:
            raise InputError(
                "The idempotency key was used for a request with other arguments. "
                "Use a new key for each request, and repeat it only in a retry."
            )
        return number, arm, probability, time

    def add(self, request: RequestKey, choice: Choice) -> None:
        self._newer[request.key] = _ENTRY.pack(*request, *choice)
        if len(self._newer) == MIN_RETAINED_KEYS:
            self._older, self._newer = self._newer, {}

    def remove(self, numbers: set[int]) -> None:
        """Forget the keys of these decisions."""
        for entries in (self._older, self._newer) if numbers else ():
            rows = map(_ENTRY.unpack, entries.values())
            for key in [row[0] for row in rows if row[2] in numbers]:
                del entries[key]

    def export_arrays(self, name: str) -> Arrays:
        content = b"".join(chain(self._older.values(), self._newer.values()))
        return {name: np.frombuffer(content, np.uint8).reshape(-1, _ENTRY.size)}

    def import_arrays(self, arrays: Arrays, name: str, decision_end: int, arm_count: int) -> None:
        """Pop and validate the result of `export_arrays`."""
        entries = pop_array(arrays, name, np.uint8, (None, _ENTRY.size))
        keys, _, numbers, arms = entries.view("<i8").T[:4]
        if np.any((numbers < 0) | (numbers >= decision_end) | (arms < 0) | (arms >= arm_count)):
            raise InputError(f'"{name}" must hold existing decisions and arms.')
        pairs = zip(keys.tolist(), entries.view(f"V{_ENTRY.size}")[:, 0].tolist(), strict=True)
        for generation in batched(pairs, MIN_RETAINED_KEYS, strict=False):
            self._newer = dict(generation)
            if len(generation) == MIN_RETAINED_KEYS:
                self._older, self._newer = self._newer, {}
