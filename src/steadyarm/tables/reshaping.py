"""Converts two other layouts to a column of arms and a column of rewards."""

from dataclasses import replace

import polars as pl

from steadyarm.tables.cells import parse_name
from steadyarm.tables.concatenation import concatenate_tables
from steadyarm.tables.header import make_column_names
from steadyarm.tables.messages import format_count, quote_names, quote_text
from steadyarm.tables.roles import Role, split_words
from steadyarm.tables.table import ROW, Table
from steadyarm.tables.times import Times, holds_times
from steadyarm.tables.vocabulary import (
    ARM,
    EVENT_COUNT,
    EVENT_ID,
    MEAN,
    PARTITIONS,
    REWARDS,
    SOURCE,
    TIME,
    TRIALS,
)

_ROW_ID = Role("arm", ("id, index, row, no, #, column 1, unnamed: 0",))


def find_arm_columns(table: Table) -> list[str]:
    """The columns that could each belong to an arm: all but times and ids."""
    roles = (TIME, SOURCE, _ROW_ID)
    is_unnamed = table.columns[-1].startswith("column ")
    return [
        column
        for column in table.scalar_columns
        if is_unnamed
        or not (
            any(role.matches([column]) for role in roles)
            or any(words.matches(column) for words in PARTITIONS.values())
            or holds_times(table, column)
        )
    ]


def are_arm_names(columns: list[str]) -> bool:
    """Whether names such as "Ad 1" and "Ad 2", or "A" and "B", leave no doubt."""
    stems = {" ".join(split_words(column)[:-1]) for column in columns}
    labels = {"".join(split_words(column)[-1:]) for column in columns}
    if len(columns) < 2 or len(stems) > 1:
        return False
    return (
        ({"a", "b"} <= labels and stems == {""}) or "control" in labels or bool(ARM.matches(stems))
    )


def unpivot_arms(table: Table) -> Table:
    """Stack a column per arm, or several such as "A visitors" and "A clicks"."""
    columns = find_arm_columns(table)
    shared = {name: table.get_cell(name) for name in table.columns if name not in columns}
    measures: dict[str, dict[str, pl.Expr]] = {}
    for column in columns:
        words = column.replace("_", " ").split()
        splits = [(words[:cut], words[cut:]) for cut in range(1, len(words))]
        for label, measure in [*splits, *(split[::-1] for split in reversed(splits))]:
            if any(role.matches([" ".join(measure)]) for role in (TRIALS, REWARDS, MEAN)):
                measures.setdefault(" ".join(label), {})[" ".join(measure)] = table.get_cell(column)
                break
    if len(measures) < 2:
        measures = {column: {"reward": table.get_cell(column)} for column in columns}
    if len(measures) < 2:
        raise table.make_error("--arm columns needs a column for each of two or more arms.")
    tables = {
        arm: replace(table.select_columns(shared | cells), notes=[])
        for arm, cells in measures.items()
    }
    stacked = concatenate_tables(table.name, tables, "arm")
    stacked.filtered = table.filtered
    stacked.notes = [*table.notes, f"Read {quote_names(measures)} as arms, from the header."]
    return stacked


def match_events(events: list[str], role: Role) -> list[str]:
    """The given event, or the events that tie for `role`, in lower case."""
    if role.given is None:
        matches = next(iter(role.matches(events)), [])
    else:
        matches = [event for event in events if event.lower() == role.given.lower()]
    return list(dict.fromkeys(map(str.lower, matches)))


def join_reward_events(
    table: Table, arm: str, column: str, view: str, click: str, times: Times | None
) -> Table:
    """A row per `view` event, with a reward of 1 if a `click` event belongs to it."""
    event = parse_name(table.get_column(column)).str.to_lowercase()
    count = table.find_column(EVENT_COUNT, exclude=[arm, column])
    kept = {name: table.get_cell(name) for name in table.columns if name not in (column, count)}
    table.notes.append(
        f"Read {quote_text(view)} in {quote_text(column)} as a trial, and {quote_text(click)} as "
        "a reward; override with --trials and --rewards."
    )
    if count is not None:
        number = table.get_text(count)
        cells = {
            key: pl.when(event == name).then(number).otherwise(pl.lit("0"))
            for key, name in (("trials", view), ("rewards", click))
        }
        return table.select_columns(kept | cells)

    clicked = _pair_events(table, arm, event, view, click, times)
    row = pl.col(ROW)
    added = {"reward": row.is_in(clicked["row"].implode())}
    if times is not None:
        added["reward time"] = row.replace_strict(clicked["row"], clicked["time"], default=None)
    joined = replace(table, cells=table.cells.filter(event == view)).select_columns(kept | added)
    return replace(joined, columns=make_column_names(joined.columns))


def _pair_events(
    table: Table, arm: str, event: pl.Expr, view: str, click: str, times: Times | None
) -> pl.DataFrame:
    """The `row` of each view with a click, and that click's `time`.

    A click belongs to the latest view before it, of the same id and arm, that has no click yet.
    """
    ids = EVENT_ID.matches(table.columns)
    query = table.cells.filter(event.is_in([view, click])).select(
        row=ROW,
        id=table.get_text(ids[0][0]).str.strip_chars() if ids else pl.lit(""),
        arm=parse_name(table.get_column(arm)),
        time=times.get_times() if times else pl.lit(0),
        is_click=event == click,
    )
    events = table.collect(query).sort("time", "is_click", "row")
    # Some tools log the arm only with the view.
    events = events.with_columns(pl.col("arm").forward_fill().over("id") if ids else "arm")
    # Views and clicks nest like brackets, so a pair is adjacent among the events of its depth.
    is_click = pl.col("is_click")
    depth = (1 - 2 * is_click.cast(pl.Int64)).cum_sum().over("id", "arm") + is_click
    events = events.with_columns(depth=depth).sort("id", "arm", "depth", maintain_order=True)
    is_same = (pl.col(key).eq_missing(pl.col(key).shift(-1)) for key in ("id", "arm", "depth"))
    is_paired = pl.all_horizontal(~is_click, is_click.shift(-1), *is_same)
    pairs = events.select("row", pl.col("time").shift(-1), is_paired=is_paired).filter("is_paired")
    if unpaired := int(events["is_click"].sum()) - len(pairs):
        table.notes.append(
            f"Skipped {format_count(unpaired, 'row')} of {quote_text(click)}: repeated, or "
            f"without an earlier {quote_text(view)}."
        )
    return pairs
