"""An auction simulation's validated inputs, and the tables derived from them."""

import copy
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

import numpy as np

from steadyarm.attacks import Attack, Scene, SuppressBest
from steadyarm.auction.accounts import Accounts
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.best_response import BidOptimizer
from steadyarm.auction.bidders import Bidder
from steadyarm.auction.click_attack import ClickAttack
from steadyarm.auction.delivery import ActiveRounds, Delivery
from steadyarm.auction.experts import Experts
from steadyarm.auction.fraud import Botnet, Fraud
from steadyarm.auction.history import AdviceHistory, DecisionHistory
from steadyarm.auction.loop import Loop
from steadyarm.auction.market import Market
from steadyarm.auction.mechanisms import Mechanism, Setting
from steadyarm.auction.ordering import is_provably_pre_ordered
from steadyarm.auction.simulated_learner import SimulatedLearner
from steadyarm.auction.visitors import Visitors
from steadyarm.core.compiled import Floats, FloatTable, Ints, IntTable, behaves_as_built_in
from steadyarm.live.settings import Settings
from steadyarm.simulation.acceleration.attack_skipping import create_adversary

# The limit on the memory for the experts' advice in the history, which it shortens if necessary.
_MAX_ADVICE_BITS = 2**29


@dataclass(frozen=True)
class AuctionConfig:
    """One mechanism in one market under one attack. `simulate` explains the fields."""

    mechanism: Mechanism
    market: Market
    experts: Experts
    bidders: list[Bidder]
    horizon: int
    runs: int
    seed: int
    visible_context: bool
    rebid_every: int
    attack: Attack | None
    target: int
    budget: float
    checkpoints: Ints
    fraud: Fraud | None
    reserve_price: float
    position_effects: tuple[float, ...]
    spending_caps: dict[str, Decimal]
    active_rounds: ActiveRounds
    #: (contexts, experts) and (experts, advertisers). Modified copies of a config share them.
    expert_advice: IntTable = field(repr=False, compare=False)
    expert_click_table: FloatTable = field(repr=False, compare=False)

    @cached_property
    def setting(self) -> Setting:
        names, visible = self.market.names, self.visible_context
        return Setting(
            owners=self.market.owners,
            expert_count=len(self.experts),
            horizon=self.horizon,
            visible_context=visible,
            pre_ordered=visible and is_provably_pre_ordered(self.experts, names),
            click_table=self.expert_click_table,
            reserve_price=self.reserve_price,
            position_effects=self.position_effects,
            has_spending_caps=bool(self.spending_caps),
            weights_sources=self.fraud is not None and self.fraud.identities is not None,
        )

    @cached_property
    def benchmark(self) -> Floats:
        """For each context, a round's expected welfare under the best expert or slot order."""
        market, effects = self.market, np.array(self.position_effects)
        welfare = market.click_rates * market.values
        if len(effects) > 1:
            best = -np.sort(-welfare, axis=1)[:, : len(effects)]
            return np.asarray(best @ effects[: best.shape[1]])
        advised = np.take_along_axis(welfare, self.expert_advice, axis=1)
        return np.asarray(effects[0] * advised[:, (market.shares @ advised).argmax()])

    @cached_property
    def advice(self) -> IntTable:
        """(contexts, choices), the advertiser that each choice of the mechanism shows."""
        advice = self.expert_advice
        if not self.mechanism.uses_experts:
            advice = np.tile(np.arange(len(self.market.names)), (len(advice), 1))
        advice.flags.writeable = False
        return advice

    @cached_property
    def click_table(self) -> FloatTable:
        """(choices, advertisers), the true click probabilities."""
        table = self.expert_click_table
        if not self.mechanism.uses_experts:
            table = self.market.compute_click_table(self.advice)
        table.flags.writeable = False
        return table

    def build_state(self) -> Loop:
        """Fresh state for one worker."""
        mechanism, visitors = self.mechanism.started(self.setting), Visitors(self.market)
        attack = self.attack and self.attack.started(self._create_scene(mechanism, visitors))
        market, visible, fraud = self.market, self.visible_context, self.fraud
        optimizer = BidOptimizer(
            mechanism, market, self.bidders, self.advice, self.click_table, visible
        )
        bot_count = min(self.budget, self.horizon) if fraud else 0
        delivery = Delivery(optimizer.auctioneer, market, self.spending_caps, self.active_rounds)
        has_bots = attack is not None and attack.threat == "bots"
        return Loop(
            optimizer,
            Accounts(delivery, market.values, self.benchmark),
            self._create_learner(optimizer.auctioneer),
            visitors,
            ClickAttack(create_adversary(attack, self.budget, visitors), has_bots),
            Botnet(fraud or Fraud(), self.target, market.values[self.target], bot_count),
            self.horizon,
            self.rebid_every,
        )

    def _create_learner(self, auctioneer: Auctioneer) -> SimulatedLearner:
        """Its history is as long as a live auction's by default, if the bots have identities."""
        identities = int(self.fraud.identities or 0) if self.fraud else 0
        capacity = min(self.horizon * len(self.position_effects), Settings.history)
        capacity = capacity if identities else 1
        expert_count = len(self.experts) if self.mechanism.uses_experts else 0
        learner = SimulatedLearner(
            auctioneer,
            DecisionHistory(capacity, self.mechanism.uses_experts),
            AdviceHistory(min(capacity, _MAX_ADVICE_BITS // (expert_count + 1)), expert_count),
            Settings(max_sources=max(identities, 1)),
        )
        learner.defence.table.resize(max(identities, 1))
        return learner

    def _create_scene(self, mechanism: Mechanism, visitors: Visitors) -> Scene:
        means = visitors.means
        if isinstance(self.attack, SuppressBest):
            # The strongest competitor has the highest value times click rate.
            means = means * self.market.values / (self.market.values.max() or 1.0)
        return Scene(
            means=means,
            deviations=visitors.deviations,
            target=self.target,
            horizon=self.horizon,
            budget=self.budget,
            low=0.0,
            high=1.0,
            bounded=True,
            clicks=True,
            # No threat model shows an attacker what the mechanism has learnt.
            victim=mechanism if behaves_as_built_in(self.attack) else copy.deepcopy(mechanism),
        )
