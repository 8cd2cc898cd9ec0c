"""Which of a log's rewards may still be outstanding."""

from typing import NamedTuple

import numpy as np
import polars as pl

from steadyarm.analysis.visits import Visits
from steadyarm.core.compiled import Floats

# A row is complete once this share of the slowest arm's rewards would have arrived.
_COMPLETE_SHARE = 0.98
# An arm is prompt if its median delay is below this part of the horizon.
_PROMPT_DELAY = 0.02
# Any other arm is taken to have this many more late rewards, besides one standard error.
_PRIOR_LATE_REWARDS = 2.0
# An arm without any reward may be slow, as with a free trial, until the log spans these seconds.
_MAX_FIRST_DELAY = 31 * 86_400.0
_MAX_GROWTH = 1e6


class Completeness(NamedTuple):
    """The first `row_count` rows are old enough for their rewards to have arrived.

    `growth_limits` has each arm's factor by which delays longer than the log may still raise its
    mean, relative to the other arms.
    """

    row_count: int
    growth_limits: Floats


def estimate_completeness(visits: Visits) -> Completeness:
    count, limits = _count_resolved_rows(visits), np.ones(len(visits.arm_names))
    if visits.times is None or visits.reward_times is None:
        return Completeness(count, limits)
    end = max(visits.times[-1], np.nanmax(visits.reward_times))
    rows = np.flatnonzero((visits.rewards > 0) & np.isfinite(visits.reward_times))
    # The end of the log truncates no delay up to `horizon` in the earlier half of the rows.
    horizon, delay = end - visits.times[len(visits) // 2], pl.col("delay")
    earlier = delay.filter(pl.col("row") <= len(visits) // 2)
    delays = visits.reward_times[rows] - visits.times[rows]
    arms, quantiles, early, late, is_slow = (
        pl.DataFrame({"row": rows, "arm": visits.arms[rows], "delay": delays})
        .group_by("arm")
        .agg(
            quantile=earlier.quantile(_COMPLETE_SHARE, "linear").fill_null(0),
            early=(earlier <= horizon / 2).sum(),
            late=earlier.is_between(horizon / 2, horizon, "right").sum(),
            is_slow=delay.median() > _PROMPT_DELAY * horizon,
        )
    )
    cutoff = end - quantiles.to_numpy().max(initial=0)
    count = min(count, max(int(np.searchsorted(visits.times, cutoff, side="right")), 1))
    if len(arms):
        limits[:] = _MAX_GROWTH if end - visits.times[0] < _MAX_FIRST_DELAY else 1.0
        max_late = late + late.sqrt() + _PRIOR_LATE_REWARDS * is_slow.cast(float)
        shared = _extrapolate_growth(early, late).min()
        limits[arms.to_numpy()] = np.maximum(_extrapolate_growth(early, max_late) / shared, 1)
    return Completeness(count, limits)


def _extrapolate_growth(early: pl.Series, late: pl.Series) -> Floats:
    """Each doubling of the delay is taken to add `late` / `early` times what the last one did."""
    ratios = late.to_numpy() / np.maximum(early.to_numpy(), 1)
    return np.asarray(1 / np.maximum(1 - ratios, 1 / _MAX_GROWTH))


def _count_resolved_rows(visits: Visits) -> int:
    """Clicks arrive before zeros are known, so those among pending rows are a biased sample."""
    if not visits.is_ordered or not visits.is_binary:
        return len(visits)
    count = len(visits) - int((visits.is_observed & (visits.rewards == 0))[::-1].argmax())
    return len(visits) if visits.is_observed[count:].all() else count
