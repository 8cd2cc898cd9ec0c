import math

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import Lanewise, higher
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.components.exponential import approximate_exp
from steadyarm.policies.distribution import DistributionPolicy


class Exp3P(DistributionPolicy):
    """EXP3 with optimistic estimates, so that its bound holds with high probability.

    As in Bubeck and Cesa-Bianchi, "Regret Analysis of Stochastic and Nonstochastic Multi-armed
    Bandit Problems": with r = sqrt(ln K/(KT)), each arm's gain is (reward if played +
    β)/propensity, β = r, η = 0.95·r and γ = 1.05·K·r.

    Args:
        gamma: the share of rounds that explore. If given, r follows from it.
    """

    name = "exp3p"

    gamma: float = stored("gamma", minimum=0, maximum=1)
    optimism: float = stored("beta")
    gains: Lanewise[Floats] = stored("gains")

    def __init__(self, gamma: float | None = None) -> None:
        self._gamma = None if gamma is None else check_number("gamma", gamma, above=0, at_most=1)

    def start(self, game: Game) -> None:
        super().start(game)
        self.gamma = self._gamma or min(
            1.05 * math.sqrt(game.arms * math.log(max(game.arms, 2)) / game.rounds), 1.0
        )
        self.optimism = self.gamma / (1.05 * game.arms)
        self.gains = np.zeros(game.arms)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        gains, probabilities, count = self.gains, self.probabilities, len(self.gains)
        gains[arm] += reward / receipt.chance
        max_gain = -math.inf
        for other in range(count):
            gains[other] += self.optimism / probabilities[other]
            max_gain = higher(max_gain, gains[other])
        for other in range(count):
            # Shifting by the maximum keeps long runs from overflowing.
            probabilities[other] = approximate_exp(0.95 * self.optimism * (gains[other] - max_gain))
        total = 0.0
        for other in range(count):
            total += probabilities[other]
        share = (1.0 - self.gamma) / total
        for other in range(count):
            probabilities[other] = share * probabilities[other] + self.gamma / count
