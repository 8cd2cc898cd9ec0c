import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.components.intervals import Intervals
from steadyarm.policies.components.round_robin import RoundRobin


class PeWr(Policy):
    """Phased elimination with a wide radius, for an unknown budget.

    From Wang et al., "Stochastic Bandits Robust to Adversarial Attacks". Phases double in length
    while the budget that they assume, Ĉ = min(√T/K, 2^(H−h−1)), falls. Each phase judges the arms
    on its own rewards, with the radius sqrt(ln(2KH/δ)/m) + Ĉ/m. A budget above √T/K can drop the
    best arm.

    Args:
        scale: multiplies the square root. Below 1 the guarantee no longer follows.
    """

    active: RoundRobin = stored("active_arms")
    intervals: Intervals = stored("intervals")
    phase_count: int = stored("phase_count")
    max_budget: float = stored("max_budget")
    phase: int = stored("phase", 0, minimum=0)
    rewards_due: int = stored("rewards_due")

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = check_number("scale", scale, at_least=0)

    def start(self, game: Game) -> None:
        self.phase_count = max(math.ceil(math.log2(game.rounds)) - 1, 1)
        self.max_budget = math.sqrt(game.rounds) / game.arms
        self.active = RoundRobin(game.arms)
        noise = self.scale**2 * math.log(2 * self.phase_count * game.rounds)
        self.intervals = Intervals(game.arms, noise, slack=0.0)
        self.rewards_due = game.arms

    def choose(self, random: Stream) -> int:
        self.note = self.phase
        return self.active.take_next()

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        # While a phase waits for late rewards, the round-robin continues within that phase.
        if receipt.note == self.phase:
            self.active.add_reward(arm, reward)
            self.rewards_due -= 1
            if self.rewards_due == 0:
                self._end_phase()

    @noinline
    def _end_phase(self) -> None:
        active = self.active
        self.intervals.slack = min(self.max_budget, 2.0 ** (self.phase_count - self.phase - 1))
        for arm in range(self.arm_count):
            self.intervals.update_interval(active, arm)
            active.totals[arm] = active.counts[arm] = 0.0
        self.intervals.eliminate(active)
        self.phase += 1
        length = self.arm_count * 2.0**self.phase
        self.rewards_due = math.ceil(length / active.size) * active.size

    def committed_arm(self) -> int:
        return self.active.get_sole_arm()

    def next_chances(self, probabilities: Floats) -> bool:
        probabilities[self.active.peek_next()] = 1.0
        return True
