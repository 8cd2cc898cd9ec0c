"""Detects rewards that are sent in batches, whose delays say nothing about the visitors."""

from steadyarm.core.compiled import Compiled
from steadyarm.core.schema import stored
from steadyarm.inference.cohorts import MAX_FAST_DELAY

# A burst follows this many decisions without a success, and is judged from this many successes.
_MIN_GAP, _MIN_SUCCESSES = 100, 10
# An upload takes at most this share of the gap's duration, and its mean delay is at least that.
_GAP_SHARE = 0.25


class UploadDetector(Compiled):
    """An *upload* is a short burst that has more successes than there are decisions during it.

    It completes all earlier decisions, and nothing is known of later ones until the next.
    """

    #: Whether the latest burst that could be judged was an upload.
    is_active: bool = stored("is_active", False)
    #: The decisions before this one are complete, and those before the other were before the burst.
    complete_until: int = stored("complete_until", 0, minimum=0)
    previously_complete: int = stored("previously_complete", 0, minimum=0)
    #: The time and the decision count at the latest success, and at the first one of the burst.
    last_time: float = stored("last_time", 0.0)
    last_end: int = stored("last_end", 0, minimum=0)
    start_time: float = stored("start_time", 0.0)
    start_end: int = stored("start_end", 0, minimum=0)
    gap_seconds: float = stored("gap_seconds", 0.0)
    success_count: int = stored("success_count", 0, minimum=0)
    delay_sum: float = stored("delay_sum", 0.0)

    def add_success(self, now: float, end: int, delay: float) -> None:
        """`end` is the number of decisions so far."""
        if end - self.last_end >= _MIN_GAP:
            self.is_active &= self.success_count >= _MIN_SUCCESSES
            self.gap_seconds = now - self.last_time if self.last_end > 0 else delay
            self.start_time, self.start_end = now, end
            self.previously_complete = self.complete_until
            self.success_count, self.delay_sum = 0, 0.0
        self.last_time, self.last_end = now, end
        self.success_count += 1
        self.delay_sum += delay
        if self.success_count >= _MIN_SUCCESSES and self.start_end > 0:
            limit = _GAP_SHARE * self.gap_seconds
            self.is_active = (
                self.success_count > end - self.start_end
                and now - self.start_time < max(limit, MAX_FAST_DELAY)
                and (
                    self.gap_seconds < MAX_FAST_DELAY
                    or self.delay_sum >= limit * self.success_count
                )
            )
            self.complete_until = self.start_end if self.is_active else self.previously_complete
