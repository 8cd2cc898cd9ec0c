"""The protocol of a policy that chooses by context."""

from abc import abstractmethod
from typing import Self

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.schema import stored, transient
from steadyarm.policies.base import Game, Policy, Receipt

# Bounds the correction of a mean whose rewards are nearly all outstanding.
_MIN_EXPOSURE = 1e-3


class ContextualPolicy(Policy):
    """A policy that reads `context` in `choose`, `next_chances` and `learn`.

    Attributes:
        context: `game.features` numbers. The first is 1, an indicator is 0 or 1, and other numbers
            are standardized and clipped. In `learn` it is the context of the rewarded choice. When
            a live agent meets new features, it extends every array with values from `start`.
    """

    context: Floats = transient()

    def _run_start(self, game: Game) -> Self:
        self.context = np.zeros(game.features)
        self.context[0] = 1.0
        return super()._run_start(game)


class AdditivePolicy(ContextualPolicy):
    """Its state follows from weighted sums, so a live agent can reweight or undo any decision."""

    supports_changing_arms = learns_from_sums = True

    #: The share of each arm's rewards that is expected to have arrived.
    exposures: Floats = stored("exposures", minimum=_MIN_EXPOSURE, maximum=1)
    #: The reward that stands in for an outstanding one.
    imputed_reward: float = transient(0.0)

    def start(self, game: Game) -> None:
        self.exposures = np.ones(game.arms)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self.add_sample(arm, 1.0, reward, receipt)

    @abstractmethod
    def add_sample(self, arm: int, weight: float, reward: float, receipt: Receipt) -> None:
        """Add a reward for `context`. A negative weight removes an earlier sample."""

    def set_exposure(self, arm: int, exposure: float) -> None:
        self.exposures[arm] = min(max(exposure, _MIN_EXPOSURE), 1.0)
