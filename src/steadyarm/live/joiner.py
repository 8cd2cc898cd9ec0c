"""Joins rewards to decisions, closes windows, and decides when a decision starts to count.

Clicks are prompt, and zeros are late or never sent, so counting rewards on arrival would bias the
policy. Three cursors move through the decisions instead. *Entering* adds a decision to the sums,
where an open one counts by its exposure. *Releasing* passes it to the stream feed, once it has its
reward or is unlikely to get one. *Closing* ends its window.
"""

import numpy as np

from steadyarm.core.compiled import Compiled, Ints, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.inference.sums import PERIOD_CANCELLATIONS, PERIOD_DECISIONS
from steadyarm.live.aggregator import Aggregator
from steadyarm.live.decisions import (
    ARM,
    CAPPED_LEVEL,
    CENSORED,
    DETAIL,
    EXPIRED,
    FULL_EXPOSURE,
    HAS_RECEIVED,
    IS_RELEASED,
    LEVEL,
    OPEN,
    REJECTED,
    REVOKED_LEVEL,
    REWARD_LOW,
    STATUS,
    WITHDRAWN,
    DecisionRing,
    get_weight,
    write_field,
)
from steadyarm.live.policy_handle import LastChoice
from steadyarm.live.results import CANCELLED, CAPPED, COUNTED, DUPLICATE, LATE, OUTCOMES, REVOKED
from steadyarm.live.settings import Settings
from steadyarm.live.stream_feed import StreamFeed
from steadyarm.live.sum_feed import SumFeed

# This many decisions are kept after their windows have closed, to recognize a retried reward.
_MIN_RETAINED = 100_000

#: The steps of `prepare`: windows and source levels, the sums, and overdue decisions.
WINDOWS, SUMS, RELEASES = range(3)

#: The flags of `record`: the reward replaces an earlier one instead of being its duplicate, and it
#: is accepted even if the window has closed.
IS_UPDATE, IS_EXTENDED = 1, 2

_START, _END = "decisions.start", "decisions.end"


