"""Parses columns of numbers with either "." or "," as the decimal mark."""

import math
from dataclasses import dataclass

import polars as pl

from steadyarm.tables.cells import (
    MARKS,
    UNCOMPUTED,
    Mark,
    describe_formula_error,
    parse_number,
    parse_text,
)
from steadyarm.tables.messages import quote_text

_THOUSANDS = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"
_TEXT, _POINT, _COMMA = map(pl.col, ("text", ".", ","))


class CellError(Exception):
    """A cell that cannot be parsed. `Table` adds its name and the row number."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


@dataclass(frozen=True)
class NumberParser:
    """Parses numbers, and infers the decimal mark unless it is given.

    Attributes:
        decimal: the decimal mark, if the user gave one.
        semicolons: whether semicolons separate the cells.
        sample: some rows of all columns, where a cost of "12,5" may reveal the mark.
        maximum: the largest valid value, which rules out reading 4.125 stars as 4125.
    """

    decimal: Mark | None
    semicolons: bool
    sample: pl.DataFrame
    maximum: float = math.inf

    def parse(self, cells: pl.Series, *, integer: bool) -> tuple[pl.Series, list[str]]:
        """Finite floats with nulls for blanks, and a note if the mark was inferred."""
        notes: list[str] = []
        column = quote_text(cells.name)
        if cells.dtype == pl.Struct:
            numbers, texts = cells.struct["number"], cells.struct["text"].alias(cells.name)
            parsed_texts, notes = self.parse(
                texts.set(numbers.is_not_null(), None), integer=integer
            )
            return numbers.fill_null(parsed_texts), notes
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            numbers, is_filled = cells.cast(pl.Float64), cells.is_not_null()
        else:
            cells = cells.cast(pl.String)
            for index in (cells == UNCOMPUTED).arg_true().head(1):
                raise CellError(index, f"{column} {describe_formula_error(UNCOMPUTED)}")
            for index in cells.str.contains(r"^0\d\d$").arg_true().head(1) if integer else ():
                raise CellError(
                    index,
                    f"{quote_text(cells[index])} in {column} is not a count, but may be the end of "
                    "a number with a thousands separator. Put quotes around such numbers.",
                )
            # Polars' parser is far faster. It gets the texts whose point is no separator.
            is_unclear = cells.str.contains(r"\." if self.decimal == "," else _THOUSANDS)
            numbers = cells.cast(pl.Float64, strict=False).set(is_unclear.fill_null(False), None)
            is_filled = numbers.is_not_null()
            if (others := cells.set(is_filled, None)).count():
                # One plain number with a point is enough evidence of that mark.
                example = cells.filter(is_filled & cells.str.contains(".", literal=True)).head(1)
                texts, values = self._parse_texts(pl.concat([others, example]), integer, notes)
                numbers = numbers.fill_null(others.replace_strict(texts, values, default=None))
                is_filled |= others.is_in(texts.implode()).fill_null(False)

        for index in (is_filled & ~numbers.is_finite().fill_null(False)).arg_true().head(1):
            suffix = f' with the decimal mark "{self.decimal}"' if self.decimal else ""
            raise CellError(
                index,
                f"{quote_text(cells[index])} in {column} is not a number{suffix}. Fix "
                "the cell, or choose another column.",
            )
        return numbers, notes

    def _parse_texts(
        self, cells: pl.Series, integer: bool, notes: list[str]
    ) -> tuple[pl.Series, pl.Series]:
        """The distinct texts that are not blank, and their values."""
        parsed = _parse_with_both_marks(cells)
        value = pl.col(self.decimal) if self.decimal else pl.coalesce(_POINT, _COMMA)
        if not self.decimal and len(ambiguous := parsed.filter(_POINT != _COMMA)):
            mark = self._infer_mark(cells, parsed, ambiguous, integer)
            value = pl.coalesce(mark, value)
            notes.append(
                f"Read {quote_text(ambiguous['text'][0])} in {quote_text(cells.name)} as "
                f"{ambiguous[mark][0]:.12g}; override with --decimal."
            )
        return parsed["text"], parsed.select(value).to_series()

    def _infer_mark(
        self, cells: pl.Series, parsed: pl.DataFrame, ambiguous: pl.DataFrame, integer: bool
    ) -> Mark:
        """The mark for texts such as "1,234". Raises if evidence is absent or conflicting."""
        possible = {mark for mark in MARKS if (ambiguous[mark] <= self.maximum).all()}
        marks = possible if len(possible) == 1 else _find_required_marks(parsed)
        marks = marks or self._infer_marks_from_context(ambiguous["text"], integer)
        if len(marks) == 1:
            return marks.pop()
        text, with_point, with_comma = ambiguous.row(0)
        raise CellError(
            (cells == text).arg_true()[0],
            f"{quote_text(text)} in {quote_text(cells.name)} is {with_point:.12g} with "
            f'--decimal "." but {with_comma:.12g} with --decimal ",". Choose one.',
        )

    def _infer_marks_from_context(self, ambiguous: pl.Series, integer: bool) -> set[Mark]:
        texts = [pl.Series(dtype=pl.String), *self.sample.select(pl.col(pl.String))]
        marks = _find_required_marks(_parse_with_both_marks(pl.concat(texts)))
        if len(marks) > 1:
            marks.clear()
        commas, points = (ambiguous.str.contains(mark, literal=True).any() for mark in ",.")
        # A count of 12 is never written "12,000", but programs do write it as "12.000".
        # Locales with a decimal comma use the semicolon as the separator.
        if (commas and integer) or (points and not integer and not self.semicolons):
            marks.add(".")
        if points and integer and self.semicolons:
            marks.add(",")
        return marks


def _parse_with_both_marks(cells: pl.Series) -> pl.DataFrame:
    """Each distinct `text` that is not blank, and its value under the marks `.` and `,`."""
    texts = cells.unique(maintain_order=True).to_frame("text").lazy()
    texts = texts.with_columns(stripped=parse_text(_TEXT)).filter(pl.col("stripped") != "NULL")
    values = (parse_number(pl.col("stripped"), mark).alias(mark) for mark in MARKS)
    return texts.select(_TEXT, *values).collect()


def _find_required_marks(parsed: pl.DataFrame) -> set[Mark]:
    """The marks that some text, such as "12,5" or "1.234.567", requires."""
    point, comma = parsed["."].is_not_null(), parsed[","].is_not_null()
    needed: dict[Mark, bool] = {".": (point & ~comma).any(), ",": (comma & ~point).any()}
    return {mark for mark, is_needed in needed.items() if is_needed}
