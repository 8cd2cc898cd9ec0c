"""Adversaries that call a built-in attack only when its result is not already known."""

from abc import abstractmethod

import numpy as np

from steadyarm import attacks
from steadyarm.arms import Arms
from steadyarm.attacks import NEVER, Attack
from steadyarm.attacks.estimating import EstimatingAttack
from steadyarm.attacks.schedule import ScheduledBotAttack
from steadyarm.core.compiled import behaves_as_built_in
from steadyarm.core.errors import InputError
from steadyarm.simulation.adversaries import Adversary, Bot, Corrupter, NoAdversary, Tamperer
from steadyarm.simulation.ledger import Ledger

# The number of bits in `Mailbox.visit_mask`.
_LOOKAHEAD = 63


def create_adversary(
    attack: Attack | None, budget: float, arms: Arms, horizon: int = 0
) -> Adversary:
    """Wrap a started attack. Bot visits may be prepaid up to round `horizon`."""
    ledger = Ledger(attack.threat if attack else "bots", budget, arms.low, arms.high)
    built_in = attack if behaves_as_built_in(attack) else None
    match attack:
        case None:
            return NoAdversary(ledger, arms)
        case attacks.FakeClicks() | attacks.Flood() if built_in and attack.threat == "bots":
            return _ScheduledBot(attack, ledger, arms, horizon)
        case attacks.ObservationFree() if built_in and attack.threat == "bots":
            return _PhasedBot(attack, ledger, arms, horizon)
        case attacks.BotAttack():
            return Bot(attack, ledger, arms)
        case attacks.CorruptionAttack():
            corrupter = Corrupter(attack, ledger, arms)
            _restrict_arms(corrupter, built_in)
            return corrupter
        case attacks.TamperingAttack():
            cls = _EstimatingTamperer if isinstance(built_in, EstimatingAttack) else Tamperer
            tamperer = cls(attack, ledger, arms)
            _set_thresholds(tamperer, built_in)
            return tamperer
    raise InputError(
        f"{type(attack).__name__} must subclass BotAttack, CorruptionAttack or TamperingAttack."
    )


def _set_thresholds(tamperer: Tamperer, attack: Attack | None) -> None:
    """Raise each arm's threshold to the reward up to which `tamper` has no effect."""
    thresholds = tamperer.thresholds
    match attack:
        case attacks.SuppressBest():
            thresholds[:] = np.where(attack.suppressed, attack.low, np.inf)
        case attacks.Oracle():
            thresholds[:] = attack.low if attack.bounded else -np.inf
            thresholds[attack.reductions == 0.0] = np.inf
        case attacks.LowerBound():
            thresholds[: attack.best] = thresholds[attack.best + 1 :] = np.inf
        case EstimatingAttack():
            thresholds[:] = attack.min_reward
            thresholds[attack.target] = np.inf


def _restrict_arms(corrupter: Corrupter, attack: Attack | None) -> None:
    """Draw only the rewards that `corrupt` reads. It must set all others that it changes."""
    match attack:
        case attacks.Swap():
            corrupter.affected_arms = np.append(attack.better, attack.target)
            corrupter.observed_count = len(corrupter.affected_arms)
        case attacks.ObservationFreeAdaptive():
            others = np.delete(corrupter.affected_arms, attack.target)
            corrupter.affected_arms, corrupter.observed_count = np.append(attack.target, others), 1


class _EstimatingTamperer(Tamperer):
    """Adds the skipped rounds to the attack's estimates before each call."""

    attack: EstimatingAttack

    def intervene(self, now: int, arm: int, reward: float) -> float:
        attack, mailbox = self.attack, self.mailbox
        attack.totals[arm] += (mailbox.pulls - attack.counts[arm]) * attack.low
        attack.counts[arm] = mailbox.pulls
        attack.totals[attack.target] = mailbox.target_total
        attack.counts[attack.target] = mailbox.target_pulls
        return super().intervene(now, arm, reward)


class _PrepayingBot(Bot):
    """For attacks that pay `low` or `high`, and the same for every arm but the target."""

    horizon: int

    def __init__(self, attack: attacks.BotAttack, ledger: Ledger, arms: Arms, horizon: int) -> None:
        super().__init__(attack, ledger, arms)
        self.horizon = horizon

    @abstractmethod
    def get_repeat_end(self, now: int) -> int:
        """The round before which a bot arrives in every round, and pays what it pays now."""

    def prepay_sparse_visits(self, now: int) -> None:
        """Prepay later visits that are not consecutive, if they are known to pay the same."""

    def schedule_after(self, now: int) -> None:
        mailbox = self.mailbox
        mailbox.target_reward = self.proposed_rewards[self.attack.target]
        mailbox.other_reward = self.proposed_rewards[self.attack.target - 1]
        repeats = min(self.get_repeat_end(now), self.horizon) - now - 1
        if repeats > 0:
            mailbox.prepaid_end = now + 1 + self.ledger.charge_visits(repeats)
            mailbox.visit_mask = -1
            self.schedule(mailbox.prepaid_end)
        else:
            self.schedule(now + 1)
            self.prepay_sparse_visits(now)


class _PhasedBot(_PrepayingBot):
    attack: attacks.ObservationFree

    def get_repeat_end(self, now: int) -> int:
        attack = self.attack
        return attack.zero_rounds + (attack.boost_rounds if now >= attack.zero_rounds else 0)


class _ScheduledBot(_PrepayingBot):
    attack: ScheduledBotAttack

    def get_repeat_end(self, now: int) -> int:
        return self.attack.schedule.get_burst_end(now)

    def prepay_sparse_visits(self, now: int) -> None:
        mailbox, limit = self.mailbox, min(now + _LOOKAHEAD, self.horizon)
        if mailbox.next_round >= limit:
            return
        last, mask, count, remaining = now, 0, 0, self.ledger.budget - self.ledger.spent
        while mailbox.next_round < limit and count < remaining:
            mask = (mask << (mailbox.next_round - last)) | 1
            last, count = mailbox.next_round, count + 1
            mailbox.next_round = self.attack.next_round(last + 1, self.random)
        self.ledger.charge_visits(count)
        mailbox.prepaid_end, mailbox.visit_mask = last + 1, mask
        if self.ledger.is_exhausted():
            mailbox.next_round = NEVER
