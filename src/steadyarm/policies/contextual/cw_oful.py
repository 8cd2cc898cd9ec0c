import math

from steadyarm.core.checks import check_number
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Receipt
from steadyarm.policies.contextual.lin_ucb import LinUcb

# A choice's note is 1 minus its weight, in steps of 1 over this.
_WEIGHT_STEPS = 4096


class CwOful(LinUcb):
    """`lin-ucb` with a lower weight for a reward whose context the model is uncertain about.

    From He, Zhou, Zhang and Gu, "Nearly Optimal Algorithms for Linear Contextual Bandits with
    Adversarial Corruptions". A corruption of C then moves a bound by at most C·`cap` widths.

    Args:
        cap: a reward's weight is min(1, cap/√(xᵀA⁻¹x)), as of its choice.
        alpha: the width of the bound.
        regularization: the ridge penalty λ; by default the number of features.
    """

    note_range = range(_WEIGHT_STEPS)

    cap: float = stored("cap", minimum=0)

    def __init__(
        self, cap: float = 0.5, alpha: float = 1.0, regularization: float | None = None
    ) -> None:
        super().__init__(alpha, regularization)
        self.cap = check_number("cap", cap, above=0)

    def choose(self, random: Stream) -> int:
        arm = super().choose(random)
        weight = self.cap / max(math.sqrt(self.compute_leverage(arm)), self.cap)
        self.note = min(int((1.0 - weight) * _WEIGHT_STEPS), _WEIGHT_STEPS - 1)
        return arm

    def add_sample(self, arm: int, weight: float, reward: float, receipt: Receipt) -> None:
        super().add_sample(arm, weight * (1.0 - receipt.note / _WEIGHT_STEPS), reward, receipt)
