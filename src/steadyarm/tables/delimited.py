"""CSV and TSV files. Polars parses the rows at every file size."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import IO

import polars as pl

from steadyarm.core.errors import InputError
from steadyarm.tables.header import MAX_HEADER_ROWS, find_header, is_value, make_column_names
from steadyarm.tables.quoting import QuoteError, find_replacements
from steadyarm.tables.roles import Role
from steadyarm.tables.streams import convert_to_utf8, find_codec, write_temporary
from steadyarm.tables.table import OVERFLOW, ROW, Table

# In order of preference: a column's name may contain a comma, but rarely a tab or a semicolon.
_SEPARATORS = "\t;,|"
_CELL = re.compile(rf'(?:"[^"]*")+|[^{_SEPARATORS}\r\n]+')
_CHUNK_BYTES = 1 << 20
_TAIL_BYTES = 1 << 16


def open_delimited(
    name: str, file: IO[bytes], roles: Sequence[Role], encoding: str | None
) -> Table:
    codec = find_codec(name, file, encoding)
    with ExitStack() as stack:
        if codec != "utf-8" or b"\r" in file.readline(_CHUNK_BYTES).rstrip(b"\r\n"):
            file = stack.enter_context(convert_to_utf8(name, file, codec))
        file.seek(0)
        raw_lines = list(islice(file, MAX_HEADER_ROWS))
        lines = [line.decode("utf-8-sig") for line in raw_lines]
        if not "".join(lines).strip():
            raise InputError(f"{name} is empty.")
        if "\0" in lines[0]:
            raise InputError(
                f"{name} is not text. If it is compressed, a workbook or Parquet, give it that "
                "format's extension; extract any other archive first."
            )
        start, has_names = find_header([_CELL.findall(line) for line in lines], roles)
        separator = _detect_separator(lines[start])
        records = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        names = next(records)
        columns = make_column_names(names if has_names else [None] * len(names))
        # Comments are not CSV, so a quote in one opens no cell.
        titles = ["#" if line.startswith("#") else line for line in lines[:start]]
        title_count = len(list(csv.reader(titles, delimiter=separator)))
        skipped_lines = start + has_names * records.line_num

        data = stack.enter_context(_map_file(file))
        offset = sum(map(len, raw_lines[:start])) or 3 * (data[:3] == codecs.BOM_UTF8)
        replacements = find_replacements(data, offset, separator, len(columns))
        try:
            if first := next(replacements, None):
                chunks = _replace_ranges(data, chain([first], replacements))
                file = stack.enter_context(write_temporary(name, chunks))
                data = stack.enter_context(_map_file(file))
        except QuoteError as error:
            raise InputError(
                f"{name}, row {title_count + error.row_index + 1}: a cell opens with a quote that "
                "is not closed in that row. Close it, and double any quote inside the cell."
            ) from None
        cut_column = _find_cut_column(data, offset, separator)
        cells = _scan_csv(file, len(columns), separator, skipped_lines)

    cells = cells.with_row_index(ROW, title_count + has_names + 1).select(pl.exclude(ROW), ROW)
    table = Table(name, columns, cells, separator=separator)
    if cut_column is not None:
        filled = cells.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
        table.cut = cut_column, filled.select(pl.max(ROW))
    if codec == "cp1252" and not encoding:
        table.notes.append("Decoded the file as Windows-1252; override with --encoding.")
    table.note_header(title_count, has_names)
    return table


def _map_file(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _detect_separator(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(header, _SEPARATORS).delimiter
    except csv.Error:
        return ","


def _replace_ranges(
    data: mmap.mmap, replacements: Iterable[tuple[int, int, bytes]]
) -> Iterator[bytes]:
    position = 0
    for start, end, text in chain(replacements, [(len(data), len(data), b"")]):
        for offset in range(position, start, _CHUNK_BYTES):
            yield data[offset : min(offset + _CHUNK_BYTES, start)]
        yield text
        position = end


def _find_cut_column(data: mmap.mmap, start: int, separator: str) -> int | None:
    """The index of the first incomplete cell, if the last row is shorter than those before."""
    tail = data[max(start, len(data) - _TAIL_BYTES) :].decode(errors="replace")
    # Start at a line that is outside any cell: an even number of quotes follows it.
    tail = tail.partition("\n")[2] if len(data) - start > _TAIL_BYTES else tail
    lines, quote_count = list(io.StringIO(tail, newline=None)), tail.count('"')
    while quote_count % 2:
        quote_count -= lines.pop(0).count('"')
    records = [cells for cells in csv.reader(lines, delimiter=separator) if cells]
    widths = [len(cells) for cells in records[:-1] if len(cells) > 1]
    if not widths or len(records[-1]) >= min(widths):
        return None
    last, is_terminated = records[-1], tail.endswith("\n")
    # A footer such as "Exported on Monday" is short too.
    is_footer = not any(map(is_value, last)) and (is_terminated or last[0].count(" ") > 1)
    return None if is_footer else len(last) - (not is_terminated)


def _scan_csv(file: IO[bytes], column_count: int, separator: str, skip_lines: int) -> pl.LazyFrame:
    file.seek(0)
    return pl.scan_csv(
        file,
        separator=separator,
        skip_lines=skip_lines,
        has_header=False,
        # Polars silently drops extra cells, so an additional column captures them.
        schema=dict.fromkeys([*map(str, range(column_count)), OVERFLOW], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
