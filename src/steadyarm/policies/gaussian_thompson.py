import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored
from steadyarm.policies.base import Game
from steadyarm.policies.components.normal_sampler import NormalSampler
from steadyarm.policies.estimators import Estimator
from steadyarm.policies.maker import PolicyMaker

_UNTRIED_MEAN = 1e100


class GaussianThompson(PolicyMaker):
    """Play the highest draw from Normal(sum/(N + 1), sigma²/(N + 1)) (Agrawal and Goyal, 2013).

    With the default sigma it explores far too much at click rates. Unbounded rewards may lie far
    from that prior's 0, so for them it tries each arm first and divides by N.

    Args:
        sigma: the noise that it assumes, as a share of the reward range if there is one.
        estimator: the source of the sums and counts.
    """

    samples_posterior = True

    sigma: float = stored("sigma", minimum=0)
    total_bonus: float = stored("bonus", 0.0)
    prior_count: float = stored("prior_count", minimum=0)
    score_sampler: NormalSampler = cached("posterior")

    def __init__(self, sigma: float = 1.0, estimator: Estimator | str = "sample-mean") -> None:
        super().__init__(estimator)
        self.sigma = check_number("sigma", sigma, at_least=1e-9)

    def start(self, game: Game) -> None:
        super().start(game)
        self.score_sampler = NormalSampler(game.arms)
        self.prior_count = 0.0 if game.span is None else 1.0
        for arm in range(game.arms):
            self.refresh(arm)

    def favourite(self, random: Stream) -> int:
        return self.score_sampler.sample_argmax(self.offer, random)

    def refresh(self, arm: int) -> None:
        sampler, count = self.score_sampler, self.estimator.count(arm) + self.prior_count
        if count == 0.0:
            sampler.means[arm], sampler.deviations[arm] = _UNTRIED_MEAN, _UNTRIED_MEAN / 100.0
        else:
            inverse = 1.0 / count
            sampler.means[arm] = (self.estimator.total(arm) + self.total_bonus) * inverse
            sampler.deviations[arm] = self.sigma * math.sqrt(inverse)

    def add_greedy_probabilities(self, probabilities: Floats, weight: float) -> bool:
        self.score_sampler.add_argmax_probabilities(self.offer, probabilities, weight)
        return True
