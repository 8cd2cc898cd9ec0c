import math

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, noinline
from steadyarm.core.schema import stored
from steadyarm.policies.components.round_robin import RoundRobin


class Intervals(Compiled):
    """Confidence intervals, mean ± (sqrt(`noise`/N) + `slack`/N), for arm elimination.

    An arm is eliminated once its interval lies wholly below another's.
    """

    noise: float = stored("noise", minimum=0)
    slack: float = stored("slack", minimum=0)
    lowers: Floats = stored("lower_bounds")
    uppers: Floats = stored("upper_bounds")
    # Loose bounds on the active arms' lower and upper ends, so that most updates need no scan.
    max_lower: float = stored("max_lower")
    min_upper: float = stored("min_upper")

    def __init__(self, arm_count: int, noise: float, slack: float) -> None:
        self.noise, self.slack = noise, slack
        self.lowers = np.full(arm_count, -math.inf)
        self.uppers = np.full(arm_count, math.inf)
        self.max_lower, self.min_upper = -math.inf, math.inf

    def update_interval(self, active: RoundRobin, arm: int) -> None:
        lower, upper = -math.inf, math.inf
        if active.counts[arm] > 0.0:
            inverse = 1.0 / active.counts[arm]
            radius = math.sqrt(self.noise * inverse) + self.slack * inverse
            mean = active.totals[arm] * inverse
            lower, upper = mean - radius, mean + radius
        self.lowers[arm], self.uppers[arm] = lower, upper
        self.max_lower = max(self.max_lower, lower)
        self.min_upper = min(self.min_upper, upper)

    def eliminate(self, active: RoundRobin) -> bool:
        """Remove the dominated arms, and return whether there were any."""
        return self.min_upper < self.max_lower and self._eliminate(active)

    @noinline
    def _eliminate(self, active: RoundRobin) -> bool:
        size = active.size
        self.max_lower, self.min_upper = -math.inf, math.inf
        for index in range(size):
            self.max_lower = max(self.max_lower, self.lowers[active.arms[index]])
        active.drop_below(self.uppers, self.max_lower)
        for index in range(active.size):
            self.min_upper = min(self.min_upper, self.uppers[active.arms[index]])
        return active.size < size
