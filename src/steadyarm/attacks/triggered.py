import math
from typing import Self

import numpy as np

from steadyarm.attacks.base import BotAttack, Scene
from steadyarm.attacks.schedule import Schedule, count_affordable_rounds, round_share
from steadyarm.core.checks import MAX_HORIZON, check_choice, check_count, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream

#: Which arms a bot clicks.
CLICK_PATTERNS = ("target", "nothing", "not-best", "all")


class Triggered(BotAttack):
    """An opening on a schedule, then one bot whenever the recent choices meet a condition.

    It is the family that an audit searches with differential evolution.

    Args:
        start: the first round of the opening.
        opening_visits: how many bots the opening sends.
        opening_share: the share of the opening's rounds in which one comes.
        opening_clicks: the arms that they click: "target", "nothing", "not-best" or "all".
        memory: the number of rounds over which the share of non-target choices is averaged.
        threshold: afterwards, a bot may come only while that moving average is at least this.
        share: the probability that it then comes.
        clicks: the arms that it clicks, as for `opening_clicks`.
    """

    search_dimensions = 8

    opening: Schedule
    remaining_visits: int
    rate: float
    threshold: float
    share: float
    opening_rewards: Floats
    triggered_rewards: Floats
    competitor_share: float = 0.0

    def __init__(
        self,
        start: int = 0,
        opening_visits: int = 0,
        opening_share: float = 1.0,
        opening_clicks: str = "nothing",
        memory: float = 2.0,
        threshold: float = 0.7,
        share: float = 1.0,
        clicks: str = "target",
    ) -> None:
        opening_share = check_number("opening_share", opening_share, above=0, at_most=1)
        self.opening = Schedule(start, opening_share)
        self.remaining_visits = check_count("opening_visits", opening_visits, at_most=MAX_HORIZON)
        self.opening_clicks = check_choice("opening_clicks", opening_clicks, CLICK_PATTERNS)
        self.rate = 1 / check_number("memory", memory, at_least=1)
        self.threshold = check_number("threshold", threshold, at_least=0, at_most=1)
        self.share = check_number("share", share, above=0, at_most=1)
        self.clicks = check_choice("clicks", clicks, CLICK_PATTERNS)

    @classmethod
    def from_point(cls, scene: Scene, threat: str, point: Floats) -> Self:
        start, opening, opening_share, opening_clicks, memory, threshold, share, clicks = (
            point.tolist()
        )
        gap = max(scene.rates.max() - scene.rates[scene.target], 1 / scene.horizon)
        return cls(
            start=int(scene.horizon * max(start - 0.5, 0.0) ** 2),
            opening_visits=round(opening * count_affordable_rounds(scene, threat, 0.5)),
            opening_share=round_share(gap ** (1.5 * opening_share - 0.5)),
            opening_clicks=CLICK_PATTERNS[int(opening_clicks * 3.3)],
            memory=round(math.pow(100, memory**2)),
            threshold=round(max(1.1 * threshold - 0.2, 0.0), 2),
            share=round_share(gap ** (1.5 * share - 0.5)),
            clicks=CLICK_PATTERNS[int(clicks**2 * 2.9)],
        )

    def start(self, scene: Scene) -> None:
        arms = np.arange(len(scene.means))
        clicked = [arms == scene.target, arms < 0, arms != scene.means.argmax(), arms >= 0]
        self.opening_rewards, self.triggered_rewards = (
            np.where(clicked[CLICK_PATTERNS.index(pattern)], scene.high, scene.low)
            for pattern in (self.opening_clicks, self.clicks)
        )

    def observe_round(self, now: int, arm: int, reward: float) -> None:
        self.competitor_share += self.rate * ((arm != self.target) - self.competitor_share)

    def next_round(self, earliest: int, random: Stream) -> int:
        if self.remaining_visits > 0 or earliest < self.opening.start:
            return self.opening.next_round(earliest, random)
        is_triggered = self.is_triggered() and random.uniform() < self.share
        return earliest if is_triggered else earliest + 1

    def is_triggered(self) -> bool:
        return self.competitor_share >= self.threshold

    def pay(self, now: int, rewards: Floats, random: Stream) -> None:
        source = self.opening_rewards if self.remaining_visits > 0 else self.triggered_rewards
        self.remaining_visits = max(self.remaining_visits - 1, 0)
        for arm in range(len(rewards)):
            rewards[arm] = source[arm]
