"""Finds and parses a column of times."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain
from typing import Literal

import polars as pl

from steadyarm.tables.cells import is_missing_value, is_total_label, parse_text
from steadyarm.tables.messages import quote_text
from steadyarm.tables.roles import Role, has_column_name
from steadyarm.tables.table import ROW, SAMPLE_ROWS, Table
from steadyarm.tables.vocabulary import CALENDAR_UNITS, OTHER_TIMES, TIME

type Kind = Literal["date", "unix", "serial", "elapsed", "label"]

UTC_TIME = pl.Datetime("us", "UTC")

_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%B %d, %Y", "%d %B %Y", "%d-%B-%y", "%d-%B-%Y"]
_DATES += ["%Y-%m", "%B %Y", "%a, %B %d, %Y", "%a, %d %B %Y", "%a %B %d %Y", "%d/%B/%Y"]
_DATES += ["%Y%m%d%H%M%S"]
_ORDERED_DATES = {
    "dmy": [f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%y", "%Y")],
    "mdy": [f"%m{mark}%d{mark}{year}" for mark in "/-." for year in ("%y", "%Y")],
}
_CLOCK = re.compile(
    r"(?i)(?P<separator>T|,? |(?<=/\d{4}):)\d\d?:\d\d(?P<seconds>:[\d.]+)?(?P<meridiem> ?[AP]M)?"
    r"(?:(?P<utc> ?Z| UTC| GMT)|(?P<offset> ?[+-][\d:]+))?$"
)
_TIME_OF_DAY = r"(?i)^\s*(?:[01]?\d|2[0-3]):\d\d(?::[\d.]+)?(?: ?[AP]M)?\s*$"
# The number of texts in a batch that may fail to parse before the rest is given up.
_MAX_FAILURES = 10
_DAY_AND_MONTH = r"^\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d"
# A spreadsheet counts days from 1899-12-30; this range is 1982 to 2091.
_SERIAL_RANGE = (30_000, 70_000)
_SERIAL_EPOCH = 25_569
# Smaller numbers, before March 1973, are taken as time since the experiment's start.
_MIN_UNIX_SECONDS = 1e8
# In a column without a usual name, only numbers from 2010 to 2039 are taken as times.
_PLAUSIBLE_UNIX_SECONDS = (1.26e9, 2.2e9)
_PLAUSIBLE_SERIALS = (40_179, 51_136)
# A year in a form that a version number such as 1.2.10 does not have.
_YEAR = r"(?:19|20)\d\d|/\d\d?/\d\d|\d\d[.-](?:\d\d|\pL{3})[.-]\d\d"
_CALENDAR_LABEL = (
    r"(?i)^(?:(?:day|week|month) ?\d+|\d{4}[ -]?[WQ]\d+|\d{4}-\d\d-\d\d\b.*"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?)$"
)
_MAX_OTHER_SHARE = 0.1


@dataclass
class Times:
    """A column of times, which the user gave, or which has a usual name, or neither."""

    table: Table
    column: str
    date_order: str | None
    is_given: bool = False
    is_named: bool = True

    @cached_property
    def kind(self) -> Kind:
        """The "label" kind is for times that cannot be parsed, such as "Mon"."""
        cell = self.table.get_column(self.column)
        cells = self.table.sample[self.column]
        cells = cells.filter(~pl.select(is_missing_value(pl.lit(cells))).to_series())
        # A column may be blank in all of the first rows, as a reward's time is.
        if cells.is_empty():
            filled = self.table.cells.select(cell).filter(~is_missing_value(pl.first()))
            cells = self.table.collect(filled.head(SAMPLE_ROWS)).to_series()
        return _infer_kind(cells)

    @property
    def is_sorted(self) -> bool:
        """Whether the first rows are in order of time, in either direction."""
        times = self.parse(self.table.sample[self.column]).drop_nulls()
        return times.is_sorted() or times.is_sorted(descending=True)

    @cached_property
    def orders(self) -> list[str]:
        """The orders of day and month that fit the column; both if it is ambiguous."""
        if self.date_order is not None:
            return [self.date_order]
        sample = self.table.sample[self.column].cast(pl.String)
        if self.kind != "date" or not sample.str.contains(_DAY_AND_MONTH).any():
            return ["dmy"]
        fields = self.table.get_text(self.column).str.extract_groups(_DAY_AND_MONTH)
        query = self.table.cells.select(fields.struct.unnest()).unique().drop_nulls()
        first, second = self.table.collect(query).cast(pl.Int32)
        if (first > 12).any() or (first == second).all():
            return ["dmy"]
        if (second > 12).any():
            return ["mdy"]
        return ["dmy"] if sample.str.contains(r"^\s*\d\d?\.").any() else ["dmy", "mdy"]

    def parse(self, cells: pl.Series, order: str | None = None) -> pl.Series:
        """UTC times, with nulls for other cells. A time without a zone is taken as UTC."""
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.cast(UTC_TIME)
        if self.kind == "date":
            return parse_dates(cells.cast(pl.String), order or self.orders[0])
        numbers = _parse_floats(cells)
        if self.kind == "serial":
            micros = ((numbers - _SERIAL_EPOCH) * 86_400_000).round() * 1000
        else:
            micros = _convert_to_seconds(numbers) * 1e6
        return micros.round().cast(pl.Int64, strict=False).cast(UTC_TIME)

    def get_times(self) -> pl.Expr:
        """The parsed column. A cell that is not a time raises an error when it is collected."""
        if len(self.orders) > 1:
            cell = self.table.get_text(self.column)
            query = self.table.cells.select(ROW, cell).filter(
                pl.nth(1).str.contains(_DAY_AND_MONTH)
            )
            row, text = self.table.collect(query.head(1)).row(0)
            raise self.table.make_error(
                f"{quote_text(text)} in {quote_text(self.column)} may start with the day or the "
                "month. Specify --date-order dmy or --date-order mdy.",
                row,
            )
        if not self.is_named:
            cell = self.table.get_column(self.column)
            return cell.map_batches(self.parse, UTC_TIME, is_elementwise=True)
        problem = "is not a time. Write it as in 2026-03-01T12:00:00Z, or as Unix seconds."
        return self.table.convert_column(self.column, self.parse, UTC_TIME, problem)

    def get_period_key(self) -> pl.Expr:
        """A coarse form of the column to group by, which `convert_period_keys` interprets."""
        cell, sample = self.table.get_column(self.column), self.table.sample[self.column]
        if self.kind == "label":
            return parse_text(cell)
        if self.kind == "elapsed":
            numbers = cell.map_batches(_parse_floats, pl.Float64, is_elementwise=True)
            return numbers.round_sig_figs(2)
        # ISO text up to the tens of minutes is several times cheaper than a parse.
        if sample.dtype == pl.String and sample.str.contains(r"^\d{4}-\d\d-\d\d").any():
            return cell.str.slice(0, 15)
        parse = partial(self.parse, order=self.orders[0])
        return cell.map_batches(parse, UTC_TIME, is_elementwise=True).dt.truncate("10m")

    def convert_period_keys(self, keys: pl.Series) -> list[pl.Series]:
        """The keys as periods of each candidate length, from the longest."""
        if self.kind in ("label", "elapsed"):
            return [keys]
        if keys.dtype != UTC_TIME:
            texts = keys.cast(pl.String)
            distinct = texts.unique()
            keys = texts.replace_strict(
                distinct, self.parse(distinct.str.replace(r":\d$", "${0}0"))
            )
        return [keys.dt.truncate(length) for length in ("1d", "1h", "10m")]


def find_times(
    table: Table, role: Role, date_order: str | None, exclude: Collection[str | None] = ()
) -> list[Times]:
    """The given column, or else those that have a name of `role` and hold times."""
    if role.given is not None:
        column = table.resolve_column(role.given)
        return [Times(table, column, date_order, is_given=True)]
    columns = chain(*role.matches(name for name in table.scalar_columns if name not in exclude))
    found = (Times(table, column, date_order) for column in columns)
    return [t for t in found if t.kind != "label" or has_column_name(t.column, CALENDAR_UNITS)]


def find_trial_times(
    table: Table, role: Role, date_order: str | None, exclude: Collection[str | None], is_log: bool
) -> Times | None:
    """The column that says when a row's trials happened, by its name or else by its values."""
    if role.given is not None:
        return find_times(table, role, date_order)[0]
    columns = [c for c in table.scalar_columns if c not in exclude and not OTHER_TIMES.matches(c)]
    found = find_times(table, role, date_order, set(table.columns).difference(columns))
    # If a report names one period for all rows, its other dates are attributes of the arms.
    if is_log or not found:
        others = [c for c in columns if not role.matches([c]) and holds_times(table, c)]
        detected = [Times(table, column, date_order, is_named=False) for column in others]
        found += sorted(detected, key=lambda times: not times.is_sorted)
    varying = (
        times
        for times in found
        if len(found) == 1
        or table.sample[times.column].drop_nulls().n_unique() > 1
        or len(table.collect_names(times.column)) > 1
    )
    return next(chain(varying, found), None)


