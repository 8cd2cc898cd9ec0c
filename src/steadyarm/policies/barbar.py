import math

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.distribution import DistributionPolicy


class Barbar(DistributionPolicy):
    """Epochs in which each arm is played in proportion to 1/gap², by the last epoch's gaps.

    From Gupta, Koren and Talwar, "Better Algorithms for Stochastic Bandits with Adversarial
    Corruptions". No arm is ever dropped, and corruption in one epoch misleads only the next few.

    Args:
        scale: multiplies λ = 1024·ln(8K·log₂T/δ), where δ = 1/T, the plays of each arm in the first
            epoch. At 1 that epoch outlasts ordinary horizons; 0.001 to 0.01 learns in time, but
            the guarantee no longer follows.
    """

    base_pulls: float = stored("base_pulls")
    gaps: Floats = stored("gaps", minimum=0)
    totals: Floats = stored("reward_sums")
    epoch: int = stored("epoch", 1, minimum=1)
    rewards_due: int = stored("rewards_due")

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = check_number("scale", scale, above=0, at_most=1000)

    def start(self, game: Game) -> None:
        super().start(game)
        epochs = game.log_rounds / math.log(2)
        self.base_pulls = self.scale * 1024 * math.log(8 * game.arms * epochs * game.rounds)
        self.gaps, self.totals = np.ones(game.arms), np.zeros(game.arms)
        self.rewards_due = math.ceil(self.base_pulls * game.arms)

    def choose(self, random: Stream) -> int:
        self.note = self.epoch
        return super().choose(random)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        # An epoch lasts until it has its planned number of rewards, however late they come.
        if receipt.note == self.epoch:
            self.totals[arm] += reward
            self.rewards_due -= 1
            if self.rewards_due == 0:
                self._end_epoch()

    @noinline
    def _end_epoch(self) -> None:
        best = -math.inf
        for arm in range(self.arm_count):
            # Dividing by the planned plays, not the actual ones, keeps the estimate unbiased.
            self.totals[arm] /= self.base_pulls / self.gaps[arm] ** 2
            best = max(best, self.totals[arm] - self.gaps[arm] / 16.0)
        length = 0.0
        for arm in range(self.arm_count):
            self.gaps[arm] = max(0.5**self.epoch, best - self.totals[arm])
            self.totals[arm] = 0.0
            self.probabilities[arm] = self.base_pulls / self.gaps[arm] ** 2
            length += self.probabilities[arm]
        for arm in range(self.arm_count):
            self.probabilities[arm] /= length
        self.epoch += 1
        self.rewards_due = math.ceil(length)
