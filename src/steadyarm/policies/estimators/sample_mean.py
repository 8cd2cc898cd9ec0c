import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import Lanewise, Vectorizable
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.estimators.base import Estimator


class SampleMean(Estimator, Vectorizable):
    """The average of an arm's rewards. Corrupted ones bias it until the arm is sampled again."""

    totals: Lanewise[Floats] = stored("reward_sums")
    counts: Lanewise[Floats] = stored("reward_counts", minimum=0)

    def start(self, game: Game) -> None:
        self.totals, self.counts = np.zeros(game.arms), np.zeros(game.arms)

    def update(self, arm: int, reward: float, receipt: Receipt) -> bool:
        self.add_rewards(arm, 1, reward)
        return False

    def add_rewards(self, arm: int, count: int, total: float) -> tuple[float, float]:
        """Add `count` rewards that sum to `total`, and return the arm's new total and count."""
        sums = self.totals[arm] + total, self.counts[arm] + count
        self.totals[arm], self.counts[arm] = sums
        return sums

    def assign(self, arm: int, total: float, count: float) -> bool:
        """Replace an arm's sums, and return whether they have changed."""
        is_changed = self.totals[arm] != total or self.counts[arm] != count
        self.totals[arm], self.counts[arm] = total, count
        return bool(is_changed)

    def total(self, arm: int) -> float:
        return float(self.totals[arm])

    def count(self, arm: int) -> float:
        return float(self.counts[arm])
