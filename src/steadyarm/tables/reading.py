"""Reads an experiment's results as arms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from warnings import warn

from steadyarm.arms import Arms
from steadyarm.tables.aggregates import read_count_arms, read_mean_arms
from steadyarm.tables.events import read_event_arms
from steadyarm.tables.layout import ColumnRequest
from steadyarm.tables.messages import quote_text
from steadyarm.tables.options import Options
from steadyarm.tables.sources import Source, open_table

_COLUMN_OPTIONS = ("arm", "trials", "rewards", "mean", "user", "time")
_FILE_OPTIONS = ("where", "decimal", "sheet", "encoding")


@dataclass(frozen=True)
class Reading:
    """Arms, with notes on which columns were used and which rows were skipped."""

    arms: Arms
    notes: list[str]
    #: The notes on whose assumption the result depends.
    warnings: Sequence[str] = ()


def read_arms(
    source: Source,
    *,
    arm: str | None = None,
    trials: str | None = None,
    rewards: str | None = None,
    mean: str | None = None,
    user: str | None = None,
    time: str | None = None,
    where: Mapping[str, object] | None = None,
    reward_range: Sequence[float] | None = None,
    better: str | None = None,
    totals: str | None = None,
    repeats: str | None = None,
    unit: str | None = None,
    periods: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Arms:
    """Read arms from a table of counts, of means with counts, or of single events.

    Rows of the same arm are summed. An ambiguous table raises an `InputError` that names the
    option that resolves it. `read_table` also returns notes on how the table was read.

    >>> import polars as pl
    >>> results = pl.DataFrame({"Variant": ["a", "b"], "Impr.": [400, 500], "Clicks": [8, 20]})
    >>> read_arms(results)
    Bernoulli([0.02, 0.04])

    Args:
        source: a CSV, TSV, Excel, Parquet or JSON Lines file, which may be compressed; a list or
            directory of such files; or a Polars or pandas frame.
        arm: the column that names the arm, or "columns" if each arm has its own. Columns that are
            not given are detected by name.
        trials: the column that counts a row's trials, or "rows" if each row is one.
        rewards: the column with a row's clicks, or with the reward of a single trial.
        mean: the column with a row's mean reward, instead of `rewards`.
        user, time: the columns of user ids and of times.
        where: keeps the rows that have these values in these columns; "*" is any value.
        reward_range: the lowest and highest possible reward, if not 0 and 1.
        better: "lower" for costs, or "higher"; by default, the column's name decides.
        totals: "keep" or "drop", for rows that could be either an arm or a total.
        repeats: "add" to sum an arm's rows, or "largest" if they are running totals.
        unit: "user" to count each user of a log once, or "visit" to count each row.
        periods: "pool" to ignore changes of the allocation over time; by default "adjust".
        date_order: "dmy" or "mdy", for dates such as 01/02/2026 that are ambiguous.
        decimal: "." or ",", for numbers such as 1.234 that are ambiguous.
        sheet: the name of a workbook's sheet, or "*" for all.
        encoding: a text file's encoding, if not UTF-8, UTF-16 or Windows-1252.

    Returns:
        `Bernoulli` arms for clicks and rates, `Empirical` for a row per rating, and `Beta` for
        means on a stated range. They have names and trials, and keep the table's order.

    Warns:
        UserWarning: if the result depends on whether a column names segments or experiments.
    """
    reading = read_table(**locals())
    for text in reading.warnings:
        warn(text, stacklevel=2)
    return reading.arms


def read_table(source: Source, **keywords: Any) -> Reading:
    """As `read_arms`, with notes on how the table was read."""
    columns = {key: keywords.pop(key, None) for key in _COLUMN_OPTIONS}
    file_options = {key: keywords.pop(key, None) for key in _FILE_OPTIONS}
    request, options = ColumnRequest.create(**columns), Options(**keywords)
    table, layout = request.resolve_layout(
        open_table(source, request.roles, **file_options), options
    )

    if layout.trials is None and options.repeats == "largest":
        raise table.make_error("--repeats largest needs a column of trials. Specify --trials.")
    if layout.trials is not None and options.unit == "user":
        raise table.make_error("--unit user needs a row for each trial. Specify --trials rows.")
    if layout.trials is None:
        arms = read_event_arms(table, layout, options)
    elif layout.averaged:
        arms = read_mean_arms(table, layout, options)
    elif options.reward_range in (None, (0, 1)):
        arms = read_count_arms(table, layout, options)
    else:
        raise table.make_error(
            f"--range does not apply to counts such as {quote_text(layout.rewards)}. Remove it, "
            "or pass the column as --mean if it holds ratings or means."
        )
    return Reading(arms, table.notes + table.warnings, table.warnings)
