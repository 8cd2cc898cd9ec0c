"""Which simulated advertisers can be shown: their active periods and their spending caps."""

import itertools
import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.bid_book import NO_BID
from steadyarm.auction.market import Market
from steadyarm.auction.terms import check_mapping
from steadyarm.core.checks import MAX_HORIZON, check_count
from steadyarm.core.compiled import Compiled, Flags, Floats, Ints, IntTable, noinline
from steadyarm.core.errors import InputError

#: For some advertisers, the ranges of rounds (start, stop) in which they are active.
type ActiveRounds = Mapping[str, Sequence[tuple[int, int]]]

# Totals are floats here, so a cap is lowered by more than their rounding error.
_CAP_MARGIN = 1e-12


def check_active_rounds(given: object, names: Sequence[str]) -> ActiveRounds:
    result = {}
    for name, periods in check_mapping("active_rounds", given, names).items():
        parameter = f'active_rounds of "{name}"'
        try:
            bounds = [bound for start, stop in periods for bound in (start, stop)]
        except TypeError, ValueError:
            raise InputError(
                f"{parameter} must be a list of (start, stop), got {reprlib.repr(periods)}."
            ) from None
        bounds = [check_count(parameter, bound, at_most=MAX_HORIZON) for bound in bounds]
        if bounds != sorted(bounds):
            raise InputError(f"{parameter} must ascend without overlap, got {bounds}.")
        result[name] = list(zip(bounds[::2], bounds[1::2], strict=True))
    return result


class Delivery(Compiled):
    """Maintains the auctioneer's bid limits."""

    auctioneer: Auctioneer
    is_active: Flags
    #: Rows of a round and the advertiser that changes its state then, and a final sentinel.
    changes: IntTable
    change_index: int = 0
    #: Whether the bids must be loaded again. The caller resets it.
    has_new_limits: bool = True
    has_caps: bool
    #: What remains of each cap; the last is infinite. Each advertiser's own cap and its owner's.
    budgets: Floats
    own_caps: Ints
    owner_caps: Ints

    def __init__(
        self,
        auctioneer: Auctioneer,
        market: Market,
        caps: Mapping[str, Decimal],
        active_rounds: ActiveRounds,
    ) -> None:
        self.auctioneer, self.has_caps = auctioneer, bool(caps)
        self.is_active = np.array([name not in active_rounds for name in market.names])
        changes = [
            (bound, market.advertisers.get_index(name))
            for name, periods in active_rounds.items()
            for bound in itertools.chain(*periods)
        ]
        self.changes = np.array([*sorted(changes), (MAX_HORIZON + 1, 0)])
        self.budgets = np.array([*map(float, caps.values()), np.inf]) * (1.0 - _CAP_MARGIN)
        indices, uncapped = {name: index for index, name in enumerate(caps)}, len(caps)
        self.own_caps = np.array([indices.get(name, uncapped) for name in market.names])
        owner_caps = np.array([indices.get(owner, uncapped) for owner in market.owners])
        self.owner_caps = np.where(owner_caps == self.own_caps, uncapped, owner_caps)
        self.update_limits()

    def get_next_change(self) -> int:
        """The next round in which an advertiser becomes active or inactive."""
        return int(self.changes[self.change_index, 0])

    def start_round(self, now: int) -> None:
        first = self.change_index
        while self.get_next_change() <= now:
            advertiser = self.changes[self.change_index, 1]
            self.is_active[advertiser] = not self.is_active[advertiser]
            self.change_index += 1
        if self.change_index > first:
            self.update_limits()

    def charge(self, advertiser: int, amount: float) -> float:
        """The part of `amount` that the caps allow. A negative amount is a credit."""
        if self.has_caps:
            amount = min(amount, self._get_budget(advertiser))
            self.budgets[self.own_caps[advertiser]] -= amount
            self.budgets[self.owner_caps[advertiser]] -= amount
            self.update_limits()
        return amount

    @noinline
    def update_limits(self) -> None:
        self.has_new_limits = True
        for advertiser in range(len(self.is_active)):
            budget = self._get_budget(advertiser)
            is_open = self.is_active[advertiser] and budget > 0.0
            self.auctioneer.bid_limits[advertiser] = budget if is_open else NO_BID

    def _get_budget(self, advertiser: int) -> float:
        own, shared = self.own_caps[advertiser], self.owner_caps[advertiser]
        return float(min(self.budgets[own], self.budgets[shared]))
