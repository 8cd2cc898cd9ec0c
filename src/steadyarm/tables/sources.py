"""Opens files or a data frame as a `Table`."""

import csv
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO, Any, Protocol
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl
from polars.exceptions import PolarsError

from steadyarm.core.checks import check_choice
from steadyarm.core.errors import InputError
from steadyarm.tables.cells import MARKS, flatten_struct
from steadyarm.tables.concatenation import concatenate_tables
from steadyarm.tables.delimited import open_delimited
from steadyarm.tables.excel import open_workbook
from steadyarm.tables.fork_check import check_thread_pools
from steadyarm.tables.header import make_column_names
from steadyarm.tables.json_lines import scan_json_lines
from steadyarm.tables.messages import quote_text
from steadyarm.tables.roles import Role
from steadyarm.tables.streams import STREAM_ERRORS, is_hidden, open_streams
from steadyarm.tables.table import ROW, Table, make_read_error
from steadyarm.tables.times import UTC_TIME

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_READ_ERRORS = (*STREAM_ERRORS, csv.Error, ParseError, PolarsError, fastexcel.FastExcelError)


class PandasFrame(Protocol):
    """A structural type for `pandas.DataFrame`, because pandas is optional."""

    @property
    def index(self) -> Any: ...
    def reset_index(self, *, allow_duplicates: bool) -> Any: ...


type FilePath = str | os.PathLike[str]
type Source = FilePath | Sequence[FilePath] | pl.DataFrame | pl.LazyFrame | PandasFrame


def open_table(
    source: Source,
    roles: Sequence[Role],
    *,
    where: Mapping[str, object] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Open any supported files or frame. `roles` identify the header row below any titles.

    >>> bid = Role("bid", ("bid, max cpc",))
    >>> table = open_table(pl.DataFrame({"Max. CPC": ["1,50 €", "0,25 €"]}), [bid])
    >>> table.read(numbers={"bid": table.require(bid)})["bid"].to_list()
    [1.5, 0.25]
    """
    mark = None if decimal is None else check_choice("decimal mark", decimal, MARKS)
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f'where must map columns to values, as {{"test": "7"}}, not {where!r}.')
    options = [(role.option, role.given) for role in roles]
    for option, name in [*options, ("sheet", sheet), ("encoding", encoding)]:
        if name is not None and not isinstance(name, str):
            raise InputError(f"{option} must be a string, not {name!r}.")

    check_thread_pools()
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        table = _open_files([Path(path).expanduser() for path in paths], roles, sheet, encoding)  # type: ignore[arg-type]
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        table = _open_frame("The table", source.lazy())
    elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        table = _open_pandas_frame(source)
    else:
        raise InputError(f"source must be paths or a data frame, not {type(source).__name__}.")
    if table.separator and len(table.columns) == 1:
        raise table.make_error(
            f"the header {quote_text(table.columns[0])} has one column. Separate columns with "
            "commas, semicolons or tabs."
        )
    table.decimal = mark
    table.filter_rows(where or {})
    return table


def _open_files(
    paths: list[Path], roles: Sequence[Role], sheet: str | None, encoding: str | None
) -> Table:
    tables = []
    for path in _expand_directories(paths):
        try:
            tables += [
                _open_stream(*stream, roles, sheet, encoding) for stream in open_streams(path)
            ]
        except _READ_ERRORS as error:
            raise make_read_error(path.name, error) from None
    if not tables:
        raise InputError(f"{paths[0]} is not a file with a table, and contains none.")
    if len(tables) == 1:
        return tables[0]
    by_stem = {PurePath(table.name).stem: table for table in tables}
    if len(by_stem) < len(tables) or any(table.parts for table in tables):
        raise InputError("To be combined, files must have distinct names and one table each.")
    return concatenate_tables(paths[0].name if len(paths) == 1 else "The files", by_stem, "file")


def _expand_directories(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(
                item for item in path.glob("*") if item.is_file() and not is_hidden(item)
            )
        elif path.is_file():
            yield path
        else:
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")


def _open_stream(
    name: str, file: IO[bytes], roles: Sequence[Role], sheet: str | None, encoding: str | None
) -> Table:
    suffix = PurePath(name).suffix.lower()
    if os.fstat(file.fileno()).st_size == 0:
        raise InputError(f"{name} is empty.")
    if suffix in _WORKBOOKS:
        return open_workbook(name, file, roles, sheet)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheets. Remove --sheet.")
    if suffix in {".parquet", ".pq"}:
        return _open_frame(name, pl.scan_parquet(file))
    if suffix in {".jsonl", ".ndjson", ".json", ".dsjson"}:
        frame, schema = scan_json_lines(name, file, encoding)
        # JSON has no type for dates, so they are strings.
        strings = _open_frame(name, pl.LazyFrame(schema=schema)).text_types
        text_types = dict.fromkeys(strings, (pl.Date(), UTC_TIME))
        return replace(_open_frame(name, frame), text_types=text_types)
    return open_delimited(name, file, roles, encoding)


def _open_frame(name: str, frame: pl.LazyFrame) -> Table:
    """The fields of a struct become columns such as "user.id"."""
    schema = enumerate(frame.collect_schema().items())
    leaves = [
        leaf for index, (key, dtype) in schema for leaf in flatten_struct(key, pl.nth(index), dtype)
    ]
    if not leaves:
        raise InputError(f"{name} is empty.")
    cells = frame.with_row_index(ROW, 1).select(pl.exclude(ROW), ROW)
    cells = cells.select(*(cell.alias(str(index)) for index, (_, cell) in enumerate(leaves)), ROW)
    table = Table(name, make_column_names([path for path, _ in leaves]), cells)
    table.text_types = {key: () for key, x in table.types.items() if isinstance(x, _TEXT_TYPES)}
    return table


def _open_pandas_frame(frame: Any) -> Table:
    """Polars rejects a column of mixed types, so it becomes text whose type is inferred."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis(make_column_names(list(map(str, frame))), axis="columns")
    is_text = sys.modules["pandas"].api.types.is_string_dtype
    mixed = [
        name
        for name, cells in frame.items()
        if not (cells.dtype.kind in "iufbM" or is_text(cells.dropna())) or hasattr(cells, "sparse")
    ]
    frame = pl.from_pandas(frame.astype(dict.fromkeys(mixed, "string")))
    table = _open_frame("The table", frame.lazy())
    return replace(table, text_types={key: () for key in table.text_types if key not in mixed})
