"""A reversible escape for text that a spreadsheet would run as a formula.

A spreadsheet that splits a CSV file at semicolons or tabs ignores its quotes, so a formula can also
start after such a delimiter or a line break. Text that already has an apostrophe there gets one
more, which makes the escape reversible.
"""

import re

_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"""(?=['\s"]*[-=+@])"""
_LEADING_CONTROL = r"(?='*[\t\r])"
_UNESCAPED = re.compile(f"{_CELL_START}{_FORMULA}|^{_LEADING_CONTROL}")
_ESCAPE = re.compile(f"{_CELL_START}'{_FORMULA}|^'{_LEADING_CONTROL}")


def starts_with_formula(text: str) -> bool:
    return _UNESCAPED.match(text) is not None


def escape_formulas(text: str) -> str:
    """Insert an apostrophe wherever a formula could start.

    >>> print(escape_formulas("=1+1"), escape_formulas("x;=2+2"))
    '=1+1 x;'=2+2
    """
    return _UNESCAPED.sub("'", text)


def unescape_formulas(text: str) -> str:
    return _ESCAPE.sub("", text)
