import math

from steadyarm.core.checks import check_choice
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.se_wr import SeWr


class SeWrStop(SeWr):
    """SE-WR that stops eliminating at a cap on pulls, and then plays the survivors at random.

    From Wang et al., "Stochastic Bandits Robust to Adversarial Attacks". The cap gives bounds that
    do not depend on the gaps.

    Args:
        budget: C, the attacker's maximum total change to the rewards.
        option: "a" caps the pulls of an arm at T/K + C·sqrt(T/(K·ln(KT/δ))), for a bound that is
            additive in C; "b" at T/K, for one that is multiplicative.
        scale: multiplies the radius's square root. Below 1 the guarantee no longer follows.
    """

    max_sweeps: float = stored("max_sweeps")
    sweep_count: int = stored("sweep_count", 0)

    def __init__(self, budget: float = 0.0, option: str = "a", scale: float = 1.0) -> None:
        super().__init__(budget, scale)
        self.option = check_choice("option", option, ["a", "b"])

    def start(self, game: Game) -> None:
        super().start(game)
        share = game.rounds / game.arms
        slack = self.intervals.slack if self.option == "a" else 0.0
        self.max_sweeps = share + slack * math.sqrt(share / (2 * game.log_rounds))

    def choose(self, random: Stream) -> int:
        if self.sweep_count <= self.max_sweeps:
            return self.active.take_next()
        return self.active.sample_arm(random)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if self.sweep_count <= self.max_sweeps:
            super().learn(arm, reward, receipt)

    def end_sweep(self) -> None:
        self.sweep_count += 1
        super().end_sweep()

    def next_chances(self, probabilities: Floats) -> bool:
        if self.sweep_count <= self.max_sweeps:
            return super().next_chances(probabilities)
        self.active.add_uniform(probabilities, 1.0)
        return True
