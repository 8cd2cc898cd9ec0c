"""The protocol that every policy follows, in simulations and in live use."""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError
from steadyarm.core.lanes import Lanewise, Vectorizable
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored
from steadyarm.core.specs import Configurable
from steadyarm.policies.offer import Offer


@dataclass(frozen=True)
class Game:
    """The parameters that a policy receives before its first round.

    Attributes:
        arms: how many arms there are.
        horizon: how many rounds there will be, or None if that is not known.
        span: the width of the reward range, or None if rewards are unbounded. Bounded rewards
            reach a policy rescaled to lie between 0 and 1.
        features: the length of a contextual policy's `context`, including the intercept.
    """

    arms: int
    horizon: int | None = None
    span: float | None = 1.0
    features: int = 1

    @property
    def rounds(self) -> int:
        """The horizon, for a policy that requires it."""
        if self.horizon is None:
            raise InputError("the horizon must be known. Give one, or choose another policy.")
        return self.horizon

    @property
    def log_rounds(self) -> float:
        """ln T, kept above 0 for a game of a single round."""
        return math.log(max(self.rounds, 2))

    def rescaled(self, amount: float) -> float:
        """An amount of reward, such as an attacker's budget, on the scale that the policy sees."""
        return amount / (self.span or 1.0)


class Receipt(NamedTuple):
    """A choice's propensity (`chance`) and `note`, passed to `learn` with its reward."""

    chance: float
    note: int


class Policy(Configurable, Vectorizable, ABC, family="policy"):
    """Chooses arms and learns from their rewards.

    Take settings in `__init__`, initialize the state in `start`, and define `choose` and `learn`,
    which are compiled. Rewards may come late, out of order or never, so whatever `learn` must know
    about a choice goes into `chance` and `note` and comes back in the receipt.

    Attributes:
        arm_count: how many arms there are.
        offer: the arms that may be chosen now; all of them unless `supports_changing_arms`.
    """

    needs_bounded_rewards = False
    supports_late_feedback = True
    #: Whether `choose` respects `offer`, and `admit` can handle a new arm.
    supports_changing_arms = False
    #: Whether `choose` leaves the learned state unchanged, so that replaying updates rebuilds it.
    has_stateless_choice = False
    #: The valid values of `note`, if `learn` uses it as an index.
    note_range: range | None = None

    arm_count: int = cached("arm_count", minimum=1, maximum="offer.arms")
    offer: Offer = cached("available_arms")
    chance: Lanewise[float] = stored("propensity", math.nan, allow_nan=True)
    note: Lanewise[int] = stored("note", 0)

    def start(self, game: Game) -> None:
        """Initialize the state. This runs as plain Python."""

    @abstractmethod
    def choose(self, random: Stream) -> int:
        """The arm to play next."""

    @abstractmethod
    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        """Update the state with the reward of an earlier choice."""

    def next_chances(self, probabilities: Floats) -> bool:
        """Write each arm's probability of being chosen next into the zeroed array.

        This must not change later choices. False means that the policy cannot compute them.
        """
        return False

    def committed_arm(self) -> int:
        """The arm that every later choice will be, whatever the rewards, or −1."""
        return -1

    def admit(self, arm: int) -> None:
        """Handle a new or returning arm. Arrays have been extended with values from `start`."""

    def retire(self, arm: int) -> None:
        """Handle the removal of an arm, which `admit` may later restore."""

    def get_alarms(self) -> list[int]:
        """The arms whose rewards look inconsistent, if it checks that. This is plain Python."""
        return []

    def check_rewards(self, bounded: bool) -> None:
        if self.needs_bounded_rewards and not bounded:
            raise InputError(
                f"{self.name} needs rewards with a known range, and these are unbounded. "
                "Use bounded arms, or a policy such as gaussian-thompson or ucb1."
            )

    def started(self, game: Game) -> Self:
        """A copy that is ready for its first round."""
        self.check_rewards(game.span is not None)
        policy = copy.deepcopy(self)
        policy.arm_count, policy.offer = game.arms, Offer(game.arms)
        return policy._run_start(game)
