"""Simulated advertisers' best responses, and their gains from misreporting.

The choice and the price change only at a few breakpoints, so one trial bid per interval finds the
exact optimum. Each is evaluated by the mechanism's own ranking, and valued for the advertiser's
owner by the true click rates. An owner's other bids stay as they are.
"""

from collections.abc import Sequence

import numpy as np

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.bidders import Bidder
from steadyarm.auction.market import Market
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.ranking import Ranking
from steadyarm.core.compiled import Compiled, Floats, FloatTable, Ints, IntTable, Virtual, noinline
from steadyarm.core.interrupts import STOP

# A gain below this fraction of the value is rounding error.
_RELATIVE_TOLERANCE = 1e-12
# A trial bid stays this far inside its interval, as a fraction of the interval's length.
_INSET = 0.01


class BidOptimizer(Compiled):
    """Holds the bids: one row, or a row for each context if bidders see it. A row is a *view*."""

    auctioneer: Auctioneer
    mechanism: Virtual[Mechanism]
    ranking: Virtual[Ranking]
    visible_context: bool
    uses_experts: bool
    values: Floats
    tolerances: Floats
    bids: FloatTable
    shares: Floats
    click_rates: FloatTable
    # (contexts, choices) and (choices, advertisers).
    advice: IntTable
    click_table: FloatTable
    breakpoints: Floats
    best_bid: float = 0.0

    def __init__(
        self,
        mechanism: Mechanism,
        market: Market,
        bidders: Sequence[Bidder],
        advice: IntTable,
        click_table: FloatTable,
        visible_context: bool,
    ) -> None:
        self.auctioneer, self.visible_context = Auctioneer(mechanism), visible_context
        self.mechanism, self.ranking = mechanism, mechanism.ranking
        self.uses_experts = mechanism.uses_experts
        self.values, self.click_rates = market.values, market.click_rates
        self.shares = market.shares if visible_context else np.ones(1)
        self.advice, self.click_table = advice, click_table
        self.tolerances = np.array([bidder.tolerance for bidder in bidders])
        initial = np.minimum(market.values * [bidder.factor for bidder in bidders], MAX_BID)
        self.bids = np.tile(initial, (len(self.shares), 1))
        self.breakpoints = np.zeros(len(click_table) + 2)

    def revise_bids(self, control: Ints) -> None:
        """Let each advertiser in turn respond to the others' current bids."""
        for view in range(len(self.bids)):
            for advertiser in range(len(self.values)):
                if self.tolerances[advertiser] < np.inf and not control[STOP]:
                    misreports = self._optimize_bid(view, advertiser) > self.tolerances[advertiser]
                    bid = self.best_bid if misreports else self.values[advertiser]
                    self.bids[view, advertiser] = bid

    def measure_gains(self, gains: Floats, control: Ints) -> None:
        """Add each advertiser's best misreport gain in the next round to `gains`."""
        for view in range(len(self.bids)):
            for advertiser in range(len(self.values)):
                if not control[STOP]:
                    gains[advertiser] += self.shares[view] * self._optimize_bid(view, advertiser)

    @noinline
    def _optimize_bid(self, view: int, advertiser: int) -> float:
        """The best bid's utility minus the truthful bid's. Sets `best_bid`."""
        self.auctioneer.set_bids(self.bids[view])
        value = self.best_bid = self.values[advertiser]
        truthful = best = self._compute_utility(view, advertiser, value)
        self.auctioneer.clear_slots()
        count = self.ranking.find_breakpoints(advertiser, self.breakpoints)
        reserve = self.auctioneer.book.reserve_price
        if reserve > 0.0:
            index = count
            while self.breakpoints[index - 1] > reserve:
                self.breakpoints[index] = self.breakpoints[index - 1]
                index -= 1
            self.breakpoints[index], count = reserve, count + 1
        self.breakpoints[count] = 2.0 * max(self.breakpoints[count - 1], value)
        for index in range(count):
            low, high = self.breakpoints[index], self.breakpoints[index + 1]
            inset = _INSET * (high - low)
            bid = min(max(value, low + inset), high - inset, MAX_BID)
            utility = self._compute_utility(view, advertiser, bid)
            if utility > best + _RELATIVE_TOLERANCE * value:
                best, self.best_bid = utility, bid
        return float((best - truthful) * (1.0 - self.mechanism.get_exploration_probability()))

    @noinline
    def _compute_utility(self, view: int, advertiser: int, bid: float) -> float:
        """The owner's expected utility at `bid`, in a round that does not explore."""
        auctioneer, book, total = self.auctioneer, self.auctioneer.book, 0.0
        auctioneer.clear_slots()
        auctioneer.set_bid(advertiser, bid)
        leader_count = self.ranking.count_leaders() if book.eligible_count > 0 else 0
        for index in range(leader_count):
            auctioneer.fill_slots(False, index)
            for slot in range(auctioneer.filled_count):
                choice, effect = auctioneer.choices[slot], book.position_effects[slot]
                if not book.has_siblings[advertiser]:
                    total += effect * self._compute_share(view, choice, advertiser)
                for sibling in range(len(self.values) if book.has_siblings[advertiser] else 0):
                    if book.owners[sibling] == book.owners[advertiser]:
                        total += effect * self._compute_share(view, choice, sibling)
        return total / max(leader_count, 1)

    def _compute_share(self, view: int, choice: int, advertiser: int) -> float:
        """One advertiser's utility under a choice."""
        probability = self.click_table[choice, advertiser]
        if self.visible_context:
            is_shown = self.advice[view, choice] == advertiser
            probability = self.click_rates[view, advertiser] if is_shown else 0.0
        if probability == 0.0 or not self.auctioneer.book.is_eligible[advertiser]:
            return 0.0
        price = self.ranking.get_price(choice, advertiser, self.advice[view])
        return float(probability * (self.values[advertiser] - price))
