"""Detects running totals, which must not be summed over an arm's rows.

Counts that rise and fall are not cumulative. Counts that keep rising fit both readings, since
traffic may grow from day to day, so the user chooses.
"""

import polars as pl

from steadyarm.tables.messages import quote_text
from steadyarm.tables.table import Table
from steadyarm.tables.times import Times

# Reported counts are often revised down by up to this share.
_REVISION_SHARE = 0.02
# In a long table, corrections of any size occur in up to this share of the steps.
_MAX_FALL_SHARE = 0.1
_TRIALS, _REWARDS = pl.col("trials"), pl.col("rewards")


def check_not_cumulative(
    table: Table, rows: pl.DataFrame, times: Times | None, other_columns: list[str]
) -> None:
    if times is None:
        # Without times, the counts give the order within each segment, and the file across them.
        series = _join_segments(table, rows, other_columns)
        is_rising = _is_rising(series.sort("trials"), ["arm", "segment"], is_strict=True) or (
            (rows["arm"].unique_counts() > 2).any() and _is_rising(rows, ["arm"])
        )
    else:
        sums = _sum_by_time(rows)
        if times.kind == "label":
            orders = [sums, sums.reverse()]
        else:
            parsed = (times.parse(sums["time"], order) for order in times.orders)
            orders = [
                sums.with_columns(time=time).drop_nulls("time").sort("time") for time in parsed
            ]
        is_rising = any(_is_rising(order, ["arm"]) for order in orders)
    if is_rising:
        raise table.make_error(
            f"every arm's counts increase with {quote_text(times.column) if times else 'each row'}"
            ", like running totals. Use --repeats largest if each row includes the earlier ones, "
            "or --repeats add if not."
        )


def subtract_running_totals(
    table: Table, rows: pl.DataFrame, times: Times | None, other_columns: list[str]
) -> pl.DataFrame:
    """The increments from one time to the next, which sum to each arm's largest counts."""
    if times is None:
        sums = _join_segments(table, rows, other_columns)
        # A label that does not recur equally often, such as a status, is not a segment.
        sizes = sums.group_by("arm", "segment").len()
        is_regular = (pl.col("len").n_unique().over("arm") == 1) & (pl.col("len") > 1)
        keys = ["arm", "segment"] if sizes.select(is_regular.all()).item() else ["arm"]
    else:
        sums, keys = _sum_by_time(rows), ["arm"]
    unit = quote_text(times.column) if times else "row"
    table.notes.append(f"Used each arm's largest counts for one {unit}.")
    counts = pl.col("trials", "rewards")
    increments = (counts - counts.shift(fill_value=0)).over(keys, order_by=["trials", "rewards"])
    return sums.with_columns(increments)


def _join_segments(table: Table, rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """The rows with a `segment`, which identifies their other labels, such as the device."""
    labels = (name for name in columns if name in table.filtered or table.holds_labels(name))
    return table.join_labels(rows, "segment", labels)


def _sum_by_time(rows: pl.DataFrame) -> pl.DataFrame:
    """An arm may have several rows at one time, such as one for each device."""
    return rows.group_by("arm", "time", maintain_order=True).agg(
        _TRIALS.sum(), _REWARDS.sum(), pl.col("row", "period").first()
    )


def _is_rising(rows: pl.DataFrame, keys: list[str], *, is_strict: bool = False) -> bool:
    """Whether the counts fit running totals, in which a fall can only be a correction.

    `is_strict` is for rows that were sorted by their trials, where that is weaker evidence.
    """
    steps, tolerance = _TRIALS.diff(), 0 if is_strict else _REVISION_SHARE * _REWARDS + 1
    falls = (steps < int(is_strict)) | (_REWARDS.diff() < -tolerance)
    # One fall is a correction if the counts grow despite it: by half, or by much more than it.
    growth, correction = steps.sum(), -steps.clip(upper_bound=0).sum()
    is_small = (correction <= _REVISION_SHARE * _TRIALS.last()) & (10 * correction < growth)
    is_corrected = (
        (falls.sum() <= 1)
        & (pl.len() > 2)
        & (_REWARDS.last() >= _REWARDS.first())
        & (correction <= growth)
        & ((2 * growth >= _TRIALS.first()) | (is_small & (_REWARDS.diff() >= -tolerance).all()))
    )
    series = rows.group_by(keys).agg(
        falls=falls.sum(), rises=(steps > 0).sum(), fits=is_corrected | ~falls.any()
    )
    fall_count, rise_count = series.select(pl.col("falls", "rises").sum()).row(0)
    if is_strict:
        return bool(fall_count == 0 and rise_count > 1)
    is_repeated = rise_count > 1 or rise_count == len(series) == 1
    return is_repeated and (series["fits"].all() or fall_count <= _MAX_FALL_SHARE * rise_count)
