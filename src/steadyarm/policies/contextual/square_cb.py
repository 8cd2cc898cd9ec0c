import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.contextual.linear import LinearPolicy


class SquareCb(LinearPolicy):
    """Play an arm with probability 1/(K + γ·gap), and the best-predicted arm with the rest.

    From Foster and Rakhlin, "Beyond UCB: Optimal and Efficient Contextual Bandits with Regression
    Oracles". The oracle is ridge regression.

    Args:
        gamma_scale: γ is this times the square root of the number of rewards.
        regularization: the ridge penalty λ; by default the number of features.
    """

    needs_bounded_rewards = True

    gamma_scale: float = stored("gamma_scale", minimum=0)

    def __init__(self, gamma_scale: float = 10.0, regularization: float | None = None) -> None:
        super().__init__(regularization)
        self.gamma_scale = check_number("gamma_scale", gamma_scale, at_least=0)

    def choose(self, random: Stream) -> int:
        self._scores[:] = 0.0
        self.next_chances(self._scores)
        arm = random.categorical(self._scores)
        self.chance = self._scores[arm]
        return arm

    @noinline
    def next_chances(self, probabilities: Floats) -> bool:
        arms = self.offer.arms[: self.offer.count]
        best, rest, reward_count = arms[0], 1.0, 0.0
        for arm in arms:
            probabilities[arm] = self.predict_mean(arm)
            best = arm if probabilities[arm] > probabilities[best] else best
        for arm in range(len(self.counts)):
            reward_count += self.counts[arm] * self.exposures[arm]
        gamma = self.gamma_scale * math.sqrt(max(reward_count, 0.0))
        for arm in arms:
            if arm != best:
                gap = probabilities[best] - probabilities[arm]
                probabilities[arm] = 1.0 / (len(arms) + gamma * gap)
                rest -= probabilities[arm]
        probabilities[best] = rest
        return True
