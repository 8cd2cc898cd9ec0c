"""Keeps every statistic equal to a sum over the decisions, whatever the order of the events.

To change a decision, its contribution is removed, its word is edited, and it is added again.
"""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, Ints, IntTable, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.inference import sums as column
from steadyarm.inference.delay import DelayModel
from steadyarm.inference.exposure import Exposure
from steadyarm.inference.source_model import GROUP_COUNT
from steadyarm.inference.sums import ArmSums
from steadyarm.live.decisions import (
    ARM,
    CAPPED_LEVEL,
    CENSORED,
    DETAIL,
    EXPIRED,
    FULL_EXPOSURE,
    IS_RELEASED,
    LEVEL,
    OPEN,
    REWARD_LOW,
    STATUS,
    STATUS_COUNT,
    SUSPICIOUS_LEVEL,
    DecisionRing,
    get_weight,
    read_field,
)
from steadyarm.live.discounts import Discounts
from steadyarm.live.sample_feed import SampleFeed
from steadyarm.live.settings import Settings
from steadyarm.live.source_defence import NONE_STALE, SourceDefence

# A cohort's size is the decision count over the divisor, from 1 up to the multiple for each arm.
_COHORT_DIVISOR, _MAX_COHORT_MULTIPLE = 64, 64
# Each visit pays for this many decisions of a scan for changed levels.
_SCAN_CREDIT = 32
# The allocation at the time of a success is estimated from this many preceding decisions.
_NEIGHBOUR_COUNT = 24


