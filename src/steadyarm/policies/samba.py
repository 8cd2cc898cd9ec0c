from steadyarm.core.checks import check_number
from steadyarm.core.lanes import Lanewise, any_lane, where
from steadyarm.core.schema import stored
from steadyarm.policies.base import Receipt
from steadyarm.policies.distribution import DistributionPolicy


class Samba(DistributionPolicy):
    """Gradient ascent on the probability of playing each arm (Denisov and Walton, 2020).

    Only rewards move it, so it copes with click rates, and it recovers from corruption at a cost
    of O(C/gap). An attacker who sees the chosen arm can still suppress the best one.

    Args:
        alpha: the step size.
    """

    alpha: float = stored("alpha", minimum=0, maximum=1)
    leader: Lanewise[int] = stored("leader", 0, below="probabilities")

    def __init__(self, alpha: float = 0.1) -> None:
        self.alpha = check_number("alpha", alpha, above=0, below=1)

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        has_reward = reward != 0.0
        if not any_lane(has_reward):
            return
        current, step = self.probabilities[arm], self.alpha * reward
        is_highest = current >= self.probabilities[self.leader]
        self.leader = where(has_reward & is_highest, arm, self.leader)
        is_leader = has_reward & (arm == self.leader)
        is_competitor = has_reward & (arm != self.leader)
        # Each ratio of probabilities is at most 1 with immediate feedback. The caps keep a stale
        # propensity from overshooting.
        if any_lane(is_leader):
            self.probabilities[arm] = where(is_leader, 0.0, current)
            others = self._shrink_probabilities(where(is_leader, step, 0.0), 1.0 / receipt.chance)
            self.probabilities[arm] = where(is_leader, 1.0 - others, current)
        if any_lane(is_competitor):
            gain = where(is_competitor, step * current * min(current / receipt.chance, 1.0), 0.0)
            self.probabilities[arm] += gain
            self.probabilities[self.leader] -= gain
            self._find_leader(is_competitor)

    def _shrink_probabilities(self, step: float, inverse_propensity: float) -> float:
        """Return the remaining probability mass."""
        probabilities, remaining = self.probabilities, 0.0
        for arm in range(len(probabilities)):
            probabilities[arm] -= (
                step * probabilities[arm] * min(probabilities[arm] * inverse_propensity, 1.0)
            )
            remaining += probabilities[arm]
        return remaining

    def _find_leader(self, mask: bool) -> None:
        top = self.probabilities[self.leader]
        for arm in range(len(self.probabilities)):
            self.leader = where(mask & (self.probabilities[arm] > top), arm, self.leader)
            top = max(top, self.probabilities[arm])
