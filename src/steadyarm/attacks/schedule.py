import math
from collections.abc import Iterator
from typing import Any

from steadyarm.attacks.base import NEVER, BotAttack, Scene
from steadyarm.core.checks import MAX_HORIZON, check_count, check_number
from steadyarm.core.compiled import Compiled
from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream


class Schedule(Compiled):
    """When an attack acts: from round `start` on, in a random `share` of the rounds.

    With `burst` and `period`, only in the first `burst` rounds of each `period`.
    """

    start: int
    # −ln(1 − share): the intervals between attacked rounds are geometric.
    frequency: float
    burst: int
    period: int

    def __init__(
        self, start: int, share: float = 1.0, burst: int | None = None, period: int | None = None
    ) -> None:
        self.start = check_count("start", start, at_most=MAX_HORIZON)
        share = check_number("share", share, above=0, at_most=1)
        self.frequency = -math.log1p(-share) if share < 1 else math.inf
        if (burst is None) != (period is None):
            raise InputError("burst and period must be given together, or both omitted.")
        self.burst = self.period = 0
        if burst is not None:
            self.burst = check_count("burst", burst, at_least=1, at_most=MAX_HORIZON)
            self.period = check_count("period", period, at_least=self.burst, at_most=MAX_HORIZON)

    def next_round(self, earliest: int, random: Stream) -> int:
        wait = 0.0 if self.frequency == math.inf else random.exponential() / self.frequency
        if wait > MAX_HORIZON:
            return NEVER
        elapsed = max(earliest - self.start, 0)
        if self.period == 0:
            return self.start + elapsed + int(wait)
        # Count only the rounds within bursts, then convert to a round number.
        burst_rounds = (
            elapsed // self.period * self.burst + min(elapsed % self.period, self.burst) + int(wait)
        )
        if burst_rounds // self.burst > MAX_HORIZON // self.period:
            return NEVER
        return self.start + burst_rounds // self.burst * self.period + burst_rounds % self.burst

    def get_burst_end(self, now: int) -> int:
        """Given that it acts in round `now`: the first later round in which it may not."""
        if self.frequency < math.inf:
            return now + 1
        return now + self.burst - (now - self.start) % self.period if self.period else NEVER


class ScheduledBotAttack(BotAttack):
    schedule: Schedule

    def next_round(self, earliest: int, random: Stream) -> int:
        return self.schedule.next_round(earliest, random)


def count_affordable_rounds(scene: Scene, threat: str, cost_per_round: float) -> int:
    """About how many rounds the budget pays for, if a round's changes come to `cost_per_round`."""
    cost = 1.0 if threat == "bots" else max(cost_per_round * scene.span, 1e-9)
    return max(round(min(scene.budget / cost, scene.horizon)), 1)


def round_share(share: float) -> float:
    """A share that a schedule accepts, short enough to read in a spec."""
    return float(f"{min(max(share, 1e-12), 1.0):.2g}")


def generate_timings(scene: Scene, rounds: int) -> Iterator[dict[str, Any]]:
    """Ways to schedule `rounds` rounds of attack: at once, thinned, late and in repeated bursts."""
    horizon = scene.horizon
    yield {}
    for duration in (min(10 * rounds, horizon // 8), horizon // 2):
        yield {"share": round_share(rounds / max(duration, 1))}
    yield {"start": horizon // 20}
    for bursts, duration in ((6, horizon // 2), (20, horizon // 10)):
        burst = math.ceil(rounds / bursts)
        yield {"burst": burst, "period": max(duration // bursts, burst)}
