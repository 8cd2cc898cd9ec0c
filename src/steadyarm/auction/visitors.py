import numpy as np

from steadyarm.arms import Bernoulli
from steadyarm.auction.market import Market
from steadyarm.core.compiled import Floats, FloatTable, Ints
from steadyarm.core.random import Stream

# A power of 2, so that the bucket of a draw is exact.
_BUCKET_COUNT = 4096


class Visitors(Bernoulli):
    """A market as a contextual environment, whose arms are the advertisers."""

    stationary = False

    click_rates: FloatTable
    cumulative_shares: Floats
    #: The first context in each of equal intervals of `cumulative_shares`.
    guide_table: Ints
    random: Stream
    context: int = 0

    def __init__(self, market: Market) -> None:
        super().__init__(market.mean_rates, names=market.names)
        cumulative = market.shares.cumsum()
        self.click_rates, self.cumulative_shares = market.click_rates, cumulative / cumulative[-1]
        starts = np.arange(_BUCKET_COUNT) / _BUCKET_COUNT
        self.guide_table, self.random = (
            self.cumulative_shares.searchsorted(starts, "right"),
            Stream(),
        )
        self.guide_table.flags.writeable = False

    def draw_context(self) -> None:
        """Unlike a bisection, the guide table leaves almost no unpredictable branch."""
        point = self.random.uniform()
        context = self.guide_table[int(point * _BUCKET_COUNT)]
        while self.cumulative_shares[context] <= point:
            context += 1
        self.context = context

    def get_expected_reward(self, arm: int) -> float:
        return float(self.click_rates[self.context, arm])

    def draw(self, arm: int, random: Stream) -> float:
        return 1.0 if random.uniform() < self.get_expected_reward(arm) else 0.0
