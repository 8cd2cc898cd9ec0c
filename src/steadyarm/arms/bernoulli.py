from collections.abc import Sequence

from numpy.typing import ArrayLike

from steadyarm.arms.base import Arms
from steadyarm.core.random import Stream


class Bernoulli(Arms):
    """Clicks or conversions: an arm pays 1 with probability equal to its mean, and otherwise 0.

    >>> Bernoulli([0.031, 0.025], names=["control", "new"]).ranking
    [0, 1]
    """

    def __init__(
        self,
        means: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        trials: ArrayLike | None = None,
    ) -> None:
        super().__init__(means, low=0.0, high=1.0, names=names, trials=trials)

    @property
    def is_binary(self) -> bool:
        return True

    def draw(self, arm: int, random: Stream) -> float:
        return 1.0 if random.uniform() < self.means[arm] else 0.0
