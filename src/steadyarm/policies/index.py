"""Policy makers that select the arm with the highest index."""

import math
from abc import abstractmethod

import numpy as np

from steadyarm.core.compiled import Floats, cold, noinline
from steadyarm.core.lanes import Lanewise, approximate_sqrt, higher, where
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored, transient
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.components.ranking import find_max, mask_unavailable, sample_tied_arm
from steadyarm.policies.maker import EXPLORED, PolicyMaker

# Keeps rounding from hiding a tie between indices of any magnitude.
_ROUNDING = 2e-15
_MIN_COUNT = 1e-37
_LEVEL_BUFFER_SIZE = 32


def _compute_width(count: float, inverse: float) -> float:
    """√inverse to 14 digits, by one Newton step. The exact root would occupy the divider longer."""
    root = approximate_sqrt(count)
    width = root * inverse
    return width * (1.5 - 0.5 * root * width)


class IndexMaker(PolicyMaker):
    """Selects the highest index, mean + level/√N + `total_bonus`/N. An untried arm comes first.

    Most rounds evaluate one arm only: the last winner wins again while it exceeds a bound on all
    other indices. That bound grows linearly, so `compute_level` must be concave in the round.
    """

    # Whether the level is ever above 0. If not, `widths` is not maintained.
    optimistic = True
    learns_from_sums = True
    total_bonus: float = stored("bonus", 0.0)

    centres: Lanewise[Floats] = cached("centres")
    widths: Lanewise[Floats] = cached("widths")
    indices: Lanewise[Floats] = cached("indices")
    leader: int = cached("leader", 0, below="arm_count")
    # In round `ranked_round` the level was `ranked_level`. Since then, no competitor's index has
    # exceeded `competitor_bound` plus `bound_slope` per round.
    ranked_round: int = cached("ranked_round", 0)
    ranked_level: float = cached("ranked_level", 0.0)
    competitor_bound: float = cached("competitor_bound", math.inf, allow_nan=True)
    bound_slope: float = cached("bound_slope", 0.0)
    # The level's increase per round. A stale value is still a bound, so it is rarely recomputed.
    level_slope: float = cached("level_slope", 0.0)
    level_slope_due: int = cached("level_slope_due", 0)
    _level_buffer: Floats = transient()

    def start(self, game: Game) -> None:
        super().start(game)
        self.centres = np.full(game.arms, math.inf)
        self.widths, self.indices = np.zeros(game.arms), np.zeros(game.arms)
        self._level_buffer = np.zeros(_LEVEL_BUFFER_SIZE)

    @abstractmethod
    def compute_level(self, round_number: int) -> float:
        """The confidence level, which scales the exploration term in this round."""

    def compute_index(self, arm: int, level: float) -> float:
        centre = float(self.centres[arm])
        return centre + level * float(self.widths[arm]) if self.optimistic else centre

    def compute_slope(self, arm: int, level: float) -> float:
        """An upper bound on the index's derivative with respect to the level, from here on."""
        return float(self.widths[arm])

    def exceeds(self, arm: int, level: float, value: float) -> bool:
        """True only if the index is above `value`."""
        return self.compute_index(arm, level) > value

    def fill_indices(self, level: float) -> tuple[float, float]:
        """Return the highest index and the maximum slope. Lower indices may be overstated."""
        top, max_slope = -math.inf, 1e-300
        for arm in range(len(self.indices)):
            index = self.indices[arm] = self.compute_index(arm, level)
            top, max_slope = higher(top, index), higher(max_slope, self.compute_slope(arm, level))
        if self.lane_count == 1 and not self.offer.is_complete:
            mask_unavailable(self.indices, self.offer)
            top = find_max(self.indices)
        return top, max_slope

    def refresh(self, arm: int) -> None:
        total, count = self.estimator.total(arm), self.estimator.count(arm)
        # An optimistic index is practically infinite below the range of float32.
        self._set_terms(arm, total, count, count > (_MIN_COUNT if self.optimistic else 0.0))
        if self.lane_count == 1 and arm != self.leader:
            self._update_bound(arm)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if self.lane_count == 1:
            super().learn(arm, reward, receipt)
        else:
            # In lanes the estimator is a `SampleMean`, and reading its sums again is expensive.
            total, count = self.estimator.add_rewards(arm, 1, reward)  # type: ignore[attr-defined]
            self._set_terms(arm, total, count, True)

    def favourite(self, random: Stream) -> int:
        if self.lane_count > 1:
            # In nearly every round, the bound would fail in some lane.
            return self._find_argmax(self._get_buffered_level(), random)[0]
        bound = self.competitor_bound + self.bound_slope * (self.rounds - self.ranked_round)
        if self.exceeds(self.leader, self.ranked_level, bound) and self.offer.is_complete:
            return self.leader
        return self._rank_arms(random)

    def add_greedy_probabilities(self, probabilities: Floats, weight: float) -> bool:
        level = self.compute_level(self.rounds + 1)
        top, ties = -math.inf, 0
        for arm in self.offer.arms[: self.offer.count]:
            self.indices[arm] = self.compute_index(arm, level)
            if self.indices[arm] > top:
                top, ties = self.indices[arm], 0
            ties += self.indices[arm] == top
        for arm in self.offer.arms[: self.offer.count]:
            if self.indices[arm] == top:
                probabilities[arm] += weight / ties
        return True

    def _set_terms(self, arm: int, total: float, count: float, is_tried: bool) -> None:
        count = where(is_tried, count, 1.0)
        inverse = 1.0 / count
        self.centres[arm] = where(is_tried, (total + self.total_bonus) * inverse, math.inf)
        if self.optimistic:
            self.widths[arm] = where(is_tried, _compute_width(count, inverse), 0.0)

    def _get_buffered_level(self) -> float:
        """The level, if called in every round. Computing it on demand would stall all lanes."""
        index = (self.rounds - 1) & (_LEVEL_BUFFER_SIZE - 1)
        if self.optimistic and index == 0:
            self._fill_level_buffer()
        return float(self._level_buffer[index])

    @cold
    def _fill_level_buffer(self) -> None:
        for index in range(_LEVEL_BUFFER_SIZE):
            self._level_buffer[index] = self.compute_level(self.rounds + index)

    def _update_bound(self, arm: int) -> None:
        if self.bound_slope > 0.0:
            self.competitor_bound = math.inf  # The arm may now grow faster than the bound does.
        else:
            self.competitor_bound = max(
                self.competitor_bound, self.compute_index(arm, self.ranked_level)
            )

    @noinline
    def _rank_arms(self, random: Stream) -> int:
        level = self.compute_level(self.rounds)
        self.leader, max_slope = self._find_argmax(level, random)
        self.ranked_round, self.ranked_level = self.rounds, level
        self.indices[self.leader] = -math.inf
        runner_up = find_max(self.indices) if self.offer.is_complete else math.inf
        self.competitor_bound = runner_up * (1.0 + math.copysign(_ROUNDING, runner_up))
        if self.rounds >= self.level_slope_due:
            self.level_slope = (self.compute_level(self.rounds + 1) - level) * (1.0 + 1e-4)
            self.level_slope_due = self.rounds + self.rounds // 16
        self.bound_slope = max_slope * self.level_slope
        return self.leader

    def _find_argmax(self, level: float, random: Stream) -> tuple[int, float]:
        """An arm with the highest index, and the maximum slope."""
        top, max_slope = self.fill_indices(level)
        mask = self.lane_count == 1 or self.note != EXPLORED
        return sample_tied_arm(self.indices, top, mask, random), max_slope
