import math

from steadyarm.core.checks import MAX_HORIZON, check_count
from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.index import IndexMaker
from steadyarm.policies.maker import EXPLORED


class ExploreThenCommit(IndexMaker):
    """Play the arms round-robin, then commit to the best (Xu's thesis, Algorithm 1).

    An attacker who controls the exploration phase determines all later choices.

    Args:
        explore_rounds: how many rounds to explore in total; K^(1/3)·T^(2/3) if left out.
    """

    explore_rounds: int = stored("explore_rounds", minimum=0)
    explored_count: int = stored("explored_count", 0, minimum=0)
    choice: int = stored("committed_arm", -1, minimum=-1, below="arm_count")

    def __init__(self, explore_rounds: int | None = None) -> None:
        super().__init__()
        self.supports_changing_arms = False
        self._given_rounds = explore_rounds
        if explore_rounds is not None:
            self._given_rounds = check_count("explore_rounds", explore_rounds, at_most=MAX_HORIZON)

    def start(self, game: Game) -> None:
        super().start(game)
        if self._given_rounds is None:
            self.explore_rounds = game.arms * math.ceil((game.rounds / game.arms) ** (2 / 3))
        else:
            self.explore_rounds = self._given_rounds
        # An arm that the exploration never reached is no candidate.
        self.centres[:] = -math.inf

    def compute_level(self, round_number: int) -> float:
        return 0.0

    def choose(self, random: Stream) -> int:
        self.rounds += 1
        if self.rounds <= self.explore_rounds:
            self.note = EXPLORED
            return (self.rounds - 1) % self.arm_count
        self.note = 0
        if self.choice >= 0:
            return self.choice
        arm = self.favourite(random)
        # While rewards of the exploration are pending, the choice is provisional.
        if self.explored_count == self.explore_rounds:
            self.choice = arm
        return arm

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if receipt.note == EXPLORED:
            self.explored_count += 1
            super().learn(arm, reward, receipt)

    def committed_arm(self) -> int:
        return self.choice

    def next_chances(self, probabilities: Floats) -> bool:
        if self.rounds < self.explore_rounds:
            probabilities[self.rounds % self.arm_count] = 1.0
        elif self.choice >= 0:
            probabilities[self.choice] = 1.0
        else:
            self.add_greedy_probabilities(probabilities, 1.0)
        return True
