"""Random streams that give the same numbers compiled and uncompiled.

The generator is SFC64, bit for bit as in NumPy. Every sampler is exact up to rounding.
"""

import math
from typing import Self

import numpy as np

from steadyarm.core.compiled import Bits, Floats, Ints, cold, noinline
from steadyarm.core.errors import ProtocolError
from steadyarm.core.lanes import Lanewise, Vectorizable, any_lane, where
from steadyarm.core.schema import stored

# Python's integers need this to wrap around; in machine code it costs nothing.
_MASK = 2**64 - 1

#: A stream is keyed by a seed, a run and one of these roles.
ARMS_ROLE, POLICY_ROLE, ATTACKER_ROLE, COUNTERFACTUAL_ROLE, ENVIRONMENT_ROLE = range(5)

_LAYERS = 1024
# Where the tail must start for the layers of equal area to end exactly at the density's peak.
_TAIL = 4.038849846109504


def _build_ziggurat() -> tuple[Floats, Floats]:
    """The half-widths and heights of the layers that cover the normal density, from the bottom."""
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges, heights = [area / height, _TAIL], [0.0, height]
    for _ in range(_LAYERS - 2):
        heights.append(heights[-1] + area / edges[-1])
        edges.append(math.sqrt(-2 * math.log(heights[-1])))
    return np.array([*edges, 0.0]), np.array([*heights, 1.0])


_EDGES, _HEIGHTS = _build_ziggurat()


