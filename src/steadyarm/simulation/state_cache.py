"""Compiled state that consecutive simulations of one policy reuse."""

from collections import defaultdict, deque
from functools import partial

from steadyarm.policies import Policy
from steadyarm.simulation.acceleration.lanes import choose_lane_count
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.runs import Runs
lazy from steadyarm.jit.reloadable_object import ReloadableObject

# A larger block belongs to a long simulation, whose set-up is negligible.
_MAX_CACHED_BYTES = 2**20
# The arrays of one attack class can have another shape for each target.
_MAX_BLOCKS_PER_ATTACK = 4


class StateCache:
    """For one thread, and for configs that differ only in the attack, seed, runs and arms' means.

    An audit runs hundreds of these, which take about as long to set up afresh as to execute.
    """

    def __init__(self) -> None:
        self._lane_counts: dict[tuple[int, type], int] = {}
        # By lane count. The policy at 0 is not vectorized or otherwise prepared for the loop.
        self._policies: dict[int, Policy] = {}
        self._blocks: dict[tuple[int, type], deque[ReloadableObject[Runs]]] = defaultdict(
            partial(deque, maxlen=_MAX_BLOCKS_PER_ATTACK)
        )

    def get_lane_count(self, config: SimulationConfig, workers: int) -> int:
        if config.models_sources:
            return choose_lane_count(config, workers)
        if (key := (config.runs, type(config.attack))) not in self._lane_counts:
            self._lane_counts[key] = choose_lane_count(config, workers)
        return self._lane_counts[key]

    def load_state(self, config: SimulationConfig, lanes: int) -> ReloadableObject[Runs]:
        """The initial state for `config`. It is valid until the next call."""
        blocks = self._blocks[lanes, type(config.attack)]
        if blocks and not config.models_sources:
            for key in {0, lanes} - self._policies.keys():
                self._policies[key] = config.start_policy()
            state = config.build_state(lanes, self._policies[lanes], self._policies[0])
            if found := next((block for block in blocks if block.reload(state)), None):
                return found
        block = ReloadableObject(config.build_state(lanes))
        if block.memory.nbytes <= _MAX_CACHED_BYTES and not config.models_sources:
            blocks.appendleft(block)
        return block
