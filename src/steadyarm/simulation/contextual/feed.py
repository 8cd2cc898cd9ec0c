"""Each round's context on its way to the policy."""

import math

import numpy as np

from steadyarm.arms import ContextTable
from steadyarm.core.compiled import Compiled, Floats, FloatTable, Virtual
from steadyarm.core.random import Stream
from steadyarm.features import FeatureScaler
from steadyarm.policies import ContextualPolicy, Receipt
from steadyarm.simulation.adversaries import Adversary
from steadyarm.simulation.contextual.adversaries import ContextHook, NoContextHook

# Honest contexts are identically distributed, so later the scaler needs only a sample of them.
_WARM_UP, _STRIDE = 4096, 16


class ContextSource(Compiled):
    """The raw features that a policy receives, after any forgery."""

    contexts: ContextTable
    hook: Virtual[ContextHook]
    is_forged: bool
    raw: Floats
    now: int = 0

    def __init__(self, contexts: ContextTable, adversary: Adversary) -> None:
        self.contexts, self.raw = contexts, np.zeros(len(contexts.names))
        self.hook = adversary if isinstance(adversary, ContextHook) else NoContextHook()
        self.is_forged = isinstance(adversary, ContextHook)

    def read_round(self) -> Floats:
        """Call this once per round. The result is read-only, and valid until the next call."""
        self.now += 1
        if not self.is_forged:
            row: Floats = self.contexts.features[self.contexts.row]
            return row
        self.contexts.copy_row(self.raw)
        self.hook.forge_context(self.now - 1, self.raw)
        return self.raw


class ContextFeed(Compiled):
    """A contextual policy, with the methods that the loop calls. It scales as a live agent does."""

    policy: ContextualPolicy
    source: ContextSource
    scaler: FeatureScaler
    # A ring of the contexts whose rewards are outstanding, which arrive in order.
    pending: FloatTable
    head: int = 0
    tail: int = 0
    chance: float = math.nan
    note: int = 0

    def __init__(self, policy: ContextualPolicy, source: ContextSource, capacity: int) -> None:
        """`capacity` is that of the feedback queue."""
        self.policy, self.source = policy, source
        self.scaler = FeatureScaler(source.contexts.is_numeric)
        self.pending = np.zeros((capacity, len(source.raw)))

    def choose(self, random: Stream) -> int:
        raw, context = self.source.read_round(), self.policy.context
        self.scaler.transform(raw, context)
        if self.source.is_forged or self.source.now < _WARM_UP or self.source.now % _STRIDE == 0:
            self.scaler.update(raw)
        if len(self.pending) > 0:
            for index in range(len(context)):
                self.pending[self.tail, index] = context[index]
            self.tail = self._advance(self.tail)
        arm = self.policy.choose(random)
        self.chance, self.note = self.policy.chance, self.policy.note
        return arm

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if len(self.pending) > 0:
            for index in range(len(self.policy.context)):
                self.policy.context[index] = self.pending[self.head, index]
            self.head = self._advance(self.head)
        self.policy.learn(arm, reward, receipt)

    def committed_arm(self) -> int:
        return -1

    def _advance(self, index: int) -> int:
        return index + 1 if index + 1 < len(self.pending) else 0
