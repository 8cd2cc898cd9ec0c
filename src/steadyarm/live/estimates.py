"""Each arm's rewards by period, and the estimates that follow from them."""

from typing import NamedTuple

import numpy as np

from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.statistics import estimate_proportion
from steadyarm.inference import sums as column
from steadyarm.inference.comparison import Change, compare_arms, find_changes
from steadyarm.live.engine import Engine
from steadyarm.live.state import ExperimentState

# A period is tested for changes only if at most this share of its exposure is outstanding, because
# the test is more sensitive than the delay model is accurate.
_MAX_OUTSTANDING_SHARE = 0.05
_MIN_RECENT_SHARE = 0.02


class PeriodTable(NamedTuple):
    """Weighted exposures and rescaled rewards, by period and arm."""

    counts: FloatTable
    totals: FloatTable
    #: The share of the rewards that is expected to have arrived.
    completeness: FloatTable
    #: By arm. See `Exposure.compute_growth_limit`.
    growth_limits: Floats


def read_periods(state: ExperimentState, now: float, max_sticky_delay: float = 0.0) -> PeriodTable:
    """Call `Engine.prepare` first.

    Args:
        max_sticky_delay: a sticky source's reward is never complete, so only the rewards with a
            delay below this many seconds count as outstanding.
    """
    state.runtime.fit_delays(now, growth_limits := np.ones(len(state.arms.names)))
    engine = state.runtime.sync()
    aggregator = engine.aggregator
    period_count = ((engine.decisions.end - 1) >> aggregator.sums.period_shift) + 1
    periods = aggregator.sums.periods[:period_count]
    entered = periods[..., column.PERIOD_COUNT]
    outstanding = _sum_outstanding(engine, max_sticky_delay)[:period_count]
    # Removing fractional weights and rewards leaves rounding errors.
    counts = np.maximum(entered - outstanding, 0.0).round(9)
    totals = periods[..., column.PERIOD_TOTAL] + aggregator.imputed_reward * counts
    totals *= totals > 1e-10
    completeness = np.clip(1.0 - outstanding / np.maximum(entered, 1e-9), 0.0, 1.0)
    return PeriodTable(np.maximum(counts, totals), totals, completeness, growth_limits)


def estimate_means(
    engine: Engine, table: PeriodTable, is_targeted: bool
) -> tuple[FloatTable, list[Change], bool]:
    """Each arm's mean, its interval and the mean with suspicious sources, or NaN without data.

    The changes and whether there is shared drift follow.

    Args:
        is_targeted: whether arms are chosen by context. An arm's audience then changes as the
            policy learns, so periods are not compared.
    """
    aggregator, values = engine.aggregator, engine.aggregator.sums.values
    counts, totals = table.counts.copy(), table.totals.copy()
    is_complete = table.completeness >= 1.0 - _MAX_OUTSTANDING_SHARE
    changes = [] if is_targeted else find_changes(counts * is_complete, totals * is_complete)
    all_counts, all_totals = counts.sum(axis=0), totals.sum(axis=0)
    for change in changes:
        # The others may have changed too, so those with enough later data start there as well.
        is_reset = counts[change.period :].sum(axis=0) > _MIN_RECENT_SHARE * counts.sum(axis=0)
        is_reset[change.arm] = True
        counts[: change.period, is_reset] = totals[: change.period, is_reset] = 0.0
    if is_targeted:
        counts, totals = all_counts[None], all_totals[None]
    means, sizes, has_drift = compare_arms(counts, totals)
    estimates = np.full((len(values), 4), np.nan)
    if (has_data := all_counts > 0).any():
        weights, squares = values[has_data][:, [column.COUNT, column.SQUARES]].T
        sizes = np.maximum(sizes[has_data] * weights / squares, 1e-9)
        # Bernoulli rewards have the maximum variance for a mean, so their interval is conservative.
        pairs = zip((means[has_data] * sizes).tolist(), sizes.tolist(), strict=True)
        estimates[has_data, 1:3] = [estimate_proportion(*pair)[1:] for pair in pairs]
        estimates[has_data, 0] = estimates[has_data, 3] = means[has_data]
    extra_counts = values[:, column.SUSPICIOUS_COUNT]
    for arm in np.flatnonzero(extra_counts > 1e-9):
        count, total = extra_counts[arm], values[arm, column.SUSPICIOUS_TOTAL]
        total += aggregator.imputed_reward * count + all_totals[arm]
        shift = means[arm] - all_totals[arm] / all_counts[arm] if all_counts[arm] else 0.0
        estimates[arm, 3] = min(max(total / (all_counts[arm] + count) + shift, 0.0), 1.0)
    return estimates, changes, has_drift


def _sum_outstanding(engine: Engine, max_sticky_delay: float) -> FloatTable:
    """The weight whose rewards are outstanding, by period and arm."""
    delay, sums = engine.aggregator.delay, engine.aggregator.sums
    cohorts, used = delay.cohorts, delay.used_count
    weights = cohorts.values[cohorts.rows[: cohorts.count], :, column.COUNT]
    if used:
        shares = delay.shares[:used].copy()
        for index in range(used if engine.aggregator.is_open_ended else 0):
            seconds = 0.0 if delay.is_fast(index) else delay.mean_delays[index]
            shares[index] *= seconds < max_sticky_delay
        weights *= delay.outstanding[:used, : cohorts.count].T @ shares
    # As for the policy, the outstanding successes cannot outnumber the unanswered decisions.
    totals, counts = weights.sum(axis=0), sums.values[:, column.COUNT]
    exposures = np.maximum(counts - totals, delay.success_totals)
    limits = sums.values[:, column.UNRESOLVED] * (exposures + 1.0) / (delay.success_totals + 1.0)
    weights *= np.clip(limits / np.maximum(totals, 1e-300), 0.0, 1.0)
    edges = np.append(cohorts.starts[: cohorts.count], engine.aggregator.entered_until)
    period_edges = np.arange(column.MAX_PERIODS + 1)[:, None] << sums.period_shift
    overlaps = np.diff(np.clip((period_edges - edges[:-1]) / np.diff(edges), 0.0, 1.0), axis=0)
    return np.asarray(overlaps @ weights)
