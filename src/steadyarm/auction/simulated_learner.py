"""The learner of a simulation, in which most visits have no source and clicks have no delay."""

from steadyarm.auction.learner import SCAN_CREDIT, Learner
from steadyarm.core.compiled import noinline
from steadyarm.live.source_defence import NONE_STALE


class SimulatedLearner(Learner):
    """An impression without a source is never reweighted, so the caller passes it to the mechanism
    and to `defence.add_visit` directly. Its entry is a placeholder, which keeps the timing of
    evictions, reviews and scans equal to that of a live auction.
    """

    def mature_all_entries(self) -> None:
        self._mature_until(self.history.end)

    def get_max_placeholder_count(self) -> int:
        """How many placeholders can be added at once, without postponing a review or a scan."""
        defence, count = self.defence, self.history.capacity
        if defence.table.count > 0:
            count = min(count, defence.next_review - defence.update_count)
        if defence.stale_from != NONE_STALE:
            count = min(count, self._get_missing_scan_credit() // SCAN_CREDIT)
        return max(count, 1)

    @noinline
    def add_placeholders(self, count: int) -> bool:
        """Return whether the sources were reviewed. All entries must be mature."""
        history = self.history
        for _ in range(history.end - history.start + count - history.capacity):
            self.evict_oldest()
        first = history.get_slot(history.end)
        stop = min(first + count, history.capacity)
        self._clear_slots(first, stop)
        self._clear_slots(0, first + count - stop)
        history.end = self.mature_until = history.end + count
        self.defence.update_count += count if self.defence.table.count > 0 else 0
        return self._maintain_levels()

    def _clear_slots(self, start: int, stop: int) -> None:
        sources, explored = self.history.sources[start:stop], self.history.explored[start:stop]
        for index in range(len(sources)):
            sources[index], explored[index] = -1, False
