"""One uniform draw that decides a rare event for many rounds, whatever its probability in each."""

from steadyarm.core.lanes import Lanewise, Vectorizable, where
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored

# Greater than any draw, so that `excludes_event` needs no second test.
_CONSUMED = 2.0


class RareEventSampler(Vectorizable):
    """The event occurs if the draw is within that round's probability of 1.

    Otherwise the draw is rescaled to be uniform again, and is reused in the next round.
    """

    draw: Lanewise[float] = stored("draw", _CONSUMED, minimum=0, maximum=_CONSUMED)

    def sample(self, probability: float, random: Stream) -> float:
        """A uniform number for one round. The event occurs if it is below `probability`."""
        is_consumed = self.draw == _CONSUMED
        if self.lane_count > 1 or is_consumed:
            self.draw = where(is_consumed, 1.0 - random.uniform_if(is_consumed), self.draw)
        point = 1.0 - self.draw
        self.draw = where(point < probability, _CONSUMED, self.draw * _compute_scale(probability))
        return point

    def excludes_event(self, probability: float) -> bool:
        """Whether the next round is certain to pass without the event."""
        return 1.0 - self.draw >= where(probability > 0.0, probability, -_CONSUMED)

    def skip_round(self, probability: float) -> None:
        """As `sample`, for a round in which `excludes_event` is true."""
        self.draw *= _compute_scale(probability)

    def discard_draw(self) -> None:
        """Draw again in the next round. This changes no probability."""
        self.draw = _CONSUMED


def _compute_scale(probability: float) -> float:
    return 1.0 / max(1.0 - probability, 1e-300)
