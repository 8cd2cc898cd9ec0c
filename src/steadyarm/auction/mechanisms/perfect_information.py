from steadyarm.auction.envelope import Envelope
from steadyarm.auction.mechanisms.base import MechanismBase, Setting, Truthfulness
from steadyarm.core.errors import InputError


class PerfectInformation(MechanismBase):
    """Uses the true click probabilities instead of estimates (Xu's thesis, Lemma 7)."""

    uses_experts = True
    uses_estimates = False

    ranking: Envelope

    def start(self, setting: Setting) -> None:
        if setting.click_table is None:
            raise InputError("click_table is missing. Pass the true click probabilities.")
        weights = setting.click_table.T.copy()
        self.ranking = Envelope(setting.create_book(), weights, setting.pre_ordered)

    def get_base_truthfulness(self) -> Truthfulness:
        reason = "It charges Myerson's price on the true click probabilities."
        return Truthfulness("exact", reason)