def holds_times(table: Table, column: str) -> bool:
    """Whether nearly every row has a time. The time of an outcome is blank where there was none."""
    cells = table.sample[column]
    cells = cells.filter(~pl.select(is_total_label(pl.lit(cells.cast(pl.String)))).to_series())
    if cells.dtype in (pl.Date, pl.Datetime) or (
        has_column_name(column, "*date, date*") and _infer_kind(cells.drop_nulls()) != "label"
    ):
        count = cells.count()
    elif 2 * (numbers := _parse_floats(cells)).count() > len(cells):
        seconds = _convert_to_seconds(numbers)
        count = int(seconds.is_between(*_PLAUSIBLE_UNIX_SECONDS).sum())
        if _are_compact_dates(numbers):
            count = parse_dates(cells.cast(pl.String)).count()
        elif numbers.is_between(*_PLAUSIBLE_SERIALS).all():
            # Unlike amounts, days are in order; unlike row numbers, they repeat or have fractions.
            steps = numbers.drop_nulls().diff()
            is_ordered = steps.is_between(0, 31).all() or steps.is_between(-31, 0).all()
            count = numbers.count() * (is_ordered and (steps.abs() < 1).any())
    else:
        texts = cells.cast(pl.String)
        count = int(texts.str.contains(_CALENDAR_LABEL).sum())
        if texts.str.contains(_YEAR).any():
            count = max(count, *(parse_dates(texts, order).count() for order in _ORDERED_DATES))
    # A small table may have an unlabelled total.
    return count > 1 and len(cells) - count <= max(1, _MAX_OTHER_SHARE * len(cells))


