"""Reduces an event log to arms."""

import numpy as np
import polars as pl

from steadyarm.arms import Arms, Bernoulli, Beta, Empirical
from steadyarm.tables.event_log import EventLog, check_rewards
from steadyarm.tables.layout import Layout
from steadyarm.tables.messages import quote_names
from steadyarm.tables.options import Options
from steadyarm.tables.periods import compute_adjusted_means
from steadyarm.tables.roles import has_column_name
from steadyarm.tables.table import Table
from steadyarm.tables.units import count_units
from steadyarm.tables.vocabulary import CALENDAR_UNITS

_REWARD, _REPEATS = pl.col("reward"), pl.col("repeats")


def read_event_arms(table: Table, layout: Layout, options: Options) -> Arms:
    """Bernoulli arms if every reward is 0 or 1, and otherwise empirical ones."""
    period = None if options.periods == "pool" else _get_period_key(layout)
    log = EventLog(table, layout, options.reward_range, period=period)
    rows = count_units(log, options.unit).drop_nulls("reward")
    rewarded = log.counts.drop_nulls("reward")
    if not table.has_exact_names and rewarded["repeats"].sum() == rewarded["arm"].n_unique():
        problem = table.describe_missing_column("trials")
        raise table.make_error(f"each arm has a single row, and {problem}")
    check_rewards(log)
    arms = _create_arms(log, rows)
    log.check_partitions(leader=arms.names[int(arms.means.argmax())])
    return arms


def _create_arms(log: EventLog, rows: pl.DataFrame) -> Arms:
    rows = rows.sort(pl.col("arm").cast(pl.Enum(log.arms)), maintain_order=True)
    rows = rows.with_columns(trials=_REPEATS, rewards=_REWARD * _REPEATS)
    by_arm = rows.group_by("arm", maintain_order=True)
    sums = by_arm.agg(pl.col("trials", "rewards").sum())
    names, trials = sums["arm"].to_list(), sums["trials"].to_numpy()
    if untried := sorted(set(log.arms) - set(names)):
        log.notes.append(f"Skipped {quote_names(untried)}: no trials.")
    means = None
    if log.layout.times is not None and log.period is not None:
        means = compute_adjusted_means(log.layout.times, rows, names, log.reward_range)

    low, high = log.reward_range
    if (low, high) == (0, 1) and rows["reward"].is_in([0.0, 1.0]).all():
        means = sums["rewards"].to_numpy() / trials if means is None else means
        return Bernoulli(means, names=names, trials=trials)
    if log.stated_range is None:
        log.notes.append("Assumed rewards from 0 to 1; override with --range.")
    lists = by_arm.agg(_REWARD, _REPEATS)
    values, counts = ([series.to_numpy() for series in lists[key]] for key in ("reward", "repeats"))
    arms = Empirical(values, counts, low=low, high=high, names=names)
    if means is None:
        return arms
    # The observed rewards have the pooled means, so use Beta distributions with their dispersion.
    max_variances = (arms.means - low) * (high - arms.means)
    concentration = (max_variances / np.maximum(arms.deviations**2, 1e-12) - 1).clip(0.01, 1e6)
    return Beta(means, concentration, low=low, high=high, names=names, trials=trials)


def _get_period_key(layout: Layout) -> pl.Expr | None:
    if (times := layout.times) is None:
        return None
    # Small numbers in no order may be an outcome, such as the time on a page.
    is_unordered = times.kind == "elapsed" and not (times.is_given or times.is_sorted)
    if is_unordered and not has_column_name(times.column, CALENDAR_UNITS):
        return None
    return times.get_period_key()
