"""One adversary per lane, each called only when it may change a reward."""

import math

import numpy as np

from steadyarm.attacks import NEVER
from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual, noinline
from steadyarm.core.lanes import (
    Lanewise,
    Vectorizable,
    any_lane,
    lane_bits,
    lane_entry,
    lowest_bit,
    set_lane_entry,
    where,
)
from steadyarm.core.random import ATTACKER_ROLE, COUNTERFACTUAL_ROLE, Stream
from steadyarm.simulation.acceleration.prepaid_visits import PrepaidVisits
from steadyarm.simulation.adversaries import Adversary, Mailbox
from steadyarm.simulation.ledger import Ledger

# The indices of a dispatcher's `integers`, and those of its `floats`.
_ARM, _DUE = range(2)
_REWARD, _TARGET_TOTAL = range(2)


class _AdversaryHandle(Compiled):
    """Holds an adversary by pointers, so that a loop is compiled once for all attacks."""

    adversary: Virtual[Adversary]
    mailbox: Mailbox
    ledger: Ledger
    random: Stream
    counterfactual_random: Stream

    def __init__(self, adversary: Adversary) -> None:
        self.adversary, self.mailbox, self.ledger = adversary, adversary.mailbox, adversary.ledger
        self.random, self.counterfactual_random = adversary.random, adversary.counterfactual_random


class AttackDispatcher(Vectorizable):
    """Calls an adversary only in its scheduled rounds, and for rewards it might change."""

    handles: Lanewise[list[_AdversaryHandle]]
    attacked: bool
    target: int
    prepaid: PrepaidVisits
    thresholds: Floats
    has_thresholds: bool
    # Arrays, since each call reads and writes a single lane of them.
    integers: Lanewise[Ints]
    floats: Lanewise[Floats]

    def __init__(self, adversary: Adversary) -> None:
        self.handles = [_AdversaryHandle(adversary)]
        attack = getattr(adversary, "attack", None)
        self.attacked, self.target = attack is not None, attack.target if attack else 0
        self.prepaid = PrepaidVisits(self.target)
        self.thresholds = adversary.thresholds
        self.has_thresholds = bool((self.thresholds > -math.inf).any())
        self.integers, self.floats = np.array([0, NEVER]), np.zeros(2)

    def get_next_round(self) -> int:
        """The next scheduled round."""
        return int(self.integers[_DUE])

    def start_run(self, lane: int, seed: int, run: int) -> None:
        if self.attacked:
            handle = self.handles[lane]
            handle.random.restart(seed, run, ATTACKER_ROLE)
            handle.counterfactual_random.restart(seed, run, COUNTERFACTUAL_ROLE)
            handle.adversary.start_run()
            set_lane_entry(self.integers, _DUE, lane, handle.mailbox.next_round)

    def is_done(self, now: int) -> bool:
        """Whether the adversary will change nothing from this round on."""
        return (self.get_next_round() == NEVER) & (now >= self.prepaid.end)

    def end_run(self, lane: int) -> Ledger:
        """End a lane's run, and return its ledger."""
        set_lane_entry(self.integers, _DUE, lane, NEVER)
        ledger = self.handles[lane].ledger
        self.prepaid.flush_counts(lane, ledger)
        return ledger

    def observe_reward(self, now: int, arm: int, reward: float, pulls: Ints) -> float:
        """The reward that the policy observes. `pulls` counts the earlier rounds."""
        if not self.attacked:
            return reward
        if now < self.prepaid.max_end:
            reward = self.prepaid.apply_visit(now, arm, reward)
        mask = now >= self.get_next_round()
        if self.has_thresholds and any_lane(mask):
            self.floats[_TARGET_TOTAL] += where(arm == self.target, reward, 0.0)
            mask = mask & (reward > self.thresholds[arm])
        if not any_lane(mask):
            return reward
        self.integers[_ARM], self.floats[_REWARD] = arm, reward
        self._call_adversaries(lane_bits(mask), now, pulls)
        return float(self.floats[_REWARD])

    def get_next_call(self, now: int, arm: int) -> int:
        """The round until which `arm` needs no call from `now` on, given `get_prepaid_reward`."""
        if now < self.prepaid.end:
            return self.prepaid.end
        if now < self.get_next_round():
            return self.get_next_round()
        return NEVER if self.thresholds[arm] == math.inf else now

    def get_prepaid_reward(self, now: int, arm: int) -> float:
        """What a prepaid bot pays for `arm`, or −1 if no visit is prepaid."""
        return self.prepaid.get_reward(arm) if now < self.prepaid.end else -1.0

    def record_skipped_rounds(self, arm: int, observed: float, true: float) -> None:
        """Account for rounds without a call, by the totals of their observed and true clicks."""
        self.floats[_TARGET_TOTAL] += where(arm == self.target, true, 0.0)
        self.prepaid.count_clicks(observed, true)

    @noinline
    def _call_adversaries(self, lanes: int, now: int, pulls: Ints) -> None:
        integers, floats = self.integers, self.floats
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            arm, reward = lane_entry(integers, _ARM, lane), lane_entry(floats, _REWARD, lane)
            adversary, mailbox = self.handles[lane].adversary, self.handles[lane].mailbox
            if self.has_thresholds:
                mailbox.pulls = int(lane_entry(pulls, arm, lane))
                mailbox.target_pulls = int(lane_entry(pulls, self.target, lane))
                mailbox.target_total = lane_entry(floats, _TARGET_TOTAL, lane)
            set_lane_entry(floats, _REWARD, lane, adversary.intervene(now, arm, reward))
            set_lane_entry(integers, _DUE, lane, mailbox.next_round)
            if mailbox.prepaid_end > now:
                self.prepaid.load_lane(lane, mailbox)
