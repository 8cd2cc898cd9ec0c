"""A loop for the common rounds of a simulation: one slot, a real visitor and unchanged bids.

It takes the same random draws as `Loop` and gives the same results. It is compiled for each
mechanism, whose methods it inlines, so it leaves everything else to `Loop`, which is compiled once.
"""

import math
from abc import ABC, abstractmethod

from steadyarm.auction.accounts import SHOWN, Accounts
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.bid_book import BidBook
from steadyarm.auction.click_attack import ClickAttack
from steadyarm.auction.fraud import Botnet
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.ranking import Ranking
from steadyarm.auction.visitors import Visitors
from steadyarm.core.compiled import Compiled, Ints, IntTable
from steadyarm.core.interrupts import STOP
from steadyarm.core.random import Stream
from steadyarm.live.source_defence import SourceDefence


class FastPath(Compiled, ABC):
    @abstractmethod
    def run_rounds(self, start: int, stop: int, control: Ints) -> int:
        """Run some of these rounds, and return the first that is left.

        The caller has started the first one, in which a bid is eligible and no bot visits.
        """


class NoFastPath(FastPath):
    def run_rounds(self, start: int, stop: int, control: Ints) -> int:
        return start


class SingleSlotFastPath(FastPath):
    mechanism: Mechanism
    ranking: Ranking
    book: BidBook
    choice_random: Stream
    effect: float
    advice: IntTable
    visitors: Visitors
    accounts: Accounts
    attack: ClickAttack
    botnet: Botnet
    defence: SourceDefence

    def __init__(
        self,
        auctioneer: Auctioneer,
        advice: IntTable,
        visitors: Visitors,
        accounts: Accounts,
        attack: ClickAttack,
        botnet: Botnet,
        defence: SourceDefence,
    ) -> None:
        self.mechanism, self.ranking = auctioneer.mechanism, auctioneer.ranking
        self.book, self.choice_random = auctioneer.book, auctioneer.random
        (self.effect,) = self.book.position_effects
        self.advice, self.visitors, self.accounts = advice, visitors, accounts
        self.attack, self.botnet, self.defence = attack, botnet, defence

    def run_rounds(self, start: int, stop: int, control: Ints) -> int:
        now, delivery = start, self.accounts.delivery
        while True:
            self._run_round(now)
            now += 1
            if now == stop or delivery.has_new_limits or control[STOP]:
                return now
            if not self.botnet.try_skip_round(now):
                return now
            self.visitors.draw_context()

    def _run_round(self, now: int) -> None:
        mechanism, book, random = self.mechanism, self.book, self.choice_random
        context, welfare, target_price = self.visitors.context, 0.0, math.inf
        is_exploring = random.uniform() < mechanism.get_exploration_probability()
        if is_exploring:
            choice = winner = book.find_candidate(random.below(book.eligible_count))
        else:
            choice = self.ranking.get_leader(random.below(self.ranking.count_leaders()))
            winner = self.advice[context, choice] if mechanism.uses_experts else choice
        if not mechanism.uses_experts or book.is_eligible[winner]:
            accounts, attack, price = self.accounts, self.attack, book.reserve_price
            probability = self.effect * self.visitors.get_expected_reward(winner)
            real = observed = 1.0 if self.visitors.random.uniform() < probability else 0.0
            if attack.is_due(now):
                observed = attack.observe_clicks(now, winner, real, accounts.totals[SHOWN])
                real = 0.0 if attack.has_replaced_visitor else min(real, observed)
            is_watched = self.botnet.needs_price() and winner == self.botnet.target
            if (observed > 0.0 or is_watched) and not is_exploring:
                price = self.ranking.get_price(choice, winner, self.advice[context])
            if observed > 0.0:
                accounts.charge_click(winner, price, real, observed)
            target_price = price if is_watched else math.inf
            rate = mechanism.record_choice(winner, choice, is_exploring)
            book.round_count += 1
            mechanism.update(
                winner, is_exploring, self.effect, observed, rate, self.advice[context]
            )
            if self.botnet.identities > 0:
                self.defence.add_visit(-1, winner, self.effect, observed)
            welfare = accounts.add_impression(winner, probability)
        else:
            book.round_count += 1
        self.accounts.add_welfare(context, welfare)
        self.botnet.observe_price(target_price)