def join_date_and_clock(table: Table) -> Table:
    """The table with each row's date before its time of day, if those are separate columns."""
    named = list(chain(*TIME.matches(table.scalar_columns)))
    if len(named) < 2:
        return table
    sample = table.sample.select(pl.col(name).cast(pl.String) for name in named)
    clocks = [c for c in named if sample[c].str.contains(_TIME_OF_DAY).all() and sample[c].count()]
    dates = [c for c in named if not sample[c].str.contains(":").any()]
    dates = [c for c in dates if Times(table, c, None).kind == "date"]
    if not (clocks and dates):
        return table
    table.notes.append(f"Joined the date in {quote_text(dates[0])} to {quote_text(clocks[0])}.")
    date, clock = (parse_text(table.get_column(column)) for column in (dates[0], clocks[0]))
    cells = {column: table.get_cell(column) for column in table.columns}
    return table.select_columns(cells | {clocks[0]: date + " " + clock})


def _are_compact_dates(numbers: pl.Series) -> bool:
    """Whether all are in the range of 20260301, or all in that of 20260301120000."""
    return any((numbers / scale).is_between(1990_01_01, 2101_01_01).all() for scale in (1, 1e6))


def _convert_to_seconds(numbers: pl.Series) -> pl.Series:
    """From seconds, milli-, micro- or nanoseconds, whichever gives a year below 5138."""
    for _ in range(3):
        if (is_finer := numbers >= 1e11).any():
            numbers = (numbers / 1e3).zip_with(is_finer, numbers)
    return numbers


