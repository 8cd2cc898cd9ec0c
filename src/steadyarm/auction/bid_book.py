"""The current bids and the terms of sale, which a ranking and the auctioneer share."""

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, Floats, Ints

#: The bid of an advertiser that takes no part in a round.
NO_BID = -1.0


class BidBook(Compiled):
    """An advertiser is *eligible* if its bid meets the reserve price. Otherwise its bid is 0."""

    reserve_price: float
    #: Each slot's multiplier of the click rate, in descending order.
    position_effects: Floats
    #: Equal numbers denote the same owner.
    owners: Ints
    #: Whether the advertiser's owner has another advertiser.
    has_siblings: Flags
    bids: Floats
    is_eligible: Flags
    eligible_count: int
    #: Each advertiser's slot in a round with several slots, or else the number of slots.
    slots: Ints
    #: Whether the ranking must be recomputed.
    is_stale: bool = True
    #: The number of completed rounds.
    round_count: int = 0

    def __init__(
        self, owners: Ints, reserve_price: float = 0.0, position_effects: tuple[float, ...] = (1.0,)
    ) -> None:
        self.reserve_price, self.position_effects = reserve_price, np.array(position_effects)
        self.owners, self.has_siblings = owners, np.bincount(owners)[owners] > 1
        self.eligible_count = count = len(owners)
        self.bids, self.is_eligible = np.full(count, reserve_price), np.ones(count, np.bool_)
        self.slots = np.full(count, len(position_effects))

    def set_bid(self, advertiser: int, amount: float) -> None:
        is_eligible = amount >= self.reserve_price
        amount = amount if is_eligible else 0.0
        if is_eligible != self.is_eligible[advertiser]:
            self.eligible_count += 1 if is_eligible else -1
            self.is_eligible[advertiser], self.is_stale = is_eligible, True
        if amount != self.bids[advertiser]:
            self.bids[advertiser], self.is_stale = amount, True

    def assign_slot(self, advertiser: int, slot: int) -> None:
        self.slots[advertiser], self.is_stale = slot, True

    def is_candidate(self, advertiser: int) -> bool:
        """Whether the advertiser is eligible and has no slot yet."""
        is_unassigned = self.slots[advertiser] == len(self.position_effects)
        return bool(self.is_eligible[advertiser] and is_unassigned)

    def find_candidate(self, index: int) -> int:
        """The advertiser with this index among the candidates."""
        if self.eligible_count == len(self.bids) and len(self.position_effects) == 1:
            return index
        advertiser = -1
        while index >= 0:
            advertiser += 1
            index -= self.is_candidate(advertiser)
        return advertiser
