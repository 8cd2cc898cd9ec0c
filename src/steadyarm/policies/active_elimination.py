from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.components.intervals import Intervals
from steadyarm.policies.components.round_robin import RoundRobin


class ActiveElimination(Policy):
    """Play the active arms at random, and drop those that are beaten (Xu's thesis, Algorithm 3).

    An arm is beaten once its mean + alpha·sqrt(ln T/N) is below another's mean less its own such
    radius. A dropped arm never returns, so a short attack has a permanent effect.

    Args:
        alpha: the width of the radius.
    """

    active: RoundRobin = stored("active_arms")
    intervals: Intervals = stored("intervals")

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = check_number("alpha", alpha, at_least=0)

    def start(self, game: Game) -> None:
        self.active = RoundRobin(game.arms)
        self.intervals = Intervals(game.arms, noise=self.alpha**2 * game.log_rounds, slack=0.0)

    def choose(self, random: Stream) -> int:
        return self.active.sample_arm(random)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self.active.add_reward(arm, reward)
        self.intervals.update_interval(self.active, arm)
        self.intervals.eliminate(self.active)

    def committed_arm(self) -> int:
        return self.active.get_sole_arm()

    def next_chances(self, probabilities: Floats) -> bool:
        self.active.add_uniform(probabilities, 1.0)
        return True
