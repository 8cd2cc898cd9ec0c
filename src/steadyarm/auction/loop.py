"""The rounds of one simulated run. It is compiled once, for all mechanisms and attacks."""

import math

import numpy as np

from steadyarm.auction.accounts import SHOWN, Accounts
from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.best_response import BidOptimizer
from steadyarm.auction.click_attack import ClickAttack
from steadyarm.auction.delivery import Delivery
from steadyarm.auction.fast_path import FastPath, NoFastPath, SingleSlotFastPath
from steadyarm.auction.fraud import Botnet
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.simulated_learner import SimulatedLearner
from steadyarm.auction.visitors import Visitors
from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual, noinline
from steadyarm.core.interrupts import STOP
from steadyarm.core.random import ARMS_ROLE, POLICY_ROLE


class Loop(Compiled):
    auctioneer: Auctioneer
    mechanism: Virtual[Mechanism]
    fast_path: Virtual[FastPath]
    optimizer: BidOptimizer
    delivery: Delivery
    accounts: Accounts
    visitors: Visitors
    attack: ClickAttack
    botnet: Botnet
    # Rounds pass through it only if the bots have identities, since it changes nothing otherwise.
    learner: SimulatedLearner
    horizon: int
    rebid_interval: int
    next_rebid: int = 0
    # The view whose bids are in the book, or −1. The optimizer overwrites them with trial bids.
    loaded_view: int = -1
    # For each slot of the current round.
    real_clicks: Floats
    observed_clicks: Floats

    def __init__(
        self,
        optimizer: BidOptimizer,
        accounts: Accounts,
        learner: SimulatedLearner,
        visitors: Visitors,
        attack: ClickAttack,
        botnet: Botnet,
        horizon: int,
        rebid_interval: int,
    ) -> None:
        self.optimizer, self.auctioneer = optimizer, optimizer.auctioneer
        self.mechanism, self.learner, self.visitors = optimizer.mechanism, learner, visitors
        self.accounts, self.delivery = accounts, accounts.delivery
        self.attack, self.botnet = attack, botnet
        self.horizon, self.rebid_interval = horizon, rebid_interval
        self.real_clicks, self.observed_clicks = np.zeros((2, len(self.auctioneer.winners)))
        self.fast_path = NoFastPath()
        if len(self.real_clicks) == 1 and not optimizer.visible_context:
            components = visitors, accounts, attack, botnet, learner.defence
            self.fast_path = SingleSlotFastPath(self.auctioneer, optimizer.advice, *components)

    def start_run(self, seed: int, run: int) -> None:
        self.visitors.random.restart(seed, run, ARMS_ROLE)
        self.auctioneer.random.restart(seed, run, POLICY_ROLE)
        self.attack.dispatcher.start_run(0, seed, run)
        self.learner.defence.table.clear_index()

    def run_rounds(self, start: int, stop: int, gains: Floats, control: Ints) -> None:
        """Run these rounds. Then, unless `gains` is empty, add the best misreports' gains to it."""
        now, learner, self.loaded_view = start, self.learner, -1
        while now < stop and not control[STOP]:
            self._start_round(now, control)
            key, impression_count = self.botnet.get_source_key(), self.accounts.impression_count
            limit = min(stop, self.next_rebid, self.delivery.get_next_change())
            needs_placeholders = self.botnet.identities > 0 and key == 0
            if needs_placeholders:
                learner.mature_all_entries()
                limit = min(limit, now + learner.get_max_placeholder_count())
            end = now
            if key == 0 and not self.botnet.is_visiting and self.auctioneer.book.eligible_count > 0:
                end = self.fast_path.run_rounds(now, limit, control)
            if end == now:
                self._run_round(now, key)
            now = max(end, now + 1)
            impression_count = self.accounts.impression_count - impression_count
            if needs_placeholders and learner.add_placeholders(impression_count):
                self.accounts.apply_credits(learner.credits)
        if self.botnet.identities > 0 and now == self.horizon:
            learner.reweight_entries()
            self.accounts.apply_credits(learner.credits)
        if len(gains) > 0:
            self.optimizer.measure_gains(gains, control)

    def _start_round(self, now: int, control: Ints) -> None:
        """Draw the visitor, and load the bids."""
        optimizer, botnet = self.optimizer, self.botnet
        self.delivery.start_round(now)
        if now == self.next_rebid:
            optimizer.revise_bids(control)
            self.next_rebid, self.loaded_view = now + self.rebid_interval, -1
        self.visitors.draw_context()
        view = self.visitors.context if optimizer.visible_context else 0
        if view != self.loaded_view or self.delivery.has_new_limits:
            self.auctioneer.set_bids(optimizer.bids[view])
            self.loaded_view, self.delivery.has_new_limits = view, False
        bid = botnet.start_round(now) * optimizer.bids[view, botnet.target]
        self.auctioneer.set_bid(botnet.target, min(bid, MAX_BID))

    def _run_round(self, now: int, key: int) -> None:
        auctioneer, accounts, learner = self.auctioneer, self.accounts, self.learner
        advice = self.optimizer.advice[self.visitors.context]
        auctioneer.make_choices()
        if self.optimizer.uses_experts and auctioneer.filled_count and not auctioneer.is_exploring:
            auctioneer.follow_expert(advice[auctioneer.choices[0]])
        # Most rounds have no click, and so need no price.
        if self._draw_clicks(now) or self.botnet.needs_price():
            auctioneer.compute_prices(advice)
        auctioneer.commit_round()
        if key != 0 and learner.add_round(0.0, key, False, advice):
            accounts.apply_credits(learner.credits)
        welfare, target_price = 0.0, math.inf
        for slot in range(auctioneer.filled_count):
            winner, effect = auctioneer.winners[slot], auctioneer.book.position_effects[slot]
            clicks, rate = self.observed_clicks[slot], auctioneer.rates[slot]
            if key == 0:
                self.mechanism.update(winner, auctioneer.is_exploring, effect, clicks, rate, advice)
            if key == 0 and self.botnet.identities > 0:
                learner.defence.add_visit(-1, winner, effect, clicks)
            if clicks > 0.0:
                self._charge_click(slot, winner, key)
            target_price = auctioneer.prices[slot] if winner == self.botnet.target else target_price
            probability = effect * self.visitors.get_expected_reward(winner)
            welfare += accounts.add_impression(winner, probability)
        accounts.add_welfare(self.visitors.context, welfare)
        self.botnet.observe_price(target_price)

    def _draw_clicks(self, now: int) -> bool:
        """Fill `real_clicks` and `observed_clicks`, and return whether any click is observed."""
        auctioneer, real, observed = self.auctioneer, self.real_clicks, self.observed_clicks
        # An attack on bandits sees one arm: its target if that is shown, or else the first slot's.
        attacked_slot, has_click = 0, False
        for slot in range(auctioneer.filled_count):
            winner, effect = auctioneer.winners[slot], auctioneer.book.position_effects[slot]
            is_target = winner == self.botnet.target
            probability = effect * self.visitors.get_expected_reward(winner)
            is_clicked = self.visitors.random.uniform() < probability
            real[slot] = observed[slot] = 1.0 if is_clicked else 0.0
            if self.botnet.is_visiting:
                real[slot], observed[slot] = 0.0, 1.0 if is_target else 0.0
            attacked_slot = slot if is_target else attacked_slot
            has_click |= observed[slot] > 0.0
        if self.attack.is_due(now) and auctioneer.filled_count > 0:
            self._attack_slot(now, attacked_slot)
            return has_click or bool(observed[attacked_slot] > 0.0)
        return has_click

    @noinline
    def _attack_slot(self, now: int, slot: int) -> None:
        real, observed = self.real_clicks, self.observed_clicks
        winner, impressions = self.auctioneer.winners[slot], self.accounts.totals[SHOWN]
        clicks = self.attack.observe_clicks(now, winner, real[slot], impressions)
        for other in range(len(real) if self.attack.has_replaced_visitor else 0):
            real[other] = observed[other] = 0.0
        real[slot], observed[slot] = min(real[slot], clicks), clicks

    @noinline
    def _charge_click(self, slot: int, winner: int, key: int) -> None:
        real, observed = self.real_clicks[slot], self.observed_clicks[slot]
        charge = self.accounts.charge_click(winner, self.auctioneer.prices[slot], real, observed)
        if key != 0:
            history = self.learner.history
            number = history.end - self.auctioneer.filled_count + slot
            history.prices[history.get_slot(number)] = charge
            self.learner.add_click(number)
