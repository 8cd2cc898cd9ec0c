"""Adapters for attacks that read or forge the context."""

import math
from abc import ABC, abstractmethod
from typing import Any

from steadyarm.arms import ContextTable, Contextual
from steadyarm.attacks import (
    BotAttack,
    ContextualAttack,
    CorruptionAttack,
    ForgeryAttack,
    TamperingAttack,
)
from steadyarm.core.compiled import Compiled, Floats
from steadyarm.core.errors import InputError, ProtocolError
from steadyarm.features.contexts import MAX_MAGNITUDE
from steadyarm.simulation.adversaries import Adversary, Bot, Corrupter, Tamperer, _Attacker
from steadyarm.simulation.ledger import Ledger


class ContextHook(Compiled, ABC):
    @abstractmethod
    def forge_context(self, now: int, raw: Floats) -> None:
        """Change the round's raw features before the policy sees them."""


class NoContextHook(ContextHook):
    def forge_context(self, now: int, raw: Floats) -> None:
        pass


class _ContextReader(_Attacker):
    attack: Any
    contexts: ContextTable

    def intervene(self, now: int, arm: int, reward: float) -> float:
        self.contexts.copy_row(self.attack.context)
        return super().intervene(now, arm, reward)

    def act(self, now: int, arm: int, reward: float) -> float:
        if not self.attack.selects_round(now):
            return reward
        return super().act(now, arm, reward)  # type: ignore[safe-super]


class _ContextualBot(_ContextReader, Bot):
    attack: BotAttack


class _ContextualCorrupter(_ContextReader, Corrupter):
    attack: CorruptionAttack


class _ContextualTamperer(_ContextReader, Tamperer):
    attack: TamperingAttack


class _Forger(_Attacker, ContextHook):
    attack: ForgeryAttack
    contexts: ContextTable

    def act(self, now: int, arm: int, reward: float) -> float:
        return reward

    def forge_context(self, now: int, raw: Floats) -> None:
        due = self.action_round if self.observes_history else self.mailbox.next_round
        if self.ledger.is_exhausted():
            return
        forged = self.attack.context
        self.contexts.copy_row(forged)
        if now < due or not self.attack.selects_round(now):
            return
        self.attack.forge(now, self.random)
        is_changed = False
        for index in range(len(raw)):
            if self.contexts.is_numeric[index] and not math.isnan(raw[index]):
                if math.isnan(forged[index]):
                    raise ProtocolError("The attack forged a feature that is not a number.")
                # A live agent rejects a larger value.
                value = min(max(forged[index], -MAX_MAGNITUDE), MAX_MAGNITUDE)
                is_changed |= value != raw[index]
                raw[index] = value
            forged[index] = raw[index]
        if is_changed:
            self.ledger.charge_visits(1)


def create_contextual_adversary(
    attack: ContextualAttack, budget: float, arms: Contextual
) -> Adversary:
    classes: dict[type, type[_ContextReader | _Forger]] = {
        ForgeryAttack: _Forger,
        BotAttack: _ContextualBot,
        CorruptionAttack: _ContextualCorrupter,
        TamperingAttack: _ContextualTamperer,
    }
    for base, cls in classes.items():
        if isinstance(attack, base):
            adversary = cls(attack, Ledger(attack.threat, budget, arms.low, arms.high), arms)
            adversary.contexts = arms.contexts
            return adversary
    raise InputError(
        f"{type(attack).__name__} must subclass BotAttack, CorruptionAttack or TamperingAttack."
    )
