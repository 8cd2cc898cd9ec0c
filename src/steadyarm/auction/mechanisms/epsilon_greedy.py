from typing import Literal, Self

import numpy as np

from steadyarm.auction.mechanisms.base import MechanismBase, Setting
from steadyarm.bounds import auction_epsilon, context_free_auction_epsilon
from steadyarm.core.checks import check_choice, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.schema import stored

#: A fraction of the rounds, "theorem" for the rate that the proof uses, or None for the default.
type Epsilon = float | Literal["theorem"] | None


def compute_default_epsilon(advertiser_count: int, horizon: int) -> float:
    """2·(K/T)^⅓ has the theorems' order in T without their worst-case factors."""
    return float(min(2 * (advertiser_count / horizon) ** (1 / 3), 0.5))


class EpsilonGreedyMechanism(MechanismBase):
    """Explores with a fixed probability, and estimates from the exploration rounds."""

    exploration_rate: float = stored("exploration_rate", minimum=0, maximum=1)
    impressions: Floats = stored("impressions", minimum=0)

    def __init__(self, epsilon: Epsilon = None) -> None:
        if isinstance(epsilon, str):
            check_choice("epsilon", epsilon, ["theorem"])
        elif epsilon is not None:
            epsilon = check_number("epsilon", epsilon, above=0, at_most=1)
        self._epsilon = epsilon

    def get_exploration_probability(self) -> float:
        return self.exploration_rate

    def inherit_state(self, previous: Self) -> None:
        rate = self.exploration_rate  # It depends on the number of advertisers.
        super().inherit_state(previous)
        self.exploration_rate = rate

    def _start_exploration(self, setting: Setting) -> None:
        count, horizon = setting.advertiser_count, setting.horizon
        default, rate = compute_default_epsilon(count, horizon), self._epsilon
        if rate == "theorem" and self.uses_experts:
            rate = auction_epsilon(count, horizon, setting.expert_count)
        elif rate == "theorem":
            rate = context_free_auction_epsilon(count, horizon)
        self.exploration_rate = default if rate is None else rate
        self.impressions = np.zeros(setting.advertiser_count)
