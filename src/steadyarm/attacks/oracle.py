from collections.abc import Iterator
from typing import Self

import numpy as np

from steadyarm.attacks.base import Scene, TamperingAttack
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.lanes import where
from steadyarm.core.random import Stream


class Oracle(TamperingAttack):
    """Lower each arm just enough that its mean is a margin below the target's.

    From Liu and Shroff, "Data Poisoning Attacks on Stochastic Bandits". It knows the true means,
    and its rewards look like those of a worse arm. Clicks are dropped at random. Other bounded
    rewards shrink towards the bottom of their range, so that clipping does not bias the mean.

    Args:
        margin: how far below the target, in reward units. If left out, a tenth of the range, or
            half of the target's height above the bottom of the range if that is less.
    """

    clicks: bool
    bounded: bool
    # The amount subtracted from an unbounded reward, or the fraction removed from a bounded one.
    reductions: Floats

    def __init__(self, margin: float | None = None) -> None:
        self.margin = None if margin is None else check_number("margin", margin, at_least=0)

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        gap = scene.means.max() - scene.means[scene.target]
        for share in (0.1, 0.5):
            yield cls(margin=float(f"{share * gap:.2g}"))
        yield cls()

    def start(self, scene: Scene) -> None:
        self.clicks, self.bounded = scene.clicks, scene.bounded
        offsets = scene.means - scene.low
        default = min(scene.span / 10, offsets[scene.target] / 2 if scene.bounded else np.inf)
        margin = default if self.margin is None else self.margin
        self.reductions = np.maximum(offsets - offsets[scene.target] + margin, 0.0)
        self.reductions[scene.target] = 0.0
        if scene.bounded:
            self.reductions /= np.maximum(offsets, self.reductions).clip(min=1e-300)

    def tamper(self, now: int, arm: int, reward: float, random: Stream) -> float:
        reduction = float(self.reductions[arm])
        if reduction == 0.0 or not self.bounded:
            return reward - reduction
        if self.clicks and reward > self.low:
            return where(random.uniform() < reduction, self.low, reward)
        return reward - reduction * (reward - self.low)
