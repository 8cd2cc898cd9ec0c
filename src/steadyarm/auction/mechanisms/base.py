"""The protocol that every mechanism follows, in simulations and in live use."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from steadyarm.auction.bid_book import BidBook
from steadyarm.auction.ranking import Ranking
from steadyarm.core.compiled import Compiled, Floats, FloatTable, Ints
from steadyarm.core.errors import InputError
from steadyarm.core.schema import stored
from steadyarm.core.specs import Configurable
from steadyarm.jit.state import export_state, list_entries


@dataclass(frozen=True)
class Setting:
    """The parameters that a mechanism starts from, and that its guarantee depends on.

    Attributes:
        owners: each advertiser's owner.
        visible_context: whether bidders see a round's context before they bid.
        pre_ordered: whether bidders see it and the experts are known to be pre-ordered.
        click_table: (experts, advertisers), the true click probabilities, if they are known.
        weights_sources: whether the source defence changes the weights of impressions.
    """

    owners: Sequence[str]
    expert_count: int
    horizon: int
    visible_context: bool = False
    pre_ordered: bool = False
    click_table: FloatTable | None = None
    reserve_price: float = 0.0
    position_effects: tuple[float, ...] = (1.0,)
    has_spending_caps: bool = False
    weights_sources: bool = False

    @property
    def advertiser_count(self) -> int:
        return len(self.owners)

    def create_book(self) -> BidBook:
        indices = {owner: index for index, owner in enumerate(self.owners)}
        owners = np.array([indices[owner] for owner in self.owners])
        return BidBook(owners, self.reserve_price, self.position_effects)


class Truthfulness(NamedTuple):
    """Whether bidding one's values is best for an owner.

    "exact": no misreport gains, in its round or later. "approximate": none gains in its round if
    the estimates are right, and the reason says what else can be gained. "none": no guarantee.
    """

    level: Literal["exact", "approximate", "none"]
    reason: str


class Mechanism(Configurable, ABC, family="mechanism"):
    """Decides when to explore, and maintains its ranking's weights.

    An exploration round shows uniformly drawn eligible advertisers at the reserve price. The
    ranking decides all other rounds. Virtual calls reach only the abstract methods.
    """

    #: Whether the ranking chooses among experts rather than among advertisers.
    uses_experts: ClassVar[bool] = False
    #: Whether bids have no effect on later rounds (Definition 7).
    exploration_separated: ClassVar[bool] = True
    uses_estimates: ClassVar[bool] = True

    ranking: Ranking = stored("ranking")

    @abstractmethod
    def get_exploration_probability(self) -> float:
        """The probability that the next round explores."""

    @abstractmethod
    def record_choice(self, advertiser: int, choice: int, explored: bool) -> float:
        """Record that `advertiser` is shown, and return the `rate` to pass to `update`.

        That is the predicted click rate if the outcome is compared with it, and otherwise 0.
        """

    @abstractmethod
    def update(
        self,
        advertiser: int,
        explored: bool,
        impressions: float,
        clicks: float,
        rate: float,
        advice: Ints,
    ) -> None:
        """Add weighted impressions and clicks. Negative amounts undo earlier ones.

        A click may arrive after its impression. If `explored`, `advice` holds each expert's
        advertiser in that round.
        """

    def start(self, setting: Setting) -> None:
        """Initialize `ranking` and all other state. This runs as plain Python."""

    def inherit_state(self, previous: Self) -> None:
        """Continue from the same mechanism with fewer advertisers. This runs as plain Python."""
        copy_saved_state(previous, self)

    def get_base_truthfulness(self) -> Truthfulness:
        """The guarantee before `assess_truthfulness` applies the setting's features."""
        return Truthfulness("none", "Nothing is proved of this mechanism.")

    def get_estimates(self) -> FloatTable | Floats:
        """The estimated click table, or the estimated click rates if there are no experts."""
        weights = self.ranking.weights
        return weights.T.copy() if self.uses_experts else weights[:, 0].copy()

    def started(self, setting: Setting) -> Self:
        """A copy that is ready for its first round."""
        if self.uses_experts and len(setting.position_effects) > 1:
            raise InputError(
                f"{self.name} uses experts, which fill one slot. For several position_effects, use "
                'a mechanism without experts, such as "calibrated".'
            )
        return copy.deepcopy(self)._run_start(setting)


class MechanismBase(Mechanism):
    """Defaults for a mechanism that neither explores nor learns. Override `_add_…` to learn."""

    @abstractmethod
    def start(self, setting: Setting) -> None: ...

    def get_exploration_probability(self) -> float:
        return 0.0

    def record_choice(self, advertiser: int, choice: int, explored: bool) -> float:
        return 0.0

    def update(
        self,
        advertiser: int,
        explored: bool,
        impressions: float,
        clicks: float,
        rate: float,
        advice: Ints,
    ) -> None:
        if explored:
            self._add_exploration(advertiser, impressions, clicks, advice)
        else:
            self._add_win(advertiser, impressions, clicks, rate)

    def _add_exploration(
        self, advertiser: int, impressions: float, clicks: float, advice: Ints
    ) -> None:
        """`update` for an exploration round."""

    def _add_win(self, advertiser: int, impressions: float, clicks: float, rate: float) -> None:
        """`update` for a round that the ranking decided."""


def copy_saved_state(source: Compiled, target: Compiled) -> None:
    """A longer array of `target` keeps its own values beyond those of `source`."""
    arrays = export_state(source)
    for entry in list_entries(target):
        if entry.key:
            entry.write(arrays[entry.key])


def add_nonnegative(total: float, change: float) -> float:
    """The sum, or 0 if only rounding error remains after weighted amounts have been undone."""
    return total + change if total + change > 1e-9 * total else 0.0
