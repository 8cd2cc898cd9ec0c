"""The attacker's account: what each change costs, and how much of it the budget allows."""

import math

from steadyarm.attacks import THREATS
from steadyarm.core.compiled import Compiled, Floats, Ints
from steadyarm.core.errors import ProtocolError
from steadyarm.core.lanes import where

_BOTS, _CORRUPTION, _TAMPERING = range(3)


class Ledger(Compiled):
    """Turns proposed rewards into observed ones, keeping `spent` within `budget`.

    A proposal is first clipped to the reward range. If it costs more than is left, every reward
    moves towards it only as far as the rest of the budget pays for.

    Attributes:
        rounds_changed: rounds in which anything was paid for, even if the played arm was unchanged.
        rewards_raised, rewards_lowered: observed rewards that were above or below the true one.
    """

    model: int
    budget: float
    low: float
    high: float
    spent: float = 0.0
    rounds_changed: int = 0
    rewards_raised: int = 0
    rewards_lowered: int = 0

    def __init__(self, threat: str, budget: float, low: float, high: float) -> None:
        self.model = THREATS.index(threat)
        # Bot visits are indivisible.
        is_integral = self.model == _BOTS and math.isfinite(budget)
        self.budget = math.floor(budget) if is_integral else budget
        self.low, self.high = low, high

    def is_bot_ledger(self) -> bool:
        return self.model == _BOTS

    def is_exhausted(self) -> bool:
        return self.spent >= self.budget

    def needs_all_rewards(self) -> bool:
        """Whether `charge_round` needs the true rewards of the arms that were not played."""
        return self.model == _CORRUPTION

    def is_max_cost(self, true_reward: float, proposed_reward: float) -> bool:
        """Whether this change crosses the whole range, so that no other could cost more."""
        return abs(self._clip(proposed_reward) - true_reward) >= self.high - self.low

    def charge(self, true_reward: float, proposed_reward: float) -> float:
        """The observed reward, when the attacker proposes one for the played arm alone."""
        proposed_reward = self._clip(proposed_reward)
        return self._apply_change(true_reward, proposed_reward, abs(proposed_reward - true_reward))

    def charge_round(
        self, true_rewards: Floats, proposed_rewards: Floats, arm: int, arms: Ints
    ) -> float:
        """The observed reward of `arm`, when the attacker proposes one for each arm `arms`."""
        if self.model == _TAMPERING:
            return self.charge(true_rewards[arm], proposed_rewards[arm])
        cost = 1.0
        if self.model == _CORRUPTION:
            cost = 0.0
            for index in range(len(arms)):
                other = arms[index]
                cost = max(cost, abs(self._clip(proposed_rewards[other]) - true_rewards[other]))
        return self._apply_change(true_rewards[arm], self._clip(proposed_rewards[arm]), cost)

    def charge_visits(self, requested: int) -> int:
        """Charge for as many of these bot visits as the budget allows, and return that number."""
        visits = int(min(requested, self.budget - self.spent))
        self.spent += visits
        self.rounds_changed += visits
        return visits

    def _clip(self, reward: float) -> float:
        # No comparison holds for NaN, so it passes through.
        reward = where(reward < self.low, self.low, reward)
        reward = where(reward > self.high, self.high, reward)
        if not math.isfinite(reward):
            raise ProtocolError("The attack proposed a reward that is not a finite number.")
        return reward

    def _apply_change(self, true_reward: float, observed_reward: float, cost: float) -> float:
        remaining = self.budget - self.spent
        if cost < remaining:
            self.spent = min(self.spent + cost, self.budget)
        elif remaining > 0.0:
            self.spent = self.budget
            if cost > remaining:
                observed_reward = min(
                    max(observed_reward, true_reward - remaining), true_reward + remaining
                )
        else:
            return true_reward
        self.rounds_changed += cost > 0.0
        self.rewards_raised += observed_reward > true_reward
        self.rewards_lowered += observed_reward < true_reward
        return float(observed_reward)
