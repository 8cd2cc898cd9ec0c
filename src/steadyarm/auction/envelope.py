"""The expert with the highest reported welfare, and Myerson's price without a grid over bids.

An expert's reported welfare is a line in advertiser a's bid y, whose slope is a's click probability
under that expert. So that probability, g(y), is the slope of the lines' upper envelope W, and
∫₀ᵇ g = W(b) − W(0). The price b − ∫₀ᵇ g / g(b) becomes

    (the others' maximum welfare over all experts − their welfare under the chosen one) / g(b).

That is the VCG price, so it extends to an owner of several advertisers: the others are then those
of other owners. With a reserve price r the integral starts at r, which amounts to lowering the
owner's eligible bids to r instead of 0.

Scaling all click probabilities equally changes neither choice nor price, so counts suffice.
"""

import math

import numpy as np

from steadyarm.auction.bid_book import BidBook
from steadyarm.auction.ranking import Ranking
from steadyarm.core.compiled import Floats, FloatTable, Ints, noinline
from steadyarm.core.schema import transient
from steadyarm.core.vectors import add_scaled

# Two passes suffice unless bids differ by more orders of magnitude than a float has digits.
_MAX_PASSES = 8
# An upper bound on the relative rounding error of a sum over the advertisers.
_RELATIVE_TOLERANCE = 1e-9


