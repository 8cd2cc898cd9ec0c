import numpy as np

from steadyarm.core.compiled import Compiled, Floats, Ints
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored


class RoundRobin(Compiled):
    """The active arms, visited in turn, with each arm's reward sum and count."""

    # The first `size` entries are active, in ascending order.
    arms: Ints = stored("arms", below="arms")
    size: int = stored("size", minimum=0, maximum="arms")
    cursor: int = stored("cursor", below="arms")
    totals: Floats = stored("reward_sums")
    counts: Floats = stored("reward_counts", minimum=0)

    def __init__(self, arm_count: int) -> None:
        self.arms, self.size, self.cursor = np.arange(arm_count), arm_count, 0
        self.totals, self.counts = np.zeros(arm_count), np.zeros(arm_count)

    def peek_next(self) -> int:
        return int(self.arms[self.cursor])

    def take_next(self) -> int:
        arm = self.peek_next()
        self.cursor = self.cursor + 1 if self.cursor + 1 < self.size else 0
        return arm

    def sample_arm(self, random: Stream) -> int:
        return int(self.arms[random.below(self.size)])

    def add_reward(self, arm: int, reward: float) -> None:
        self.totals[arm] += reward
        self.counts[arm] += 1.0

    def get_sole_arm(self) -> int:
        return int(self.arms[0]) if self.size == 1 else -1

    def add_uniform(self, probabilities: Floats, weight: float) -> None:
        for index in range(self.size):
            probabilities[self.arms[index]] += weight / self.size

    def drop_below(self, bounds: Floats, threshold: float) -> None:
        """Remove each arm whose bound is below `threshold`, preserving the visiting order."""
        kept, cursor = 0, 0
        for index in range(self.size):
            arm = self.arms[index]
            if bounds[arm] >= threshold:
                self.arms[kept] = arm
                kept += 1
                cursor += index < self.cursor
        self.size, self.cursor = kept, cursor if cursor < kept else 0
