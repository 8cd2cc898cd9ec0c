"""A format-independent table: column lookup, row filters and typed reads."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.tables.cells import (
    UNCOMPUTED,
    Mark,
    describe_formula_error,
    is_formula_error,
    is_missing_value,
    is_total_label,
    look_up_cells,
    parse_name,
    parse_text,
)
from steadyarm.tables.header import is_value, parse_position
from steadyarm.tables.messages import (
    PART_ROWS,
    format_number,
    format_row_numbers,
    quote_names,
    quote_text,
)
from steadyarm.tables.number_parser import CellError, NumberParser
from steadyarm.tables.roles import Role, normalize_column_name

ROW = "__row__"
# Holds the first cell beyond the last column, in formats whose rows can be too long.
OVERFLOW = "__overflow__"
ANY_VALUE = "*"
SAMPLE_ROWS = 200

_MAX_SUGGESTION_CANDIDATES = 10_000


class InvalidCellError(InputError):
    """Raised inside a query. Polars raises it again with lines of its plan, which are dropped."""

    def __init__(self, message: str) -> None:
        super().__init__(message.partition("\n")[0])


@dataclass
class Table:
    """A lazy table with named columns, as returned by `open_table`.

    Attributes:
        name: the table's name in error messages.
        columns: a unique name for each column.
        cells: those columns in order, then `ROW`: each row's number as a spreadsheet shows it.
            A workbook's cell is a struct of its `text` and, if it is numeric, its `number`.
        notes: messages that describe how the table was read. Each step appends its own.
        decimal: the decimal mark, if the user gave one.
        separator: the separator of delimited text.
        warnings: further notes, on whose assumption the result depends.
        cut: if the last row is shorter than those before, the index of its first incomplete
            cell, and a query for its number.
        parts: the names of the tables in a concatenation.
        filtered: the columns that `filter_rows` was given.
        has_exact_names: whether names are free of typing errors, as in this package's exports.
        text_types: for each column that its format declares as text, the other types that it may
            still hold, as JSON strings may hold dates.
    """

    name: str
    columns: list[str]
    cells: pl.LazyFrame
    notes: list[str] = field(default_factory=list)
    decimal: Mark | None = None
    separator: str | None = None
    warnings: list[str] = field(default_factory=list)
    cut: tuple[int, pl.LazyFrame] | None = None
    parts: list[str] = field(default_factory=list)
    filtered: list[str] = field(default_factory=list)
    has_exact_names: bool = False
    text_types: Mapping[str, tuple[pl.DataType, ...]] = field(default_factory=dict)

    def find_column(self, role: Role, exclude: Collection[str | None] = ()) -> str | None:
        """The column for `role`, or None if none was given and none has a usual name."""
        if role.given is not None:
            return self.resolve_column(role.given)
        matches = role.matches(column for column in self.columns if column not in exclude)
        if not matches:
            return None
        tied = matches[0]
        if role.varies and len(tied) > 1:
            tied = [column for column in tied if len(self.collect_names(column)) > 1] or tied
        return self._resolve_tie(tied, f"with --{role.option}")

    def require(self, role: Role) -> str:
        """The column for `role`; raises `InputError` if there is none."""
        column = self.find_column(role)
        if column is None:
            raise self.make_error(self.describe_missing_column(role.option))
        return column

    def describe_missing_column(self, option: str) -> str:
        return (
            f"no column has a recognized name for the {option}. Choose one with --{option}; the "
            f"columns are {', '.join(map(quote_text, self.columns))}."
        )

    def resolve_column(self, name: str) -> str:
        """The column that equals `name`, matches it after normalization, or has that position."""
        if name in self.columns:
            return name
        normalized = normalize_column_name(name)
        matches = [column for column in self.columns if normalize_column_name(column) == normalized]
        if not matches and 0 < (position := parse_position(name) or 0) <= len(self.columns):
            return self.columns[position - 1]
        if not matches:
            raise InputError(f"{self.name}: {make_unknown_error('column', name, self.columns)}")
        return self._resolve_tie(matches, "by its full name")

    def filter_rows(self, where: Mapping[str, object]) -> None:
        """Keep the rows that have these values. "*" matches any value."""
        for name, value in where.items():
            column = self.resolve_column(str(name))
            self.filtered.append(column)
            if value == ANY_VALUE:
                continue
            matches = self._collect_distinct(column).filter(self._match_value(column, value))
            if matches.is_empty():
                values = self.collect_names(column)[:_MAX_SUGGESTION_CANDIDATES]
                raise InputError(f"{self.name}: {make_unknown_error(column, value, values)}")
            mask = self.get_column(column).is_in(matches["cell"].implode(), nulls_equal=True)
            self.cells = self.cells.filter(mask)
            vars(self).pop("sample", None)
            self.notes.append(f"Kept the rows where {quote_text(column)} is {quote_text(value)}.")

    def collect_names(self, column: str) -> list[str]:
        """The distinct names in a column, in order, without blanks and the labels of totals."""
        name = pl.col("cell")
        names = self._collect_distinct(column).select(parse_name(name))
        names = names.filter(~is_total_label(name), name != column)
        return names["cell"].unique(maintain_order=True).to_list()

    def holds_labels(self, column: str) -> bool:
        """Whether most of the first cells are text, and not numbers or times."""
        cells = self.sample[column]
        return 2 * sum(map(is_value, cells.cast(pl.String))) < cells.count()

    def join_labels(self, rows: pl.DataFrame, key: str, columns: Iterable[str]) -> pl.DataFrame:
        """The result of `read` with a column `key`, which is equal where all `columns` are."""
        cells = [self.get_column(column).alias(str(index)) for index, column in enumerate(columns)]
        label = pl.struct(cells).hash() if cells else pl.lit(0)
        labels = self.collect(self.cells.select(label.alias(key), row=ROW))
        return rows.join(labels, on="row", maintain_order="left")

    def read(
        self,
        *,
        names: Mapping[str, str] | None = None,
        counts: Mapping[str, str] | None = None,
        numbers: Mapping[str, str] | None = None,
        undefined: str | None = None,
        at_most: float = math.inf,
        extra: Mapping[str, pl.Expr] | None = None,
        tally: bool = False,
    ) -> pl.DataFrame:
        """Read `row` and the selected columns, renamed to their keys, in the table's order.

        `names` become text. `counts` and `numbers` become finite floats, and differ only in how
        "1,234" is disambiguated; `at_most` bounds `numbers` for that purpose. The text `undefined`
        becomes NaN in `numbers`. Blanks become nulls, and all-blank rows are skipped. `extra` holds
        further expressions on `cells`, which are not parsed.

        With `tally`, equal rows are merged while streaming, which bounds the memory of a long log:
        `repeats` is their count, and `row` is the first of them, and each key with the suffix
        `_cell` holds the unparsed cells. Without it, `says_total` marks the rows in which some
        cell is a label such as "Total".
        """
        names, counts, numbers, extra = names or {}, counts or {}, numbers or {}, extra or {}
        selected = {**names, **counts, **numbers}
        cells = {key: self.get_column(column) for key, column in selected.items()}
        cells |= {key: self.get_cell(column) for key, column in {**counts, **numbers}.items()}
        rows = self._collect_columns({**cells, **extra}, tally)
        self.check_last_row(selected.values())
        rows = self._drop_header_rows(rows, selected)
        rows = rows.with_columns(
            *(pl.col(key).alias(f"{key}_cell") for key in selected if tally),
            *(self._parse_numbers(rows, key, counts[key], integer=True) for key in counts),
            *(self._parse_numbers(rows, key, numbers[key], at_most, undefined) for key in numbers),
        )
        rows = rows.with_columns(self._parse_names(rows, key, names[key]) for key in names)
        is_filled = (pl.col(key).is_not_null() for key in selected)
        rows = rows.filter(pl.any_horizontal(is_filled))
        if rows.is_empty():
            raise self.make_error(f"there are no values in {quote_names(selected.values())}.")
        return rows

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Run a query on `cells`. A corrupt file is detected only at this point."""
        try:
            return query.collect(engine="streaming")
        except (pl.exceptions.PolarsError, OSError) as error:
            raise make_read_error(self.name, error) from None

    def convert_column(
        self, column: str, parse: Callable[[pl.Series], pl.Series], dtype: pl.DataType, problem: str
    ) -> pl.Expr:
        """Apply `parse` lazily. It returns null for an invalid cell, which raises `problem`."""

        def convert_batch(batch: pl.Series) -> pl.Series:
            rows, cells = batch.struct.unnest()
            values = parse(cells)
            if values.null_count() > cells.null_count():
                failed = pl.DataFrame({"row": rows, "cell": cells}).filter(values.is_null())
                filled = failed.filter(~is_missing_value(pl.col("cell")))
                for row, cell in filled.head(1).rows():
                    message = f"{quote_text(cell)} in {quote_text(column)} {problem}"
                    raise InvalidCellError(str(self.make_error(message, row)))
            return values

        batches = pl.struct(ROW, cell=self.get_column(column))
        return batches.map_batches(convert_batch, dtype, is_elementwise=True)

    def select_cells(self, cells: Iterable[pl.Expr]) -> pl.LazyFrame:
        """The `cells` of a table whose columns are these expressions."""
        columns = (cell.alias(str(index)) for index, cell in enumerate(cells))
        return self.cells.select(*columns, self._get_overflow().alias(OVERFLOW), ROW)

    def select_columns(self, cells: Mapping[str, pl.Expr]) -> Table:
        """A table with the same rows, and these expressions as its columns."""
        self.check_last_row(self.columns)
        return replace(self, columns=list(cells), cells=self.select_cells(cells.values()), cut=None)

    def load_columns(self, columns: Mapping[str, pl.Expr], extra: Mapping[str, pl.Expr]) -> Table:
        """A copy in memory with these `columns` and then `extra`. Other columns are blank."""
        cells = (columns.get(name, pl.lit(None)) for name in self.columns)
        query = self.cells.select(
            *(cell.alias(str(index)) for index, cell in enumerate(cells)),
            self._get_overflow().is_not_null().alias(OVERFLOW),
            ROW,
            **extra,
        )
        frame = self.collect(query)
        if frame[OVERFLOW].any():
            self._check_row_lengths()
        loaded = copy(self)
        loaded.cells = frame.drop(OVERFLOW).lazy()
        return loaded

    def check_last_row(self, columns: Iterable[str]) -> None:
        """Raise if the file ends before the last row's cell in one of `columns` does."""
        if self.cut is not None:
            for column in set(columns).intersection(self.columns[self.cut[0] :]):
                raise self.make_error(
                    "the last row has fewer cells than those before, so the file may be "
                    f"truncated in or before {quote_text(column)}. Export it again, or complete or "
                    "delete the row.",
                    self.collect(self.cut[1]).item(),
                )

    def make_error(self, problem: str, row: int | None = None) -> InputError:
        if row is None:
            return InputError(f"{self.name}: {problem}")
        part, row = divmod(row, PART_ROWS)
        return InputError(f"{[self.name, *self.parts][part]}, row {row}: {problem}")

    def reject_numbers(self, invalid: pl.DataFrame, key: str, column: str, problem: str) -> None:
        """Raise an error for the first of the `invalid` rows, if any, with its number in `key`."""
        for row, value in invalid.select("row", key).head(1).rows():
            raise self.make_error(f"{format_number(value)} in {quote_text(column)} {problem}", row)

    def note_skipped_rows(self, rows: Sequence[int] | pl.Series, reason: str) -> None:
        if len(rows):
            self.notes.append(f"Skipped {format_row_numbers(rows)}: {reason}.")

    def note_header(self, title_count: int, has_names: bool) -> None:
        self.note_skipped_rows(range(1, title_count + 1), "above the header")
        if not has_names:
            self.notes.append('Found no header, so the columns are "column 1" and so on.')

    @cached_property
    def sample(self) -> pl.DataFrame:
        """The first rows, without blank ones and footers, with the names in `columns`."""
        cells = (self.get_column(column).alias(column) for column in self.scalar_columns)
        rows = self.collect(self.cells.head(SAMPLE_ROWS).select(cells))
        filled_count = pl.sum_horizontal(0, pl.all().is_not_null())
        return rows.filter(filled_count > (1 if rows.width > 2 else 0))

    @cached_property
    def types(self) -> dict[str, pl.DataType]:
        return dict(zip(self.columns, self.cells.collect_schema().dtypes(), strict=False))

    @cached_property
    def scalar_columns(self) -> list[str]:
        return [
            column
            for column, dtype in self.types.items()
            if dtype not in (pl.List, pl.Array, pl.Object, pl.Binary, pl.Duration)
        ]

    def get_cell(self, column: str) -> pl.Expr:
        # Select by index, because Polars treats some names as patterns.
        return pl.nth(self.columns.index(column))

    def get_text(self, column: str) -> pl.Expr:
        return self.get_column(column).cast(pl.String)

    def get_column(self, column: str) -> pl.Expr:
        """A column of scalars. For a workbook, that is the text of its cells."""
        if column not in self.scalar_columns:
            raise self.make_error(
                f"{quote_text(column)} holds {self.types[column]}, not text or numbers."
            )
        cell = self.get_cell(column)
        return cell.struct["text"] if self.types[column] == pl.Struct else cell

    def _get_overflow(self) -> pl.Expr:
        has_overflow = OVERFLOW in self.cells.collect_schema()
        return pl.col(OVERFLOW) if has_overflow else pl.lit(None, pl.String)

    def _collect_distinct(self, column: str) -> pl.DataFrame:
        """The distinct values of `cell`, which are far cheaper to normalize than all rows."""
        query = self.cells.select(cell=self.get_column(column))
        return self.collect(query.unique(maintain_order=True))

    def _match_value(self, column: str, value: object) -> pl.Expr:
        """Whether a `cell` of the column equals `value`, allowing for their types."""
        text = parse_name(pl.col("cell"))
        expected = parse_name(pl.lit(str(value)))
        if isinstance(value, bool) or self.types[column] == pl.Boolean:
            return text.str.to_lowercase() == expected.str.to_lowercase()
        if isinstance(value, float) or self.types[column].is_float():
            return text.cast(pl.Float64, strict=False) == expected.cast(pl.Float64, strict=False)
        return text.eq_missing(expected)

    def _resolve_tie(self, tied: list[str], remedy: str) -> str:
        """The first of the `tied` columns. Raises unless the others are copies of it."""
        first, *others = (self.get_column(column).cast(pl.String) for column in tied)
        differs = pl.any_horizontal(False, *(first.ne_missing(other) for other in others))
        if others and len(self.collect(self.cells.filter(differs).select(ROW).head(1))):
            raise self.make_error(f"{quote_names(tied)} are ambiguous. Choose one {remedy}.")
        return tied[0]

    def _collect_columns(self, cells: Mapping[str, pl.Expr], tally: bool) -> pl.DataFrame:
        overflow, has_overflow = self._get_overflow(), OVERFLOW in self.cells.collect_schema()
        if tally:
            query = self.cells.select(row=ROW, overflow=overflow, **cells).group_by(*cells)
            sums = [
                pl.min("row"),
                pl.len().alias("repeats"),
                *has_overflow * [pl.count("overflow")],
            ]
            rows = self.collect(query.agg(sums)).sort("row")
        else:
            texts = (
                column for column in self.columns if self.types[column] in (pl.String, pl.Struct)
            )
            labels = map(is_total_label, [overflow, *map(self.get_column, texts)])
            # A label on every row, such as "Segment: Overall", does not indicate a total.
            labelled = pl.any_horizontal(False, *(label & ~label.all() for label in labels))
            flags = {"says_total": labelled, "overflow": overflow.is_not_null()}
            rows = self.collect(self.cells.select(row=ROW, **flags, **cells))
        if has_overflow and rows["overflow"].sum():
            self._check_row_lengths()
        return rows.drop("overflow", strict=False)

    def _check_row_lengths(self) -> None:
        # Google Analytics writes "Grand total" after the last column.
        extra = parse_text(pl.col(OVERFLOW))
        too_long = self.cells.filter(extra.is_not_null(), ~is_total_label(extra))
        for row in self.collect(too_long.select(ROW).head(1))[ROW]:
            raise self.make_error(
                f"there are more cells than the {len(self.columns)} columns. Put quotes around "
                "any cell that contains the separator.",
                row,
            )

    def _drop_header_rows(self, rows: pl.DataFrame, selected: Mapping[str, str]) -> pl.DataFrame:
        """Concatenated exports have one header each."""
        headers = rows
        for key, column in selected.items():
            headers = headers.filter(_get_texts(rows[key]).str.strip_chars() == column)
        self.note_skipped_rows(headers["row"], "repeated header")
        return rows.filter(~pl.col("row").is_in(headers["row"].implode()))

    def _parse_names(self, rows: pl.DataFrame, key: str, column: str) -> pl.Expr:
        if self.has_exact_names:
            return pl.col(key).cast(pl.String)
        firsts = rows.select("row", cell=key)[rows[key].arg_unique()]
        firsts = firsts.with_columns(name=parse_name(pl.col("cell")))
        for row, _, name in firsts.filter(is_formula_error(pl.col("name"))).rows():
            problem = f"{name} in {quote_text(column)} {describe_formula_error(name)}"
            raise self.make_error(problem, row)
        return look_up_cells(pl.col(key), firsts["cell"], firsts["name"]).alias(key)

    def _parse_numbers(
        self,
        rows: pl.DataFrame,
        key: str,
        column: str,
        maximum: float = math.inf,
        undefined: str | None = None,
        integer: bool = False,
    ) -> pl.Series:
        texts = pl.lit("") if rows[key].dtype.is_numeric() else _get_texts(rows[key])
        is_undefined = texts.is_in([undefined] if undefined else []).fill_null(False)
        # A total is skipped later, so its formulas need no value.
        is_total = pl.col("says_total") if "says_total" in rows else pl.lit(False)
        is_skipped = is_undefined | (texts.eq_missing(UNCOMPUTED) & is_total)
        cells = rows.select(pl.when(~is_skipped).then(key)).to_series().alias(column)
        parser = NumberParser(self.decimal, self.separator == ";", self.sample, maximum)
        try:
            numbers, notes = parser.parse(cells, integer=integer)
        except CellError as error:
            raise self.make_error(str(error), rows["row"][error.index]) from None
        self.notes += notes
        marked = pl.when(is_undefined).then(math.nan).otherwise(numbers)
        return rows.select(marked.alias(key)).to_series()


def _get_texts(cells: pl.Series) -> pl.Expr:
    cell = pl.col(cells.name)
    return (cell.struct["text"] if cells.dtype == pl.Struct else cell).cast(pl.String)


def make_read_error(name: str, error: BaseException) -> InputError:
    """The error for a file that a library could not parse, without that library's message."""
    if isinstance(error, UnicodeError) or re.search(r"(?i)utf-?8", str(error)):
        return InputError(f"{name} is not valid text in its encoding. Specify --encoding.")
    if isinstance(error, OSError) and error.errno:
        return InputError(f"{name} cannot be read: {os.strerror(error.errno)}.")
    return InputError(
        f"{name} cannot be read: it is truncated, corrupt, encrypted, or not in the format that "
        "its extension names. Export it again."
    )
