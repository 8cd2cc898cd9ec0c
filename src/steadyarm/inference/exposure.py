"""The part of each arm's counts whose rewards are outstanding, which a policy must not see."""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, FloatTable, Ints, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.inference.cohorts import MAX_FAST_DELAY
from steadyarm.inference.delay import DelayModel
from steadyarm.inference.sums import COUNT, EXPOSURE_COLUMNS, UNRESOLVED, ArmSums

# The timeout is this multiple of the delay that this share of some arm's successes exceeds.
_TIMEOUT_MULTIPLE, _TAIL_SHARE = 2.0, 0.01
# Without a success of its own, an arm may have this share of the leader's rate still to come.
_PRIOR_LATE_SHARE = 0.25
# Pending decisions count in full until the leader's rate would give them this many successes.
_MIN_EXPECTED_SUCCESSES = 4.0
_MIN_SUCCESSES_FOR_FLOOR = 10.0
# With fewer successes, nothing is known of an arm's delays.
_MIN_SUCCESSES_FOR_TAIL = 8
# As large a share of an arm's rewards may lie beyond its age as lies beyond this part of it.
_TAIL_START = 1 / 16


class Exposure(Compiled):
    """Two corrections to the delay model keep a policy from acting on what it cannot know yet.

    No delay beyond an arm's age can have been observed. If its successes are concentrated near that
    age, or it has none, it may be slow and not poor. Its exposure is then lowered, at most until it
    ties with the leader. And an arm without exposure has the prior's optimistic mean, so it would
    take all traffic until rewards arrive. Its first pending decisions therefore count in full.
    """

    sums: ArmSums = transient()
    delay: DelayModel = transient()
    window: float = transient()
    #: Whether a success is better than the imputed reward, which the corrections assume.
    has_corrections: bool = transient()
    #: The time and the number of each arm's first decision; −1 before it.
    first_times: Floats = stored("first_times")
    first_decisions: Ints = stored("first_decisions", minimum=-1)
    #: By arm and exposure column of `ArmSums`.
    deficits: FloatTable = stored("deficits")
    #: A decision that exceeds either age, in seconds or in decisions, is unlikely to get a success.
    timeout: float = stored("timeout", math.inf, minimum=0)
    max_lag: float = stored("max_lag", math.inf, minimum=0)
    #: Each arm's exposure in the oldest cohort.
    oldest_exposures: Floats = stored("oldest_exposures", minimum=0, maximum=1)

    def __init__(self, delay: DelayModel, window: float, has_corrections: bool) -> None:
        self.sums, self.delay = delay.sums, delay
        self.window, self.has_corrections = window, has_corrections
        arm_count = len(self.sums.values)
        self.first_times, self.oldest_exposures = np.zeros((2, arm_count))
        self.first_decisions = np.full(arm_count, -1)
        self.deficits = np.zeros((arm_count, EXPOSURE_COLUMNS))

    def add_decision(self, arm: int, number: int, time: float) -> None:
        if self.first_decisions[arm] < 0:
            self.first_decisions[arm], self.first_times[arm] = number, time

    def get_deficit(self, arm: int, column: int) -> float:
        return float(self.deficits[arm, column]) if self.sums.values[arm, UNRESOLVED] > 0 else 0.0

    @noinline
    def refresh(self, now: float, end: int) -> None:
        delay, values = self.delay, self.sums.values
        delay.fit(now, end)
        leader, top_rate, total, tail = 0, 0.0, 0.0, -1
        for arm in range(len(values)):
            self._sum_deficits(arm)
            successes = delay.success_totals[arm]
            exposure = max(values[arm, COUNT] - self.deficits[arm, COUNT], successes)
            # A lower confidence bound, so that an arm with one early success does not lead.
            rate = max(successes - math.sqrt(successes), 0.0) / (exposure + 1.0)
            if rate > top_rate:
                leader, top_rate = arm, rate
            total += successes
            tail = max(tail, delay.find_tail(arm, _TAIL_SHARE))
        self.timeout = self.max_lag = math.inf
        if tail >= 0 and delay.is_fast(tail):
            self.timeout = _TIMEOUT_MULTIPLE * MAX_FAST_DELAY
            self.max_lag = _TIMEOUT_MULTIPLE * delay.mean_delays[tail]
        elif tail >= 0:
            self.timeout = _TIMEOUT_MULTIPLE * delay.mean_delays[tail]
        if top_rate > 0.0:
            successes = delay.success_totals[leader]
            top_rate *= successes / (successes - math.sqrt(successes))
        is_corrected = self.has_corrections and top_rate > 0.0 and total >= _MIN_SUCCESSES_FOR_FLOOR
        for arm in range(len(values)):
            count, successes = values[arm, COUNT], delay.success_totals[arm]
            exposure = max(count - self.deficits[arm, COUNT], successes)
            rate = (successes + 1.0) / (exposure + 1.0)
            if is_corrected and rate < top_rate:
                late_share = self._estimate_late_share(arm, leader, now, end)
                rate = max(
                    rate, min(successes / (exposure + 1e-9) + late_share * top_rate, top_rate)
                )
                exposure = (successes + 1.0) / rate - 1.0
            # The outstanding successes cannot outnumber the decisions without a reward.
            exposure = max(exposure, count - values[arm, UNRESOLVED] / rate)
            if is_corrected:
                exposure = max(exposure, _MIN_EXPECTED_SUCCESSES / top_rate)
            self._scale_deficits(arm, max(count - exposure, 0.0))

    def compute_growth_limit(
        self, arm: int, now: float, end: int, open_count: int, window: float
    ) -> float:
        """The factor by which delays beyond the arm's age may still raise its mean."""
        delay, successes = self.delay, self.delay.success_totals[arm]
        # A sticky decision with a recorded zero is unresolved, but its reward is not outstanding.
        unresolved = min(self.sums.values[arm, UNRESOLVED], open_count)
        age, lag = self._get_ages(arm, now, end)
        if unresolved <= 0 or age >= window or delay.uploads.is_active:
            return 1.0
        # At most, every open decision gets a reward.
        limit = 1.0 + unresolved / (successes + 1.0)
        tail = delay.get_late_share(arm, age, lag, _TAIL_START)
        if successes >= _MIN_SUCCESSES_FOR_TAIL and tail < 1.0:
            limit = min(limit, 1.0 / (1.0 - tail))
        return float(limit)

    def _sum_deficits(self, arm: int) -> None:
        cohorts = self.delay.cohorts
        for column in range(EXPOSURE_COLUMNS):
            self.deficits[arm, column] = 0.0
        for cohort in range(cohorts.count):
            share, row = self.delay.get_outstanding_share(cohort, arm), cohorts.rows[cohort]
            if cohort == 0:
                self.oldest_exposures[arm] = min(max(1.0 - share, 0.0), 1.0)
            for column in range(EXPOSURE_COLUMNS):
                self.deficits[arm, column] += share * cohorts.values[row, arm, column]

    def _get_ages(self, arm: int, now: float, end: int) -> tuple[float, int]:
        """The longest delay that the arm can have shown, in seconds and in decisions."""
        cohorts = self.delay.cohorts
        age = now - max(self.first_times[arm], cohorts.first_times[0])
        return float(age), int(max(end - max(self.first_decisions[arm], cohorts.starts[0]), 1))

    def _estimate_late_share(self, arm: int, leader: int, now: float, end: int) -> float:
        """How much more of its hazard than the leader the arm has in the older half of its ages."""
        delay, successes = self.delay, self.delay.success_totals[arm]
        age, lag = self._get_ages(arm, now, end)
        if age >= self.window or delay.uploads.is_active:
            return 0.0
        own_share = delay.get_late_share(arm, age, lag, 0.5)
        excess = max(own_share - delay.get_late_share(leader, age, lag, 0.5), 0.0)
        return float((successes * excess + _PRIOR_LATE_SHARE) / (successes + 1.0))

    def _scale_deficits(self, arm: int, target: float) -> None:
        """Move every column in proportion, so that the deficit of the count becomes `target`."""
        values, current = self.sums.values, self.deficits[arm, COUNT]
        count = values[arm, COUNT]
        for column in range(EXPOSURE_COLUMNS):
            if target < current:
                self.deficits[arm, column] *= target / current
            elif target > current:
                exposed = values[arm, column] - self.deficits[arm, column]
                self.deficits[arm, column] += exposed * (target - current) / (count - current)
