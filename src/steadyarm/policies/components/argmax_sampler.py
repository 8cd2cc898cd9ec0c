"""The argmax of independent random scores, one per arm."""

import math
from abc import ABC, abstractmethod

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, noinline
from steadyarm.core.lanes import where
from steadyarm.core.random import Stream
from steadyarm.policies.offer import Offer

_CELLS = 200
# The integration range of a score, in standard deviations from its mean.
_RANGE = 9.0


class ArgmaxSampler(Compiled, ABC):
    """Scores between `min_score` and `max_score`, each with a smooth unimodal density."""

    min_score = -math.inf
    max_score = math.inf

    @abstractmethod
    def sample_score(self, arm: int, random: Stream) -> float: ...

    @abstractmethod
    def get_mean(self, arm: int) -> float: ...

    @abstractmethod
    def get_deviation(self, arm: int) -> float: ...

    @abstractmethod
    def get_log_normalizer(self, arm: int) -> float:
        """The part of the log density that does not depend on the score."""

    @abstractmethod
    def get_log_kernel(self, arm: int, score: float) -> float:
        """The rest of the log density."""

    def sample_argmax(self, offer: Offer, random: Stream) -> int:
        best, best_score = offer.arms[0], -math.inf
        for index in range(offer.count):
            arm = offer.arms[index]
            score = self.sample_score(arm, random)
            best, best_score = where(score > best_score, arm, best), max(best_score, score)
        return int(best)

    @noinline
    def add_argmax_probabilities(self, offer: Offer, probabilities: Floats, weight: float) -> None:
        """Add `weight` times each arm's probability of winning, to within about 0.001.

        The winning score is almost surely above the highest of the arms' lower limits. Every arm
        that matters straddles that point, so cells that grow away from it resolve narrow and wide
        arms alike. Each cell's share of the maximum is split by the arms' hazard rates in it.
        """
        floor, ceiling = self.min_score, self.min_score
        for arm in offer.arms[: offer.count]:
            floor = max(floor, self.get_mean(arm) - _RANGE * self.get_deviation(arm))
            ceiling = max(ceiling, self.get_mean(arm) + _RANGE * self.get_deviation(arm))
        ceiling = min(ceiling, self.max_score)

        arms, count, min_deviation = np.empty(offer.count, np.int64), 0, math.inf
        normalizers, hazards = np.empty(offer.count), np.empty(offer.count)
        below = np.ones(offer.count)
        for arm in offer.arms[: offer.count]:
            if self.get_mean(arm) + _RANGE * self.get_deviation(arm) > floor:
                arms[count], normalizers[count] = arm, self.get_log_normalizer(arm)
                min_deviation = min(min_deviation, self.get_deviation(arm))
                count += 1

        # Edges lie at floor + min_deviation·(growth^cell − 1), and are walked from the top down.
        growth = (1.0 + (ceiling - floor) / min_deviation) ** (1.0 / _CELLS)
        wins, top, all_below = np.zeros(count), ceiling, 1.0
        for _ in range(_CELLS):
            bottom = floor + (top - floor + min_deviation) / growth - min_deviation
            middle, offset = (top + bottom) / 2.0, (top - bottom) / math.sqrt(12.0)
            still_below, hazard = 1.0, 0.0
            for index in range(count):
                arm, normalizer = arms[index], normalizers[index]
                left = math.exp(normalizer + self.get_log_kernel(arm, middle - offset))
                right = math.exp(normalizer + self.get_log_kernel(arm, middle + offset))
                mass = min((left + right) * (top - bottom) / 2.0, below[index])
                hazards[index] = mass / (below[index] - mass / 2.0)
                below[index] -= mass
                still_below *= below[index]
                hazard += hazards[index]
            if hazard > 0.0:
                for index in range(count):
                    wins[index] += (all_below - still_below) * hazards[index] / hazard
            top, all_below = bottom, still_below
            if all_below < 1e-9:
                break
        for index in range(count):
            probabilities[arms[index]] += weight * wins[index] / (1.0 - all_below)
