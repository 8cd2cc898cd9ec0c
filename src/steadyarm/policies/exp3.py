import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.components.exponential_weights import ExponentialWeights


class Exp3(Policy):
    """Exponential weights on importance-weighted rewards (Auer et al., 2002).

    It assumes nothing about the rewards, so its regret grows as √T even without attack.

    Args:
        gamma: the share of rounds that explore; sqrt(K·ln K/((e − 1)·T)) if left out.
    """

    needs_bounded_rewards = True

    gamma: float = stored("gamma", minimum=0, maximum=1)
    # γ/K, which is both the learning rate and each arm's minimum probability.
    uniform_probability: float = stored("rate", minimum=0, maximum=1)
    weights: ExponentialWeights = stored("weights")

    def __init__(self, gamma: float | None = None) -> None:
        self._gamma = None if gamma is None else check_number("gamma", gamma, above=0, at_most=1)

    def start(self, game: Game) -> None:
        self.gamma = self._gamma or min(
            math.sqrt(game.arms * math.log(max(game.arms, 2)) / ((math.e - 1) * game.rounds)), 1.0
        )
        self.uniform_probability = self.gamma / game.arms
        self.weights = ExponentialWeights(game.arms)

    def choose(self, random: Stream) -> int:
        arm = self.weights.sample_mixture(self.gamma, random)
        self.chance = self._get_probability(arm)
        return arm

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self.weights.multiply_by_exp(arm, self.uniform_probability * reward / receipt.chance)

    def next_chances(self, probabilities: Floats) -> bool:
        for arm in range(self.arm_count):
            probabilities[arm] = self._get_probability(arm)
        return True

    def _get_probability(self, arm: int) -> float:
        return float(
            (1.0 - self.gamma) / self.weights.total * self.weights.values[arm]
            + self.uniform_probability
        )
