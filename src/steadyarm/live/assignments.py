"""The one decision of each sticky source."""

import sys
from typing import NamedTuple

import numpy as np

from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays, pop_array
from steadyarm.live.source_table import SourceTable

#: The number of a choice that is not a decision, and from which nothing is learned.
UNTRACKED = -1

# A visit extends the window by this share more, so that frequent visits are not all logged.
_WINDOW_MARGIN = 0.05
_ROW = np.dtype(
    [("number", "i8"), ("arm", "i4"), ("probability", "f8"), ("time", "f8"), ("deadline", "f8")]
)
_EMPTY_ROW = np.array((UNTRACKED, 0, 0.0, 0.0, 0.0), _ROW)


#: What a request is served: a decision's number, an arm, its probability or 0, and the time.
type Choice = tuple[int, int, float, float]


class Assignment(NamedTuple):
    """A `Choice`, the deadline for its rewards, and its index in the source table."""

    number: int
    arm: int
    probability: float
    time: float
    deadline: float
    source: int


class AssignmentTable:
    """A row for each index of the source table, so an evicted source loses its assignment."""

    def __init__(self, window: float) -> None:
        self._window, self._rows = window, np.zeros(0, _ROW)
        self.is_used = False
        #: The decisions whose source has been served a fixed arm since, instead of its own.
        self.superseded: set[int] = set()

    def get(self, source: int, table: SourceTable) -> Assignment | None:
        """A row from before the source's first decision belongs to an evicted source."""
        if not 0 <= source < len(self._rows):
            return None
        if (row := self._rows.item(source))[0] < table.first_decisions.item(source):
            return None
        return tuple.__new__(Assignment, (*row, source))

    def add(self, source: int, choice: Choice) -> None:
        if source >= len(self._rows):
            padding = np.full(2 * source + 1 - len(self._rows), _EMPTY_ROW)
            self._rows = np.append(self._rows, padding)
        self._rows[source], self.is_used = (*choice, choice[3] + self._window), True

    def extend_window(self, assignment: Assignment, now: float) -> bool:
        """Accept rewards for a whole window from `now`, and return whether that is a change."""
        if is_changed := assignment.deadline <= now + self._window:
            self._rows["deadline"][assignment.source] = now + (1 + _WINDOW_MARGIN) * self._window
        if assignment.number in self.superseded:
            self.superseded.remove(assignment.number)
            return True
        return is_changed

    def is_repeated(self, assignment: Assignment) -> bool:
        return assignment.deadline > assignment.time + self._window

    def export_arrays(self, prefix: str, source_count: int) -> Arrays:
        rows, superseded = self._rows[:source_count], np.fromiter(self.superseded, np.int64)
        columns = {prefix + name: rows[name].copy() for name in _ROW.names or ()}
        return columns | {prefix + "superseded": np.sort(superseded)}

    def import_arrays(self, arrays: Arrays, prefix: str, decision_end: int, arm_count: int) -> None:
        """Pop and validate the result of `export_arrays`."""
        finite = -sys.float_info.max, sys.float_info.max
        limits = (UNTRACKED, decision_end - 1), (0, arm_count - 1), (0, 1), finite, finite
        columns = [
            pop_array(arrays, prefix + name, _ROW[name], (None,), limit)
            for name, limit in zip(_ROW.names or (), limits, strict=True)
        ]
        if len(set(map(len, columns))) > 1:
            raise InputError(f'The arrays below "{prefix}" must have the same length.')
        self._rows = np.asarray(np.rec.fromarrays(columns, _ROW)).view(_ROW)
        self.is_used = len(self._rows) > 0
        self.superseded = set(pop_array(arrays, prefix + "superseded", np.int64, (None,)).tolist())