def _scramble(value: int) -> int:
    """SplitMix64's one-to-one mixing, so that neighbouring keys start far apart."""
    value = ((value ^ (value >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    value = ((value ^ (value >> 27)) * 0x94D049BB133111EB) & _MASK
    return value ^ (value >> 31)


def compute_gamma_spread(shape: float) -> float:
    """What `Stream.large_gamma` needs beside the shape, for callers that draw it many times."""
    return 1.0 / math.sqrt(9.0 * shape - 3.0)


def compute_thresholds(probabilities: Floats) -> Ints:
    """Integer thresholds that avoid converting a draw to a float; see `Stream.is_under`."""
    return np.ceil(probabilities * 2.0**53).astype(np.int64)


def is_low_beta(a: float, b: float) -> bool:
    """Whether the mean is so low that `Stream.low_beta` is valid, and rarely has to draw again."""
    return 7.0 * a <= b - 1.0


def find_weighted_index(point: float, weights: Floats) -> int:
    """The index whose weight covers `point`, when the weights lie end to end from 0."""
    # Counting the ends that are passed avoids unpredictable branches.
    index, cursor, last = 0, 0, len(weights) - 1
    while cursor + 4 <= last and any_lane(point >= 0.0):
        one = weights[cursor]
        two = one + weights[cursor + 1]
        three = two + weights[cursor + 2]
        four = three + weights[cursor + 3]
        # Not +=, as the sum of two NumPy bools is a bool.
        index = index + (point >= one) + (point >= two) + (point >= three) + (point >= four)
        point, cursor = point - four, cursor + 4
    for earlier in range(cursor, min(cursor + 3, last)):
        point -= weights[earlier]
        index += point >= 0.0
    if any_lane(weights[last] <= 0.0):
        index = _skip_trailing_zeros(int(index), weights)
    return int(index)


@cold
def _skip_trailing_zeros(index: int, weights: Floats) -> int:
    """Rounding may select a last index that has no weight."""
    for last in range(len(weights) - 1, 0, -1):
        is_empty = (index == last) & (weights[last] <= 0.0)
        if not any_lane(is_empty):
            break
        index -= is_empty
    return index


class Stream(Vectorizable):
    """A stream of random numbers, fixed by a seed, a run and a role within that run.

    >>> Stream(seed=1).below(6) == Stream(seed=1).below(6)
    True
    """

    a: Lanewise[Bits] = stored("a")
    b: Lanewise[Bits] = stored("b")
    c: Lanewise[Bits] = stored("c")
    counter: Lanewise[Bits] = stored("counter")
    # An Exp(1) draw that is amortized over many acceptance tests; see `large_gamma`.
    acceptance_budget: Lanewise[float] = stored("acceptance_budget", minimum=0)

    def __init__(self, seed: int = 0, run: int = 0, role: int = 0) -> None:
        self.restart(seed, run, role)

    @classmethod
    def create_unseeded(cls) -> Self:
        """A stream that compiled code is going to restart, without the cost of seeding it here."""
        stream = cls.__new__(cls)
        stream.a = stream.b = stream.c = stream.counter = 1
        stream.acceptance_budget = 1.0
        return stream

    @noinline
    def restart(self, seed: int, run: int, role: int) -> None:
        """Reset to the start of the stream with this key. Each argument is in [0, 2**63)."""
        self.a, self.b, self.c, self.counter = seed, run, role, 1
        self.a = _scramble(self.a)
        self.b = _scramble(self.b ^ self.a)
        self.c = _scramble(self.c ^ self.b)
        for _ in range(12):
            self.bits()
        self.acceptance_budget = self.exponential()

    def bits(self) -> int:
        """64 random bits."""
        b, c = self.b, self.c
        output = (self.a + b + self.counter) & _MASK
        self.counter += 1
        self.a = b ^ (b >> 11)
        self.b = (c + (c << 3)) & _MASK
        self.c = (((c << 24) | (c >> 40)) + output) & _MASK
        return output

    def uniform(self) -> float:
        """A uniform draw from [0, 1)."""
        return (self.bits() >> 11) * 2.0**-53

    def peek_uniform(self) -> float:
        """The number that the next call of `uniform` returns."""
        return (((self.a + self.b + self.counter) & _MASK) >> 11) * 2.0**-53

    def is_under(self, threshold: int) -> bool:
        """As `uniform() < p`, where `threshold` comes from `compute_thresholds(p)`."""
        # The mask changes no bit, but makes the number signed, like the threshold.
        return (self.bits() >> 11) & (2**53 - 1) < threshold

    def uniform_if(self, mask: bool) -> float:
        """As `uniform`, but the stream advances only in the lanes where `mask` is true."""
        a, b, c, counter = self.a, self.b, self.c, self.counter
        number = self.uniform()
        self.a, self.b = where(mask, self.a, a), where(mask, self.b, b)
        self.c, self.counter = where(mask, self.c, c), where(mask, self.counter, counter)
        return number

    def below(self, count: int) -> int:
        """A uniform integer from 0 to count − 1."""
        return int(self.uniform() * count)

    def weighted(self, weights: Floats) -> int:
        """An index drawn in proportion to the weights."""
        total = 0.0
        for index in range(len(weights)):
            total += weights[index] if weights[index] >= 0.0 else math.nan
        if not 0.0 < total < math.inf:
            raise ProtocolError("Weights must be finite and at least 0, and not all 0.")
        return find_weighted_index(self.uniform() * total, weights)

    def categorical(self, probabilities: Floats) -> int:
        """As `weighted`, but faster, for probabilities that are known to sum to 1."""
        return find_weighted_index(self.uniform(), probabilities)

    def exponential(self) -> float:
        """An exponential draw with mean 1."""
        return -math.log(1.0 - self.uniform())

    def normal(self) -> float:
        """A standard normal draw, by Marsaglia and Tsang's ziggurat."""
        while True:
            bits = self.bits()
            layer = bits & (_LAYERS - 1)
            x = ((bits >> 11) * 2.0**-52 - 1.0) * _EDGES[layer]
            if abs(x) < _EDGES[layer + 1]:
                return float(x)
            x = self._resolve_edge(layer, x)
            if not math.isnan(x):
                return x

    @cold
    def _resolve_edge(self, layer: int, x: float) -> float:
        """Test a point that may lie above the density; NaN rejects it."""
        if layer > 0:
            height = _HEIGHTS[layer] + self.uniform() * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
            return x if height < math.exp(-0.5 * x * x) else math.nan
        while True:
            excess = self.exponential() / _TAIL
            if 2.0 * self.exponential() > excess * excess:
                return math.copysign(_TAIL + excess, x)

    def large_gamma(self, shape: float, spread: float) -> float:
        """A Gamma draw for a shape of at least 1, where `spread` is `compute_gamma_spread(shape)`.

        Marsaglia and Tsang propose d(1 + t)³ and keep it if an Exp(1) draw exceeds
        3d·∫₀ᵗ s³/(1 + s) ds, which is at most 1.5·d·t⁴ for t > −½. By memorylessness, the remainder
        after that bound is again Exp(1), so one draw is reused until it is exhausted.
        """
        d = shape - 1.0 / 3.0
        while True:
            t = spread * self.normal()
            square = t * t
            bound = 1.5 * d * square * square
            if self.acceptance_budget > bound and t > -0.5:
                self.acceptance_budget -= bound
                break
            if self._accept_gamma(d, t):
                break
        root = 1.0 + t
        return d * root * root * root

    @cold
    def _accept_gamma(self, d: float, t: float) -> bool:
        acceptance_budget = self.acceptance_budget
        self.acceptance_budget = self.exponential()
        return t > -1.0 and acceptance_budget > 3.0 * d * (
            t - t * t / 2 + t * t * t / 3 - math.log1p(t)
        )

    @noinline
    def log_gamma(self, shape: float) -> float:
        """The logarithm of a Gamma draw; for small shapes the draw itself would underflow."""
        if shape >= 1.0:
            return math.log(self.large_gamma(shape, compute_gamma_spread(shape)))
        larger = self.large_gamma(shape + 1.0, compute_gamma_spread(shape + 1.0))
        return math.log(larger) - self.exponential() / shape

    def low_beta(self, a: float, b: float, spread: float, scale: float) -> float:
        """A Beta draw from one Gamma draw, where `is_low_beta(a, b)` and `a` is at least 1.

        `spread` is `compute_gamma_spread(a)`, and `scale` is 1/(a + b − 1). The proposal scale·G
        lacks a factor of the density: with u = (G − a)/(b − 1), it is kept if an Exp(1) draw
        exceeds (b − 1)·(−ln(1 − u) − u). A bound on that is subtracted from `acceptance_budget`, as
        in `large_gamma`.
        """
        while True:
            # At shape 1, a gamma draw would often need its slow test.
            gamma = self.exponential() if a == 1.0 else self.large_gamma(a, spread)
            excess = (gamma - a) * scale
            bound = 0.69 * excess * (gamma - a)
            if self.acceptance_budget > bound and excess < 0.175:
                self.acceptance_budget -= bound
                break
            if self._accept_beta(b - 1.0, (gamma - a) / (b - 1.0)):
                break
        return gamma * scale

    @cold
    def _accept_beta(self, power: float, u: float) -> bool:
        acceptance_budget = self.acceptance_budget
        self.acceptance_budget = self.exponential()
        return u < 1.0 and acceptance_budget > -power * (math.log1p(-u) + u)

    def beta(self, a: float, b: float) -> float:
        """A Beta draw, for any shapes above 0."""
        if a >= 1.0 and b >= 1.0:
            first = self.large_gamma(a, compute_gamma_spread(a))
            return first / (first + self.large_gamma(b, compute_gamma_spread(b)))
        log_odds = self.log_gamma(a) - self.log_gamma(b)
        odds = math.exp(-abs(log_odds))
        return (1.0 if log_odds > 0.0 else odds) / (1.0 + odds)
