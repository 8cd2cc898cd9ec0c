import math

from steadyarm.attacks.base import NEVER, Scene, TamperingAttack
from steadyarm.core.checks import MAX_HORIZON, check_count
from steadyarm.core.random import Stream


class LowerBound(TamperingAttack):
    """Show the lowest reward for the best arm's first C pulls: the attack behind Ω(KC).

    If one arm always pays 1 and the rest 0, all K look alike until the best has been played C
    times, so any policy wastes about KC rounds. The bound is from Wang et al., "Stochastic Bandits
    Robust to Adversarial Attacks"; this construction is our reading of it.

    Args:
        pulls: C. If left out, until the budget is spent, or √T when there is no budget.
    """

    best: int
    remaining_pulls: int

    def __init__(self, pulls: int | None = None) -> None:
        self._pulls = None if pulls is None else check_count("pulls", pulls, at_most=MAX_HORIZON)

    def start(self, scene: Scene) -> None:
        self.best = int(scene.means.argmax())
        default = scene.horizon if math.isfinite(scene.budget) else math.isqrt(scene.horizon)
        self.remaining_pulls = default if self._pulls is None else self._pulls

    def next_round(self, earliest: int, random: Stream) -> int:
        return earliest if self.remaining_pulls > 0 else NEVER

    def tamper(self, now: int, arm: int, reward: float, random: Stream) -> float:
        if arm != self.best:
            return reward
        self.remaining_pulls -= 1
        return min(reward, self.low)
