"""Decision ids: consecutive integers for an agent, and signed strings for a stored experiment."""

import numbers
import secrets
from collections.abc import Iterable

from steadyarm.core.checks import check_count
from steadyarm.core.signed_ids import sign_id, verify_signed_id
from steadyarm.live.assignments import UNTRACKED
from steadyarm.live.state import ExperimentState

# JavaScript represents integers exactly up to 2**53.
_OFFSET_BITS = 52
_MAX_EVICTED_RANGES = 1000

#: (start, end, offset): the decisions from `start` up to `end` have the ids `offset` + number.
type IdRange = tuple[int, ...]


class SequentialIds:
    """Decisions from number `start` on get a new random offset. Earlier ones keep their ids.

    A crash loses the decisions since the last save, and their numbers are reused. Their rewards may
    still arrive, and the new offset keeps those from matching the new decisions.
    """

    #: The id of a choice that is not a decision. It is above every offset, and below 2**53.
    untracked = 9 * 10**15

    def __init__(self, start: int = 0, earlier: Iterable[Iterable[int]] = ()) -> None:
        self.start, self.offset = start, secrets.randbits(_OFFSET_BITS)
        self._earlier: list[IdRange] = []
        for first, end, offset in earlier:
            end = check_count("The end of an id range", end, at_most=start)
            first = check_count("The start of an id range", first, at_most=end)
            self._earlier.append((first, end, check_count("The id offset", offset)))

    def restart(self, count: int) -> None:
        """Give the decisions from number `count` on a new offset."""
        self._earlier = self._list_ranges(count)
        self.start, self.offset = count, secrets.randbits(_OFFSET_BITS)

    def create_id(self, number: int, time: float) -> int:
        if number >= self.start:
            return self.offset + number
        ids = (offset + number for start, end, offset in self._earlier if start <= number < end)
        return next(ids, self.untracked)

    def find_number(self, decision_id: object, state: ExperimentState) -> int | None:
        """An id may be a decimal string, after passing through a form or a URL."""
        if isinstance(decision_id, (int, numbers.Integral)) or (
            isinstance(decision_id, str) and decision_id.isdecimal() and len(decision_id) < 20
        ):
            if int(decision_id) == self.untracked:
                return UNTRACKED
            if self.start <= (number := int(decision_id) - self.offset) < state.count:
                return number
            for start, end, offset in reversed(self._earlier):
                if start <= (number := int(decision_id) - offset) < end:
                    return number
        return None

    def export_ranges(self, oldest_kept: int, count: int) -> list[IdRange]:
        """The ranges of evicted decisions only distinguish a late reward from an unknown id."""
        used = [each for each in self._list_ranges(count) if each[0] < each[1]]
        evicted_count = sum(end <= oldest_kept for _, end, _ in used)
        return used[max(evicted_count - _MAX_EVICTED_RANGES, 0) :]

    def _list_ranges(self, count: int) -> list[IdRange]:
        return [*self._earlier, (self.start, count, self.offset)]


class SignedIds:
    """Ids that cannot be guessed."""

    untracked = "untracked"

    def __init__(self, key: bytes) -> None:
        self._key = key

    def create_id(self, number: int, time: float) -> str:
        return self.untracked if number == UNTRACKED else sign_id(number, time, self._key)

    def find_number(self, decision_id: object, state: ExperimentState) -> int | None:
        if isinstance(decision_id, str) and decision_id == self.untracked:
            return UNTRACKED
        return verify_signed_id(decision_id, self._key, state.count, state.get_time)
