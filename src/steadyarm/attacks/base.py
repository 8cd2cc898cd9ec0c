"""The three threat models, and the protocol that an attack under each of them follows.

An attack only proposes. The engine keeps the ledger, enforces the budget, clips to the reward
range, and passes each kind of attack no more than its model lets it see.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from steadyarm.arms import ContextTable
from steadyarm.core.checks import check_choice
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream
from steadyarm.core.specs import Configurable

#: From the weakest attacker to the strongest.
THREATS = ("bots", "corruption", "tampering")

#: A round that no run reaches.
NEVER = 2**62


@dataclass(frozen=True)
class Scene:
    """What an attacker knows before the first round. Rewards are in the arms' own units.

    Attributes:
        means: each arm's true mean.
        deviations: the standard deviation of each arm's reward.
        target: the arm that the attacker wants played.
        horizon: how many rounds there will be.
        budget: what the engine will let it spend; infinite if there is no limit.
        low, high: the ends of the reward range; 0 and 1 if rewards are unbounded.
        bounded: whether rewards really are bounded.
        clicks: whether every reward is either `low` or `high`.
        victim: the policy under attack, in its initial state.
        contexts, context_means: for contextual arms, the population of contexts and each arm's
            mean in each. `means` is then their average.
    """

    means: Floats
    deviations: Floats
    target: int
    horizon: int
    budget: float
    low: float
    high: float
    bounded: bool
    clicks: bool
    victim: Configurable
    contexts: ContextTable | None = None
    context_means: FloatTable | None = None

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def rates(self) -> Floats:
        """The means as shares of the reward range."""
        return ((self.means - self.low) / self.span).clip(0.0, 1.0)


class Attack(Configurable, ABC, family="attack"):
    """Base of all attacks. Subclass `BotAttack`, `CorruptionAttack` or `TamperingAttack`.

    A stronger attacker can do whatever a weaker one can, and pays less for it. So an attack's
    spec may name a stronger model than its own, as in `fake-clicks:threat=tampering`, and it is
    then charged by that one. For an object, see `under`.
    """

    own_threat: ClassVar[str]
    #: False in a subclass that defines `observe_round`, which is then called in every round.
    ignores_history = True
    #: If above 0, an audit also searches the settings that `from_point` gives.
    search_dimensions = 0
    _threat: str | None = None

    target: int
    low: float
    high: float

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        own = {key: value for key, value in settings.items() if key != "threat"}
        attack = super().from_settings(own)
        return attack.under(settings.get("threat") or cls.own_threat)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | ({"threat": self._threat} if self._threat else {})

    @property
    def threat(self) -> str:
        """The threat model that it is charged by."""
        return self._threat or self.own_threat

    @classmethod
    def supports_threat(cls, threat: str) -> bool:
        return THREATS.index(threat) >= THREATS.index(cls.own_threat)

    @classmethod
    def find_obstacle(cls, scene: Scene) -> str | None:
        """Why the attack cannot run in this scene, if it cannot. An audit then leaves it out."""
        return None

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        """The settings that an audit tries at this scene's budget.

        Yield as many, and in the same order, at every budget: the search tracks each by index.
        """
        yield cls.resolve(cls)

    @classmethod
    def from_point(cls, scene: Scene, threat: str, point: Floats) -> Self:
        """The settings at a point of the unit cube, which has `search_dimensions` coordinates."""
        raise InputError(f"{cls.__name__} sets search_dimensions, so it must define from_point.")

    def under(self, threat: str) -> Self:
        """The same attack, charged by `threat`."""
        if not self.supports_threat(check_choice("threat", threat, THREATS)):
            raise InputError(
                f"Attack {self.name!r} requires threat={self.own_threat!r}, got {threat!r}."
            )
        attack = copy.copy(self)
        attack._threat = None if threat == self.own_threat else threat
        return attack

    def start(self, scene: Scene) -> None:
        """Initialize the state. This runs as plain Python."""

    def next_round(self, earliest: int, random: Stream) -> int:
        """The next round, counted from 0, in which to act, or `NEVER`. Others cost no time."""
        return earliest

    def observe_round(self, now: int, arm: int, reward: float) -> None:
        """Receive a finished round's arm and observed reward. `next_round` is then asked again."""

    def started(self, scene: Scene) -> Self:
        """A copy that is ready for its first round."""
        attack = copy.deepcopy(self)
        attack.target, attack.low, attack.high = scene.target, scene.low, scene.high
        return attack._run_start(scene)


class BotAttack(Attack):
    """Controls whole rounds without seeing the chosen arm. Each costs one unit: a bot visit."""

    own_threat = "bots"

    @abstractmethod
    def pay(self, now: int, rewards: Floats, random: Stream) -> None:
        """Set what each arm would pay in this round. `rewards` comes filled with `low`."""


class CorruptionAttack(Attack):
    """Sees a round's rewards but not the arm chosen. It pays the largest change over the arms."""

    own_threat = "corruption"

    @abstractmethod
    def corrupt(self, now: int, rewards: Floats, random: Stream) -> None:
        """Change `rewards`, which comes filled with what each arm would truly pay."""


class TamperingAttack(Attack):
    """Sees the chosen arm and its reward. It pays the change made to that reward."""

    own_threat = "tampering"

    @abstractmethod
    def tamper(self, now: int, arm: int, reward: float, random: Stream) -> float:
        """The reward that the policy observes instead of the true one."""
