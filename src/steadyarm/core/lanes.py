"""Code that executes one run, or one run in each lane of a vector, from the same source.

A `Lanewise` field holds one value in plain Python and in ordinary machine code. Once its owner is
vectorized, it holds one per lane, as does every value computed from it. Such a value cannot
decide a branch, so the code selects with `where` and branches on `any_lane`. Every lane gets
exactly the numbers that it would get alone. A lanewise list holds one scalar component, and
compiled code finds in it a copy of that component per lane.

Lanes support + − * /, comparisons, the bitwise operators but `~`, `min`, `max`, `float`, `int`
(below 2³¹), and on floats `abs`, `math.sqrt` and `math.log`. They can index `Floats` and `Ints`,
but not from the end.
"""

from typing import Annotated, Any

import numpy as np

from steadyarm.core.compiled import Compiled, primitive

type Lanewise[T] = Annotated[T, "lanewise"]


class Vectorizable(Compiled):
    lane_count = 1


def vectorize(owner: Vectorizable, lanes: int) -> None:
    """Compile an object and its components for `lanes` runs, each from the current state."""
    owner.lane_count = lanes
    for component in vars(owner).values():
        if isinstance(component, Vectorizable):
            vectorize(component, lanes)


@primitive
def where[T](condition: bool, chosen: T, other: T) -> T:
    return chosen if condition else other


@primitive
def higher(first: float, second: float) -> float:
    """`max` for floats that are not NaN, which lets a loop take several of them at once."""
    return max(first, second)


@primitive
def approximate_sqrt(value: float) -> float:
    """The square root in float32, which takes a third of the time in lanes."""
    return float(np.sqrt(np.float32(value)))


@primitive
def any_lane(condition: bool) -> bool:
    return condition


@primitive
def lane_bits(condition: bool) -> int:
    """A bit for each lane in which the condition holds, the first lane's lowest."""
    return int(condition)


@primitive
def lowest_bit(bits: int) -> int:
    """The index of the lowest bit that is set, of which there must be one."""
    return int(bits & -bits).bit_length() - 1


@primitive
def in_lane[T](value: T, lane: int) -> T:
    return value


@primitive
def with_lane[T](value: T, lane: int, replacement: T) -> T:
    return replacement


@primitive
def lane_entry(array: Any, entry: int, lane: int) -> Any:
    """`in_lane(array[entry], lane)`, which reads just the one number."""
    return array[entry]


@primitive
def set_lane_entry(array: Any, entry: int, lane: int, value: float) -> None:
    array[entry] = value
