import math

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.components.ranking import mask_unavailable, sample_tied_arm
from steadyarm.policies.contextual.linear import LinearPolicy


class LinUcb(LinearPolicy):
    """Play the highest upper confidence bound of a linear model for each arm.

    From Li, Chu, Langford and Schapire, "A Contextual-Bandit Approach to Personalized News Article
    Recommendation". Untried arms come first, and ties are broken uniformly.

    Args:
        alpha: the width of the bound. It should be near the rewards' standard deviation or above.
        regularization: the ridge penalty λ; by default the number of features.
    """

    alpha: float = stored("alpha", minimum=0)

    def __init__(self, alpha: float = 1.0, regularization: float | None = None) -> None:
        super().__init__(regularization)
        self.alpha = check_number("alpha", alpha, at_least=0)

    def choose(self, random: Stream) -> int:
        arm, may_be_tied = self._find_best_arm()
        if may_be_tied:
            mask_unavailable(self._scores, self.offer)
            return sample_tied_arm(self._scores, self._scores[arm], True, random)
        return arm

    def next_chances(self, probabilities: Floats) -> bool:
        arms, tie_count = self.offer.arms[: self.offer.count], 0
        top = self._scores[self._find_best_arm()[0]]
        for arm in arms:
            tie_count += self._scores[arm] == top
        for arm in arms:
            probabilities[arm] = 1.0 / tie_count if self._scores[arm] == top else 0.0
        return True

    def _get_width(self, arm: int) -> float:
        return math.inf if self.is_untried(arm) else self.alpha
