import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from steadyarm.attacks.base import Scene, TamperingAttack
from steadyarm.attacks.contextual.base import ContextualAttack, get_contexts
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.features import FeatureScaler
from steadyarm.policies.contextual.ridge import RidgeModels


class ContextualAce(ContextualAttack, TamperingAttack):
    """Lower each other arm to a fraction of the target's reward in the same context.

    From Garcelon et al., "Adversarial Attacks on Linear Contextual Bandits". It fits its own ridge
    models to the true rewards, and moves the played arm's upper bound to a fraction of the target's
    lower bound. Bounded rewards are scaled instead of shifted, because clipping would undo a shift.

    Args:
        fraction: of the target's lower bound.
        width: of the confidence bounds, in standard errors.
    """

    models: RidgeModels
    scaler: FeatureScaler
    features: Floats
    fraction: float
    radius: float
    bounded: bool

    def __init__(self, fraction: float = 0.5, width: float = 2.0) -> None:
        self.fraction = check_number("fraction", fraction, at_least=0, at_most=1)
        self.width = check_number("width", width, at_least=0)

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        yield cls()
        yield cls(fraction=0.8, width=0)

    def start(self, scene: Scene) -> None:
        self.models = RidgeModels(len(scene.means), len(self.context), regularization=1.0)
        self.scaler = FeatureScaler(get_contexts(scene).is_numeric)
        self.features = np.zeros(len(self.context))
        self.radius, self.bounded = self.width * float(scene.deviations.max()), scene.bounded

    def tamper(self, now: int, arm: int, reward: float, random: Stream) -> float:
        self.scaler.transform(self.context, self.features)
        self.scaler.update(self.context)
        self.models.add_sample(arm, self.features, 1.0, reward - self.low)
        if arm == self.target or (self.bounded and reward <= self.low):
            return reward
        self.models.set_query(self.features)
        lower, upper = self._compute_bound(self.target, -1.0), self._compute_bound(arm, 1.0)
        goal = lower - (1.0 - self.fraction) * abs(lower)
        if upper <= goal:
            return reward
        if not self.bounded:
            return reward - (upper - goal)
        return self.low + (reward - self.low) * (goal / upper if goal > 0.0 else 0.0)

    def _compute_bound(self, arm: int, sign: float) -> float:
        margin = self.radius * math.sqrt(self.models.compute_leverage(arm))
        return self.models.predict_mean(arm, self.features) + sign * margin
