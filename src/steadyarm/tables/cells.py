"""Expressions that interpret a cell as a name, a blank, a number or a total's label."""

from collections.abc import Iterator
from typing import Literal

import polars as pl

type Mark = Literal[".", ","]
MARKS: tuple[Mark, ...] = (".", ",")

# The labels that ad platforms and spreadsheets give to total rows.
TOTAL_PATTERN = (
    r"(?:(?:grand|sub)[ -]?)?totals?|totaa?l[et]?|gesamt(?:summe|ergebnis)?|summe|sum|overall"
    r"|suma|somme|итого|всего|合計|合计|总计|합계"
)

#: What programs write for a missing attribute or id. Among numbers, only some are accepted.
NULL_TEXTS = ["", "-", "--", "\\N", "NULL", "null", "None", "undefined", "N/A", "n/a", "NaN", "nan"]
#: The text of a spreadsheet's formula that has no cached value.
UNCOMPUTED = "#UNCOMPUTED!"

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP)"
_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "on", "b'1'"], 1.0)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "off", "b'0'"], 0.0)


def parse_text(cell: pl.Expr) -> pl.Expr:
    """The cell without surrounding whitespace; null if it is empty, dashes or a database's null."""
    text = cell.cast(pl.String).str.strip_chars()
    return pl.when(~text.str.contains(r"^(?:[-–—]*|:?-+:?|\\N|0000-00-00[ 0:.]*)$")).then(text)


def is_missing_value(cell: pl.Expr) -> pl.Expr:
    """Whether a cell other than a name is blank. A name may be "NULL"."""
    return parse_text(cell).fill_null("NULL") == "NULL"


def parse_name(cell: pl.Expr) -> pl.Expr:
    """The cell as text, in Unicode NFC and without non-breaking spaces or carriage returns."""
    return parse_text(cell).str.normalize("NFC").str.replace_many(["\u00a0", "\r\n"], [" ", "\n"])


def parse_number(text: pl.Expr, mark: Mark) -> pl.Expr:
    """Parse `text` with the decimal mark `mark`; null if it is not a number."""
    separator = "[, '’]" if mark == "." else "[. '’]"
    # Digits are grouped in threes, or in twos and a final three as in India.
    grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    decimals = rf"(?:[{mark}]\d*)?"
    pattern = rf"^[+-]?(?:\d*{decimals}(?:[eE][+-]?\d+)?|(?:{grouped}){decimals})$"

    normalized = text.str.normalize("NFKC").str.replace("−", "-", literal=True)
    unitless = normalized.str.replace(rf"^{_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", "")
    digits = unitless.str.replace_all(separator, "").str.replace(",", ".", literal=True)
    number = pl.when(unitless.str.contains(pattern)).then(digits.cast(pl.Float64, strict=False))
    return (
        pl.when(normalized.str.ends_with("%"))
        .then(number / 100)
        .otherwise(number)
        .fill_null(text.str.to_lowercase().replace_strict(_BOOLEANS, default=None))
    )


def look_up_cells(cell: pl.Expr, keys: pl.Series, values: pl.Series) -> pl.Expr:
    """The value of the key that equals each cell, or null."""
    firsts = keys.arg_unique()
    keys, values = keys[firsts], values[firsts]
    if not isinstance(keys.dtype, pl.Categorical):
        return cell.replace_strict(keys, values, default=None)
    # An array indexed by the codes is ten times as fast as a hash table.
    codes, values = keys.to_physical().drop_nulls(), values.filter(keys.is_not_null())
    by_code = values.clear(int(codes.to_numpy().max(initial=0)) + 1).scatter(codes, values)
    return pl.lit(by_code).gather(cell.cast(keys.dtype).to_physical(), null_on_oob=True)


def flatten_struct(path: str, cell: pl.Expr, dtype: object) -> Iterator[tuple[str, pl.Expr]]:
    """Each leaf of a cell of type `dtype`, with a path such as "user.id"."""
    if isinstance(dtype, pl.Struct):
        for index, field in enumerate(dtype.fields):
            yield from flatten_struct(f"{path}.{field.name}", cell.struct[index], field.dtype)
    else:
        yield path, cell


def is_formula_error(cell: pl.Expr) -> pl.Expr:
    return cell.str.contains(r"^#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|UNCOMPUTED)!)$")


def describe_formula_error(text: str) -> str:
    if text == UNCOMPUTED:
        return "is a formula with no cached value. Recalculate and save the workbook."
    return "is a formula error. Fix the cell."


def is_exposure_bucket(cell: pl.Expr) -> pl.Expr:
    """Whether the cell is a platform's label for the users who saw several arms, or none."""
    label = (
        r"(?i)^(?:[$_(\[<]+(?:multiple|mixed|not set)[_)\]>]*"
        r"|\W*multiple[ _-](?:exposures?|variants?|variations?|groups)\W*)$"
    )
    return cell.str.contains(label).fill_null(False)


def is_total_label(cell: pl.Expr) -> pl.Expr:
    """Whether the whole cell is a label such as "Total", "Summe" or "Total: Account"."""
    label = rf"(?i)^\s*(?:{TOTAL_PATTERN})\s*(?:[:(].*|\s[-–—]\s.*)?$"
    return cell.str.contains(label).fill_null(False)
