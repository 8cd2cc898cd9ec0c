"""`steady`'s discount factors by decision number, so that a late reward gets its decision's."""

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, Ints, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.policies.estimators.steady import compute_refresh_interval

# The steps grow geometrically, so these cover more than 10^14 decisions.
_MAX_STEPS = 2048


class Discounts(Compiled):
    """The factor is (offset + elapsed weight)^exponent, and is constant between two refreshes.

    Without delay and sources, that equals the discounting in a simulation. Time is measured in
    weight, so a flood from one source does not make the policy forget.
    """

    exponent: float = transient()
    offset: float = transient()
    elapsed_weight: float = stored("elapsed_weight", 0.0, minimum=0)
    next_start: int = stored("next_start", 1, minimum=0)
    step_count: int = stored("step_count", 1, minimum=1, maximum="starts")
    #: The number of each step's first decision.
    starts: Ints = stored("starts", minimum=0)
    factors: Floats = stored("factors", minimum=1)

    def __init__(self, exponent: float, offset: float) -> None:
        self.exponent, self.offset, size = exponent, offset, _MAX_STEPS if exponent else 1
        self.starts, self.factors = np.zeros(size, np.int64), np.ones(size)

    def advance(self, end: int, weight: float, used_arm_count: int) -> None:
        """Call this after decision number `end` − 1."""
        self.elapsed_weight += weight
        if end >= self.next_start and self.step_count < len(self.starts):
            self.starts[self.step_count] = end
            self.factors[self.step_count] = self._compute_factor()
            self.step_count += 1
            self.next_start = end + compute_refresh_interval(end, used_arm_count)

    def skip_decisions(self, count: int) -> None:
        """Start at decision number `count`."""
        self.elapsed_weight = float(count)
        self.factors[0] = self._compute_factor()

    def get_factor(self, number: int) -> float:
        last = self.step_count - 1
        is_latest = number >= self.starts[last]
        return float(
            self.factors[last if is_latest else find_last_at_most(self.starts, last + 1, number)]
        )

    def _compute_factor(self) -> float:
        return float((1.0 + self.elapsed_weight / self.offset) ** self.exponent)


@noinline
def find_last_at_most(values: Ints, count: int, limit: int) -> int:
    """The last of the first `count` sorted values that is at most `limit`, as an index, or 0."""
    first = 0
    while count > 1:
        half = count // 2
        first += half if values[first + half] <= limit else 0
        count -= half
    return first
