"""The arms of a live experiment, by name. An arm keeps its index, even after removal."""

import base64
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from steadyarm.core.checks import MAX_ARMS, check_flag, check_number
from steadyarm.core.compiled import Flags
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.core.text import shorten_name

MAX_NAME_LENGTH = 1000


@dataclass
class ArmRegistry:
    names: list[str]
    floors: list[float]
    active: list[bool]
    #: The floor of an arm that is added without one.
    default_floor: float

    def __post_init__(self) -> None:
        """Validate and copy the fields, which may come from a file."""
        self.names = [_check_name(name) for name in list_names("arms", self.names)]
        rows = list(zip(self.names, self.floors, self.active, strict=True))
        self.floors = [_check_floor(floor) for _, floor, _ in rows]
        self.active = [check_flag("active", is_active) for _, _, is_active in rows]
        self.default_floor = _check_floor(self.default_floor)
        self._indices = {name: index for index, name in enumerate(self.names)}
        for index, name in enumerate(self.names):
            if self._indices[name] != index:
                raise InputError(f'arms has "{shorten_name(name)}" twice. Use unique names.')
        self._mask, self.active_count = np.array(self.active), sum(self.active)
        if not self.active_count:
            raise InputError("At least one of the arms must be active.")
        self._check_floor_total(0.0)

    @classmethod
    def create(cls, arms: Iterable[str], floor: float | Mapping[str, float]) -> Self:
        names = list_names("arms", arms)
        return cls(names, [0.0] * len(names), [True] * len(names), 0.0).replace_floors(floor)

    def replace_floors(self, floor: float | Mapping[str, float]) -> Self:
        """A copy with this floor for every arm, or with these floors for the named arms."""
        if not isinstance(floor, Mapping):
            return replace(self, floors=[floor] * len(self.names), default_floor=floor)
        floors = list(self.floors)
        for name, share in floor.items():
            floors[self.get_index(name, "arm in floor")] = share
        return replace(self, floors=floors)

    def get_index(self, name: object, kind: str = "arm") -> int:
        if not isinstance(name, str) or name not in self._indices:
            shown = shorten_name(name if isinstance(name, str) else repr(name))
            raise make_unknown_error(kind, shown, map(shorten_name, self.names[:1000]))
        return self._indices[name]

    def list_active(self) -> list[str]:
        return list(compress(self.names, self.active))

    def create_mask(self, among: list[str] | None) -> Flags:
        """Flags for the available arms. `among` may name removed arms, which are skipped."""
        if among is None:
            return self._mask.copy()
        try:
            indices = list(map(self._indices.__getitem__, among))
        except KeyError, TypeError:
            indices = [self.get_index(name, "arm in among") for name in among]
        mask = np.zeros(len(self.names), np.bool_)
        mask.put(indices, True)
        if self.active_count < len(mask) and not (mask := mask & self._mask).any():
            raise InputError("Every arm in among has been removed. Include an active arm.")
        return mask

    def add(self, name: str, floor: float | None) -> None:
        """Add an arm, or restore a removed one."""
        index = self._indices.get(_check_name(name), len(self.names))
        is_new = index == len(self.names)
        if not is_new and self.active[index]:
            raise InputError(f'There is already an arm named "{shorten_name(name)}".')
        if index >= MAX_ARMS:
            raise InputError(f"There can be at most {MAX_ARMS:,} arms, removed ones included.")
        default = self.default_floor if is_new else self.floors[index]
        floor = default if floor is None else _check_floor(floor)
        self._check_floor_total(floor)
        if is_new:
            self._indices[name] = index
            self.names.append(name)
            self.floors.append(floor)
            self.active.append(True)
        else:
            self.floors[index], self.active[index] = floor, True
        self._mask, self.active_count = np.array(self.active), self.active_count + 1

    def remove(self, name: str) -> None:
        index = self.get_index(name)
        if not self.active[index]:
            raise InputError(f'The arm "{shorten_name(name)}" has been removed already.')
        if self.active_count == 1:
            raise InputError(f'"{shorten_name(name)}" is the last arm. Add another one first.')
        self.active[index] = self._mask[index] = False
        self.active_count -= 1

    def _check_floor_total(self, extra: float) -> None:
        total = extra + math.fsum(compress(self.floors, self.active))
        if total > 1.0 + 1e-9:
            raise InputError(
                f"The floors add up to {100 * total:.10g}% of the traffic. "
                "Lower them to 100% or less."
            )


def list_names(parameter: str, names: Iterable[str]) -> list[str]:
    if type(names) is not list and (
        isinstance(names, str | bytes) or not isinstance(names, Iterable)
    ):
        raise InputError(f"{parameter} must be a list of names, not {shorten_name(repr(names))}.")
    # A set's order changes from one process to the next, and with it the seeded choices.
    given = sorted(names, key=str) if isinstance(names, (set, frozenset)) else list(names)
    if not 1 <= len(given) <= MAX_ARMS:
        raise InputError(f"{parameter} must have 1 to {MAX_ARMS:,} names, not {len(given):,}.")
    return given


def encode_mask(mask: Flags) -> str:
    """At most about 1.4 bits an arm, and far fewer if few or nearly all flags are set."""
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes(), wbits=-9)).decode()


def decode_names(encoded_mask: str, names: list[str]) -> list[str]:
    """The names that the result of `encode_mask` flags."""
    try:
        bits = zlib.decompress(base64.b64decode(encoded_mask), wbits=-9)
    except zlib.error as error:
        raise ValueError(f"The mask of arms cannot be decompressed: {error}.") from error
    return list(compress(names, np.unpackbits(np.frombuffer(bits, np.uint8)).tolist()))


def _check_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"Each name in arms must be a string of 1 to {MAX_NAME_LENGTH:,} characters, "
            f"not {shorten_name(repr(name))}."
        )
    try:
        name.encode()
    except UnicodeError:
        raise InputError(f"Each name in arms must be valid Unicode, not {name!a:.60}.") from None
    return str(name)


def _check_floor(floor: object) -> float:
    return check_number("floor", floor, at_least=0, at_most=1)
