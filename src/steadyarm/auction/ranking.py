"""The choice and the price of a round, from the bids and the click estimates."""

from abc import ABC, abstractmethod

import numpy as np

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.bid_book import BidBook
from steadyarm.core.compiled import Compiled, Floats, FloatTable, Ints, noinline
from steadyarm.core.schema import stored, transient


class Ranking(Compiled, ABC):
    """Ranks *choices*, which are experts or the advertisers themselves, by reported welfare.

    `weights[advertiser]` is proportional to the advertiser's click probability under each choice.
    A writer must set `book.is_stale`. All other fields are derived from the weights and the book.
    """

    weights: FloatTable = stored("weights", minimum=0, maximum=MAX_BID)
    book: BidBook = transient()
    # The first `tie_count` entries are the best choices, in ascending order.
    tied: Ints = transient()
    tie_count: int = transient(0)

    def __init__(self, book: BidBook, weights: FloatTable, choice_count: int) -> None:
        self.book, self.weights = book, weights
        self.tied = np.zeros(choice_count, dtype=np.int64)

    @abstractmethod
    def count_leaders(self) -> int:
        """The number of best choices. Call this before `get_leader` and `get_price`."""

    @abstractmethod
    def get_leader(self, index: int) -> int:
        """One of the best choices."""

    @abstractmethod
    def get_price(self, choice: int, advertiser: int, advice: Ints) -> float:
        """The price per click under a best choice. `advice` holds each expert's advertiser."""

    @abstractmethod
    def find_breakpoints(self, advertiser: int, bids: Floats) -> int:
        """Write 0 and each higher bid at which the advertiser changes the choice to `bids`.

        Returns their number, which is at most that of the choices.
        """


class SecondPrice(Ranking):
    """The highest *scores*, which are bids times click rates, win the slots at VCG prices.

    For one slot, that is the minimum bid that beats every other owner.
    """

    runner_up: float = transient(0.0)
    # The result of `_find_competing_scores`.
    competing_scores: Floats = transient()

    def __init__(self, book: BidBook, rate: float) -> None:
        super().__init__(book, np.full((len(book.bids), 1), rate), len(book.bids))
        self.competing_scores = np.zeros(len(book.position_effects))

    def set_rate(self, advertiser: int, rate: float) -> None:
        """A score that stays below the runner-up's changes no choice and no cached value."""
        if self.book.bids[advertiser] * max(self.weights[advertiser, 0], rate) >= self.runner_up:
            self.book.is_stale = True
        self.weights[advertiser, 0] = rate

    def count_leaders(self) -> int:
        book = self.book
        if book.is_stale:
            best, second, count = 0.0, 0.0, 0
            for advertiser in range(len(book.bids)):
                if book.is_candidate(advertiser):
                    score = book.bids[advertiser] * self.weights[advertiser, 0]
                    second = max(second, min(score, best))
                    if score > best:
                        best, count = score, 0
                    if score == best:
                        self.tied[count] = advertiser
                        count += 1
            self.runner_up, self.tie_count, book.is_stale = second, count, False
        return self.tie_count

    def get_leader(self, index: int) -> int:
        book, leader = self.book, int(self.tied[index])
        is_single_slot = len(book.position_effects) == 1
        if book.has_siblings[leader] and book.reserve_price > 0.0 and is_single_slot:
            return self._select_sibling(leader)
        return leader

    def get_price(self, choice: int, advertiser: int, advice: Ints) -> float:
        book, rate = self.book, self.weights[advertiser, 0]
        if rate == 0.0:
            return book.reserve_price
        price = max(self.runner_up / rate, book.reserve_price)
        if book.has_siblings[advertiser] or len(book.position_effects) > 1:
            price = self._compute_vcg_price(advertiser)
        return float(min(price, book.bids[advertiser]))

    def find_breakpoints(self, advertiser: int, bids: Floats) -> int:
        rate, scores, count = self.weights[advertiser, 0], self.competing_scores, 1
        self._find_competing_scores(advertiser, -1, -1)
        bids[0] = 0.0
        for index in range(len(scores) - 1, -1, -1):
            if rate > 0.0 and scores[index] > 0.0:
                bids[count] = scores[index] / rate
                count += 1
        return count

    @noinline
    def _compute_vcg_price(self, advertiser: int) -> float:
        """Each slot's additional clicks cost the bid that beats one more of the other owners' ads.

        Summed over an owner's ads from the lowest up, this is the welfare that they displace.
        """
        book, effects = self.book, self.book.position_effects
        first = int(book.slots[advertiser]) % len(effects)
        self._find_competing_scores(advertiser, book.owners[advertiser], first)
        excess = 0.0
        for slot in range(first, len(effects)):
            step = effects[slot] - (effects[slot + 1] if slot + 1 < len(effects) else 0.0)
            threshold = self.competing_scores[slot - first] / self.weights[advertiser, 0]
            excess += step / effects[first] * max(threshold - book.reserve_price, 0.0)
        return book.reserve_price + excess

    @noinline
    def _select_sibling(self, leader: int) -> int:
        """The ad of the leader's owner with the highest reported utility at its own price.

        Under a reserve price that need not be the one with the highest score, and the owner would
        otherwise gain by withdrawing the latter.
        """
        book, owner, best, best_utility = self.book, self.book.owners[leader], leader, 0.0
        self._find_competing_scores(leader, owner, -1)
        for sibling in range(len(book.bids)):
            if book.owners[sibling] == owner:
                rate = self.weights[sibling, 0]
                cost = max(book.reserve_price * rate, self.competing_scores[0])
                utility = float(book.bids[sibling] * rate - cost)
                if utility > best_utility:
                    best, best_utility = sibling, utility
        return best

    @noinline
    def _find_competing_scores(self, advertiser: int, owner: int, slot: int) -> None:
        """The highest scores below `slot`, descending, except those of `advertiser` and `owner`."""
        book, scores = self.book, self.competing_scores
        for index in range(len(scores)):
            scores[index] = 0.0
        for other in range(len(book.bids)):
            if other != advertiser and book.owners[other] != owner and book.slots[other] > slot:
                score, index = book.bids[other] * self.weights[other, 0], len(scores) - 1
                if score > scores[index]:
                    while index > 0 and score > scores[index - 1]:
                        scores[index] = scores[index - 1]
                        index -= 1
                    scores[index] = score