class RewardJoiner(Compiled):
    decisions: DecisionRing = transient()
    aggregator: Aggregator = stored("")
    sum_feed: SumFeed = stored("sum_feed")
    stream_feed: StreamFeed = stored("stream_feed")
    window: float = transient()
    max_pending: int = transient()
    history: int = transient()
    #: Whether a reward is released on arrival, ahead of earlier decisions.
    is_immediate: bool = transient()

    closed_until: int = stored("rewards/closed_until", 0, minimum=_START, maximum=_END)
    released_until: int = stored(
        "rewards/released_until", 0, minimum="closed_until", maximum="aggregator.entered_until"
    )
    last_reward_time: float = stored("rewards/last_time", 0.0)
    #: The decisions that have received a reward.
    received_count: int = stored("rewards/answered_count", 0, minimum=0, maximum=_END)
    #: The most decisions that were made between a decision and its reward.
    max_lag: int = stored("rewards/max_lag", 0, minimum=0, maximum=_END)
    outcome_counts: Ints = stored("rewards/outcome_counts", minimum=0)
    decision_counts: Ints = stored("arms/decision_counts", minimum=0)
    evicted_counts: Ints = stored("arms/evicted_counts", minimum=0)
    used_arm_count: int = stored("arms/used_count", 0, minimum=0, maximum="decision_counts")

    def __init__(self, sum_feed: SumFeed, stream_feed: StreamFeed, settings: Settings) -> None:
        self.sum_feed, self.stream_feed = sum_feed, stream_feed
        self.aggregator = sum_feed.aggregator
        self.decisions, self.window = self.aggregator.decisions, settings.window
        self.max_pending, self.history = settings.max_pending, settings.history
        self.is_immediate = settings.learning != "in-order" and not self.aggregator.is_censored
        self.outcome_counts = np.zeros(len(OUTCOMES), np.int64)
        self.decision_counts, self.evicted_counts = np.zeros((2, len(sum_feed.rows)), np.int64)

    def get_observation_time(self, now: float) -> float:
        """The time up to which the absence of a reward is informative.

        If most decisions receive a reward, or rewards come in uploads, a gap is not a run of zeros.
        """
        return now if self._is_sparse() else self.last_reward_time

    @noinline
    def prepare(self, now: float, is_forced: bool, scope: int) -> bool:
        """Do the work that is due before a choice, up to `scope`, and return whether there was any.

        Args:
            is_forced: also reweight the earlier decisions of sources whose level has changed.
        """
        ring, before = self.decisions, self.closed_until + self.released_until
        while self.closed_until < ring.end and self._is_expired(self.closed_until, now):
            self._close_oldest(False)
        is_changed = self.aggregator.maintain_levels(is_forced)
        time = self.get_observation_time(now)
        if scope >= SUMS:
            is_changed |= self.sum_feed.update_policy(time, self.closed_until)
        if scope >= RELEASES and self.released_until < ring.end:
            self._release_in_order(time, self.aggregator.entered_until)
        return is_changed or self.closed_until + self.released_until > before

    def free_slot(self, now: float) -> bool:
        """Enforce the limits for one more decision. Return False if the ring must grow for it."""
        ring = self.decisions
        if ring.end - self.closed_until >= self.max_pending:
            self._close_oldest(True)
        retained = min(self.max_pending, _MIN_RETAINED)
        if self.aggregator.defence.table.count > 0:
            retained = max(retained, self.history)
        # A window can have been closed by a wrong clock reading, and then still takes its reward.
        while (
            ring.start < self.closed_until
            and ring.end - ring.start >= retained
            and (ring.end - ring.start >= self.max_pending or self._is_expired(ring.start, now))
        ):
            self.stream_feed.settle(ring.start, ring.get_slot(ring.start))
            ring.start += 1
        return not ring.is_full()

    def add_decision(self, now: float, choice: LastChoice, key: int, min_level: int) -> None:
        """`key` is the source's, or 0. `min_level` is 0, or marks it as capped or revoked."""
        ring, aggregator, defence = self.decisions, self.aggregator, self.aggregator.defence
        number, arm, source, level = ring.end, choice.arm, -1, 0
        if key != 0:
            source = defence.table.count_decision(key, number, arm)
            if min_level == REVOKED_LEVEL:
                defence.table.levels[source] = REVOKED_LEVEL
            level = max(defence.get_new_level(source), min_level)
        word = write_field(arm, LEVEL, level)
        ring.append(now, word, source, choice.propensity, choice.note)
        contexts = aggregator.sample_feed.contexts
        if contexts.is_enabled:
            # A source with a reduced weight must not move the scale of the features.
            contexts.store(ring.get_slot(number), level == 0)
        self.used_arm_count += self.decision_counts[arm] == 0
        self.decision_counts[arm] += 1
        aggregator.sums.periods[aggregator.sums.get_period(number), arm, PERIOD_DECISIONS] += 1.0
        aggregator.discounts.advance(ring.end, get_weight(level), self.used_arm_count)
        if level < CAPPED_LEVEL:
            aggregator.count_status(word, 1)
        if aggregator.is_censored and self._is_sparse():
            self._enter_until(ring.end)

    def record(self, now: float, number: int, reward: float, flags: int) -> int:
        """Record the rescaled reward of an existing decision, and return its outcome."""
        ring, aggregator, outcome = self.decisions, self.aggregator, LATE
        if number >= ring.start:
            slot = ring.get_slot(number)
            has_received = ring.get_field(slot, HAS_RECEIVED) == 1
            outcome = DUPLICATE
            if flags & IS_UPDATE or not has_received:
                outcome = self._get_outcome(
                    number, ring.times[slot] if flags & IS_EXTENDED else now
                )
            ring.set_field(slot, HAS_RECEIVED, 1)
            self.received_count += not has_received
            if outcome == COUNTED:
                is_replaced = ring.get_field(slot, STATUS) >= REWARD_LOW
                self.outcome_counts[COUNTED] -= is_replaced
                self.last_reward_time, bucket = now, 0
                self.max_lag = max(self.max_lag, ring.end - number)
                if reward != aggregator.imputed_reward:
                    delay = now - float(ring.times[slot])
                    bucket = aggregator.delay.add_delay(delay, ring.end - number)
                    aggregator.delay.uploads.add_success(now, ring.end, delay)
                    self.sum_feed.count_success(number < aggregator.entered_until)
                self._change_decision(number, REWARD_LOW, bucket, reward)
        self.outcome_counts[outcome] += 1
        return outcome

    def skip_reward(self, number: int, outcome: int) -> None:
        """Repeat a logged reward that did not count."""
        ring = self.decisions
        self.outcome_counts[outcome] += 1
        if number >= ring.start:
            self.received_count += 1 - ring.get_field(ring.get_slot(number), HAS_RECEIVED)
            ring.set_field(ring.get_slot(number), HAS_RECEIVED, 1)

    def withdraw(self, now: float, number: int, status: int) -> int:
        """Keep a decision from being imputed: `status` is `WITHDRAWN` or `REJECTED`."""
        ring, slot = self.decisions, self.decisions.get_slot(number)
        if number < ring.start:
            return LATE
        outcome = self._get_outcome(number, now)
        if ring.get_field(slot, HAS_RECEIVED) and outcome != CANCELLED:
            return DUPLICATE
        if outcome != COUNTED:
            return outcome
        if status == WITHDRAWN:
            sums, arm = self.aggregator.sums, ring.get_field(slot, ARM)
            sums.periods[sums.get_period(number), arm, PERIOD_CANCELLATIONS] += 1.0
        is_closed = status == REJECTED and number < self.closed_until
        self._change_decision(number, CENSORED if is_closed else status, 0, 0.0)
        return CANCELLED

    def _is_sparse(self) -> bool:
        is_streamed = (
            self.sum_feed.success_count > 0 and not self.aggregator.delay.uploads.is_active
        )
        return is_streamed and 2 * self.received_count < self.aggregator.entered_until

    def _is_expired(self, number: int, now: float) -> bool:
        # A time in the future comes from a wrong clock reading, and must not block later windows.
        return bool(abs(now - self.decisions.times[self.decisions.get_slot(number)]) > self.window)

    def _get_outcome(self, number: int, now: float) -> int:
        """The outcome of a first reward."""
        ring, slot = self.decisions, self.decisions.get_slot(number)
        status, level = ring.get_field(slot, STATUS), ring.get_field(slot, LEVEL)
        if status == WITHDRAWN:
            return CANCELLED
        if level >= CAPPED_LEVEL:
            return CAPPED if level == CAPPED_LEVEL else REVOKED
        return LATE if status == CENSORED or self._is_expired(number, now) else COUNTED

    @noinline
    def _change_decision(self, number: int, status: int, detail: int, reward: float) -> None:
        ring, aggregator, slot = self.decisions, self.aggregator, self.decisions.get_slot(number)
        is_released = ring.get_field(slot, IS_RELEASED) == 1
        is_summed = is_released or number < aggregator.entered_until
        is_rewarded = status >= REWARD_LOW
        was_sampled = is_released and self.stream_feed.is_sampled(number, slot)
        old_reward = ring.get_reward(slot, aggregator.imputed_reward)
        aggregator.apply(number, slot, -1)
        ring.set_field(slot, STATUS, status)
        ring.set_field(slot, DETAIL, detail)
        if is_rewarded:
            ring.set_reward(slot, reward)
        is_released |= is_rewarded and self.is_immediate
        ring.set_field(slot, IS_RELEASED, int(is_released))
        aggregator.apply(number, slot, 1)
        if is_summed or is_released:
            aggregator.update_level(number, slot)
            self.sum_feed.progress += 1.0
        if is_released:
            self.stream_feed.correct(number, slot, was_sampled, old_reward)
        if is_rewarded and aggregator.is_censored:
            self._enter_until(ring.end)
        self._release_in_order(0.0, 0)

    def _enter_until(self, end: int) -> None:
        self.sum_feed.progress += max(end - self.aggregator.entered_until, 0)
        self.aggregator.enter_until(end)

    @noinline
    def _release_in_order(self, now: float, entered_until: int) -> None:
        """Advance to the first open decision, past the overdue ones before `entered_until`."""
        ring, exposure = self.decisions, self.aggregator.exposure
        while self.released_until < ring.end:
            number = self.released_until
            slot = ring.get_slot(number)
            if ring.get_field(slot, STATUS) == OPEN and ring.get_field(slot, LEVEL) < CAPPED_LEVEL:
                lag, age = entered_until - number, now - ring.times[slot]
                if lag <= 0 or (lag <= exposure.max_lag and age <= exposure.timeout):
                    return
            self._release_next(slot)

    def _release_next(self, slot: int) -> None:
        number = self.released_until
        self.released_until += 1
        if self.decisions.get_field(slot, IS_RELEASED):
            self.aggregator.enter_until(number + 1)
        else:
            self._enter_until(number + 1)
            self.decisions.set_field(slot, IS_RELEASED, 1)
            self.stream_feed.release(number, slot)

    @noinline
    def _close_oldest(self, is_evicted: bool) -> None:
        ring, aggregator, number = self.decisions, self.aggregator, self.closed_until
        slot, self.closed_until = ring.get_slot(number), number + 1
        status, arm = ring.get_field(slot, STATUS), ring.get_field(slot, ARM)
        if status <= REJECTED:
            exposure = 1.0 if status == OPEN else 0.0
            if is_evicted and ring.get_field(slot, LEVEL) < CAPPED_LEVEL:
                self.evicted_counts[arm] += 1
                if aggregator.is_censored:
                    exposure *= aggregator.exposure.oldest_exposures[arm]
            aggregator.apply(number, slot, -1)
            ring.set_field(slot, STATUS, CENSORED if is_evicted or status == REJECTED else EXPIRED)
            ring.set_field(slot, DETAIL, int(exposure * FULL_EXPOSURE + 0.5))
            aggregator.apply(number, slot, 1)
            self.sum_feed.progress += 0.5 * (number < aggregator.entered_until)
        if self.released_until == number:
            self._release_next(slot)
