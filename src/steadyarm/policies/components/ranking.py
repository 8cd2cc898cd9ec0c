"""Find the highest of many scores, in passes that can take several entries at once."""

import math

from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.lanes import any_lane, higher, where
from steadyarm.core.random import Stream
from steadyarm.policies.offer import Offer

_BLOCK = 64


def find_max(scores: Floats) -> float:
    top = -math.inf
    for arm in range(len(scores)):
        top = higher(top, scores[arm])
    return top


@noinline
def mask_unavailable(scores: Floats, offer: Offer) -> None:
    """Give unavailable arms a lower score than any available one."""
    index = 0
    for arm in range(len(scores)):
        offered = index < offer.count and offer.arms[index] == arm
        scores[arm] = max(scores[arm], -1e308) if offered else -math.inf
        index += offered


def sample_tied_arm(scores: Floats, top: float, mask: bool, random: Stream) -> int:
    """One of the arms with this score, uniformly. Lanes outside `mask` draw no number."""
    if random.lane_count > 1 and len(scores) > 2:
        return _sample_by_running_count(scores, top, mask, random)
    arm, ties = 0, 0
    for other in range(len(scores)):
        arm, ties = arm + where(scores[other] == top, other, 0), ties + (scores[other] == top)
    tied = mask & (ties > 1)
    if not any_lane(tied):
        return arm
    to_skip, first, last = int(random.uniform_if(tied) * ties), 0, len(scores) - 1
    if random.lane_count == 1:
        while first + _BLOCK < last:
            within = _count_ties(scores[first:], top)
            if within > to_skip:
                break
            first, to_skip = first + _BLOCK, to_skip - within
        last = min(first + _BLOCK, last)
    arm = first
    for other in range(first, last):
        to_skip -= scores[other] == top
        arm += to_skip >= 0
    return int(arm)


def _sample_by_running_count(scores: Floats, top: float, mask: bool, random: Stream) -> int:
    """As `sample_tied_arm`, for lanes, where ties are frequent. It overwrites `scores`."""
    # Counts are floats, because a masked addition of floats is one instruction.
    tie_count = 0.0
    for other in range(len(scores)):
        tie_count = scores[other] = where(scores[other] == top, tie_count + 1.0, tie_count)
    is_tied, rank = mask & (tie_count > 1.0), 0.0
    if any_lane(is_tied):
        rank = random.uniform_if(is_tied) * tie_count
    arm = 0.0
    for other in range(len(scores) - 1):
        arm = where(scores[other] <= rank, arm + 1.0, arm)
    return int(arm)


def _count_ties(scores: Floats, top: float) -> int:
    """The number of entries in the first block that have this score."""
    ties = 0
    for arm in range(min(len(scores), _BLOCK)):
        ties += scores[arm] == top
    return ties
