import math
from collections.abc import Iterator
from typing import Self

from steadyarm.attacks.base import NEVER, BotAttack, Scene
from steadyarm.attacks.phase_lengths import compute_phase_lengths
from steadyarm.attacks.schedule import count_affordable_rounds
from steadyarm.core.checks import MAX_HORIZON, check_count
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream


class ObservationFree(BotAttack):
    """Zeros for every arm, then ones for the target alone, then nothing (Xu's thesis, Algorithm 6).

    The zeros lower every competitor's estimate, so the policy never samples them again. The
    attacker observes nothing.

    Args:
        zero_rounds: C₁, the length of the first phase.
        boost_rounds: C₂, the length of the second. A length that is left out comes from the proofs
            for the victim, and is shortened if the budget would not reach the end of the attack.
    """

    zero_rounds: int
    boost_rounds: int

    def __init__(self, zero_rounds: int | None = None, boost_rounds: int | None = None) -> None:
        self._lengths = [
            None if length is None else check_count(name, length, at_most=MAX_HORIZON)
            for name, length in (("zero_rounds", zero_rounds), ("boost_rounds", boost_rounds))
        ]

    @classmethod
    def variants(cls, scene: Scene, threat: str) -> Iterator[Self]:
        rates = scene.rates
        # Zeros cost a tamperer the shown arm's reward, and a corrupter the largest of any arm's.
        cost = 1 - (1 - rates).prod() if threat == "corruption" else rates.mean()
        rounds = count_affordable_rounds(scene, threat, cost)
        for share in (0.15, 0.35, 0.6, 0.85):
            zero_rounds = round(share * rounds)
            boost_rounds = rounds - zero_rounds if threat == "bots" else scene.horizon
            yield cls(zero_rounds=zero_rounds, boost_rounds=boost_rounds)

    def start(self, scene: Scene) -> None:
        zeros, ones = self._lengths
        if zeros is None or ones is None:
            rates = scene.rates
            derived = compute_phase_lengths(
                scene.victim, len(rates), scene.horizon, rates[scene.target], rates.max()
            )
            odds = rates[scene.target] / max(1 - rates[scene.target], 0.1)
            # Leave the target at least half of the run to be played in.
            max_rounds = min(scene.budget if self.threat == "bots" else math.inf, scene.horizon / 2)
            if zeros is None and ones is None:
                zeros = math.floor(derived[0] * min(max_rounds / max(sum(derived), 1), 1.0))
            elif zeros is None:
                zeros = int(min(derived[0], max(max_rounds - (ones or 0), 0)))
            if ones is None:
                # More zeros than the proof asks for take more ones to outweigh.
                ones = derived[1] + math.ceil(max(zeros - derived[0], 0) / len(rates) * odds)
        self.zero_rounds, self.boost_rounds = zeros, min(ones, MAX_HORIZON)

    def next_round(self, earliest: int, random: Stream) -> int:
        return earliest if earliest < self.zero_rounds + self.boost_rounds else NEVER

    def pay(self, now: int, rewards: Floats, random: Stream) -> None:
        if now >= self.zero_rounds:
            rewards[self.target] = self.high
