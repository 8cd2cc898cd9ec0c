"""How many runs to execute at once. This affects their duration, and none of their numbers."""

import math

import numpy as np

from steadyarm import jit, policies
from steadyarm.arms import Bernoulli
from steadyarm.core.compiled import Floats, behaves_as_built_in
from steadyarm.simulation.acceleration.fast_forward import create_fast_forward
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.feedback import get_queue_capacity

# Several vector registers hide each other's latency. Twice as many gain slightly more while their
# arrays fit the L1 cache, but not with the 16 registers of AVX2.
_LANES = 16
_MAX_ARMS_FOR_DOUBLE, _MIN_RUNS_FOR_DOUBLE = 16, 128
# Every lane has its own arrays and queue, so this bounds their memory to tens of megabytes.
_MAX_ENTRIES = 20_000

# Nanoseconds, fitted on one machine like all costs here. A poor estimate costs only time.
_DRAW_COST, _COST_WITHOUT_FAST_FORWARD = 6.0, 8.0


def choose_lane_count(config: SimulationConfig, workers: int) -> int:
    arms = config.arms
    entries = len(arms) + get_queue_capacity(config.horizon, config.delay, config.batch)
    # A user's arms may have state, which lanes would share.
    is_built_in = behaves_as_built_in(config.policy) and behaves_as_built_in(arms)
    if not (is_built_in and arms.is_stationary) or entries > _MAX_ENTRIES or config.models_sources:
        return 1
    policy = config.start_policy()
    gaps = arms.gaps / (arms.high - arms.low if arms.bounded else 1.0)
    if (costs := _estimate_costs(policy, gaps, config.horizon)) is None:
        return 1
    scalar_cost, lane_cost = costs
    is_bernoulli = type(arms) is Bernoulli
    if not is_bernoulli:
        scalar_cost, lane_cost = scalar_cost + _DRAW_COST, lane_cost + _DRAW_COST
    if create_fast_forward(policy) and (not is_bernoulli or config.delay + config.batch > 1):
        scalar_cost += _COST_WITHOUT_FAST_FORWARD

    runs = -(-config.runs // workers)
    is_doubled = len(arms) <= _MAX_ARMS_FOR_DOUBLE and runs >= _MIN_RUNS_FOR_DOUBLE
    # The masks of `epsilon-greedy` would not fit their registers.
    is_doubled &= not isinstance(policy, policies.EpsilonGreedy)
    lanes = 2 * _LANES if is_doubled and not jit.has_only_avx2() else _LANES
    padded_runs = -(-runs // lanes) * lanes
    return lanes if padded_runs * lane_cost < runs * scalar_cost else 1


def _estimate_costs(
    policy: policies.Policy, gaps: Floats, horizon: int
) -> tuple[float, float] | None:
    """The cost of a round as scalar code and in one lane, or None if it does not support lanes."""
    arms = len(gaps)
    match policy:
        case policies.Uniform():
            return 2.5, min(0.2 * arms, 1.5)
        case policies.Exp3():
            return 24.0 + 0.3 * arms, 2.0 + 0.08 * arms
        case policies.Exp3P():
            return 55.0 + 1.5 * arms, 5.0 + 0.8 * arms
        case policies.Samba():
            return 8.0 + 0.35 * arms, 2.0 + min(0.3 * arms, 3.0) + 0.15 * arms
        case policies.TsallisInf():
            return 33.0 + 1.6 * arms, 2.5 + 0.35 * arms
        case policies.Corral():
            return 60.0 + 4.5 * arms, 4.0 + 1.1 * arms
        case policies.IndexMaker(optimistic=optimistic) if create_fast_forward(policy):
            # Fast-forwarding dominates once the suboptimal arms have had about this many pulls.
            pulls = (20.0 / np.maximum(np.sort(gaps)[1:], 1e-9) ** 2).sum() if optimistic else arms
            ranking_share = math.sqrt(min(pulls / horizon, 1.0))
            scalar_cost = (2.5 if optimistic else 3.5) + ranking_share * (18.0 + 0.45 * arms)
            return scalar_cost, 0.8 + min(0.4 * arms, 3.0) + (0.2 if optimistic else 0.1) * arms
    return None
