from typing import Self

import numpy as np

from steadyarm.auction.envelope import Envelope
from steadyarm.auction.mechanisms.base import Setting, Truthfulness, add_nonnegative
from steadyarm.auction.mechanisms.epsilon_greedy import EpsilonGreedyMechanism
from steadyarm.core.compiled import FloatTable, Ints
from steadyarm.core.schema import stored


class Contextual(EpsilonGreedyMechanism):
    """ε-greedy over experts, with Myerson's price (Xu's thesis, Algorithm 7).

    Bids do not affect its estimates, and an attacker that cannot identify exploration rounds wastes
    all but ε of its budget. Prices use the estimates, so a misreport gains up to twice their error.

    Args:
        epsilon: the fraction of rounds that explore, or "theorem" for that of Theorem 10, which is
            1 at ordinary horizons. The default is 2·(K/T)^⅓, and at most ½.
    """

    uses_experts = True

    ranking: Envelope
    #: (advertisers, experts), the clicks of the exploration rounds in which the expert agreed.
    clicks: FloatTable = stored("clicks", minimum=0)
    #: Algorithm 7 explores all advertisers equally often, so it ranks by these counts. Once that
    #: no longer holds, they are divided by each advertiser's impressions.
    is_normalized: bool = stored("is_normalized", False)

    def start(self, setting: Setting) -> None:
        self._start_exploration(setting)
        self.clicks = np.zeros((setting.advertiser_count, setting.expert_count))
        self.ranking = Envelope(setting.create_book(), self.clicks.copy(), setting.pre_ordered)

    def inherit_state(self, previous: Self) -> None:
        super().inherit_state(previous)
        self._normalize_weights()

    def record_choice(self, advertiser: int, choice: int, explored: bool) -> float:
        is_uneven = explored and self.ranking.book.eligible_count < len(self.impressions)
        if is_uneven and not self.is_normalized:
            self._normalize_weights()
        return 0.0

    def _add_exploration(
        self, advertiser: int, impressions: float, clicks: float, advice: Ints
    ) -> None:
        self.impressions[advertiser] = add_nonnegative(self.impressions[advertiser], impressions)
        counts = self.clicks[advertiser]
        for expert in range(len(advice) if clicks != 0.0 else 0):
            change = clicks if advice[expert] == advertiser else 0.0
            counts[expert] = add_nonnegative(counts[expert], change)
        if clicks != 0.0 or self.is_normalized:
            self._write_weights(advertiser)

    def _normalize_weights(self) -> None:
        self.is_normalized = True
        for advertiser in range(len(self.impressions)):
            self._write_weights(advertiser)

    def _write_weights(self, advertiser: int) -> None:
        impressions, weights = self.impressions[advertiser], self.ranking.weights
        scale = 1.0 / impressions if self.is_normalized and impressions > 0.0 else 1.0
        for expert in range(weights.shape[1]):
            weights[advertiser, expert] = scale * self.clicks[advertiser, expert]
        self.ranking.book.is_stale = True

    def get_estimates(self) -> FloatTable:
        scale = len(self.impressions) / max(float(self.impressions.sum()), 1.0)
        return super().get_estimates() * (1.0 if self.is_normalized else scale)

    def get_base_truthfulness(self) -> Truthfulness:
        reason = "A misreport gains at most twice the click estimates' error, times the value."
        return Truthfulness("approximate", reason)
