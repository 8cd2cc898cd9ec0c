"""Indexing, `int`, `min` and `max` replace Numba's implementations, and must agree with Python."""

import itertools
import math

import numpy as np
import pytest

from steadyarm.core.compiled import Compiled, Flags, FloatCube, ShortInts
from steadyarm.jit import CompiledObject

SHORT_DELAY, LONG_DELAY = np.timedelta64(2, "s"), np.timedelta64(7, "s")


class Tables(Compiled):
    cube: FloatCube
    flags: Flags
    counts: ShortInts

    def __init__(self):
        self.cube = np.arange(24.0).reshape(2, 3, 4)
        self.flags, self.counts = np.array([True, False]), np.array([-2, 1], np.int32)

    def add_element(self, i: int, j: int, k: int) -> float:
        self.cube[i, j, k] += self.counts[i]
        self.flags[i] = not self.flags[i]
        return self.cube[i][j][k] + self.cube[:, j, k][i] + len(self.cube) + self.cube.size

    def combine(self, first: float, second: float, index: int) -> float:
        count = self.counts[index]
        return min(first, second) + 10 * max(first, second) + int(first) + min(count, 0)

    def combine_other_types(self, value: float) -> float:
        optional = value if value > 0 else None
        total = max(optional, 0.5) + int(optional) if optional is not None else 0.0
        return total + int(max(SHORT_DELAY, LONG_DELAY) / min(SHORT_DELAY, LONG_DELAY))


@pytest.mark.parametrize("checked", [False, True])
def test_indexing_matches_numpy(checked):
    plain, compiled = Tables(), CompiledObject(Tables(), checked=checked)
    for index in itertools.product(range(-2, 2), range(-3, 2), range(-4, 3)):
        assert compiled.get_method("add_element")(*index) == plain.add_element(*index)
        assert (compiled.root.flags == plain.flags).all()
    assert (compiled.root.cube == plain.cube).all()


@pytest.mark.parametrize("index", [(2, 0, 0), (-3, 0, 0), (0, 3, 0), (0, 0, -5), (0, 0, -(2**63))])
def test_each_axis_is_bounds_checked(index):
    with pytest.raises(IndexError, match=r"Tables\.add_element"):
        CompiledObject(Tables(), checked=True).get_method("add_element")(*index)


def test_builtins_match_python():
    combine = CompiledObject(Tables()).get_method("combine")
    for arguments in itertools.product([-2.7, 0.0, 3.9], [-5.0, 1.5, math.nan], [0, 1]):
        assert combine(*arguments) == Tables().combine(*arguments)


def test_builtins_accept_other_types_that_numba_supports():
    combine = CompiledObject(Tables()).get_method("combine_other_types")
    assert [combine(2.5), combine(-1.0)] == [7.5, 3.0]
