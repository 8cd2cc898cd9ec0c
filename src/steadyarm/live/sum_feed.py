"""Refreshes the exposure, and passes the sums to a policy that learns from sums."""

import numpy as np

from steadyarm.core.compiled import Compiled, FloatTable, Virtual, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.inference import sums as column
from steadyarm.live.aggregator import Aggregator
from steadyarm.live.policy_handle import PolicyAdapter, PolicyHandle
from steadyarm.policies.estimators.steady import REFRESH_DIVISOR, compute_refresh_interval
from steadyarm.policies.steady import MAX_STEP

# After an arm is added, refreshes are at most the decisions since then over this apart.
_ADMISSION_DIVISOR = 16


class SumFeed(Compiled):
    """`steady` gets all sums at its own periodic refreshes. Other policies get every change."""

    aggregator: Aggregator = transient()
    handle: Virtual[PolicyHandle] = transient()
    is_enabled: bool = transient()
    is_periodic: bool = transient()
    #: The rows that the policy gets.
    rows: FloatTable = transient()
    #: A refresh is due once `progress`, the number of changes since the last, reaches `interval`.
    progress: float = stored("progress", 0.0, minimum=0)
    interval: int = stored("interval", 1, minimum=1)
    #: Σw/Σw², which turns a sum of weights into an effective sample size.
    scale: float = stored("scale", 1.0, minimum=1)
    success_count: int = stored("success_count", 0, minimum=0)
    #: The number of decisions when an arm was last added, or −1.
    admitted_at: int = stored("admitted_at", -1, minimum=-1)

    def __init__(self, aggregator: Aggregator, adapter: PolicyAdapter) -> None:
        self.aggregator, self.handle = aggregator, adapter
        self.is_enabled = adapter.learns_from_sums
        self.is_periodic = adapter.is_periodic
        self.rows = np.zeros((adapter.policy.arm_count, column.EXPOSURE_SHARE + 1))

    def count_success(self, is_late: bool) -> None:
        """A late success is progress too, because rewards may arrive while no decision is made."""
        self.success_count += 1
        if is_late:
            self.progress += max(0.5 * self.interval * REFRESH_DIVISOR / self.success_count, 1.0)

    def restart_schedule(self) -> None:
        """Refresh often after an arm is added, because little is known about it."""
        self.admitted_at, self.progress = self.aggregator.summed_until, 0.0
        self.interval = min(self.interval, len(self.rows))

    def update_policy(self, now: float, complete_until: int) -> bool:
        """Return whether anything has changed."""
        aggregator = self.aggregator
        if self.progress >= self.interval:
            self.refresh(now, complete_until, MAX_STEP * (self.progress // self.interval))
            return True
        if self.is_periodic or not self.is_enabled or aggregator.changed_count == 0:
            return False
        while aggregator.changed_count > 0:
            aggregator.changed_count -= 1
            arm = aggregator.changed_arms[aggregator.changed_count]
            aggregator.is_changed[arm] = False
            self._fill_row(arm, 1.0)
            self.handle.load_sums(self.rows, arm, 1.0)
        return True

    @noinline
    def refresh(self, now: float, complete_until: int, max_step: float) -> None:
        """No decision before `complete_until` may still get a reward."""
        aggregator, values = self.aggregator, self.aggregator.sums.values
        weights = squares = unresolved = 0.0
        used_arm_count = 0
        for arm in range(len(values)):
            weights += values[arm, column.COUNT]
            squares += values[arm, column.SQUARES]
            unresolved += values[arm, column.UNRESOLVED]
            used_arm_count += values[arm, column.COUNT] > 0.0
        end = aggregator.entered_until
        if not aggregator.is_open_ended:
            aggregator.delay.cohorts.drop_complete(complete_until if unresolved > 0.0 else end, end)
        if unresolved > 0.0:
            aggregator.exposure.refresh(now, end)
        else:
            aggregator.exposure.deficits[:] = 0.0
        self.scale = max(weights / squares, 1.0) if squares > 1e-9 else 1.0
        self.progress, self.interval = 0.0, aggregator.get_cohort_size()
        if self.is_periodic:
            self.interval = max(compute_refresh_interval(int(weights), used_arm_count), 1)
        if self.admitted_at >= 0:
            elapsed = max(aggregator.summed_until - self.admitted_at, 0)
            self.interval = min(self.interval, max(elapsed // _ADMISSION_DIVISOR, len(values)))
        if self.is_enabled:
            discount = 1.0 / aggregator.discounts.get_factor(aggregator.summed_until)
            for arm in range(len(values)):
                self._fill_row(arm, discount)
            self.handle.load_sums(self.rows, -1, max_step)

    def _fill_row(self, arm: int, discount: float) -> None:
        aggregator, values = self.aggregator, self.aggregator.sums.values
        is_empty = values[arm, column.COUNT] < 1e-9
        deficit = 0.0 if is_empty else aggregator.exposure.get_deficit(arm, column.COUNT)
        self.rows[arm, column.EXPOSURE_SHARE] = 1.0 - deficit / max(values[arm, column.COUNT], 1e-9)
        for index in range(column.EXPOSURE_COLUMNS):
            factor = 0.0 if is_empty else self.scale * (discount if index > column.COUNT else 1.0)
            count = values[arm, index] - aggregator.exposure.get_deficit(arm, index)
            count = max(factor * count, 0.0)
            if index == column.INVERSE_SQUARES:
                self.rows[arm, index] = factor * count / self.scale
                continue
            total = factor * values[arm, column.TOTAL + index] + aggregator.imputed_reward * count
            self.rows[arm, column.TOTAL + index] = max(total, 0.0)
            self.rows[arm, index] = max(count, total)
