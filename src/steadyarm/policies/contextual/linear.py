import math

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import where
from steadyarm.core.schema import stored, transient
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.contextual.base import AdditivePolicy
from steadyarm.policies.contextual.ridge import RidgeModels

# Below this, removing a sample from the inverse would lose most of its digits.
_MIN_REGULARIZATION = 1e-4


class LinearPolicy(AdditivePolicy):
    """A policy with an independent ridge regression for each arm."""

    #: False compiles it for exposures of 1, with all arms available.
    is_live = True

    models: RidgeModels = stored("models")
    #: The sum of each arm's weights.
    counts: Floats = stored("counts")
    _scores: Floats = transient()

    def __init__(self, regularization: float | None) -> None:
        if regularization is not None:
            check_number("regularization", regularization, at_least=_MIN_REGULARIZATION)
        self.regularization = regularization

    def start(self, game: Game) -> None:
        super().start(game)
        # The default equals λ = 1 for contexts that are scaled to unit length.
        self.models = RidgeModels(game.arms, game.features, self.regularization or game.features)
        self.counts, self._scores = np.zeros((2, game.arms))

    def add_sample(self, arm: int, weight: float, reward: float, receipt: Receipt) -> None:
        self.counts[arm] += weight
        self.models.add_sample(arm, self.context, weight, reward)
        if weight < 0.0 and self.is_untried(arm):
            self.models.reset(arm)  # Only rounding errors are left.

    def predict_mean(self, arm: int) -> float:
        """The mean that is expected once the outstanding rewards have arrived."""
        mean = self.models.predict_mean(arm, self.context)
        if not self.is_live:
            return mean
        return float(self.imputed_reward + (mean - self.imputed_reward) / self.exposures[arm])

    def compute_leverage(self, arm: int) -> float:
        """Call `models.set_query` first."""
        leverage = self.models.compute_leverage(arm)
        return float(leverage / self.exposures[arm]) if self.is_live else leverage

    def _get_width(self, arm: int) -> float:
        """An arm's score is its mean plus this times the square root of its leverage."""
        return 0.0

    def _find_best_arm(self) -> tuple[int, bool]:
        """An available arm with the highest of `_scores`, and False if no other can have it.

        An arm that cannot reach the highest score gets only an upper bound.
        """
        arms, scores = self.offer.arms[: self.offer.count], self._scores
        self.models.set_query(self.context)
        best, first, top, may_be_tied = arms[0], -1, -math.inf, False
        if self.models.has_bounds:
            for arm in arms:
                bound = self.models.bound_leverage(arm) / self.exposures[arm]
                scores[arm] = self._compute_score(arm, where(self._get_width(arm) > 0, bound, 0.0))
                best = arm if scores[arm] > scores[best] else best
            first = best
            top = scores[best] = self._compute_score(best, self.compute_leverage(best))
        for index in range(len(arms) if self.is_live else len(scores)):
            arm = arms[index] if self.is_live else index
            if not self.models.has_bounds or (arm != first and scores[arm] >= top):
                score = scores[arm] = self._compute_score(arm, self.compute_leverage(arm))
                may_be_tied |= score == top
                best, top = where(score > top, arm, best), max(top, score)
        return int(best), may_be_tied

    def _compute_score(self, arm: int, leverage: float) -> float:
        return self.predict_mean(arm) + self._get_width(arm) * math.sqrt(leverage)

    def is_untried(self, arm: int) -> bool:
        return bool(self.counts[arm] < 1e-9)
