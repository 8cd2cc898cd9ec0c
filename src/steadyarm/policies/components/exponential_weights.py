import numpy as np

from steadyarm.core.compiled import Floats, cold
from steadyarm.core.lanes import Lanewise, Vectorizable, where
from steadyarm.core.random import Stream, find_weighted_index
from steadyarm.core.schema import stored
from steadyarm.policies.components.exponential import approximate_expm1

# An update multiplies a weight by at most e, so this many change it by less than `_SCALE_STEP`.
_RESCALE_INTERVAL = 128
_SCALE_STEP = 2.0**200
# Tiny weights are kept between these bounds, where they are negligible but far from underflow.
_MIN_WEIGHT, _NEGLIGIBLE_WEIGHT = 2.0**-600, 2.0**-300


class ExponentialWeights(Vectorizable):
    """A weight per arm, initially 1, that neither overflows nor underflows in long runs."""

    values: Lanewise[Floats] = stored("values", minimum=0)
    # The true weight is the value divided by `_SCALE_STEP` to this power.
    exponents: Lanewise[Floats] = stored("exponents", minimum=0)
    total: Lanewise[float] = stored("total", minimum=0)
    until_rescale: int = stored("until_rescale", _RESCALE_INTERVAL, minimum=1)

    def __init__(self, arm_count: int) -> None:
        self.values, self.exponents = np.ones(arm_count), np.zeros(arm_count)
        self.total = arm_count

    def sample_mixture(self, uniform_share: float, random: Stream) -> int:
        """An arm drawn uniformly with probability `uniform_share`, and otherwise by weight."""
        point, count = random.uniform(), len(self.values)
        uniform_arm = int(min(point * (1.0 / (uniform_share / count)), count - 1.0))
        quantile = max(point - uniform_share, 0.0) * (1.0 / max(1.0 - uniform_share, 1e-300))
        weighted_arm = find_weighted_index(quantile * self.total, self.values)
        return where(point < uniform_share, uniform_arm, weighted_arm)

    def multiply_by_exp(self, arm: int, exponent: float) -> None:
        """`exponent` must be between 0 and 1."""
        weight = self.values[arm]
        gain = weight * approximate_expm1(exponent)
        self.values[arm] = weight + gain
        self.total += gain
        self.until_rescale -= 1
        if self.until_rescale == 0:
            self._rescale()

    @cold
    def _rescale(self) -> None:
        scale, self.total = 1.0 / self.total, 0.0
        self.until_rescale = _RESCALE_INTERVAL
        for arm in range(len(self.values)):
            weight = self.values[arm] * scale
            up = weight < _MIN_WEIGHT
            down = (weight > _NEGLIGIBLE_WEIGHT) & (self.exponents[arm] > 0.0)
            self.exponents[arm] += where(up, 1.0, where(down, -1.0, 0.0))
            self.values[arm] = weight * where(up, _SCALE_STEP, where(down, 1.0 / _SCALE_STEP, 1.0))
            self.total += self.values[arm]
