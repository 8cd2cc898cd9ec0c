"""Every lane of a vectorized object computes exactly what plain Python does."""

import math
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.errors import CompileError
from steadyarm.core.lanes import (
    Lanewise,
    Vectorizable,
    approximate_sqrt,
    higher,
    in_lane,
    vectorize,
    where,
    with_lane,
)
from steadyarm.core.random import Stream, find_weighted_index
from steadyarm.jit import CompiledObject

LANES = 16


class RandomWalk(Vectorizable):
    """Uses every operation, so that any error changes all later results."""

    random: Stream
    run: Lanewise[int] = 0
    weights: Lanewise[Floats]
    fixed: Floats

    def __init__(self, size):
        self.random, self.weights = Stream(), np.ones(size)
        self.fixed = np.linspace(1, 2, size)

    def walk(self, first: int, ends: FloatTable) -> None:
        for lane in range(self.lane_count):
            self.run = with_lane(self.run, lane, first + lane)
        self.random.restart(7, self.run, 1)
        total = float(len(self.weights))
        for step in range(200):
            point = self.random.uniform()
            index = find_weighted_index(point * total, self.weights)
            mask = (point < 0.3) | ((index != 1) & (index >= step % 3))
            extra = where(mask, self.random.uniform_if(mask), -point)
            gain = abs(extra) * self.fixed[index] + math.sqrt(point) / (1 + int(point * 5))
            gain = min(max(gain, 0.2), 2) + higher(math.log(point + 0.5), 0.0)
            gain += approximate_sqrt(point) / approximate_sqrt(step + 1.0)
            self.weights[index] += gain
            total += gain
        for lane in range(self.lane_count):
            for index in range(len(self.weights)):
                ends[first + lane, index] = in_lane(self.weights[index], lane)


@pytest.mark.parametrize("size", [2, 7, 30])
def test_lanes_match_plain_python_to_the_last_bit(size):
    plain, wide = np.zeros((2, LANES, size))
    for run in range(LANES):
        RandomWalk(size).walk(run, plain)
    vectorize(walk := RandomWalk(size), LANES)
    CompiledObject(walk).get_method("walk")(0, wide)
    assert (wide == plain).all()
    assert len(np.unique(plain[:, 0])) > LANES // 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize("features", ["+avx2", "+sse2"])
def test_lanes_match_plain_python_on_older_processors(features):
    tests = f"{__file__}::test_lanes_match_plain_python_to_the_last_bit"
    older = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", tests], env=older).returncode == 0


class LaneMixer(Vectorizable):
    value: Lanewise[float] = 0.0
    shared: float = 0.0

    def branch(self) -> None:
        if self.value > 1.0:
            self.value = 0.0

    def mix(self) -> None:
        self.shared = self.value


@pytest.mark.parametrize("method", ["branch", "mix"])
def test_code_that_would_mix_lanes_is_rejected(method):
    vectorize(mixer := LaneMixer(), LANES)
    with pytest.raises(CompileError):
        CompiledObject(mixer).get_method(method)