def _infer_kind(cells: pl.Series) -> Kind:
    """The kind of most cells, since some may be labels such as "Total"."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return "date"
    numbers = _parse_floats(cells).drop_nulls()
    if 2 * len(numbers) <= len(cells):
        dates = (parse_dates(cells.cast(pl.String), order) for order in _ORDERED_DATES)
        return "date" if any(2 * parsed.count() >= len(cells) > 0 for parsed in dates) else "label"
    if _are_compact_dates(numbers):
        is_date = parse_dates(cells.cast(pl.String)).count() == len(numbers)
        return "date" if is_date else "elapsed"
    if numbers.is_between(*_SERIAL_RANGE).all():
        return "serial"
    return "unix" if (numbers >= _MIN_UNIX_SECONDS).any() else "elapsed"


def _parse_floats(cells: pl.Series) -> pl.Series:
    cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    return (
        cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    )


def parse_dates(texts: pl.Series, order: str = "dmy") -> pl.Series:
    """Apply the format of the first unparsed text to all of them, until none is left."""
    times = _apply_first_format(texts, order)
    if times.null_count() == texts.null_count():
        return times
    # JavaScript writes "GMT+0100 (Central European Time)", and Google Forms "GMT+1".
    pending = (times.is_null() & texts.is_not_null()).arg_true()
    texts = texts[pending].str.strip_chars().str.replace(r"GMT([+-])(\d)\b", "GMT${1}0${2}")
    texts = texts.str.replace(r"GMT([+-][\d:]+)(?: \(.*\))?$", "$1")
    # MySQL's null date, 0000-00-00, has no other digit than 0.
    is_pending, failure_count = texts.str.contains(r"[1-9].*\d|\d.*[1-9]"), 0
    while is_pending.any() and failure_count < _MAX_FAILURES:
        pending, texts = pending.filter(is_pending), texts.filter(is_pending)
        parsed = _apply_first_format(texts, order)
        times.scatter(pending, parsed)
        failure_count += parsed[0] is None
        is_pending = parsed.is_null().scatter(0, False)
    return times


def _apply_first_format(texts: pl.Series, order: str) -> pl.Series:
    """The texts in the format of the first, or nulls if it has none."""
    first = texts.drop_nulls().head(1)
    for pattern in _list_formats(first[0], order) if first.str.contains(r"\d").any() else ():
        if _apply_format(first, pattern).count():
            return _apply_format(texts, pattern)
    return pl.Series(dtype=UTC_TIME).extend_constant(None, len(texts))


def _apply_format(texts: pl.Series, pattern: str) -> pl.Series:
    times = texts.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False)
    # %Y also accepts the year 26.
    return times.set(times < datetime(1000, 1, 1, tzinfo=UTC), None)


def _list_formats(text: str, order: str) -> list[str]:
    clock = ""
    if match := _CLOCK.search(text):
        clock = match["separator"] + ("%I:%M" if match["meridiem"] else "%H:%M")
        if match["seconds"]:
            # Polars parses a fixed number of digits several times as fast as "%.f".
            digit_count = len(match["seconds"].partition(".")[2])
            clock += ":%S" + {0: "", 3: "%.3f", 6: "%.6f", 9: "%.9f"}.get(digit_count, "%.f")
        clock += " %p" * bool(match["meridiem"])
        clock += "%#z" if match["offset"] else match["utc"] or ""
    dates = _ORDERED_DATES[order] if re.match(_DAY_AND_MONTH, text) else _DATES
    return [date + clock for date in dates]
