"""The billing ledger as CSV."""

import csv
import functools
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from steadyarm.auction.live.results import LedgerEntry
from steadyarm.core.errors import InputError
from steadyarm.core.formula_guard import escape_formulas
from steadyarm.storage.atomic import write_atomically

_OTHER_TABLE_SUFFIXES = (".parquet", ".xlsx", ".json", ".jsonl", ".tsv", ".gz")


def format_ledger_lines(entries: Iterable[LedgerEntry]) -> Iterator[str]:
    """Amounts are plain decimals. Excel needs the byte order mark to detect UTF-8."""
    format_name = functools.cache(_format_name)
    yield f"\N{BYTE ORDER MARK}{','.join(LedgerEntry._fields)}\r\n"
    for number, time, kind, advertiser, owner, amount, decision, source in entries:
        yield (
            f"{number},{time},{kind},{format_name(advertiser)},{format_name(owner)},{amount:f},"
            f"{decision or ''},{source or ''}\r\n"
        )


def write_ledger(entries: Iterable[LedgerEntry], path: str | os.PathLike[str]) -> None:
    if (suffix := Path(path).suffix.lower()) in _OTHER_TABLE_SUFFIXES:
        raise InputError(f'The ledger is written as CSV, so path cannot end in "{suffix}".')
    with write_atomically(path) as file, file.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(format_ledger_lines(entries))


def _format_name(name: str) -> str:
    """Names are the only cells that can need quotes. `csv` is slow to scan all the others."""
    csv.writer(line := io.StringIO()).writerow([escape_formulas(name)])
    return line.getvalue().removesuffix("\r\n")
