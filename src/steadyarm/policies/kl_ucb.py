import math

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, behaves_as_built_in, noinline
from steadyarm.core.lanes import where
from steadyarm.core.schema import cached, stored
from steadyarm.policies.base import Game
from steadyarm.policies.components.divergence import compute_bernoulli_kl
from steadyarm.policies.components.ranking import find_max, mask_unavailable
from steadyarm.policies.estimators import Estimator
from steadyarm.policies.index import IndexMaker

_NEARLY_ONE = 1.0 - 1e-15
# Lifts a tangent above the error of a solution, which would otherwise hide a tie.
_MARGIN = 1e-9


class KlUcb(IndexMaker):
    """The highest q with N·KL(mean, q) ≤ scale·ln t (Garivier and Cappé, 2011).

    Its bonus shrinks with the rate, so it learns at click rates, and is as easy to hijack as UCB.

    Args:
        scale: multiplies ln t.
        estimator: the source of the means and counts.
    """

    needs_bounded_rewards = True

    scale: float = stored("scale", minimum=0)
    # Each arm's index and slope at the level where they were last computed, which is −1 if
    # the arm has changed since. An index is concave in the level, so it stays under that tangent.
    solved_levels: Floats = cached("solved_levels")
    solutions: Floats = cached("solutions")
    slopes: Floats = cached("slopes")
    uses_tangents = True

    def __init__(self, scale: float = 1.0, estimator: Estimator | str = "sample-mean") -> None:
        super().__init__(estimator)
        self.scale = check_number("scale", scale, above=0)

    def start(self, game: Game) -> None:
        super().start(game)
        self.uses_tangents = behaves_as_built_in(self)
        self.solved_levels = np.full(game.arms, -1.0)
        self.solutions, self.slopes = np.zeros(game.arms), np.zeros(game.arms)

    def refresh(self, arm: int) -> None:
        super().refresh(arm)
        self.solved_levels[arm] = -1.0

    def fill_indices(self, level: float) -> tuple[float, float]:
        if not self.uses_tangents:
            return super().fill_indices(level)
        indices = self.indices
        for arm in range(len(indices)):
            if self.solved_levels[arm] < 0.0:
                self._solve_index(arm, level)
        while True:
            for arm in range(len(indices)):
                level_change = level - self.solved_levels[arm]
                margin = where(level_change > 0.0, _MARGIN, 0.0)
                indices[arm] = self.solutions[arm] + level_change * self.slopes[arm] + margin
            if not self.offer.is_complete:
                mask_unavailable(indices, self.offer)
            top, stale = find_max(indices), -1
            for arm in range(len(indices)):
                is_stale = (indices[arm] == top) & (self.solved_levels[arm] != level)
                stale = max(stale, where(is_stale, arm, -1))
            if stale < 0 or top == math.inf:
                return top, max(find_max(self.slopes), 1e-300)
            self._solve_index(stale, level)
            self._share_solution(stale)

    def compute_level(self, round_number: int) -> float:
        return self.scale * math.log(round_number)

    @noinline
    def compute_index(self, arm: int, level: float) -> float:
        if self.centres[arm] == math.inf:
            return math.inf
        mean, radius = self._get_mean(arm), level * self.widths[arm] ** 2
        if radius == 0.0 or mean == 1.0:
            return mean
        # Both starting points are above the root, so Newton's method descends monotonically.
        by_variance = mean + radius + math.sqrt(radius * (radius + 2.0 * mean))
        by_tail = 1.0 - (1.0 - mean) * math.exp(-radius / (1.0 - mean) - 1.0)
        index = min(by_variance, by_tail, _NEARLY_ONE)
        for _ in range(50):
            excess = compute_bernoulli_kl(mean, index) - radius
            if excess <= 1e-10 * radius:
                break
            index -= excess * index * (1.0 - index) / (index - mean)
        return float(index)

    def compute_slope(self, arm: int, level: float) -> float:
        mean, index = self._get_mean(arm), self.indices[arm]
        if index >= 1.0:
            return 0.0
        if index <= mean:
            return 1e300
        return float(self.widths[arm] ** 2 * index * (1.0 - index) / (index - mean))

    def exceeds(self, arm: int, level: float, value: float) -> bool:
        # The chi-squared distance is at least the divergence, and needs no logarithm.
        mean, radius = self._get_mean(arm), level * self.widths[arm] ** 2
        if not mean <= value < 1.0:
            return mean > value
        if (mean - value) ** 2 < radius * value * (1.0 - value):
            return True
        return value > 0.0 and compute_bernoulli_kl(mean, value) < radius

    def _solve_index(self, arm: int, level: float) -> None:
        self.solutions[arm] = self.indices[arm] = self.compute_index(arm, level)
        self.solved_levels[arm], self.slopes[arm] = level, self.compute_slope(arm, level)

    def _share_solution(self, solved: int) -> None:
        """With clicks, many arms have identical statistics."""
        centre, width = self.centres[solved], self.widths[solved]
        solution, slope = self.solutions[solved], self.slopes[solved]
        level = self.solved_levels[solved]
        for arm in range(len(self.slopes)):
            if (self.centres[arm] == centre) & (self.widths[arm] == width):
                self.solutions[arm], self.slopes[arm] = solution, slope
                self.solved_levels[arm] = level

    def _get_mean(self, arm: int) -> float:
        return float(min(max(self.centres[arm], 0.0), 1.0))
