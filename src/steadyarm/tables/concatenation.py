"""Stacks tables with the same columns: files, sheets, or each arm's columns."""

from collections.abc import Mapping

import polars as pl

from steadyarm.tables.header import make_column_names
from steadyarm.tables.messages import PART_ROWS, quote_names
from steadyarm.tables.roles import normalize_column_name
from steadyarm.tables.table import ROW, Table


def concatenate_tables(name: str, tables: Mapping[str, Table], key: str) -> Table:
    """One table with a new column `key`, which holds each row's key in `tables`."""
    first, *others = tables.values()
    for table in others:
        if sorted(map(normalize_column_name, table.columns)) != sorted(
            map(normalize_column_name, first.columns)
        ):
            raise table.make_error(
                f"the columns are {quote_names(table.columns)}, but {first.name} has "
                f"{quote_names(first.columns)}. Give both the same columns, or read one {key}."
            )
    types = [
        {table.types[table.resolve_column(column)] for table in tables.values()}
        for column in first.columns
    ]
    parts, notes = [], [f'Combined {quote_names(tables)}, named in the column "{key}".']
    for index, (label, table) in enumerate(tables.items()):
        columns = list(map(table.resolve_column, first.columns))
        table.check_last_row(columns)
        cells = [
            table.get_cell(column) if len(dtypes) == 1 else table.get_text(column)
            for column, dtypes in zip(columns, types, strict=True)
        ]
        part = table.select_cells([*cells, pl.lit(label)])
        parts.append(part.with_columns(pl.col(ROW).cast(pl.Int64) + (index + 1) * PART_ROWS))
        notes += [f"{table.name}: {note}" for note in table.notes]
    return Table(
        name,
        make_column_names([*first.columns, key]),
        pl.concat(parts),
        notes,
        decimal=first.decimal,
        separator=first.separator,
        parts=[table.name for table in tables.values()],
        text_types={key: types for x in tables.values() for key, types in x.text_types.items()},
    )
