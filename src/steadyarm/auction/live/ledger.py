"""Billing: an append-only list of charges and credits, exact totals, and spending caps."""

import decimal
import math
import sys
from array import array
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.terms import convert_to_decimal
from steadyarm.core.compiled import Compiled, Floats, IntTable
from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays, pop_array

#: The kinds of entries. Their indices are saved.
KINDS = (
    "charge",
    "charge-capped",
    "credit-suspicious",
    "credit-revoked",
    "waived-suspicious",
    "waived-revoked",
    "opening-balance",
)
CHARGE, CAPPED_CHARGE, SUSPICIOUS_CREDIT, REVOKED_CREDIT = range(4)
SUSPICIOUS_WAIVER, REVOKED_WAIVER, OPENING_BALANCE = range(4, 7)

#: Enough digits for any sum of floats, and independent of the caller's decimal context.
_EXACT = decimal.Context(prec=1000)
_PREFIX = "state/ledger/"
_LARGEST = sys.float_info.max
#: Each column's type code and range.
_COLUMNS: dict[str, tuple[str, tuple[float, float]]] = {
    "times": ("d", (-_LARGEST, _LARGEST)),
    "kinds": ("B", (0, len(KINDS) - 1)),
    "advertisers": ("q", (0, math.inf)),
    "amounts": ("d", (-_LARGEST, _LARGEST)),
    "decisions": ("q", (0, math.inf)),
    "decision_times": ("d", (-_LARGEST, _LARGEST)),
    "keys": ("q", (0, math.inf)),
}


class Balances(Compiled):
    """The ledger's amounts as floats, which the engine reads in place."""

    has_external_arrays = True

    #: Each advertiser's total.
    charges: Floats
    #: For each *holder*, which is an advertiser's or an owner's name, what its cap still allows.
    budgets: Floats
    #: A row for each advertiser: the indices of its own name and its owner's among the holders.
    holders: IntTable

    def __init__(self) -> None:
        self.charges, self.budgets = np.zeros((2, 0))
        self.holders = np.zeros((0, 2), np.int64)

    def get_budget(self, advertiser: int) -> float:
        own, shared = self.holders[advertiser, 0], self.holders[advertiser, 1]
        return float(min(self.budgets[own], self.budgets[shared]))


