"""The compiled part of a live experiment: one call makes a decision, and one records its reward."""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, Floats, Ints, Virtual, has_capability
from steadyarm.core.random import POLICY_ROLE, Stream
from steadyarm.core.schema import cached, stored, transient
from steadyarm.live.aggregator import Aggregator
from steadyarm.live.context_store import ContextStore
from steadyarm.live.decisions import ARM, LEVEL, OPEN, REVOKED_LEVEL, DecisionRing
from steadyarm.live.discounts import Discounts, find_last_at_most
from steadyarm.live.joiner import RELEASES, RewardJoiner
from steadyarm.live.policy_handle import (
    OFF_POLICY,
    AdditiveAdapter,
    LastChoice,
    PolicyHandle,
    SteadyAdapter,
    SteadyLinearAdapter,
    UnavailableArmError,
    can_reuse_probabilities,
    get_adapter_class,
    learns_off_policy,
)
from steadyarm.live.raw_arguments import RawArguments
from steadyarm.live.sample_feed import SampleFeed
from steadyarm.live.settings import Settings
from steadyarm.live.stream_feed import StreamFeed
from steadyarm.live.sum_feed import SumFeed
from steadyarm.policies import Game, Policy
from steadyarm.policies.offer import Offer

#: The result of a call that had no effect: it needs larger arrays, or an argument needs checking.
DEFERRED = -1
#: `decide` returns the decision's number shifted by this many bits, plus its arm.
ARM_BITS = ARM[1]
ARM_MASK = (1 << ARM_BITS) - 1
#: The key that stands for the source in the buffer of `RawArguments`.
RAW_SOURCE = -1
#: The flag of `record` for an id and a reward as the caller gave them.
IS_RAW = 4
#: The entries of `last_decision`. The source is an index in the source table.
LAST_ID, LAST_SOURCE, LAST_LEVEL, LAST_NOTE = range(4)

_NO_KEYS = np.frombuffer(b"", np.int64)


