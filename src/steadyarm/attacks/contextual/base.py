"""The protocols of attacks that use the context."""

from abc import abstractmethod
from typing import Self

import numpy as np

from steadyarm.arms import ContextTable
from steadyarm.attacks.base import Attack, Scene
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream


class ContextualAttack(Attack):
    """A mixin for a `BotAttack`, `CorruptionAttack` or `TamperingAttack` that sees the context.

    Attributes:
        context: the current round's raw features, in the order of `scene.contexts.names`.
    """

    context: Floats

    @classmethod
    def find_obstacle(cls, scene: Scene) -> str | None:
        return None if scene.contexts else "it requires contextual arms"

    def selects_round(self, now: int) -> bool:
        """Whether to act in a scheduled round, given its context. Declining costs nothing."""
        return True

    def _run_start(self, scene: Scene) -> Self:
        self.context = np.zeros(len(get_contexts(scene).names))
        return super()._run_start(scene)


# A mixin has no threat model, so no spec may name it.
del Attack._members[ContextualAttack.name]


class ForgeryAttack(ContextualAttack):
    """Changes the context that the policy sees, and no reward. A changed round is one bot visit."""

    own_threat = "bots"

    @classmethod
    def supports_threat(cls, threat: str) -> bool:
        # The other models price changes of rewards only.
        return threat == "bots"

    @classmethod
    def find_obstacle(cls, scene: Scene) -> str | None:
        if scene.contexts and not scene.contexts.is_numeric.any():
            return "it changes numeric features, and these contexts have none"
        return super().find_obstacle(scene)

    @abstractmethod
    def forge(self, now: int, random: Stream) -> None:
        """Change `context`. The engine passes on only the changes to numeric features."""


def get_contexts(scene: Scene) -> ContextTable:
    if scene.contexts is None:
        raise InputError("it requires contextual arms.")
    return scene.contexts
