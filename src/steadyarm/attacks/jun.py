from collections.abc import Iterator
from typing import Self

from steadyarm.attacks.base import Scene
from steadyarm.attacks.estimating import EstimatingAttack
from steadyarm.core.checks import check_number
from steadyarm.core.random import Stream


class Jun(EstimatingAttack):
    """Push each other arm's observed mean below the target's, without knowing the means.

    From Jun, Li, Ma and Zhu, "Adversarial Attacks on Stochastic Bandits". It subtracts the least
    that brings the arm's observed mean to the target's less 2·β(N) and a margin.

    Args:
        margin: Δ₀, in reward units. If left out, 0 against ε-greedy, else a tenth of the range.
        sigma: the noise that it assumes; the true one, or half the range of bounded rewards.
        delta: the probability that it allows its estimate of the target to be too high.
    """

    margin: float

    def __init__(
        self, margin: float | None = None, sigma: float | None = None, delta: float = 0.025
    ) -> None:
        super().__init__(sigma, delta)
        self._margin = None if margin is None else check_number("margin", margin, at_least=0)

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        yield cls()
        # With no allowance for noise it spends only what keeps the target narrowly ahead.
        gap = scene.means.max() - scene.means[scene.target]
        yield cls(margin=float(f"{gap / 4:.2g}"), sigma=0)

    def start(self, scene: Scene) -> None:
        super().start(scene)
        default = 0.0 if scene.victim.name == "epsilon-greedy" else scene.span / 10
        self.margin = default if self._margin is None else self._margin

    def tamper(self, now: int, arm: int, reward: float, random: Stream) -> float:
        if arm != self.target and reward > self.min_reward:
            max_mean = self.get_mean(self.target) - 2.0 * self.get_radius(self.target) - self.margin
            reward = max(
                min(reward, max_mean * (self.counts[arm] + 1.0) - self.totals[arm]), self.min_reward
            )
        self.record_reward(arm, reward)
        return reward
