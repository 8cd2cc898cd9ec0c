"""Passes decisions one at a time to a policy that does not learn from sums.

Such a policy cannot take a reward back. If a reward follows an imputed one, it is passed at once,
and the arm's next imputed reward is skipped, so the arm's count and sum are both right again.

For revocation, a second, *settled* copy of the policy learns only from the decisions that leave
the ring. A replay starts from that copy.
"""

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.live.aggregator import Aggregator
from steadyarm.live.context_store import ContextStore
from steadyarm.live.decisions import ARM, IS_RELEASED, LEVEL, DecisionRing, get_weight, read_field
from steadyarm.live.policy_handle import (
    OFF_POLICY,
    PolicyAdapter,
    PolicyHandle,
    supports_replay,
)

# The multiples of the golden ratio, modulo 1, are evenly spread in every arithmetic progression.
_GOLDEN_RATIO = 0.6180339887498949


class StreamFeed(Compiled):
    aggregator: Aggregator = transient()
    decisions: DecisionRing = transient()
    contexts: ContextStore = transient()
    current: Virtual[PolicyHandle] = transient()
    settled: Virtual[PolicyHandle] = transient()
    is_enabled: bool = transient()
    can_replay: bool = transient()
    #: The settled copy has learned from the decisions before this one, and those outside the ring.
    settled_until: int = stored("settled_until", 0, minimum=0, maximum="decisions.end")
    #: For each arm: the imputed rewards to skip, and the amount to add to later rewards.
    skip_counts: Ints = stored("skip_counts", minimum=0)
    carries: Floats = stored("carries")

    def __init__(self, aggregator: Aggregator, current: PolicyAdapter) -> None:
        """If `can_replay`, the caller replaces `settled` by a copy."""
        self.aggregator, self.decisions = aggregator, aggregator.decisions
        self.current = self.settled = current
        self.contexts = aggregator.sample_feed.contexts
        self.is_enabled = not current.learns_from_sums
        self.can_replay = self.is_enabled and supports_replay(current.policy)
        self.skip_counts = np.zeros(current.policy.arm_count, np.int64)
        self.carries = np.zeros(current.policy.arm_count)

    def is_sampled(self, number: int, slot: int) -> bool:
        """Whether the policy gets the decision. A weight below 1 is a sampling probability."""
        if not self.is_enabled or self.decisions.exact_propensities[slot] == OFF_POLICY:
            return False
        word = self.decisions.get_word(slot)
        weight = get_weight(read_field(word, LEVEL)) * self.aggregator.get_sample_size(word)
        return weight >= 1.0 or number * _GOLDEN_RATIO % 1.0 < weight

    @noinline
    def release(self, number: int, slot: int) -> None:
        if not self.is_sampled(number, slot):
            return
        ring, imputed_reward = self.decisions, self.aggregator.imputed_reward
        arm, reward = ring.get_field(slot, ARM), ring.get_reward(slot, imputed_reward)
        if reward == imputed_reward and self.skip_counts[arm] > 0:
            self.skip_counts[arm] -= 1
            return
        total = reward + self.carries[arm]
        reward = min(max(total, 0.0), 1.0)
        self.carries[arm] = total - reward
        if self.contexts.is_enabled:
            self.current.set_context(self.contexts.load(slot))
        self.current.learn(arm, 1.0, float(reward), ring.exact_propensities[slot], ring.notes[slot])

    def correct(self, number: int, slot: int, was_sampled: bool, old_reward: float) -> None:
        """Call this after a decision has changed, with what was released for it before."""
        arm, imputed_reward = self.decisions.get_field(slot, ARM), self.aggregator.imputed_reward
        if was_sampled and old_reward != imputed_reward:
            self.carries[arm] += self.decisions.get_reward(slot, imputed_reward) - old_reward
        elif self.is_enabled:
            self.skip_counts[arm] += was_sampled
            self.release(number, slot)

    def settle(self, number: int, slot: int) -> None:
        if self.can_replay and number >= self.settled_until and self.is_sampled(number, slot):
            ring, arm = self.decisions, self.decisions.get_field(slot, ARM)
            reward = ring.get_reward(slot, self.aggregator.imputed_reward)
            if self.contexts.is_enabled:
                self.settled.set_context(self.contexts.load(slot))
            self.settled.learn(arm, 1.0, reward, ring.exact_propensities[slot], ring.notes[slot])

    def replay(self) -> None:
        """Release the ring's decisions again. `current` must have been reset to `settled`."""
        ring = self.decisions
        self.skip_counts[:], self.carries[:] = 0, 0.0
        for number in range(max(ring.start, self.settled_until), ring.end):
            if ring.get_field(ring.get_slot(number), IS_RELEASED):
                self.release(number, ring.get_slot(number))
