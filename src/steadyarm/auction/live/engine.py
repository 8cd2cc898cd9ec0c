"""The compiled part of a live auction."""

import numpy as np

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.bid_book import NO_BID
from steadyarm.auction.learner import Learner
from steadyarm.auction.live.ledger import Balances
from steadyarm.auction.live.settings import LiveSettings
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.core.compiled import Compiled, Flags, Floats, Ints, Virtual
from steadyarm.core.random import POLICY_ROLE
from steadyarm.core.schema import stored, transient
from steadyarm.live.decisions import REVOKED_LEVEL

#: The results of `open_round` other than an expert to follow.
IS_EMPTY, IS_EXPLORING, NEEDS_CAPACITY, HAS_INVALID_BID = -1, -2, -3, -4


class Engine(Compiled):
    mechanism: Virtual[Mechanism] = stored("mechanism")
    auctioneer: Auctioneer = transient()
    learner: Learner = stored("")
    impressions: Ints = stored("accounts/impressions", minimum=0)
    balances: Balances = transient()
    is_active: Flags = transient()
    #: The round's inputs, which the caller writes. Passing arrays as arguments is slower.
    bids: Floats = transient()
    advice: Ints = transient()
    seed: int = transient()
    window: float = transient()
    #: The number of price steps in a unit of money, or 0 if prices are not rounded.
    price_scale: float = transient()

    def __init__(self, learner: Learner, balances: Balances, settings: LiveSettings) -> None:
        self.mechanism, self.auctioneer = learner.mechanism, learner.auctioneer
        self.learner, self.balances = learner, balances
        self.impressions = np.zeros(count := len(learner.credits), np.int64)
        self.is_active, self.bids = np.ones(count, np.bool_), np.zeros(count)
        self.advice = np.zeros_like(learner.advice)
        self.seed, self.window, decimals = settings.seed, settings.window, settings.price_decimals
        self.price_scale = 0.0 if decimals is None else 10.0**decimals

    def get_round_count(self) -> int:
        return self.auctioneer.book.round_count

    def get_start(self) -> int:
        return self.learner.history.start

    def get_end(self) -> int:
        return self.learner.history.end

    def open_round(self, key: int) -> int:
        """Return the first slot's choice, or a negative constant. Only caches change."""
        auctioneer, learner, bids = self.auctioneer, self.learner, self.bids
        is_table_full = key != 0 and learner.defence.table.needs_capacity()
        if is_table_full or learner.advice_history.needs_capacity():
            return NEEDS_CAPACITY
        for advertiser in range(len(bids)):
            if not 0.0 <= bids[advertiser] <= MAX_BID:
                return HAS_INVALID_BID
            limit = self._compute_bid_limit(advertiser, bids[advertiser])
            is_open = limit > 0.0 and self.is_active[advertiser]
            auctioneer.bid_limits[advertiser] = limit if is_open else NO_BID
        auctioneer.set_bids(bids)
        auctioneer.random.restart(self.seed, auctioneer.book.round_count, POLICY_ROLE)
        auctioneer.make_choices()
        if auctioneer.filled_count == 0:
            return IS_EMPTY
        return IS_EXPLORING if auctioneer.is_exploring else int(auctioneer.choices[0])

    def close_round(self, now: float, key: int, is_revoked: bool, winner: int) -> int:
        """`winner` is the advertiser of the expert that is followed, or −1.

        Returns twice the number of filled slots, plus 1 if the sources were reviewed.
        """
        auctioneer, history, advice = self.auctioneer, self.learner.history, self.advice
        if winner >= 0:
            auctioneer.follow_expert(winner)
        auctioneer.compute_prices(advice)
        for slot in range(auctioneer.filled_count):
            winner = auctioneer.winners[slot]
            auctioneer.prices[slot] = self._round_price(auctioneer.prices[slot], winner)
            self.impressions[winner] += 1
        auctioneer.commit_round()
        self.learner.mature_expired_entries(now, self.window)
        # With sources, expired entries stay until the history is full, so as to be reweighted.
        while (
            self.learner.defence.table.count == 0
            and history.start < history.end
            and now - history.times[history.get_slot(history.start)] > self.window
        ):
            self.learner.evict_oldest()
        was_reviewed = self.learner.add_round(now, key, is_revoked, advice)
        return 2 * auctioneer.filled_count + was_reviewed

    def record_click(self, number: int) -> bool:
        return self.learner.add_click(number)

    def revoke_sources(self, keys: Ints) -> None:
        defence = self.learner.defence
        for key in keys:
            index = defence.table.find_index(int(key))
            if index >= 0:
                defence.set_level(index, REVOKED_LEVEL)
        self.learner.reweight_entries()

    def _compute_bid_limit(self, advertiser: int, bid: float) -> float:
        """The remaining budget, less the expected cost of the clicks that are in flight."""
        budget, learner = self.balances.get_budget(advertiser), self.learner
        if budget == np.inf or learner.median_lag == 0:
            return budget
        # The prior of one clicked impression limits an advertiser that has no mature ones yet.
        immature_count = learner.immature_counts[advertiser]
        mature_count = max(self.impressions[advertiser] - immature_count, 0)
        cost = (self.balances.charges[advertiser] + min(bid, budget)) / (mature_count + 1)
        return float(budget - cost * immature_count)

    def _round_price(self, price: float, winner: int) -> float:
        """The nearest price step that is not above the bid. The reserve price is kept as it is."""
        book, scale = self.auctioneer.book, self.price_scale
        if not 0.0 < price * scale < 2.0**52:
            return price
        steps = np.rint(price * scale)
        steps -= steps / scale > book.bids[winner]
        return float(max(steps / scale, book.reserve_price))
