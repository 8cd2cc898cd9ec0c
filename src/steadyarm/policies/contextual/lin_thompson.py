import math

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored, transient
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.components.normal_sampler import NormalSampler
from steadyarm.policies.contextual.linear import LinearPolicy

# The integration of the probabilities needs a deviation that is not negligible next to a mean.
_MIN_DEVIATION = 1e-9


class LinThompson(LinearPolicy):
    """Draw each arm's reward from the posterior of its linear model, and play the highest.

    From Agrawal and Goyal, "Thompson Sampling for Contextual Bandits with Linear Payoffs".

    Args:
        sigma: the rewards' standard deviation. By default it is the highest that their mean allows,
            which suits any click rate.
        regularization: the ridge penalty λ; by default the number of features.
    """

    needs_bounded_rewards = True

    #: 0 if it is estimated.
    sigma: float = stored("sigma", minimum=0)
    reward_count: float = stored("reward_count", 0.0)
    reward_total: float = stored("reward_sum", 0.0)
    _sampler: NormalSampler = transient()
    _widths: Floats = transient()

    def __init__(self, sigma: float | None = None, regularization: float | None = None) -> None:
        super().__init__(regularization)
        self.sigma = 0.0 if sigma is None else check_number("sigma", sigma, above=0)

    def check_rewards(self, bounded: bool) -> None:
        super().check_rewards(bounded or self.sigma > 0.0)

    def start(self, game: Game) -> None:
        super().start(game)
        self.sigma, self._sampler = game.rescaled(self.sigma), NormalSampler(game.arms)
        self._widths = np.zeros(game.arms)

    def choose(self, random: Stream) -> int:
        deviation = self._compute_deviation()
        for arm in self.offer.arms[: self.offer.count]:
            self._widths[arm] = deviation * random.normal()
        return self._find_best_arm()[0]

    def next_chances(self, probabilities: Floats) -> bool:
        self.models.set_query(self.context)
        for arm in self.offer.arms[: self.offer.count]:
            deviation = self._compute_deviation() * math.sqrt(self.compute_leverage(arm))
            self._sampler.means[arm] = self.predict_mean(arm)
            self._sampler.deviations[arm] = max(deviation, _MIN_DEVIATION)
        self._sampler.add_argmax_probabilities(self.offer, probabilities, 1.0)
        return True

    def add_sample(self, arm: int, weight: float, reward: float, receipt: Receipt) -> None:
        super().add_sample(arm, weight, reward, receipt)
        self.reward_count += weight
        self.reward_total += weight * reward

    def _get_width(self, arm: int) -> float:
        return float(self._widths[arm])

    def _compute_deviation(self) -> float:
        if self.sigma > 0.0:
            return self.sigma
        rate = (self.reward_total + 1.0) / (self.reward_count + 2.0)
        return math.sqrt(rate * (1.0 - rate))
