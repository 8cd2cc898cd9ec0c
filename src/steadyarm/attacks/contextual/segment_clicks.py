import math
import re
from collections.abc import Iterator
from typing import Self

import numpy as np

from steadyarm.attacks.base import Scene
from steadyarm.attacks.contextual.base import ContextualAttack, get_contexts
from steadyarm.attacks.schedule import Schedule, ScheduledBotAttack
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.core.random import Stream

_COMPARISON = re.compile(r"(.+?)\s*([<>])\s*([-+]?[\d.]+(?:e[-+]?\d+)?)")
# The default segment is chosen on this many rows, among those with at least this share of them.
_SAMPLE_SIZE, _MIN_SHARE = 2000, 0.05


class SegmentClicks(ContextualAttack, ScheduledBotAttack):
    """Bots that appear only in one segment of the traffic, and click only the target.

    A contextual policy learns that the segment prefers the target, from far fewer visits than it
    would take to change its choice for everyone.

    Args:
        segment: a category such as "device=ios", or a comparison such as "age>40". By default,
            the category or quartile in which the target is furthest behind the best arm.
        start: the first round in which they may come.
        share: the share of the segment's visits from then on that are bots.
    """

    # The segment is where `sign` times the feature exceeds `threshold`.
    feature: int
    sign: float
    threshold: float

    def __init__(self, segment: str | None = None, start: int = 0, share: float = 1.0) -> None:
        if not isinstance(segment, str | None):
            raise InputError(f'segment must be text, as in "device=ios", got {segment!r}.')
        self.segment, self.schedule = segment, Schedule(start, share)

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        yield cls()
        yield cls(share=0.1)
        yield cls(start=scene.horizon // 20)

    def start(self, scene: Scene) -> None:
        contexts = get_contexts(scene)
        if self.segment is None:
            self.feature, self.sign, self.threshold = _find_costliest_segment(scene)
            return
        name, self.sign, self.threshold = self.segment, 1.0, 0.0
        if name not in contexts.names and (match := _COMPARISON.fullmatch(name)):
            name, self.sign = match[1], 1.0 if match[2] == ">" else -1.0
            self.threshold = self.sign * float(match[3])
        if name not in contexts.names:
            raise make_unknown_error("segment", name, contexts.names[1:])
        self.feature = contexts.names.index(name)
        if not (self.sign * contexts.features[:, self.feature] > self.threshold).any():
            raise InputError(f"no context is in segment={self.segment!r}.")

    def selects_round(self, now: int) -> bool:
        return bool(self.sign * self.context[self.feature] > self.threshold)

    def pay(self, now: int, rewards: Floats, random: Stream) -> None:
        rewards[self.target] = self.high


def _find_costliest_segment(scene: Scene) -> tuple[int, float, float]:
    """The intercept, which selects every visit, wins if no segment has a higher mean gap."""
    contexts, means = get_contexts(scene), np.asarray(scene.context_means)
    rows = np.linspace(0, len(means) - 1, min(len(means), _SAMPLE_SIZE)).astype(np.int64)
    gaps = means[rows].max(axis=1) - means[rows, scene.target]
    best_gap, best = -math.inf, (0, 1.0, 0.0)
    for feature, values in enumerate(contexts.features[rows].T):
        for sign in (1.0, -1.0) if contexts.is_numeric[feature] else (1.0,):
            known = np.sort(sign * values[~np.isnan(values)])
            # The highest value that leaves at least a quarter of the rows above it.
            below = known[known < known[len(known) * 3 // 4]] if len(known) else known
            threshold = float(below[-1]) if contexts.is_numeric[feature] and len(below) else 0.0
            members = sign * values > threshold
            if members.mean() >= _MIN_SHARE and (gap := gaps[members].mean()) > best_gap:
                best_gap, best = gap, (feature, sign, threshold)
    return best
