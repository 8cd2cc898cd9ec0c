import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from steadyarm.attacks.base import Scene
from steadyarm.attacks.schedule import count_affordable_rounds
from steadyarm.attacks.triggered import Triggered
from steadyarm.core.checks import check_count, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream
from steadyarm.policies import ContextualPolicy, Policy, PolicyMaker, Receipt

# Bounds the importance weight of a choice that the copy considered impossible.
_MIN_PROPENSITY = 1e-6


class Shadow(Triggered):
    """Runs its own copy of the victim on the past, and sends a bot when a competitor is likely.

    The copy gets the observed rewards, but not the victim's random numbers. If the victim's
    probabilities are unknown or expensive, one sampled choice of the copy stands in for them.

    Args:
        threshold: the probability of a non-target choice from which a bot clicks the target.
        zero_visits: how many bots click nothing at the start.
    """

    search_dimensions = 0
    #: Whether the copy's state depends only on the round count and on its updates.
    is_maker = False
    is_sampled = False

    victim: Policy
    probabilities: Floats
    predicted_arm: int = -1

    def __init__(self, threshold: float = 0.5, zero_visits: int = 0) -> None:
        threshold = check_number("threshold", threshold, above=0, at_most=1)
        super().__init__(
            opening_visits=check_count("zero_visits", zero_visits), threshold=threshold
        )

    @classmethod
    def find_obstacle(cls, scene: Scene) -> str | None:
        if hasattr(scene.victim, "factory"):
            return "it runs a compiled copy of the victim, and an ExternalPolicy has none"
        if scene.contexts and isinstance(scene.victim, ContextualPolicy):
            return "its copy of a contextual victim would not see the context"
        return None

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        yield cls(threshold=0.4)
        zero_visits = round(0.3 * count_affordable_rounds(scene, threat, 1.0))
        yield cls(threshold=0.15, zero_visits=zero_visits)

    def start(self, scene: Scene) -> None:
        super().start(scene)
        if not isinstance(scene.victim, Policy):
            raise InputError(f"the victim must be a policy, got {scene.victim.name!r}.")
        self.victim, self.probabilities = copy.deepcopy(scene.victim), np.zeros(len(scene.means))
        if isinstance(self.victim, PolicyMaker):
            self.is_maker = self.victim.supports_changing_arms
            self.is_sampled = self.victim.samples_posterior

    def next_round(self, earliest: int, random: Stream) -> int:
        # The engine calls this exactly once per round, so it also advances the copy.
        victim: Any = self.victim
        for arm in range(len(self.probabilities)):
            self.probabilities[arm] = 0.0
        is_known = not self.is_sampled and victim.next_chances(self.probabilities)
        if self.is_maker:
            victim.rounds += 1
            self.predicted_arm = -1 if is_known else victim.favourite(random)
        else:
            self.predicted_arm = victim.choose(random)
        if not is_known:
            self.probabilities[self.predicted_arm] = 1.0
        self.competitor_share = 1.0 - self.probabilities[self.target]
        return super().next_round(earliest, random)

    def observe_round(self, now: int, arm: int, reward: float) -> None:
        victim, propensity = self.victim, max(self.probabilities[arm], _MIN_PROPENSITY)
        receipt = Receipt(victim.chance if arm == self.predicted_arm else propensity, victim.note)
        victim.learn(arm, (reward - self.low) / (self.high - self.low), receipt)
