import numpy as np

from steadyarm.auction.envelope import Envelope
from steadyarm.auction.mechanisms.base import Setting, Truthfulness, add_nonnegative
from steadyarm.auction.mechanisms.calibrated import Calibrated
from steadyarm.core.compiled import FloatTable, Ints, noinline
from steadyarm.core.schema import stored


class CalibratedContextual(Calibrated):
    """The contextual mechanism, with each advertiser's estimates scaled by its calibration factor.

    Args:
        epsilon: the fraction of rounds that explore, as for the contextual mechanism.
    """

    uses_experts = True

    #: (advertisers, experts), over the exploration rounds in which the expert agreed.
    expert_clicks: FloatTable = stored("expert_clicks", minimum=0)
    expert_impressions: FloatTable = stored("expert_impressions", minimum=0)

    def start(self, setting: Setting) -> None:
        shape = setting.advertiser_count, setting.expert_count
        self.ranking = Envelope(setting.create_book(), np.zeros(shape), setting.pre_ordered)
        self.expert_clicks, self.expert_impressions = np.zeros((2, *shape))
        self._start_calibration(setting)

    def get_base_truthfulness(self) -> Truthfulness:
        reason = super().get_base_truthfulness().reason
        return Truthfulness("approximate", f"{reason} So does the gain within a round.")

    def _predict_rate(self, advertiser: int, choice: int) -> float:
        """The weight is the probability of being shown and clicked, so divide by the former."""
        agreed = self.expert_impressions[advertiser, choice]
        weight = self.ranking.weights[advertiser, choice]
        return float(weight * self.impressions[advertiser] / agreed) if agreed > 0.0 else 0.0

    @noinline
    def _write_weights(self, advertiser: int) -> None:
        impressions, weights = self.impressions[advertiser], self.ranking.weights
        scale = self.factors[advertiser] / self._get_denominator(advertiser)
        # An expert gets the optimistic clicks in proportion to how often it shows the advertiser.
        optimism = (
            self._get_optimistic_clicks(advertiser) / impressions if impressions > 0.0 else 0.0
        )
        for expert in range(weights.shape[1]):
            bonus = optimism * self.expert_impressions[advertiser, expert]
            weights[advertiser, expert] = scale * (self.expert_clicks[advertiser, expert] + bonus)
        self.ranking.book.is_stale = True

    def _add_exploration(
        self, advertiser: int, impressions: float, clicks: float, advice: Ints
    ) -> None:
        shown, clicked = self.expert_impressions[advertiser], self.expert_clicks[advertiser]
        for expert in range(len(advice)):
            # A factor instead of a branch lets the loop be vectorized.
            agrees = 1.0 if advice[expert] == advertiser else 0.0
            shown[expert] = add_nonnegative(shown[expert], agrees * impressions)
            clicked[expert] = add_nonnegative(clicked[expert], agrees * clicks)
        super()._add_exploration(advertiser, impressions, clicks, advice)