class Aggregator(Compiled):
    """A decision is in the sums once it has been *entered*, or released ahead of its turn."""

    decisions: DecisionRing = transient()
    sample_feed: SampleFeed = transient()
    defence: SourceDefence = stored("sources")
    sums: ArmSums = stored("arms")
    delay: DelayModel = stored("delay")
    exposure: Exposure = stored("exposure")
    discounts: Discounts = stored("discounts")
    imputed_reward: float = transient()
    imputes: bool = transient()
    #: Whether open decisions are entered, and count by their exposure.
    is_censored: bool = transient()
    #: Whether a decision without a success can always get one, when its sticky source returns.
    is_open_ended: bool = transient()

    entered_until: int = stored(
        "rewards/entered_until", 0, minimum="decisions.start", maximum="decisions.end"
    )
    #: The number after the latest decision in the sums.
    summed_until: int = stored("rewards/summed_until", 0, minimum=0, maximum="decisions.end")
    #: By arm and status, without capped and revoked decisions.
    status_counts: IntTable = stored("arms/status_counts", minimum=0)
    scanned_at: int = stored("sources/scanned_at", 0, minimum=0, maximum="defence.update_count")
    #: The arms whose sums the policy has not seen: flags, and the first `changed_count` indices.
    is_changed: Flags = stored("arms/is_changed")
    changed_arms: Ints = stored("arms/changed", below="is_changed")
    changed_count: int = stored("arms/changed_count", 0, minimum=0, maximum="is_changed")

    def __init__(
        self, sample_feed: SampleFeed, arm_count: int, settings: Settings, discounts: Discounts
    ) -> None:
        self.decisions, self.sample_feed = sample_feed.contexts.decisions, sample_feed
        self.discounts = discounts
        self.defence, self.sums = SourceDefence(settings), ArmSums(arm_count)
        self.imputed_reward = settings.rescale(settings.imputed_reward)
        self.imputes = settings.silence != "ignore"
        self.is_censored = settings.learning == "auto" and self.imputes
        self.is_open_ended = settings.sticky and self.is_censored
        max_delay = math.inf if self.is_open_ended else settings.window
        self.delay = DelayModel(self.sums, max_delay)
        self.exposure = Exposure(self.delay, max_delay, self.imputed_reward == 0.0)
        self.status_counts = np.zeros((arm_count, STATUS_COUNT), np.int64)
        self.is_changed = np.zeros(arm_count, np.bool_)
        self.changed_arms = np.zeros(arm_count, np.int64)

    def get_cohort_size(self) -> int:
        arm_count = len(self.is_changed)
        size = min(self.summed_until // _COHORT_DIVISOR, _MAX_COHORT_MULTIPLE * arm_count)
        return max(size, arm_count)

    def get_source(self, number: int, slot: int) -> int:
        return self.defence.table.get_owner(int(self.decisions.sources[slot]), number)

    def get_sample_size(self, word: int) -> float:
        """How many visits a decision stands for, before its source's weight."""
        status = read_field(word, STATUS)
        if status >= REWARD_LOW:
            return 1.0
        if status == CENSORED and self.imputes:
            return read_field(word, DETAIL) / FULL_EXPOSURE
        return 1.0 if status in (OPEN, EXPIRED) and self.imputes else 0.0

    @noinline
    def apply(self, number: int, slot: int, sign: int) -> None:
        """Add the decision's contribution if `sign` is 1, or remove it if it is −1."""
        word = self.decisions.get_word(slot)
        if read_field(word, LEVEL) < CAPPED_LEVEL:
            self.count_status(word, sign)
            if number < self.entered_until or read_field(word, IS_RELEASED):
                self._add_to_sums(number, slot, sign)
        if self.sample_feed.is_enabled and sign > 0:
            self.sample_feed.flush(slot)

    def count_status(self, word: int, sign: int) -> None:
        status = read_field(word, STATUS)
        if status == CENSORED and read_field(word, DETAIL) == FULL_EXPOSURE:
            status = EXPIRED
        self.status_counts[read_field(word, ARM), status] += sign

    @noinline
    def enter_until(self, end: int) -> None:
        ring = self.decisions
        while self.entered_until < end:
            number = self.entered_until
            slot, self.entered_until = ring.get_slot(number), number + 1
            if self.is_censored:
                time, arm = ring.times[slot], ring.get_field(slot, ARM)
                self.delay.cohorts.extend(number, time, self.get_cohort_size())
                self.exposure.add_decision(arm, number, time)
            if ring.get_field(slot, LEVEL) < CAPPED_LEVEL and not ring.get_field(slot, IS_RELEASED):
                self._add_to_sums(number, slot, 1)
                self.update_level(number, slot)

    def update_level(self, number: int, slot: int) -> None:
        """Call this when a decision has added information about its source."""
        source = self.get_source(number, slot)
        if source >= 0:
            self.defence.update_level(source, self.decisions.get_field(slot, STATUS) >= REWARD_LOW)
            self._copy_level(number, slot, source)

    def maintain_levels(self, is_forced: bool) -> bool:
        """Review the sources and reweight their decisions if due, and return whether it was."""
        defence, ring = self.defence, self.decisions
        is_due = defence.is_review_due()
        if is_due:
            self._review_sources()
        credit = _SCAN_CREDIT * (defence.update_count - self.scanned_at)
        if defence.stale_from != NONE_STALE and (
            is_forced or credit >= ring.end - max(defence.stale_from, ring.start)
        ):
            self._copy_levels()
            return True
        return is_due

    @noinline
    def _review_sources(self) -> None:
        values = self.sums.values
        for group in range(GROUP_COUNT):
            count, deficit = 1.0, 0.0
            for arm in range(group, len(values), GROUP_COUNT):
                count += values[arm, column.COUNT]
                deficit += self.exposure.get_deficit(arm, column.COUNT)
            # Unless the imputed reward is 0, a pending decision has a reward of its own.
            is_scaled = self.imputed_reward == 0.0
            self.defence.exposures[group] = max(1.0 - deficit / count, 0.0) if is_scaled else 1.0
        self.defence.review()

    @noinline
    def _copy_levels(self) -> None:
        ring, levels = self.decisions, self.defence.table.levels
        start = max(self.defence.stale_from, ring.start)
        slot = ring.get_slot(start)
        for number in range(start, ring.end):
            index = ring.sources[slot]
            if index >= 0 and levels[index] != ring.get_field(slot, LEVEL):
                self._copy_level(number, slot, self.get_source(number, slot))
            slot = slot + 1 if slot + 1 < ring.capacity else 0
        self.defence.stale_from, self.scanned_at = NONE_STALE, self.defence.update_count

    def _copy_level(self, number: int, slot: int, source: int) -> None:
        level = self.decisions.get_field(slot, LEVEL)
        if source >= 0 and self.defence.table.levels[source] != level < CAPPED_LEVEL:
            self.apply(number, slot, -1)
            self.decisions.set_field(slot, LEVEL, int(self.defence.table.levels[source]))
            self.apply(number, slot, 1)

    @noinline
    def _add_to_sums(self, number: int, slot: int, sign: int) -> None:
        ring, values = self.decisions, self.sums.values
        word = ring.get_word(slot)
        arm, level = read_field(word, ARM), read_field(word, LEVEL)
        size = self.get_sample_size(word)
        reward = ring.get_reward(slot, self.imputed_reward)
        excess, source = reward - self.imputed_reward, self.get_source(number, slot)
        self.summed_until = max(self.summed_until, number + 1)
        self.defence.add_visit(source, arm, sign * size, sign * size * reward)
        if level == SUSPICIOUS_LEVEL:
            values[arm, column.SUSPICIOUS_COUNT] += sign * size
            values[arm, column.SUSPICIOUS_TOTAL] += sign * excess
        weight = get_weight(level)
        count = sign * size * weight
        if count == 0.0:
            return
        factor = inverse = self.discounts.get_factor(number)
        if self.sample_feed.is_enabled:
            self.sample_feed.add(slot, count * factor, reward)
        if len(ring.propensities) > 0 and ring.propensities[slot] > 0.0:
            inverse = factor / float(ring.propensities[slot])
        period, row = self.sums.get_period(number), self.delay.cohorts.find_row(number)
        terms = (count, count * factor, count * inverse, count * weight * inverse * inverse)
        for index in range(column.EXPOSURE_COLUMNS):
            values[arm, index] += terms[index]
            if row >= 0:
                self.delay.cohorts.values[row, arm, index] += terms[index]
        values[arm, column.SQUARES] += count * weight
        self.sums.periods[period, arm, column.PERIOD_COUNT] += count
        if ring.is_restricted(slot):
            self.sums.periods[period, arm, column.PERIOD_RESTRICTED_COUNT] += count
            self.sums.periods[period, arm, column.PERIOD_RESTRICTED_TOTAL] += count * excess
        if read_field(word, STATUS) == OPEN or (self.is_open_ended and excess == 0.0):
            values[arm, column.UNRESOLVED] += count
        if excess != 0.0:
            for index in range(column.TOTAL_COLUMNS):
                values[arm, column.TOTAL + index] += terms[index] * excess
            self.sums.periods[period, arm, column.PERIOD_TOTAL] += count * excess
            self.delay.successes[read_field(word, DETAIL), arm] += count * abs(excess)
            first = max(number - _NEIGHBOUR_COUNT, ring.start)
            share = count * abs(excess) / max(number - first, 1)
            for _ in range(first, number):
                slot = (slot if slot > 0 else ring.capacity) - 1
                other = ring.get_field(slot, ARM)
                self.sums.periods[period, other, column.PERIOD_NEIGHBOURS] += share
        if not self.is_changed[arm]:
            self.is_changed[arm], self.changed_arms[self.changed_count] = True, arm
            self.changed_count += 1
