import math

import numpy as np

from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.estimators.steady import PREMIUM, PROBING, SteadyEstimator
from steadyarm.policies.maker import PolicyMaker

# exp(1.6·z) approximates the odds Φ(z)/Φ(−z) with which Thompson sampling prefers an arm.
_ODDS_SLOPE = 1.6
#: The maximum total variation distance between consecutive distributions.
MAX_STEP = 0.2
# Keeps an importance weight finite if forced exploration is turned off.
_MIN_Z = -20.0


def compute_odds(z_score: float) -> float:
    """The odds of an arm against the leader."""
    return math.exp(_ODDS_SLOPE * max(z_score, _MIN_Z))


class Steady(PolicyMaker):
    """Probability matching on a sample mean with an importance-weighted guard. The default policy.

    It needs no horizon, learns at click rates, follows drift, and recovers once an attack ends. An
    attacker who sees the chosen arm can still suppress the best one.

    Args:
        budget: the attacker's maximum total change to the rewards, if known.
        premium: the total optimism bonus of all arms, in units of the reward range.
        probing: forced exploration costs about this times σ·√(KT).
        forgetting: whether later rewards get more weight.
    """

    weights_by_propensity = learns_from_sums = True

    estimator: SteadyEstimator = stored("estimator")
    # The distribution over all arms that are not retired, which changes at periodic refreshes.
    probabilities: Floats = cached("distribution", minimum=0)
    cumulative: Floats = cached("cumulative", minimum=0)
    active_count: int = cached("active_count", minimum=0, maximum="probabilities")
    _scratch: Floats = cached("scratch")

    def __init__(
        self,
        budget: float = 0.0,
        premium: float = PREMIUM,
        probing: float = PROBING,
        forgetting: bool = True,
    ) -> None:
        super().__init__(SteadyEstimator(budget, premium, probing, forgetting))

    def start(self, game: Game) -> None:
        super().start(game)
        self.probabilities, self._scratch = np.full(game.arms, 1 / game.arms), np.zeros(game.arms)
        self.cumulative, self.active_count = self.probabilities.cumsum(), game.arms

    def favourite(self, random: Stream) -> int:
        return self.estimator.leader

    def choose(self, random: Stream) -> int:
        self.rounds += 1
        if self.offer.count != self.active_count:
            return self._choose_among_offer(random)
        arm, point = self.estimator.leader, random.uniform()
        if not 0.0 < self.cumulative[arm] - point <= self.probabilities[arm]:
            arm = self._find_arm(point)
        self.chance = self.probabilities[arm]
        return arm

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if self.estimator.update(arm, reward, receipt):
            self.move_distribution(MAX_STEP)

    def next_chances(self, probabilities: Floats) -> bool:
        arms, total, has_leader = self.offer.arms[: self.offer.count], 0.0, False
        for arm in arms:
            total += self.probabilities[arm]
            has_leader |= arm == self.estimator.leader
        if has_leader and total > 0.0:
            for arm in arms:
                probabilities[arm] = self.probabilities[arm] / total
        else:
            # The other arms' probabilities are mostly forced exploration, and do not rank them.
            for arm in arms:
                probabilities[arm] = 1.0
            self._compute_target(probabilities)
        return True

    def admit(self, arm: int) -> None:
        self.estimator.admit(arm)
        self.probabilities[arm] = 0.0
        self.move_distribution(MAX_STEP if self.estimator.reward_count > 0 else 1.0)

    def retire(self, arm: int) -> None:
        self.estimator.retire(arm)
        self.move_distribution(1.0)

    def rebuild_cache(self) -> None:
        self.move_distribution(1.0)

    @noinline
    def move_distribution(self, max_step: float) -> None:
        target, distance, self.active_count = self._scratch, 0.0, 0
        for arm in range(len(target)):
            target[arm] = 0.0 if self.estimator.retired[arm] else 1.0
            self.active_count += not self.estimator.retired[arm]
        self._compute_target(target)
        for arm in range(len(target)):
            distance += max(target[arm] - self.probabilities[arm], 0.0)
        step, total = 1.0 if distance <= max_step else max_step / distance, 0.0
        for arm in range(len(target)):
            self.probabilities[arm] = step * target[arm] + (1.0 - step) * self.probabilities[arm]
            total += self.probabilities[arm]
            self.cumulative[arm] = total

    @noinline
    def _compute_target(self, probabilities: Floats) -> None:
        """Replace the nonzero entries by forced exploration plus each arm's share of the odds."""
        estimator, leader, top, odds_total, rest = self.estimator, 0, -math.inf, 0.0, 1.0
        for arm in range(len(probabilities)):
            if probabilities[arm] > 0.0 and estimator.scores[arm] > top:
                leader, top = arm, estimator.scores[arm]
        for arm in range(len(probabilities)):
            if probabilities[arm] > 0.0:
                probabilities[arm] = compute_odds(estimator.get_z_score(arm, leader))
                odds_total += probabilities[arm]
                rest -= estimator.get_min_probability(arm)
        for arm in range(len(probabilities)):
            if probabilities[arm] > 0.0:
                matched = rest / odds_total * probabilities[arm]
                probabilities[arm] = estimator.get_min_probability(arm) + matched

    def _find_arm(self, point: float) -> int:
        """Binary search of `cumulative`. Scaling by the total skips trailing retired arms."""
        first, count, point = 0, len(self.cumulative), point * self.cumulative[-1]
        while count > 1:
            half = count // 2
            first += half if self.cumulative[first + half - 1] <= point else 0
            count -= half
        return first

    @noinline
    def _choose_among_offer(self, random: Stream) -> int:
        for arm in range(len(self._scratch)):
            self._scratch[arm] = 0.0
        self.next_chances(self._scratch)
        arm = random.categorical(self._scratch)
        self.chance = self._scratch[arm]
        return arm
