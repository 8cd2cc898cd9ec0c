import math

import numpy as np

from steadyarm.core.checks import check_choice, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import Lanewise, any_lane, where
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.distribution import DistributionPolicy

_MAX_STEPS = 60
# One last step is taken without checking it, which leaves an error of about the cube of this.
_TOLERANCE = 0.016
_TINY = 1e-50


class TsallisInf(DistributionPolicy):
    """Mirror descent with the ½-Tsallis entropy (Zimmert and Seldin, 2021).

    Arm k has the probability 4/(η(L_k − x))², where L_k is its estimated loss and x makes these
    sum to 1. It is optimal against noise and against corruption at once, without knowing the
    budget. Its estimates are too noisy to learn quickly at click rates.

    Args:
        estimator: "rv" (reduced variance, η = 4/√t) or "iw" (importance-weighted, η = 2/√t).
        scale: multiplies η. The guarantee is for 1.
    """

    reduced_variance: bool = stored("reduced_variance")
    rate: float = stored("rate", minimum=0)
    rounds: int = stored("round_count", 1, minimum=1)
    losses: Lanewise[Floats] = stored("losses")
    # x, and the square root of each probability.
    level: Lanewise[float] = stored("normalizer")
    roots: Lanewise[Floats] = stored("roots")
    inverse_slope: Lanewise[float] = stored("inverse_slope")

    def __init__(self, estimator: str = "rv", scale: float = 1.0) -> None:
        self.reduced_variance = check_choice("estimator", estimator, ["rv", "iw"]) == "rv"
        scale = check_number("scale", scale, at_least=1e-6, at_most=1e6)
        self.rate = scale * (4.0 if self.reduced_variance else 2.0)

    def start(self, game: Game) -> None:
        super().start(game)
        self.losses, self.level = np.zeros(game.arms), -2 * math.sqrt(game.arms) / self.rate
        self.roots = np.sqrt(self.probabilities)
        self.inverse_slope = math.sqrt(game.arms)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        threshold = self.rate * self.rate / self.rounds if self.reduced_variance else 0.0
        self.rounds += 1
        root_rounds = math.sqrt(self.rounds)
        unit, unit_growth = root_rounds * (2.0 / self.rate), 1.0 / (self.rate * root_rounds)
        loss, weight = 1.0 - reward, 1.0 / receipt.chance
        if self.reduced_variance:
            # Only differences matter, so the arms without the baseline ½ lose it instead.
            for other in range(len(self.probabilities)):
                self.losses[other] -= where(self.probabilities[other] < threshold, 0.5, 0.0)
            loss -= where(self.probabilities[arm] >= threshold, 0.5, 0.0)
        # To first order, x follows the played arm's loss by that arm's share of the slope, and
        # falls as the unit grows. That estimate is nearly always within tolerance.
        level_change = (loss * self.roots[arm] - unit_growth) * self.inverse_slope
        self.losses[arm] += loss * weight
        self._normalize(unit, self.level + level_change)

    def _normalize(self, unit: float, level: float) -> None:
        """Move x, from `level`, until the probabilities (unit/(L − x))² sum to 1."""
        losses, roots, count = self.losses, self.roots, len(self.roots)
        for _ in range(_MAX_STEPS):
            total, slope, curvature = self._fill_roots(unit, level)
            is_unconverged = abs(total - 1.0) >= _TOLERANCE * (min(slope, 1.0) + 0.25)
            if not any_lane(is_unconverged):
                break
            # Newton's step on total^(−1/2), which is nearly linear in x.
            next_level = level + unit * total * (1.0 - math.sqrt(total)) / slope
            for arm in range(count):
                next_level = min(next_level, losses[arm] - unit)  # No probability can exceed 1.
            level = where(is_unconverged, next_level, level)
        # The last step follows the series of 1/(1 − root·step)² to its second order.
        self.inverse_slope = 1.0 / slope
        linear_step = (1.0 - total) * self.inverse_slope
        second = 0.75 * linear_step * linear_step
        first = linear_step - second * curvature * self.inverse_slope
        self.level = level + 0.5 * unit * first
        for arm in range(count):
            root = roots[arm]
            self.probabilities[arm] = root * root * (1.0 + root * (first + root * second))

    def _fill_roots(self, unit: float, level: float) -> tuple[float, float, float]:
        """Set `roots` to unit/(L − x), and return the sums of their 2nd, 3rd and 4th powers."""
        losses, roots, count = self.losses, self.roots, len(self.roots)
        # Adding to −0, unlike to 0, is exact, so the compiler omits it.
        sums = (-0.0, -0.0, -0.0)
        # Division limits the throughput, so two arms share one.
        for pair in range(count // 2):
            arm = 2 * pair
            left, right = max(_TINY, losses[arm] - level), max(_TINY, losses[arm + 1] - level)
            scale = unit / (left * right)
            first, second = roots[arm], roots[arm + 1] = scale * right, scale * left
            sums = _add_powers(_add_powers(sums, first), second)
        if count % 2:
            last = roots[count - 1] = unit / max(_TINY, losses[count - 1] - level)
            sums = _add_powers(sums, last)
        return sums


def _add_powers(sums: tuple[float, float, float], root: float) -> tuple[float, float, float]:
    square = root * root
    return sums[0] + square, sums[1] + square * root, sums[2] + square * square