class Engine(Compiled):
    """The floors of the available arms are served first, and the policy allocates the rest."""

    handle: Virtual[PolicyHandle] = stored("")
    #: A second copy of the policy if `StreamFeed` needs one, or else `handle`.
    settled_handle: Virtual[PolicyHandle] = stored("settled")
    joiner: RewardJoiner = stored("")
    contexts: ContextStore = transient()
    random: Stream = stored("random")
    raw_arguments: RawArguments = transient()
    #: Sorted and read-only. Unlike the source table, this forgets no key.
    revoked_keys: Ints = transient()
    #: An array, so that Python reads it without a call.
    last_decision: Ints = transient()
    choice: LastChoice = transient()
    #: If its arm is not −1, it replaces the next choice.
    logged_choice: LastChoice = transient()
    offer: Offer = transient()
    available: Flags = cached("arms/available")
    floors: Floats = transient()
    floor_total: float = transient(0.0)
    floor_propensity: float = transient()
    propensity_includes_floors: bool = transient()
    #: The policy's probabilities without floors, from the last `refresh_probabilities`.
    probabilities: Floats = transient()
    reuses_probabilities: bool = transient()
    are_probabilities_stale: bool = transient(True)
    #: Whether `prepare_decision` has run for the next decision.
    is_prepared: bool = transient(False)
    #: Whether an active arm is not available.
    is_restricted: bool = transient(False)

    def __init__(
        self, policy: Policy, game: Game, settings: Settings, seed: int, capacity: int
    ) -> None:
        adapter_class = get_adapter_class(policy)
        self.current = self.settled = adapter_class(policy.started(game))
        is_stream, discounts = not adapter_class.learns_from_sums, Discounts(0.0, 1.0)
        if isinstance(self.current, SteadyAdapter | SteadyLinearAdapter):
            discounts = Discounts(*self.current.policy.estimator.get_forgetting())
        self.decisions = DecisionRing(capacity, adapter_class.needs_receipts)
        self.contexts = ContextStore(self.decisions, game.features, self.current.uses_context)
        for name in ("contexts", "restricted") if self.contexts.is_enabled else ():
            self.decisions.add_column(name)
        sample_feed = SampleFeed(self.contexts, self.current)
        self.aggregator = Aggregator(sample_feed, game.arms, settings, discounts)
        if isinstance(self.current, AdditiveAdapter):
            self.current.policy.imputed_reward = self.aggregator.imputed_reward
        self.sources = self.aggregator.defence.table
        stream_feed = StreamFeed(self.aggregator, self.current)
        if stream_feed.can_replay:
            self.settled = stream_feed.settled = adapter_class(policy.started(game))
        self.handle, self.settled_handle = self.current, self.settled
        self.joiner = RewardJoiner(SumFeed(self.aggregator, self.current), stream_feed, settings)
        self.random, self.choice = Stream(seed, 0, POLICY_ROLE), LastChoice()
        self.logged_choice, self.last_decision = LastChoice(arm=-1), np.zeros(4, np.int64)
        self.raw_arguments, self.revoked_keys = RawArguments(settings), _NO_KEYS
        self.offer, self.available = self.current.policy.offer, np.ones(game.arms, np.bool_)
        self.floors, self.probabilities = np.zeros(game.arms), np.zeros(game.arms)
        self.floor_propensity = math.nan if learns_off_policy(self.current.policy) else OFF_POLICY
        self.propensity_includes_floors = has_capability(policy, "weights_by_propensity", "choose")
        self.reuses_probabilities = can_reuse_probabilities(self.current.policy) and not is_stream

    def get_count(self) -> int:
        return self.joiner.decisions.end

    def get_start(self) -> int:
        return self.joiner.decisions.start

    def get_last_propensity(self) -> float:
        return self.choice.propensity

    def set_available(self, mask: Flags, is_restricted: bool) -> None:
        self.is_restricted = self.joiner.decisions.is_next_restricted = is_restricted
        self.offer.restrict(mask)
        self.floor_total = 0.0
        for arm in range(len(mask)):
            if self.available[arm] != mask[arm]:
                self.available[arm], self.are_probabilities_stale = mask[arm], True
            self.floor_total += self.floors[arm] if mask[arm] else 0.0

    def set_context(self, raw: Floats) -> int:
        """Take the raw vector for the next decision or query. See `ContextStore.set_context`."""
        return self.contexts.set_context(raw)

    def prepare_decision(self, now: float) -> None:
        """Do all learning that precedes the next decision, so that its probabilities are final."""
        self.prepare(now, False, RELEASES)
        self.joiner.free_slot(now)
        self.is_prepared = True

    def decide(self, now: float, key: int, min_level: int) -> int:
        """See `RewardJoiner.add_decision` for the arguments, and `ARM_BITS` for the result."""
        if key == RAW_SOURCE:
            key = self.raw_arguments.compute_key()
        if key < 0:
            return DEFERRED
        if len(self.revoked_keys) > 0 and self._is_revoked(key):
            min_level = REVOKED_LEVEL
        if not self.is_prepared:
            self.prepare(now, False, RELEASES)
        is_table_full = key != 0 and self.joiner.aggregator.defence.table.needs_capacity()
        if not self.joiner.free_slot(now) or is_table_full:
            self.is_prepared = True
            return DEFERRED
        self.is_prepared = False
        number, choice, logged = self.get_count(), self.choice, self.logged_choice
        self.choose_arm()
        if logged.arm >= 0:
            choice.arm, choice.propensity, choice.note = logged.arm, logged.propensity, logged.note
            logged.arm = -1
        self.joiner.add_decision(now, choice, key, min_level)
        ring, last = self.joiner.decisions, self.last_decision
        slot = ring.get_slot(number)
        last[LAST_ID], last[LAST_NOTE] = self.raw_arguments.id_range[0] + number, choice.note
        last[LAST_SOURCE], last[LAST_LEVEL] = ring.sources[slot], ring.get_field(slot, LEVEL)
        return (number << ARM_BITS) + choice.arm

    def choose_arm(self) -> int:
        """Leave the arm and its receipt in `choice`."""
        arm = self._sample_floor_arm() if self.floor_total > 0.0 else -1
        if self.contexts.is_enabled:
            self.handle.set_context(self.contexts.features)
            # Only a floor's decision is independent of the context, and so counts for the verdict.
            is_targeted = arm < 0 and self.contexts.raw_count > 1
            self.joiner.decisions.is_next_restricted = self.is_restricted or is_targeted
        if arm < 0:
            arm = self.handle.choose(self.random, self.choice)
        if not self.available[arm]:
            raise UnavailableArmError("Policy.choose returned an arm that is not available.")
        if self.floor_total > 0.0 and self.propensity_includes_floors:
            if math.isnan(self.choice.propensity):
                self.refresh_probabilities()
                self.choice.propensity = self.probabilities[arm]
            self.choice.propensity = self.apply_floor(arm, self.choice.propensity)
        return arm

    def replace_next_choice(self, arm: int, propensity: float, note: int) -> None:
        logged = self.logged_choice
        logged.arm, logged.propensity, logged.note = arm, propensity, note

    def prepare(self, now: float, is_forced: bool, scope: int) -> bool:
        is_changed = self.joiner.prepare(now, is_forced, scope)
        self.are_probabilities_stale |= is_changed
        return is_changed

    def refresh_probabilities(self) -> bool:
        """Return False if the policy does not compute them."""
        if self.reuses_probabilities and not self.are_probabilities_stale:
            return True
        for arm in range(len(self.probabilities)):
            self.probabilities[arm] = 0.0
        if self.contexts.is_enabled:
            self.handle.set_context(self.contexts.features)
        is_known = self.handle.fill_probabilities(self.probabilities)
        self.are_probabilities_stale = not is_known
        return is_known

    def apply_floor(self, arm: int, policy_probability: float) -> float:
        floor = self.floors[arm] if self.available[arm] else 0.0
        return float(min(floor + max(1.0 - self.floor_total, 0.0) * policy_probability, 1.0))

    def record(self, now: float, number: int, reward: float, flags: int) -> int:
        if flags == IS_RAW:
            number = self.raw_arguments.find_number(number)
            reward = self.raw_arguments.rescale(reward)
        needs_column = 0.0 < reward < 1.0 and len(self.joiner.decisions.rewards) == 0
        if needs_column or reward < 0.0 or not 0 <= number < self.get_count():
            return DEFERRED
        return self.joiner.record(now, number, reward, flags)

    def skip_reward(self, number: int, outcome: int) -> None:
        self.joiner.skip_reward(number, outcome)

    def withdraw(self, now: float, number: int, status: int) -> int:
        return self.joiner.withdraw(now, number, status)

    def change_arm(self, arm: int, is_active: bool) -> None:
        self.handle.change_arm(arm, is_active)
        if is_active:
            self.joiner.sum_feed.restart_schedule()
        if self.joiner.stream_feed.can_replay:
            self.settled_handle.change_arm(arm, is_active)
        self.are_probabilities_stale = True

    def find_source(self, key: int) -> int:
        return self.joiner.aggregator.defence.table.find_index(key)

    def find_sources(self, keys: Ints, indices: Ints, evicted: Flags) -> None:
        table = self.joiner.aggregator.defence.table
        for position in range(len(keys)):
            indices[position] = table.find_index(int(keys[position]))
            evicted[position] = table.may_have_evicted(int(keys[position]))

    def revoke_sources(self, indices: Ints) -> None:
        for index in indices:
            self.joiner.aggregator.defence.set_level(index, REVOKED_LEVEL)
        self.joiner.aggregator.maintain_levels(True)

    def reload_policy(self, now: float) -> None:
        """Pass the current statistics. A stream policy must have been reset to its settled copy."""
        joiner = self.joiner
        joiner.sum_feed.refresh(joiner.get_observation_time(now), joiner.closed_until, 1.0)
        if joiner.stream_feed.can_replay:
            joiner.stream_feed.replay()
        self.are_probabilities_stale = True

    def fit_delays(self, now: float, growth_limits: Floats) -> None:
        """Also fill in `Exposure.compute_growth_limit` of each arm. This changes no saved state."""
        aggregator, time = self.joiner.aggregator, self.joiner.get_observation_time(now)
        aggregator.delay.fit(time, aggregator.entered_until)
        for arm in range(len(growth_limits)):
            growth_limits[arm] = aggregator.exposure.compute_growth_limit(
                arm,
                time,
                aggregator.entered_until,
                aggregator.status_counts[arm, OPEN],
                self.joiner.window,
            )

    def _is_revoked(self, key: int) -> bool:
        keys = self.revoked_keys
        return bool(keys[find_last_at_most(keys, len(keys), key)] == key)

    def _sample_floor_arm(self) -> int:
        """The arm whose floor takes this decision, or −1 if the policy chooses."""
        point = self.random.uniform()
        for index in range(self.offer.count if point < self.floor_total else 0):
            arm = self.offer.arms[index]
            point -= self.floors[arm]
            if point < 0.0:
                choice = self.choice
                choice.arm, choice.propensity, choice.note = int(arm), self.floor_propensity, 0
                return int(arm)
        return -1
