"""The verdict of a live experiment, from the decisions on which arms can be compared fairly."""

import numpy as np

from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.inference import sums as column
from steadyarm.inference.verdict import Verdict, VerdictRule, compute_verdict
from steadyarm.live.engine import Engine
from steadyarm.live.estimates import PeriodTable, read_periods
from steadyarm.live.state import ExperimentState

# With a larger share of an arm's decisions censored by eviction, there is no verdict.
_MAX_EVICTED_SHARE = 0.01
_MIN_COMPLETENESS = 0.9


def decide_winner(state: ExperimentState, now: float, rule: VerdictRule) -> Verdict:
    """The verdict on the active arms. Call `Engine.prepare` first."""
    table = read_periods(state, now, state.settings.window)
    engine, active = state.engine, np.array(state.arms.active)
    periods = engine.aggregator.sums.periods[: len(table.counts)]
    # `among` and the context depend on the visitor, so only decisions without them are comparable.
    restricted = periods[..., column.PERIOD_RESTRICTED_COUNT] * table.completeness
    totals = table.totals - periods[..., column.PERIOD_RESTRICTED_TOTAL]
    totals = np.maximum(totals - engine.aggregator.imputed_reward * restricted, 0.0).round(9)
    counts = (table.counts - restricted).round(6) * _compute_allocation_factors(engine, table)
    weights = table.completeness * _flag_mature_periods(engine)[: len(counts), None]
    joiner = engine.joiner
    if (joiner.evicted_counts > _MAX_EVICTED_SHARE * joiner.decision_counts)[active].any():
        weights[:] = 0.0
    return compute_verdict(
        state.arms.list_active(),
        (np.maximum(counts, totals) * weights)[:, active],
        (totals * weights)[:, active],
        rule,
        growth_limits=table.growth_limits[active],
        zero=state.settings.rescale(0.0),
    )


def _compute_allocation_factors(engine: Engine, table: PeriodTable) -> FloatTable:
    """Each arm's share at the times of a period's successes, over its share of the period.

    They differ if the rates and the allocation both change within the period.
    """
    periods = engine.aggregator.sums.periods[: len(table.counts)]
    local = np.maximum(periods[..., column.PERIOD_NEIGHBOURS], 0.0)
    decisions = periods[..., column.PERIOD_DECISIONS]
    is_plain = (table.completeness >= _MIN_COMPLETENESS).all(axis=1) & (local.sum(axis=1) > 1e-9)
    is_plain &= ~(periods[..., column.PERIOD_RESTRICTED_COUNT] > 0).any(axis=1)
    # With frequent successes, the estimate would add more noise than it removes.
    is_plain &= 2 * table.totals.sum() < table.counts.sum()
    scale = decisions.sum(axis=1) / np.maximum(local.sum(axis=1), 1e-9)
    return np.where(is_plain[:, None], local * scale[:, None] / np.maximum(decisions, 1.0), 1.0)


def _flag_mature_periods(engine: Engine) -> Floats:
    """If rewards count on arrival, a recent period holds the prompt ones only."""
    joiner, end = engine.joiner, engine.decisions.end
    mature_until = joiner.released_until if joiner.is_immediate else end
    if not engine.aggregator.imputes:
        mature_until = max(mature_until, end - 2 * joiner.max_lag)
    ends = np.arange(1, column.MAX_PERIODS + 1) << engine.aggregator.sums.period_shift
    return np.asarray(np.minimum(ends, end) <= mature_until, float)
