"""Passes each change of a decision's weight or reward to an additive contextual policy."""

from steadyarm.core.compiled import Compiled, Virtual, noinline
from steadyarm.core.schema import transient
from steadyarm.live.context_store import ContextStore
from steadyarm.live.decisions import ARM
from steadyarm.live.policy_handle import PolicyAdapter, PolicyHandle


class SampleFeed(Compiled):
    """A removal waits for the addition that follows it, because the two often cancel."""

    contexts: ContextStore = transient()
    handle: Virtual[PolicyHandle] = transient()
    is_enabled: bool = transient()
    _removed_weight: float = transient(0.0)
    _removed_reward: float = transient(0.0)

    def __init__(self, contexts: ContextStore, adapter: PolicyAdapter) -> None:
        self.contexts, self.handle = contexts, adapter
        self.is_enabled = contexts.is_enabled and adapter.learns_from_sums

    @noinline
    def add(self, slot: int, weight: float, reward: float) -> None:
        """After a negative weight, call `flush` before another decision changes."""
        if weight < 0.0:
            self._removed_weight, self._removed_reward = weight, reward
            return
        if reward == self._removed_reward:
            weight, self._removed_weight = weight + self._removed_weight, 0.0
        self._pass_sample(slot, weight, reward)

    def flush(self, slot: int) -> None:
        self._pass_sample(slot, self._removed_weight, self._removed_reward)
        self._removed_weight = 0.0

    @noinline
    def _pass_sample(self, slot: int, weight: float, reward: float) -> None:
        if weight != 0.0:
            ring = self.contexts.decisions
            propensity, note = ring.get_receipt(slot)
            self.handle.set_context(self.contexts.load(slot))
            self.handle.learn(ring.get_field(slot, ARM), weight, reward, propensity, note)