class BillingLedger:
    """An amount is a float that stands for its shortest decimal, and totals are decimal sums."""

    def __init__(self) -> None:
        self.start = 0
        self._columns: dict[str, array[Any]] = {x: array(_COLUMNS[x][0]) for x in _COLUMNS}
        #: The numbers of each source's charges that have not been credited.
        self._open_charges: dict[int, list[int]] = {}
        self.totals: list[Decimal] = []
        self.click_counts: list[int] = []
        self.caps: dict[str, Decimal] = {}
        self.balances = Balances()
        self.holder_indices: dict[str, int] = {}
        self._holder_totals: dict[str, Decimal] = {}
        self._holder_names: list[set[str]] = []

    @property
    def end(self) -> int:
        return self.start + len(self._columns["times"])

    def open_accounts(self, names: Sequence[str], owners: Sequence[str]) -> None:
        """This replaces the arrays of `balances`."""
        indices, balances, rows = self.holder_indices, self.balances, []
        for pair in zip(names, owners, strict=True):
            self.totals.append(Decimal(0))
            self.click_counts.append(0)
            self._holder_names.append(set(pair))
            rows.append([indices.setdefault(holder, len(indices)) for holder in pair])
            for holder in pair:
                self._holder_totals.setdefault(holder, Decimal(0))
        new_budgets = np.full(len(indices) - len(balances.budgets), np.inf)
        balances.budgets = np.append(balances.budgets, new_budgets)
        balances.charges = np.append(balances.charges, np.zeros(len(rows)))
        balances.holders = np.vstack([balances.holders, rows])

    def set_cap(self, holder: str, cap: Decimal | None) -> None:
        if cap is None:
            self.caps.pop(holder, None)
            self.balances.budgets[self.holder_indices[holder]] = math.inf
        elif cap < (total := self._holder_totals[holder]):
            raise InputError(
                f'The spending cap of "{holder}" must be at least the {total} already charged, got '
                f"{cap}. To stop an advertiser, pause it."
            )
        else:
            self.caps[holder] = cap
            self._update_budget(holder)

    def charge_click(self, now: float, advertiser: int, price: float, *origin: Any) -> float:
        """Return the amount charged. `origin` is the decision's number, its time and its key."""
        amount = min(price, self.balances.get_budget(advertiser)) if self.caps else price
        self.append(now, CHARGE if amount == price else CAPPED_CHARGE, advertiser, amount, *origin)
        return amount

    def credit_source(self, now: float, key: int, kind: int) -> int:
        """Reverse the source's open charges, and return their number."""
        numbers = self._open_charges.get(key, ())
        for number in numbers:
            _, _, advertiser, amount, *origin = self._get_row(number)
            self.append(now, kind, advertiser, 0.0 - amount, *origin)
        return len(numbers)

    def append(self, *row: Any) -> None:
        """`row` has a value for each of `_COLUMNS`."""
        _, kind, advertiser, amount, _, _, key = row
        self._index_entry(self.end, kind, key)
        for column, value in zip(self._columns.values(), row, strict=True):
            column.append(value)
        self.click_counts[advertiser] += (1, 1, -1, -1, 0, 0, 0)[kind]
        self._add_amount(advertiser, convert_to_decimal(amount))

    def get_rows(self, start: int, limit: int) -> Iterator[tuple[Any, ...]]:
        """Each entry's number and columns, from a copy."""
        start = max(start, self.start)
        stop = min(start + limit, self.end)
        columns = (x[start - self.start : stop - self.start] for x in self._columns.values())
        return zip(range(start, stop), *columns, strict=True)

    def discard_entries(self, stop: int) -> None:
        """Drop the entries before number `stop`. Their charges can then no longer be credited."""
        if stop > self.end:
            raise InputError(f"stop must be at most the ledger's end, {self.end:,}, got {stop:,}.")
        for column in self._columns.values():
            del column[: max(stop - self.start, 0)]
        self.start = max(stop, self.start)
        self._rebuild_index()

    def export_arrays(self) -> Arrays:
        return {_PREFIX + name: np.array(column) for name, column in self._columns.items()} | {
            _PREFIX + "start": np.array(self.start, np.int64),
            "state/accounts/clicks": np.array(self.click_counts, np.int64),
            "state/accounts/charges": np.array(list(map(str, self.totals))),
        }

    def import_arrays(self, arrays: Arrays) -> None:
        """Pop and validate the result of `export_arrays`, after the accounts have been opened."""
        self.start = int(pop_array(arrays, _PREFIX + "start", np.int64, ()))
        length, shape = None, (len(self.totals),)
        for name, (code, limits) in _COLUMNS.items():
            limits = (0, len(self.totals) - 1) if name == "advertisers" else limits
            column = pop_array(arrays, _PREFIX + name, code, (length,), limits)
            self._columns[name], length = array(code, column.tobytes()), len(column)
        self.click_counts = pop_array(arrays, "state/accounts/clicks", np.int64, shape).tolist()
        key = "state/accounts/charges"
        totals = pop_array(arrays, key, arrays[key].dtype, shape, None).tolist()
        for advertiser, total in enumerate(map(Decimal, totals)):
            if not 0 <= float(total) <= MAX_BID**2:
                raise InputError(f'The saved value "{key}" is out of range: {total}.')
            self._add_amount(advertiser, total)
        self._rebuild_index()

    def _get_row(self, number: int) -> list[Any]:
        return [column[number - self.start] for column in self._columns.values()]

    def _add_amount(self, advertiser: int, amount: Decimal) -> None:
        self.totals[advertiser] = total = _EXACT.add(self.totals[advertiser], amount)
        self.balances.charges[advertiser] = float(total)
        for holder in self._holder_names[advertiser]:
            self._holder_totals[holder] = _EXACT.add(self._holder_totals[holder], amount)
            if holder in self.caps:
                self._update_budget(holder)

    def _update_budget(self, holder: str) -> None:
        """Round down, so that charging the whole budget cannot exceed the cap."""
        exact = _EXACT.subtract(self.caps[holder], self._holder_totals[holder])
        amount = float(exact)
        amount = math.nextafter(amount, 0.0) if convert_to_decimal(amount) > exact else amount
        self.balances.budgets[self.holder_indices[holder]] = amount

    def _index_entry(self, number: int, kind: int, key: int) -> None:
        if key and kind <= CAPPED_CHARGE:
            self._open_charges.setdefault(key, []).append(number)
        elif kind in (SUSPICIOUS_CREDIT, REVOKED_CREDIT):
            self._open_charges.pop(key, None)

    def _rebuild_index(self) -> None:
        self._open_charges.clear()
        entries = zip(self._columns["kinds"], self._columns["keys"], strict=True)
        for number, (kind, key) in enumerate(entries, self.start):
            self._index_entry(number, kind, key)
