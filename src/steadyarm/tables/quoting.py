"""The quoting rules of delimited text.

Polars parses only RFC 4180 quoting. A quote inside an unquoted cell, as in `12" pizza`, is literal
text to spreadsheets, so such cells are rewritten first. A quote that spans other rows is an error.
"""

import re
from collections.abc import Iterator
from mmap import mmap

import numpy as np
from numpy.typing import NDArray

from steadyarm.tables.header import is_value

#: The arrays of one block fit in the processor's cache.
BLOCK_BYTES = 300_000

_CELL = rb' *"(?P<quoted>[^"]*+(?:""[^"]*+)*+)" *(?=[%b\r\n]|\Z)|[^%b\r\n]*'


class QuoteError(Exception):
    """An opening quote without a closing one. `row_index` counts records from the start."""

    def __init__(self, row_index: int) -> None:
        super().__init__()
        self.row_index = row_index


def find_replacements(
    data: mmap, start: int, separator: str, column_count: int
) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and RFC 4180 form of each cell from `start` on that is not in that form."""
    delimiter, line_breaks_in_cells = separator.encode(), 0
    pattern = re.compile(_CELL % (delimiter, delimiter))
    for cell in _match_irregular_cells(data, start, delimiter, pattern):
        text, quoted = cell[0], cell["quoted"]
        if quoted is None:
            is_unclosed = text.lstrip().startswith(b'"') and text.count(b'"') % 2 == 1
        else:
            is_unclosed = b"\n" in quoted and _spans_rows(data, cell, delimiter, column_count)
        if is_unclosed:
            offsets = range(start, cell.start(), BLOCK_BYTES)
            blocks = (data[i : min(i + BLOCK_BYTES, cell.start())] for i in offsets)
            raise QuoteError(sum(block.count(b"\n") for block in blocks) - line_breaks_in_cells)
        line_breaks_in_cells += text.count(b"\n")
        regular = b'"%b"' % (text.replace(b'"', b'""') if quoted is None else quoted)
        if regular != text:
            yield cell.start(), cell.end(), regular


def _match_irregular_cells(
    data: mmap, position: int, delimiter: bytes, pattern: re.Pattern[bytes]
) -> Iterator[re.Match[bytes]]:
    """Each cell that has a quote, in the blocks that `_is_regular` does not accept."""
    while (quote := data.find(b'"', position)) >= 0:
        position = max(position, data.rfind(b"\n", position, quote))
        end = data.find(b"\n", quote + BLOCK_BYTES) + 1 or len(data)
        if not _is_regular(data[position:end], delimiter):
            while (quote := data.find(b'"', position, end)) >= 0:
                edge = max(data.rfind(mark, position, quote) for mark in (delimiter, b"\r", b"\n"))
                cell = pattern.match(data, max(position, edge + 1))
                assert cell is not None
                yield cell
                position = cell.end()
        position = max(position, end)


def _is_regular(block: bytes, delimiter: bytes) -> bool:
    """Whether every quote belongs to an RFC 4180 cell on one line.

    This tests 64 bytes per operation, because a regular expression takes longer than the parse.
    """
    text = np.frombuffer(block, np.uint8)
    quotes, newlines, edges = (_find_byte(text, byte) for byte in b'"\n' + delimiter)
    edges |= quotes | newlines | (_find_byte(text, ord("\r")) if b"\r" in block else 0)
    # A prefix XOR sets the bits from each opening quote up to, but excluding, its closing quote.
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
    # An opening quote follows an edge, and a closing quote precedes one.
    opening, closing = quotes & inside, quotes & ~inside
    neighbours = opening >> 1 | closing << 1
    neighbours[:-1] |= opening[1:] << 63
    neighbours[1:] |= closing[:-1] >> 63
    return not (neighbours & ~edges | inside & newlines).any() and not inside[-1] >> 63


def _find_byte(text: NDArray[np.uint8], byte: int) -> NDArray[np.uint64]:
    """A bit for each byte of `text`, set where it equals `byte`, in whole 64-bit words."""
    bits = np.packbits(text == byte, bitorder="little")
    return np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)]).view("<u8")


def _spans_rows(data: mmap, cell: re.Match[bytes], delimiter: bytes, column_count: int) -> bool:
    """Whether the first lines of a quoted cell are both full rows, with a number in one column."""
    lines: list[list[str]] = []
    start = data.rfind(b"\n", 0, cell.start()) + 1
    while len(lines) < 2 and start < cell.end():
        end = data.find(b"\n", start) + 1 or len(data)
        if line := data[start:end].strip(b"\r\n"):
            lines.append(line.decode(errors="replace").split(delimiter.decode()))
        start = end
    if [len(cells) for cells in lines] != [column_count] * 2:
        return False
    return any(is_value(first) and is_value(second) for first, second in zip(*lines, strict=True))
