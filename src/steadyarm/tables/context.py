"""Selects the columns of attributes, and infers their types unless the format declares them."""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import polars as pl

from steadyarm.core.checks import check_list
from steadyarm.core.formula_guard import unescape_formulas
from steadyarm.tables.cells import NULL_TEXTS
from steadyarm.tables.roles import Role
from steadyarm.tables.table import Table
from steadyarm.tables.times import UTC_TIME, parse_dates
from steadyarm.tables.vocabulary import COST, MEAN, REWARDS

CONTEXT_PREFIX = "context."
NULLS = [*NULL_TEXTS, "NA"]
_BOOLEANS = dict.fromkeys(["true", "True", "TRUE", "t"], True)
_BOOLEANS |= dict.fromkeys(["false", "False", "FALSE", "f"], False)
_TYPES = (pl.Boolean(), pl.Int64(), pl.Float64(), pl.Date(), UTC_TIME)
# Codes such as 007, and ids that a float would round.
_CODE = r"^[+-]?(?:0\d|\d{19,}$)"
_EXPORTED_FLOAT = r"^-?(?:(?:0|[1-9]\d*)\.(?:0|\d*[1-9])|\d(?:\.\d+)?e[+-]?\d+)$"
_ROW_ID = Role(
    "context", ("id, index, column 1, unnamed: 0, event id, decision id, impression id",)
)


def find_context(
    table: Table, given: Sequence[str] | None, used: Collection[str]
) -> dict[str, str]:
    """The `given` columns, or all but ids, outcomes and the `used`, by their prefixed names."""
    exported = [name for name in table.columns if name.startswith(CONTEXT_PREFIX)]
    if given is not None:
        columns = [
            CONTEXT_PREFIX + name
            if CONTEXT_PREFIX + name in exported
            else table.resolve_column(name)
            for name in map(str, check_list("context", given) if given else [])
        ]
    elif table.has_exact_names:
        columns = exported  # The other columns of an export describe the outcome.
    else:
        roles = _ROW_ID, REWARDS, MEAN, COST
        unused = (name for name in table.scalar_columns if name not in used)
        columns = [name for name in unused if not any(role.matches([name]) for role in roles)]
    return {CONTEXT_PREFIX + column.removeprefix(CONTEXT_PREFIX): column for column in columns}


def get_exact_text(table: Table, column: str) -> pl.Expr:
    """A column's text, without the escapes of a CSV export."""

    def unescape_cells(cells: pl.Series) -> pl.Series:
        escaped = cells.filter(cells.str.contains("'", literal=True)).unique()
        return cells.replace({text: unescape_formulas(text) for text in escaped})

    text = table.get_text(column)
    if table.has_exact_names and table.separator is not None:
        return text.map_batches(unescape_cells, pl.String, is_elementwise=True)
    return text


def get_typed_columns(table: Table, columns: Iterable[str]) -> dict[str, pl.Expr]:
    """Each column in the first of `_TYPES` that all of its cells have, or else as text.

    The first rows rule out most types, and one pass over the table confirms the others.
    """
    typed: dict[str, pl.Expr] = {}
    checks: dict[tuple[str, pl.DataType], pl.Expr] = {}
    has_comma = (table.decimal or ("," if table.separator == ";" else ".")) == ","
    # A spreadsheet rewrites numbers when it saves an export, so that their form means nothing.
    is_unedited_export = (
        table.has_exact_names
        and table.separator is not None
        and "weight" in table.columns
        and table.sample["weight"].str.contains(_EXPORTED_FLOAT).all()
    )
    for column in columns:
        cell, dtype = table.get_column(column), table.types[column]
        if dtype == pl.Datetime:
            typed[column] = cell.cast(UTC_TIME)
        elif dtype.is_numeric() and dtype not in (pl.UInt64, pl.Int128):
            typed[column] = cell.cast(pl.Int64 if dtype.is_integer() else pl.Float64)
        elif dtype in _TYPES:
            typed[column] = cell
        elif is_unedited_export and column.startswith(CONTEXT_PREFIX):
            typed[column] = get_exact_text(table, column)
            is_float = cell.str.contains(_EXPORTED_FLOAT) | (cell == column)
            checks[column, pl.Float64()] = is_float.all() & cell.is_not_null().any()
        else:
            typed[column] = text = cell.cast(pl.String)
            cells = pl.lit(table.sample[column].cast(pl.String))
            for each in table.text_types.get(column, _TYPES):
                if pl.select(_test_type(cells, column, each, has_comma)).item():
                    # A column of only "f" is more likely a gender than a boolean.
                    has_values = (~text.is_in([*NULLS, "f"])).any()
                    checks[column, each] = _test_type(text, column, each, has_comma) & has_values
    query = table.cells.select(x.alias(str(index)) for index, x in enumerate(checks.values()))
    confirmed = compress(checks, table.collect(query).row(0) if checks else ())
    for column, dtype in dict(reversed([*confirmed])).items():
        typed[column] = _parse_cells(typed[column], dtype, has_comma)
        if table.types[column] == pl.Struct and dtype == pl.Float64:
            typed[column] = pl.coalesce(table.get_cell(column).struct["number"], typed[column])
    return typed


def _test_type(cell: pl.Expr, column: str, dtype: pl.DataType, has_comma: bool) -> pl.Expr:
    """Whether each cell has the type, is blank, or belongs to a repeated header."""
    is_parsed = _parse_cells(cell, dtype, has_comma).is_not_null() & ~cell.str.contains(_CODE)
    return (is_parsed | cell.is_null() | cell.is_in([*NULLS, column])).all()


def _parse_cells(cell: pl.Expr, dtype: pl.DataType, has_comma: bool) -> pl.Expr:
    text = cell.str.strip_chars()
    if dtype == pl.Boolean:
        return text.replace_strict(_BOOLEANS, default=None, return_dtype=dtype)
    if dtype.is_numeric():
        return (text.str.replace(",", ".") if has_comma else text).cast(dtype, strict=False)
    is_iso = text.str.contains(r"^\d{4}-\d\d-\d\d" + ("$" if dtype == pl.Date else ""))
    times = pl.when(is_iso).then(text).map_batches(parse_dates, UTC_TIME, is_elementwise=True)
    return times.cast(dtype)
