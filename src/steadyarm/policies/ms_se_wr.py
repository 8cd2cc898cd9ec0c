import math

import numpy as np

from steadyarm.core.checks import check_choice, check_number
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.corral import Corral
from steadyarm.policies.distribution import DistributionPolicy
from steadyarm.policies.exp3p import Exp3P
from steadyarm.policies.se_wr_stop import SeWrStop


class MsSeWr(Policy):
    """Model selection among SE-WR-Stop bases with the budgets 2, 4, 8, …, for an unknown budget.

    From Wang et al., "Stochastic Bandits Robust to Adversarial Attacks", with the smoothing of
    Pacchiano et al., "Model Selection in Contextual Stochastic Bandit Problems". The master picks a
    base for two rounds. In the first the base plays and learns. In the second it repeats a random
    one of its own past choices, and the master sees that reward less U(s)/s, where
    U(s) = sqrt(K·s·(ln(KT/δ) + C)) is the base's regret bound after its s rounds.

    Args:
        master: "corral", for a bound of KC·√T, or "exp3p", for one of √(KC)·T^(2/3).
        scale: multiplies the bases' radii and bounds. Below 1 the guarantee no longer follows.
    """

    needs_bounded_rewards = True

    master: DistributionPolicy = stored("master")
    bases: list[SeWrStop] = stored("bases")
    past_choices: FloatTable = stored("past_choices", minimum=0)
    base_rounds: Floats = stored("base_rounds", minimum=0)
    # K·(ln(KT/δ) + C) for each base.
    bound_factors: Floats = stored("bound_factors")
    # The base whose second step is due, or −1.
    repeating_base: int = stored("repeating_base", -1, minimum=-1, below="bases")

    def __init__(self, master: str = "corral", scale: float = 1.0) -> None:
        self.master_name = check_choice("master", master, ["corral", "exp3p"])
        self.scale = check_number("scale", scale, at_least=0)

    def start(self, game: Game) -> None:
        count = max(math.ceil(math.log2(game.rounds)), 1)
        budgets = 2.0 ** np.arange(1, count + 1)
        base_game = Game(game.arms, game.rounds)
        self.bases = [SeWrStop(budget, "b", self.scale).started(base_game) for budget in budgets]
        self.bound_factors = self.scale**2 * game.arms * (2 * game.log_rounds + budgets)
        self.note_range = range(2 * count)
        self.past_choices, self.base_rounds = np.zeros((count, game.arms)), np.zeros(count)

        master_game = Game(count, math.ceil(game.rounds / 2))
        exploration = min(count * (count * master_game.rounds) ** (-1 / 3), 1.0)
        master = Corral() if self.master_name == "corral" else Exp3P(exploration)
        self.master = master.started(master_game)

    def choose(self, random: Stream) -> int:
        # The note is twice the base, plus 1 in its second step.
        if self.repeating_base < 0:
            base = self.repeating_base = self.master.choose(random)
            self.chance, self.note = self.master.chance, 2 * base
            arm = self.bases[base].choose(random)
            self.past_choices[base, arm] += 1.0
            self.base_rounds[base] += 1.0
            return arm
        base, self.repeating_base = self.repeating_base, -1
        self.note = 2 * base + 1
        rank = float(random.below(int(self.base_rounds[base])))
        for arm in range(self.arm_count - 1):
            rank -= self.past_choices[base, arm]
            if rank < 0.0:
                return arm
        return self.arm_count - 1

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        base = receipt.note // 2
        if receipt.note % 2 == 0:
            self.bases[base].learn(arm, reward, receipt)
        else:
            # No base loses more than 1 a round; the difference is then moved back into [0, 1].
            penalty = min(math.sqrt(self.bound_factors[base] / self.base_rounds[base]), 1.0)
            self.master.learn(base, (reward - penalty + 1.0) / 2.0, receipt)

    def next_chances(self, probabilities: Floats) -> bool:
        base = self.repeating_base
        if base >= 0:
            for arm in range(self.arm_count):
                probabilities[arm] = self.past_choices[base, arm] / self.base_rounds[base]
            return True
        base_probabilities = np.zeros(self.arm_count)
        for base in range(len(self.bases)):
            self.bases[base].next_chances(base_probabilities)
            for arm in range(self.arm_count):
                probabilities[arm] += self.master.probabilities[base] * base_probabilities[arm]
                base_probabilities[arm] = 0.0
        return True
