import numpy as np

from steadyarm.auction.mechanisms.base import Setting, Truthfulness, add_nonnegative
from steadyarm.auction.mechanisms.epsilon_greedy import EpsilonGreedyMechanism
from steadyarm.auction.ranking import SecondPrice
from steadyarm.core.compiled import Floats, Ints
from steadyarm.core.schema import stored


class ContextFree(EpsilonGreedyMechanism):
    """ε-greedy over advertisers, with a weighted second price (Xu's thesis, §3.6.1).

    The thesis describes it without pseudocode. Here a click rate is the advertiser's clicks over
    its impressions, both from exploration rounds only.

    Args:
        epsilon: the fraction of rounds that explore, or "theorem" for the one in the proof of
            Theorem 13. The default is 2·(K/T)^⅓, and at most ½.
    """

    ranking: SecondPrice
    clicks: Floats = stored("clicks", minimum=0)

    def start(self, setting: Setting) -> None:
        self._start_exploration(setting)
        self.ranking = SecondPrice(setting.create_book(), 0.0)
        self.clicks = np.zeros(setting.advertiser_count)

    def _add_exploration(
        self, advertiser: int, impressions: float, clicks: float, advice: Ints
    ) -> None:
        shown = add_nonnegative(self.impressions[advertiser], impressions)
        clicked = add_nonnegative(self.clicks[advertiser], clicks)
        self.impressions[advertiser], self.clicks[advertiser] = shown, clicked
        self.ranking.set_rate(advertiser, clicked / shown if shown > 0.0 else 0.0)

    def get_base_truthfulness(self) -> Truthfulness:
        reason = "Bids do not affect the estimates, and each click costs its VCG price."
        return Truthfulness("exact", reason)
