import math

from steadyarm.auction.mechanisms.base import Setting
from steadyarm.auction.mechanisms.context_free import ContextFree
from steadyarm.auction.mechanisms.epsilon_greedy import Epsilon
from steadyarm.core.checks import MAX_HORIZON, check_count
from steadyarm.core.errors import InputError
from steadyarm.core.schema import stored


class ExploreThenCommit(ContextFree):
    """The context-free mechanism with all of its exploration at the start.

    It is equally truthful, but an attacker who corrupts those rounds determines all later ones.

    Args:
        epsilon: the fraction of the horizon that explores, as for the context-free mechanism.
        explore_rounds: that length in rounds instead.
    """

    explore_rounds: int = stored("explore_rounds", minimum=0)

    def __init__(self, epsilon: Epsilon = None, explore_rounds: int | None = None) -> None:
        super().__init__(epsilon)
        if epsilon is not None and explore_rounds is not None:
            raise InputError("Give epsilon or explore_rounds, not both.")
        self._length = explore_rounds
        if explore_rounds is not None:
            self._length = check_count(
                "explore_rounds", explore_rounds, at_least=1, at_most=MAX_HORIZON
            )

    def start(self, setting: Setting) -> None:
        super().start(setting)
        self.explore_rounds = self._length or math.ceil(self.exploration_rate * setting.horizon)

    def get_exploration_probability(self) -> float:
        return 1.0 if self.ranking.book.round_count < self.explore_rounds else 0.0
