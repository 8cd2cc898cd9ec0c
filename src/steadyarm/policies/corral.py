import math

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import Lanewise, any_lane, where
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.distribution import DistributionPolicy

_MAX_STEPS = 100


class Corral(DistributionPolicy):
    """Log-barrier mirror descent that raises an arm's rate when its probability drops.

    From Agarwal, Luo, Neyshabur and Schapire, "Corralling a Band of Bandit Algorithms". It is built
    to choose between learners, and serves as a master in `ms-se-wr`. The rate starts at sqrt(K/T).
    """

    mixing: float = stored("mixing")
    rate_growth: float = stored("rate_growth")
    # The reciprocals of the probabilities before mixing.
    inverses: Lanewise[Floats] = stored("inverse_probabilities")
    rates: Lanewise[Floats] = stored("rates")
    thresholds: Lanewise[Floats] = stored("thresholds")

    def start(self, game: Game) -> None:
        super().start(game)
        self.mixing, self.rate_growth = 1 / game.rounds, math.exp(1 / game.log_rounds)
        self.inverses = np.full(game.arms, float(game.arms))
        self.rates = np.full(game.arms, math.sqrt(game.arms / game.rounds))
        self.thresholds = np.full(game.arms, 0.5 / game.arms)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self.inverses[arm] += self.rates[arm] * (1.0 - reward) / receipt.chance
        self._normalize()
        for other in range(len(self.rates)):
            probability = (1.0 - self.mixing) / self.inverses[other] + self.mixing / self.arm_count
            self.probabilities[other] = probability
            is_below = probability < self.thresholds[other]
            self.thresholds[other] = where(is_below, probability / 2.0, self.thresholds[other])
            self.rates[other] *= where(is_below, self.rate_growth, 1.0)

    def _normalize(self) -> None:
        """Find λ such that the probabilities 1/(inverse − rate·λ) sum to 1, by Newton's method."""
        is_unconverged = True
        for _ in range(_MAX_STEPS):
            total, slope, max_step = 0.0, 0.0, math.inf
            for arm in range(len(self.rates)):
                probability = 1.0 / self.inverses[arm]
                total += probability
                slope += self.rates[arm] * probability * probability
                max_step = min(max_step, (self.inverses[arm] - 1.0) / self.rates[arm])
            # No probability can exceed 1, which keeps a step from jumping past a pole.
            step = where(is_unconverged, min(total * (1.0 - total) / slope, max_step), 0.0)
            for arm in range(len(self.rates)):
                self.inverses[arm] -= self.rates[arm] * step
            is_unconverged &= abs(total - 1.0) >= 1e-5
            if not any_lane(is_unconverged):
                break
