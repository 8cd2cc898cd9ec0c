"""A live auction as a state machine: the same calls at the same times give the same state.

A call that raises `InputError` changes nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyarm.auction.advertisers import Bids, check_advertiser_count, check_name
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.experts import ExtendedExperts, check_table_size
from steadyarm.auction.history import AdviceHistory, DecisionHistory
from steadyarm.auction.learner import Learner
from steadyarm.auction.live import ledger as billing
from steadyarm.auction.live.engine import HAS_INVALID_BID, IS_EXPLORING, NEEDS_CAPACITY, Engine
from steadyarm.auction.live.ledger import BillingLedger
from steadyarm.auction.live.registry import AdvertiserRegistry
from steadyarm.auction.live.results import AdvertiserState, Click
from steadyarm.auction.live.settings import LiveSettings
from steadyarm.auction.mechanisms import Mechanism, Setting
from steadyarm.auction.mechanisms.base import copy_saved_state
from steadyarm.auction.terms import check_spending_caps
from steadyarm.core.errors import InputError
from steadyarm.jit import create_runtime
from steadyarm.live.decisions import SUSPICIOUS_LEVEL

_INITIAL_CAPACITY = 256


class AuctionState:
    """Advertisers are indices here, decisions are numbers from 0, and sources are their keys."""

    def __init__(
        self,
        registry: AdvertiserRegistry,
        experts: ExtendedExperts | None,
        mechanism: Mechanism,
        setting: Setting,
        settings: LiveSettings,
    ) -> None:
        self.registry, self.experts = registry, experts
        self.setting, self.settings, self._unstarted = setting, settings, mechanism
        self.ledger = BillingLedger()
        self.ledger.open_accounts(registry.names, registry.owners)
        #: Unlike the source table, this forgets no key.
        self.revoked: set[int] = set()
        self.history = DecisionHistory(settings.max_pending, experts is not None)
        self.advice_history = AdviceHistory(1, 0 if experts is None else len(experts.base))
        self.engine = self._create_engine(setting, experts)

    def bind(self) -> None:
        """Call this after Python has changed the engine's numbers or replaced its arrays."""
        runtime = create_runtime(self.engine, compiled=True)
        self.sync, get_method = runtime.sync, runtime.get_method
        self._open_round, self._close_round = get_method("open_round"), get_method("close_round")
        self.get_start, self.get_end = get_method("get_start"), get_method("get_end")
        self._record_click, self.get_method = get_method("record_click"), get_method

    def set_caps(self, caps: object) -> None:
        for holder, cap in check_spending_caps(caps, self.ledger.holder_indices).items():
            self.ledger.set_cap(holder, cap)

    def set_cap(self, holder: str, amount: object) -> None:
        """None removes the cap."""
        if amount is None:
            check_spending_caps({holder: 0}, self.ledger.holder_indices)
            self.ledger.set_cap(holder, None)
        else:
            self.set_caps({holder: amount})

    def run_round(self, now: float, bids: Bids, context: Any, key: int) -> tuple[int, int]:
        """Return the number of filled slots, and the result of `Engine.open_round`."""
        self.registry.write_bids(bids, self.engine.bids)
        while (choice := self._open_round(key)) <= NEEDS_CAPACITY:
            if choice == HAS_INVALID_BID:
                self.engine.bids[:] = self.registry.check_amounts(bids)  # This raises the error.
            else:
                self._grow_tables(key)
        winner = -1
        if (experts := self.experts) is not None:
            winner = experts.get_winner(choice, context) if choice >= 0 else -1
            if choice == IS_EXPLORING or self.setting.pre_ordered:
                self.engine.advice[:] = experts.get_advice(context)
        result = self._close_round(now, key, key in self.revoked, winner)
        if result & 1:
            for suspicious_key in self.list_suspicious_keys():
                self.ledger.credit_source(now, suspicious_key, billing.SUSPICIOUS_CREDIT)
        return result >> 1, choice

    def get_time(self, number: int) -> float | None:
        """The time of a decision, or None if it has left the history."""
        history = self.history
        return history.times.item(number % history.capacity) if number >= self.get_start() else None

    def record_click(self, now: float, number: int) -> Click:
        history, ledger = self.history, self.ledger
        if (time := self.get_time(number)) is None or now - time > self.settings.window:
            return Click("expired", None, 0.0)
        slot = history.get_slot(number)
        winner, key = history.winners.item(slot), history.keys.item(slot)
        name, origin = self.registry.names[winner], (number, time, key)
        if history.clicked[slot]:
            return Click("duplicate", name, 0.0)
        is_chargeable = self._record_click(number)
        if key in self.revoked:
            ledger.append(now, billing.REVOKED_WAIVER, winner, 0.0, *origin)
            return Click("revoked", name, 0.0)
        if is_chargeable:
            price = history.prices.item(slot)
            return Click("counted", name, ledger.charge_click(now, winner, price, *origin))
        ledger.append(now, billing.SUSPICIOUS_WAIVER, winner, 0.0, *origin)
        ledger.credit_source(now, key, billing.SUSPICIOUS_CREDIT)
        return Click("suspicious", name, 0.0)

    def revoke_sources(self, now: float, keys: list[int]) -> int:
        """Return the number of clicks that are credited."""
        new_keys = sorted(set(keys) - self.revoked)
        self.get_method("revoke_sources")(np.array(new_keys, np.int64))
        self.revoked.update(new_keys)
        return sum(self.ledger.credit_source(now, x, billing.REVOKED_CREDIT) for x in new_keys)

    def list_suspicious_keys(self) -> list[int]:
        table = self.engine.learner.defence.table
        keys: list[int] = table.keys[table.levels == SUSPICIOUS_LEVEL].tolist()
        return keys

    def set_state(self, index: int, state: AdvertiserState) -> None:
        self.registry.set_state(index, state)
        self.engine.is_active[index] = state == "active"

    def change_state(self, name: str, new_state: AdvertiserState) -> None:
        index = self.registry.get_index(check_name("Advertiser", name))
        if self.registry.states[index] == "removed" != new_state:
            raise InputError(f'The advertiser "{name}" has been removed. Add it again first.')
        self.set_state(index, new_state)

    def add_advertiser(self, name: str, owner: str | None, state: AdvertiserState) -> None:
        """Append a new advertiser, or restore a removed one."""
        registry = self.registry
        if name not in registry:
            self._append_advertiser(name, name if owner is None else check_name("Owner", owner))
        elif registry.states[index := registry.get_index(name)] != "removed":
            raise InputError(f'The advertiser "{name}" exists already.')
        elif owner not in (None, registry.owners[index]):
            raise InputError(
                f'The owner of "{name}" is "{registry.owners[index]}", and cannot change.'
            )
        self.set_state(registry.get_index(name), state)

    def _append_advertiser(self, name: str, owner: str) -> None:
        """Move the state to an engine that has one more advertiser."""
        if not self._unstarted.uses_estimates:
            raise InputError(
                f'{self._unstarted.name} has no click_table for "{name}". Create a new auction.'
            )
        experts, owners = self.experts, [*self.registry.owners, owner]
        check_advertiser_count(count := len(owners))
        if experts is not None:
            experts = ExtendedExperts(experts.base, [*experts.added, count - 1])
            check_table_size(len(experts), count, "advertisers")
        expert_count = count if experts is None else len(experts)
        setting = replace(self.setting, owners=owners, expert_count=expert_count, click_table=None)
        previous, engine = self.sync(), self._create_engine(setting, experts)
        vars(engine.learner.defence.table).update(vars(previous.learner.defence.table))
        engine.auctioneer.book.round_count = previous.auctioneer.book.round_count
        copy_saved_state(previous.learner, engine.learner)
        engine.impressions[:-1], engine.is_active[:-1] = previous.impressions, previous.is_active
        engine.mechanism.inherit_state(previous.mechanism)
        self.experts, self.setting, self.engine = experts, setting, engine
        self.registry.append(name, owner)
        self.ledger.open_accounts([name], [owner])
        self.bind()

    def _create_engine(self, setting: Setting, experts: ExtendedExperts | None) -> Engine:
        mechanism, settings = self._unstarted.started(setting), self.settings
        auctioneer = Auctioneer(mechanism)
        learner = Learner(auctioneer, self.history, self.advice_history, settings.sources)
        if experts is not None:
            learner.advice = np.concatenate([learner.advice, experts.added])
        return Engine(learner, self.ledger.balances, settings)

    def _grow_tables(self, key: int) -> None:
        table = self.sync().learner.defence.table
        if key and table.needs_capacity():
            table.resize(max(2 * table.count, _INITIAL_CAPACITY))
        if (advice := self.advice_history).needs_capacity():
            advice.resize(2 * advice.capacity)
        self.bind()
