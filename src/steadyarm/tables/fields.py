"""The optional columns of an event log: times, sources, propensities and available arms."""

import json

import polars as pl

from steadyarm.tables import vocabulary
from steadyarm.tables.cells import MARKS, NULL_TEXTS, parse_name, parse_number
from steadyarm.tables.layout import Layout, find_optional_column
from steadyarm.tables.messages import format_list, quote_text
from steadyarm.tables.roles import Role
from steadyarm.tables.table import ROW, Table
from steadyarm.tables.times import find_times

# What trackers write for a visitor whom they cannot identify.
_NO_SOURCE = [*NULL_TEXTS, "unknown", "anonymous"]


def find_fields(
    table: Table, layout: Layout, propensity: Role, date_order: str | None
) -> dict[str, tuple[str, pl.Expr]]:
    """The column of each field that the table has, and the expression that parses it."""
    found: dict[str, tuple[str, pl.Expr]] = {}
    reward_times = next(iter(find_times(table, vocabulary.REWARD_TIME, date_order)), None)
    for name, times in (("time", layout.times), ("reward_time", reward_times)):
        if times is not None and (times.kind != "label" or times.is_given):
            found[name] = times.column, times.get_times()
        elif times is not None:
            table.notes.append(f"Ignored {quote_text(times.column)}: not times.")
    if layout.source is not None:
        ids = table.get_text(layout.source)
        found["source"] = (
            layout.source,
            ids.map_batches(_normalize_ids, pl.String, is_elementwise=True),
        )
    if (column := table.find_column(propensity, [layout.arm, layout.rewards])) is not None:
        problem = "is not a probability. Fix the cell, or choose another column with --propensity."
        cells = table.convert_column(column, _parse_probabilities, pl.Float64(), problem)
        found["propensity"] = column, cells
    if column := find_optional_column(table, vocabulary.AVAILABLE_ARMS, table.columns):
        found["available_arms"] = column, _get_available_arms(table, column)
    if found:
        table.check_last_row(column for column, _ in found.values())
        used = (f"{name.replace('_', ' ')} from {quote_text(found[name][0])}" for name in found)
        table.notes.append(f"Read {format_list(used)}.")
    return found


def hash_sources(table: Table, column: str | None) -> pl.Expr:
    """A hash of each row's source. A row without an id is a source of its own.

    Hashes group faster than text, and any two of ten million collide with probability 3e-6.
    """

    def hash_batch(batch: pl.Series) -> pl.Series:
        rows, cells = batch.struct.unnest()
        ids = _normalize_ids(cells)
        return (
            ids.hash().zip_with(ids.is_not_null(), rows.hash()) if ids.has_nulls() else ids.hash()
        )

    if column is None:
        return pl.col(ROW).hash()
    batches = pl.struct(ROW, cell=table.get_text(column))
    return batches.map_batches(hash_batch, pl.UInt64, is_elementwise=True)


def _normalize_ids(ids: pl.Series) -> pl.Series:
    # Rewriting the ids takes several times as long as finding that none needs it.
    if ids.str.starts_with(" ").any() or ids.str.ends_with(" ").any():
        ids = ids.str.strip_chars()
    is_missing = ids.is_in(_NO_SOURCE)
    return ids.set(is_missing.fill_null(False), None) if is_missing.any() else ids


def _get_available_arms(table: Table, column: str) -> pl.Expr:
    dtype = pl.List(pl.String)
    if table.types[column] == pl.List:
        lists = table.get_cell(column).cast(dtype)
    else:
        lists = table.convert_column(column, _parse_lists, dtype, "is not a JSON list of names.")
    return lists if table.has_exact_names else lists.list.eval(parse_name(pl.element()))


def _parse_probabilities(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        text = pl.lit(cells).cast(pl.String).str.strip_chars()
        numbers = pl.select(
            pl.coalesce(pl.lit(numbers), *(parse_number(text, mark) for mark in MARKS))
        ).to_series()
    if (values := numbers.to_numpy()).min(initial=0) >= 0 and values.max(initial=1) <= 1:
        return numbers
    return numbers.set(~numbers.is_between(0, 1).fill_null(False), None)


def _parse_lists(cells: pl.Series) -> pl.Series:
    def parse_list(text: str) -> list[str] | None:
        try:
            items = json.loads(text)
        except ValueError, RecursionError:
            return None
        return list(map(str, items)) if isinstance(items, list) else None

    # A log has few distinct lists.
    texts = cells.cast(pl.String).fill_null("")
    distinct = texts.unique().sort()
    lists = pl.Series(list(map(parse_list, distinct)), dtype=pl.List(pl.String))
    return lists.gather(distinct.search_sorted(texts))
