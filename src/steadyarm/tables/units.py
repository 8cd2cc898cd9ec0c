"""Chooses the unit of analysis of a log, and reduces it to a trial per user if necessary."""

import numpy as np
import polars as pl

from steadyarm.tables.event_log import EventLog
from steadyarm.tables.fields import hash_sources
from steadyarm.tables.messages import format_count, quote_text
from steadyarm.tables.roles import has_column_name
from steadyarm.tables.table import ROW
from steadyarm.tables.vocabulary import PROPENSITY, RATINGS

# If more users than this see several arms, arms were assigned per visit.
_MAX_CROSSOVER_SHARE = 1 / 3
_USER, _ARM, _REWARD = map(pl.col, ("user", "arm", "reward"))


def count_units(log: EventLog, unit: str | None) -> pl.DataFrame:
    """The log's `counts`, or their equivalent with each user once, in their first arm."""
    table, layout = log.table, log.layout
    if layout.source is None:
        if unit == "user":
            raise table.make_error("--unit user needs a column of user ids. Specify --user.")
        return log.counts
    visits = log.load({"user": hash_sources(table, layout.source)}).lazy()
    # One sort orders the users and their arms, since the arm replaces the hash's lowest bits.
    modulus = 1 << len(log.arms).bit_length()
    mask = 2**64 - modulus
    prefix = _USER & pl.lit(mask, pl.UInt64)
    pairs = table.collect(visits.select(prefix | _ARM)).to_series().to_numpy(writable=True)
    pairs.sort()
    changes = pairs[1:] ^ pairs[:-1]
    user_count = 1 + int(np.count_nonzero(changes >= modulus))
    if user_count == len(pairs):
        return log.counts
    switches = pairs[np.flatnonzero((changes > 0) & (changes < modulus))] & mask
    crossovers = pl.Series(switches).set_sorted().unique()
    is_by_user = unit == "user" or (
        unit is None
        and layout.is_user
        and len(crossovers) <= _MAX_CROSSOVER_SHARE * user_count
        and not PROPENSITY.matches(table.columns)
        and not has_column_name(layout.rewards, RATINGS)
    )
    table.notes.append(
        f"{quote_text(layout.source)} repeats: {format_count(user_count, 'user')}, of whom "
        f"{len(crossovers):,} saw several arms. The unit of analysis is the "
        + ("user, in their first arm" if is_by_user else "visit")
        + f"; override with --unit {'visit' if is_by_user else 'user'}."
    )
    if not is_by_user:
        return log.counts

    if len(crossovers):
        crossing = visits.filter(prefix.is_in(crossovers.implode()))
        visits = visits.join(_find_later_arms(log, crossing), on=["user", "arm"], how="anti")
    # One conversion, or one failure, decides a binary outcome.
    is_binary = log.counts["reward"].is_in(list(log.reward_range)).all()
    outcome = (_REWARD.min() if layout.is_cost else _REWARD.max()) if is_binary else _REWARD.mean()
    keys = ["arm", *["period"] * (log.period is not None)]
    outcomes = visits.group_by("user").agg(outcome, pl.col(keys).min())
    counts = table.collect(outcomes.group_by(*keys, "reward").len("repeats")).sort("arm", "reward")
    names = pl.Series(log.arms).gather(counts["arm"])
    return counts.with_columns(_REWARD.cast(pl.Float64), arm=names)


def _find_later_arms(log: EventLog, visits: pl.LazyFrame) -> pl.LazyFrame:
    """Each `user` of `visits` with each `arm` other than their first."""
    rows, times = log.table.collect(visits).sort("row"), log.layout.times
    if times is not None and times.kind != "label":
        cells = times.table.cells.filter(pl.col(ROW).is_in(rows["row"].implode()))
        rows = rows.join(times.table.collect(cells.select(row=ROW, time=times.get_times())), "row")
        rows = rows.sort("time", "row", nulls_last=True)
    return rows.filter(_ARM.first().over("user") != _ARM).select("user", "arm").lazy()