class Envelope(Ranking):
    """Prices and near-ties use differences from the best expert's welfare, term by term.

    Otherwise a huge bid would absorb the other bids in rounding, and they determine its price.
    """

    #: Whether a click costs the minimum bid that wins its context (Theorem 12).
    by_context: bool = transient()
    best: int = transient(0)
    # Each expert's welfare minus the best expert's, and a bound on the error of plain sums in it.
    margins: Floats = transient()
    margin_error: float = transient(0.0)
    # The welfare that the bids of each advertiser's owner cost the others, or −1 until computed.
    externalities: Floats = transient()
    # The last traced envelope: each line's height at 0, its corners, and the expert after each.
    intercepts: Floats = transient()
    corners: Floats = transient()
    corner_experts: Ints = transient()

    def __init__(self, book: BidBook, weights: FloatTable, by_context: bool = False) -> None:
        advertisers, experts = weights.shape
        super().__init__(book, weights, experts)
        self.by_context, self.externalities = by_context, np.zeros(advertisers)
        self.margins, self.intercepts = np.zeros(experts), np.zeros(experts)
        self.corners, self.corner_experts = np.zeros(experts), np.zeros(experts, dtype=np.int64)

    def get_leader(self, index: int) -> int:
        return int(self.tied[index])

    def count_leaders(self) -> int:
        if self.book.is_stale:
            self._rank_experts()
        # A context's price is that of one fixed envelope, so there ties go to the first expert.
        return 1 if self.by_context else self.tie_count

    def get_price(self, choice: int, advertiser: int, advice: Ints) -> float:
        if self.by_context:
            bid = self._find_min_winning_bid(choice, advertiser, advice)
            return max(bid, self.book.reserve_price)
        return self._get_average_price(choice, advertiser)

    def _get_average_price(self, choice: int, advertiser: int) -> float:
        """An owner's price above the reserve price is split in proportion to its bids above it."""
        book, probability = self.book, self.weights[advertiser, choice]
        reserve, bid = book.reserve_price, book.bids[advertiser]
        if probability == 0.0 or bid <= reserve:
            return reserve
        for other in range(len(book.bids) if book.has_siblings[advertiser] else 0):
            if other != advertiser and book.owners[other] == book.owners[advertiser]:
                surplus = max(book.bids[other] - reserve, 0.0)
                probability += self.weights[other, choice] * surplus / (bid - reserve)
        if self.externalities[advertiser] < 0.0:
            self.externalities[advertiser] = self._compute_externality(advertiser)
        externality = self.externalities[advertiser]
        if choice != self.best:
            externality -= self._sum_others_gain(choice, advertiser)
        return float(min(reserve + max(externality / probability, 0.0), bid))

    def settle_round(self, prices: Floats) -> int:
        """The first of the best experts, with every advertiser's price under it."""
        self._rank_experts()
        for advertiser in range(len(prices)):
            prices[advertiser] = self._get_average_price(self.tied[0], advertiser)
        return int(self.tied[0])

    def find_breakpoints(self, advertiser: int, bids: Floats) -> int:
        self.count_leaders()
        count = self._trace_envelope(advertiser, -1)
        for step in range(count):
            bids[step] = self.corners[step]
        return count

    @noinline
    def _rank_experts(self) -> None:
        if not self._find_clear_leader():
            self._find_exact_leaders()
        for advertiser in range(len(self.externalities)):
            self.externalities[advertiser] = -1.0
        self.book.is_stale = False

    def _find_clear_leader(self) -> bool:
        """Rank by plain sums, in one pass. Return False if rounding could affect the choice."""
        welfare = self.margins
        for expert in range(len(welfare)):
            welfare[expert] = 0.0
        for advertiser in range(len(self.weights)):
            add_scaled(welfare, self.book.bids[advertiser], self.weights[advertiser])
        first, second, best = 0.0, 0.0, 0
        for expert in range(len(welfare)):
            if welfare[expert] > second:
                best = expert if welfare[expert] > first else best
                first, second = max(first, welfare[expert]), min(first, welfare[expert])
        for expert in range(len(welfare)):
            welfare[expert] -= first
        self.best, self.margin_error = best, _RELATIVE_TOLERANCE * first
        self.tied[0], self.tie_count = best, 1
        return first - second > self.margin_error

    def _find_exact_leaders(self) -> None:
        margins, challenger = self.margins, 0
        for _ in range(_MAX_PASSES):
            self.best = challenger
            self._compute_margins(-1, -1, margins)
            highest = 0.0
            for expert in range(len(margins)):
                if margins[expert] > highest:
                    highest, challenger = margins[expert], expert
            if challenger == self.best:
                break
        count = 0
        for expert in range(len(margins)):
            if margins[expert] >= 0.0:
                self.tied[count] = expert
                count += 1
        self.tie_count, self.margin_error = count, 0.0

    @noinline
    def _compute_margins(self, excluded: int, owner: int, margins: Floats) -> None:
        """Each expert's welfare minus the best expert's, at `_get_bid`, without `excluded`."""
        weights = self.weights
        for expert in range(len(margins)):
            margins[expert] = 0.0
        for advertiser in range(len(weights)):
            if advertiser != excluded:
                bid, base = self._get_bid(advertiser, owner), weights[advertiser, self.best]
                for expert in range(len(margins)):
                    margins[expert] += bid * (weights[advertiser, expert] - base)

    @noinline
    def _sum_others_gain(self, expert: int, advertiser: int) -> float:
        gain, weights, owner = 0.0, self.weights, self.book.owners[advertiser]
        for other in range(len(weights)):
            difference = weights[other, expert] - weights[other, self.best]
            gain += self._get_bid(other, owner) * difference
        return gain

    def _get_bid(self, advertiser: int, owner: int) -> float:
        """The advertiser's bid, after those of `owner` have been lowered to the reserve price."""
        book = self.book
        bid = float(book.bids[advertiser])
        return min(bid, book.reserve_price) if book.owners[advertiser] == owner else bid

    @noinline
    def _compute_externality(self, advertiser: int) -> float:
        book, externality = self.book, 0.0
        if book.has_siblings[advertiser]:
            self._compute_margins(-1, book.owners[advertiser], self.intercepts)
            for gain in self.intercepts:
                externality = max(externality, gain)
            return externality
        bid, base = book.bids[advertiser] - book.reserve_price, self.weights[advertiser, self.best]
        for expert in range(len(self.margins)):
            own_loss = bid * (base - self.weights[advertiser, expert])
            # Adding the advertiser's loss back is fast but prone to cancellation, so only filter.
            bound = self.margins[expert] + own_loss * (1.0 + _RELATIVE_TOLERANCE)
            if bound + self.margin_error > externality:
                externality = max(externality, self._sum_others_gain(expert, advertiser))
        return externality

    @noinline
    def _find_min_winning_bid(self, choice: int, advertiser: int, advice: Ints) -> float:
        probability, bid = self.weights[advertiser, choice], self.book.bids[advertiser]
        for step in range(self._trace_envelope(advertiser, self.book.owners[advertiser])):
            expert = self.corner_experts[step]
            if advice[expert] == advertiser or self.weights[advertiser, expert] >= probability:
                return float(min(self.corners[step], bid))
        return float(bid)

    @noinline
    def _trace_envelope(self, advertiser: int, owner: int) -> int:
        """Follow the envelope up from a bid of 0, each time onto the line that crosses first."""
        heights, slopes = self.intercepts, self.weights[advertiser]
        self._compute_margins(advertiser, owner, heights)
        line, corner, count = 0, 0.0, 0
        for other in range(len(heights)):
            is_tie = heights[other] == heights[line]
            if heights[other] > heights[line] or (is_tie and slopes[other] > slopes[line]):
                line = other
        while corner < math.inf:
            self.corners[count], self.corner_experts[count] = corner, line
            count += 1
            height, slope, previous, corner = heights[line], slopes[line], corner, math.inf
            for other in range(len(heights)):
                if slopes[other] > slope:
                    crossing = max((height - heights[other]) / (slopes[other] - slope), previous)
                    if crossing < corner or (crossing == corner and slopes[other] > slopes[line]):
                        line, corner = other, crossing
        return count
