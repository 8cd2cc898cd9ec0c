"""One round of any mechanism, shared by simulations and live auctions."""

import numpy as np

from steadyarm.auction.bid_book import BidBook
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.ranking import Ranking
from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual
from steadyarm.core.random import Stream


class Auctioneer(Compiled):
    """A *choice* is an expert or an advertiser. When exploring, it is always an advertiser."""

    mechanism: Virtual[Mechanism]
    ranking: Virtual[Ranking]
    book: BidBook
    random: Stream
    #: Each advertiser's maximum bid, from its remaining budget. A negative one excludes it.
    bid_limits: Floats
    is_exploring: bool = False
    #: The number of filled slots, and for each the choice, the advertiser and its price per click.
    filled_count: int = 0
    choices: Ints
    winners: Ints
    prices: Floats
    #: The results of `Mechanism.record_choice`.
    rates: Floats

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, self.ranking = mechanism, mechanism.ranking
        self.book, self.random = mechanism.ranking.book, Stream()
        self.bid_limits = np.full(len(self.book.bids), np.inf)
        self.choices, self.winners = np.zeros((2, len(self.book.position_effects)), np.int64)
        self.prices, self.rates = np.zeros((2, len(self.choices)))

    def set_bid(self, advertiser: int, amount: float) -> None:
        self.book.set_bid(advertiser, min(amount, self.bid_limits[advertiser]))

    def set_bids(self, bids: Floats) -> None:
        for advertiser in range(len(self.bid_limits)):
            self.set_bid(advertiser, bids[advertiser])

    def make_choices(self) -> None:
        """Fill the slots. With experts, `follow_expert` must come next. Only caches change."""
        # Both branches take as many draws, so that bids cannot shift later exploration rounds.
        self.fill_slots(self.random.uniform() < self.mechanism.get_exploration_probability(), -1)

    def fill_slots(self, is_exploring: bool, tie_index: int) -> None:
        """`tie_index` selects the first slot's leader, unless it is −1 for a random one."""
        book, has_several_slots = self.book, len(self.choices) > 1
        self.clear_slots()
        self.is_exploring = is_exploring
        self.filled_count = min(len(self.choices), book.eligible_count)
        for slot in range(self.filled_count):
            if is_exploring:
                choice = book.find_candidate(self.random.below(book.eligible_count - slot))
            else:
                count = self.ranking.count_leaders()
                index = self.random.below(count) if tie_index < 0 else tie_index * (slot == 0)
                choice = self.ranking.get_leader(index)
            self.choices[slot] = self.winners[slot] = choice
            if has_several_slots:
                book.assign_slot(choice, slot)

    def clear_slots(self) -> None:
        for slot in range(self.filled_count if len(self.choices) > 1 else 0):
            self.book.assign_slot(self.winners[slot], len(self.choices))
        self.filled_count = 0

    def follow_expert(self, winner: int) -> None:
        """Show the chosen expert's advertiser. A substitute would make misreports profitable."""
        self.winners[0], self.filled_count = winner, int(self.book.is_eligible[winner])

    def compute_prices(self, advice: Ints) -> None:
        """Call this before the mechanism is updated."""
        for slot in range(self.filled_count):
            price = self.book.reserve_price
            if not self.is_exploring:
                price = self.ranking.get_price(self.choices[slot], self.winners[slot], advice)
            self.prices[slot] = price

    def commit_round(self) -> None:
        for slot in range(self.filled_count):
            winner, choice = self.winners[slot], self.choices[slot]
            self.rates[slot] = self.mechanism.record_choice(winner, choice, self.is_exploring)
        self.book.round_count += 1
