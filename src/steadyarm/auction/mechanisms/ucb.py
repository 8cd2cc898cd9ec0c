import math

import numpy as np

from steadyarm.auction.mechanisms.base import MechanismBase, Setting, Truthfulness, add_nonnegative
from steadyarm.auction.ranking import SecondPrice
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.schema import stored


class Ucb(MechanismBase):
    """A weighted second price on upper confidence bounds of the click rates. It is not truthful.

    It learns from every round, so bids affect its estimates. Its indices stay close together, so
    the winner pays nearly its own bid, which rewards bidding low.

    Args:
        alpha: the bonus is α·sqrt(ln T / N), as in Algorithm 4 of Xu's thesis.
    """

    exploration_separated = False

    ranking: SecondPrice
    bonus: float = stored("bonus", minimum=0)
    impressions: Floats = stored("impressions", minimum=0)
    clicks: Floats = stored("clicks", minimum=0)

    def __init__(self, alpha: float = 1.0) -> None:
        self._alpha = check_number("alpha", alpha, at_least=0, at_most=1e6)

    def start(self, setting: Setting) -> None:
        self.bonus = self._alpha * math.sqrt(math.log(max(setting.horizon, 2)))
        self.ranking = SecondPrice(setting.create_book(), 1.0)
        self.impressions = np.zeros(setting.advertiser_count)
        self.clicks = np.zeros(setting.advertiser_count)

    def _add_win(self, advertiser: int, impressions: float, clicks: float, rate: float) -> None:
        count = add_nonnegative(self.impressions[advertiser], impressions)
        clicked, bound = add_nonnegative(self.clicks[advertiser], clicks), 1.0
        self.impressions[advertiser], self.clicks[advertiser] = count, clicked
        if count > 0.0:
            bound = clicked / count + self.bonus / math.sqrt(count)
        self.ranking.set_rate(advertiser, min(bound, 1.0))

    def get_estimates(self) -> Floats:
        return self.clicks / np.maximum(self.impressions, 1.0)

    def get_base_truthfulness(self) -> Truthfulness:
        return Truthfulness("none", "Bids affect the estimates, and therefore later prices.")
