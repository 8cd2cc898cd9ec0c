"""The cost of a round of an external policy, from a short run."""

import sys
import time
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.external.driver import Driver

_PHASE_ROUNDS = 100
_SECONDS_PER_LINE = 1.5e-7
# A measured time replaces the count of lines only if it is this many times higher.
_MAX_SLOWDOWN = 10


class RoundCost(NamedTuple):
    """In seconds. `nominal` is for decisions that must not depend on the load of the machine."""

    measured: float
    nominal: float


def measure_round_cost(config: SimulationConfig, compiled: bool) -> RoundCost:
    """The nominal cost counts executed lines of Python, unless they take far longer than usual."""
    arm_count, line_count = len(config.arms), 0
    # The phases warm up, count lines, and are timed twice.
    checkpoints = arm_count + _PHASE_ROUNDS * np.arange(1, 5)
    batch = min(config.batch, _PHASE_ROUNDS)
    probe = replace(config, horizon=int(checkpoints[-1]), checkpoints=checkpoints, batch=batch)
    pulls = np.zeros((len(checkpoints), arm_count), np.int64)
    tables = (pulls, np.zeros((1, 4)), np.zeros((1, len(checkpoints))), pulls.copy())

    def count_line(frame: object, event: str, argument: object) -> Any:
        nonlocal line_count
        line_count += event == "line"
        return count_line

    driver, tracer, durations = (
        Driver(replace(probe, delay=0), compiled, tables),
        sys.gettrace(),
        [],
    )
    with closing(driver.iterate_strides(0)) as strides:
        next(strides)
        sys.settrace(count_line)
        try:
            round_count = next(strides)
        finally:
            sys.settrace(tracer)
        for _ in range(2):
            start = time.perf_counter()
            timed_count = next(strides)
            durations.append((time.perf_counter() - start) / timed_count)
    measured, counted = min(durations), _SECONDS_PER_LINE * line_count / round_count
    return RoundCost(measured, measured if measured > _MAX_SLOWDOWN * counted else counted)
