"""A ring buffer of numbered entries, with an array for each column."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.compiled import Compiled
from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays, pop_array

# Entry numbers stay far from overflow, and fit in a signed id.
_MAX_START = 2**59


class Ring(Compiled):
    """Holds the entries numbered from `start` up to `end`. A subclass annotates the columns."""

    has_external_arrays = True
    #: The saved key and the dtype of each column, by attribute name.
    columns: ClassVar[dict[str, tuple[str, str]]]
    #: The columns that hold a row of numbers for each entry.
    tables: ClassVar[Collection[str]] = ()

    capacity: int
    start: int = 0
    end: int = 0

    def __init__(self, capacity: int, omitted: Collection[str] = ()) -> None:
        """The `omitted` columns are empty, and are not saved."""
        self.capacity, self._omitted = capacity, set(omitted)
        for name, (_, dtype) in self.columns.items():
            length = 0 if name in omitted else capacity
            setattr(self, name, np.zeros((length, 0) if name in self.tables else length, dtype))

    def get_slot(self, number: int) -> int:
        return number % self.capacity

    def is_full(self) -> bool:
        return self.end - self.start == self.capacity

    def resize(self, capacity: int) -> None:
        """This runs as plain Python, as do the methods below."""
        for name in self.columns.keys() - self._omitted:
            self._fill(name, self._get_parts(name), capacity)
        self.capacity = capacity

    def add_column(self, name: str) -> None:
        """Allocate an omitted column, with zeros."""
        self._omitted.discard(name)
        self._fill(name, [], self.capacity)

    def widen_table(self, name: str, width: int) -> None:
        """Append zeros to each row of a table."""
        table = getattr(self, name)
        setattr(self, name, np.pad(table, ((0, 0), (0, width - table.shape[1]))))

    def export_entries(self, prefix: str) -> Arrays:
        """The columns in the order of the entries, without unused slots."""
        return {prefix + "start": np.array(self.start, np.int64)} | {
            prefix + key: np.concatenate(self._get_parts(name))
            for name, (key, _) in self.columns.items()
            if name not in self._omitted
        }

    def import_entries(
        self, arrays: Arrays, prefix: str, max_count: int, limits: Mapping[str, tuple[float, float]]
    ) -> None:
        """Pop and validate the result of `export_entries`, and grow to hold it if necessary.

        Args:
            limits: the minimum and maximum of some columns, by attribute name.
        """
        self.start = int(pop_array(arrays, prefix + "start", np.int64, (), (0, _MAX_START)))
        count = None
        for name, (key, dtype) in self.columns.items():
            if name not in self._omitted:
                shape = (count, *getattr(self, name).shape[1:])
                column = pop_array(arrays, prefix + key, dtype, shape, limits.get(name))
                self.end = self.start + (count := len(column))
                if count > max_count:
                    raise InputError(f'"{prefix}{key}" has {count} entries, above {max_count}.')
                self.capacity = max(self.capacity, count)
                self._fill(name, [column], self.capacity)

    def _get_parts(self, name: str) -> list[NDArray[Any]]:
        """A column's entries up to the end of its array, and those that have wrapped around."""
        column, first = getattr(self, name), self.get_slot(self.start)
        last = first + self.end - self.start
        return [column[first:last], column[: max(last - self.capacity, 0)]]

    def _fill(self, name: str, parts: list[NDArray[Any]], capacity: int) -> None:
        shape = (capacity, *getattr(self, name).shape[1:])
        column, slot = np.zeros(shape, self.columns[name][1]), self.start % capacity
        for part in parts:
            head, tail = part[: capacity - slot], part[capacity - slot :]
            column[slot : slot + len(head)], column[: len(tail)] = head, tail
            slot = (slot + len(part)) % capacity
        setattr(self, name, column)
