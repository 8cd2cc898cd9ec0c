"""Detection of the header row below titles, comments and export metadata."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from steadyarm.tables.roles import Role, normalize_column_name

MAX_HEADER_ROWS = 200

type Cells = Sequence[str | None]

_VALUE = re.compile(r"(?i)[^\w#]*\d[\d\W_etz]*|true|false")
_POSITION = re.compile(r"(?:column)?(\d+)")


class Header(NamedTuple):
    """The index of a table's first row, and whether that row holds names instead of data."""

    start: int
    has_names: bool


@lru_cache(maxsize=4096)
def is_value(cell: str | None) -> bool:
    """Whether a cell looks like a number, a time or a boolean."""
    return _VALUE.fullmatch((cell or "").strip('" \r\n')) is not None


def parse_position(name: str) -> int | None:
    """The position, from 1, in a column reference such as "2" or "column 2"."""
    match = _POSITION.fullmatch(normalize_column_name(name))
    return int(match[1]) if match else None


def score_header(cells: Cells, roles: Sequence[Role]) -> int:
    """A row's score as the header: above 0 if it names columns of `roles`, below 0 for data."""
    names = [cell for cell in cells if cell and not is_value(cell)]
    normalized = {normalize_column_name(cell) for cell in cells if cell}
    given = [role.given for role in roles if role.given]
    # "2" is a position, even if a cell of some row equals it.
    given = [name for name in given if not 0 < (parse_position(name) or 0) <= len(cells)]
    given_count = sum(normalize_column_name(name) in normalized for name in given)
    score = 2 * given_count + sum(bool(role.matches(names)) for role in roles)
    # "Campaign, 17" is metadata and "variant, 1" is data, but a column may be named 2026.
    if any(map(is_value, cells)):
        return score - 1 if score > 1 else -1
    return score


def find_header(rows: Sequence[Cells], roles: Sequence[Role]) -> Header:
    """The best-scoring row. Ties go to the most filled cells, then to the first row."""
    widths = [sum(bool(cell and cell.strip()) for cell in cells) for cells in rows]
    is_comment = [bool(cells and re.match(r"(?:#|//)\s*\S", cells[0] or "")) for cells in rows]
    # A row with one cell is a title, unless the table has one column.
    min_width = 1 + any(width > 1 and not is_comment[i] for i, width in enumerate(widths))
    candidates = [index for index, width in enumerate(widths) if width >= min_width] or [0]
    # A text that recurs in other rows of the same width is data, even if it is "click".
    distinct = {(widths[index], tuple(rows[index])) for index in candidates}
    uses = Counter((width, cell) for width, cells in distinct for cell in set(cells))
    scores, max_width = {}, 0
    for index in candidates:
        cells = [c if uses[widths[index], c] == 1 or is_value(c) else None for c in rows[index]]
        # A header with numbers, or without known names, is wider than every title above it.
        is_narrow = widths[index] <= max_width
        score = -1 if is_narrow and any(map(is_value, cells)) else score_header(cells, roles)
        has_repeats = sum(map(bool, cells)) < sum(map(bool, rows[index]))
        scores[index] = -1 if score == 0 and (is_narrow or has_repeats) else score
        max_width = max(max_width, 0 if is_comment[index] else widths[index])
    first_data = next((i for i in candidates if scores[i] < 0 and not is_comment[i]), None)

    def rank(index: int) -> tuple[bool, int, bool, int]:
        is_regular = not is_comment[index]
        return is_regular and scores[index] > 0, scores[index], is_regular, widths[index]

    best = max(candidates, key=rank)
    if first_data is not None and (scores[best] < 0 or (scores[best] == 0 and is_comment[best])):
        return Header(first_data, has_names=False)
    return Header(best, has_names=True)


def make_column_names(header: Cells) -> list[str]:
    """Unique column names: duplicates are numbered, and blanks are named by position."""
    names = [
        " ".join((cell or "").split()) or f"column {index}"
        for index, cell in enumerate(header, start=1)
    ]
    name_counts = Counter(names)
    return [
        name if name_counts[name] == 1 else f"{name} #{names[: index + 1].count(name)}"
        for index, name in enumerate(names)
    ]
