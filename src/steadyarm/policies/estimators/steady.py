import math

import numpy as np

from steadyarm.core.checks import check_flag, check_number
from steadyarm.core.compiled import Flags, Floats, Ints, noinline
from steadyarm.core.schema import cached, stored, transient
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.estimators.base import Estimator

PREMIUM = 4.0
PROBING = 0.125

# Reward number s has the weight s to this power.
_FORGETTING_EXPONENT = 0.7
# Discounting amplifies recent tampering beyond a known budget's bonus. So each unit of that budget
# adds this much to s, which suspends discounting until the budget is negligible.
_FORGETTING_DELAY = 10_000.0
# Forced exploration already covers the uncertainty, so the policy maker gets inflated counts.
_COUNT_MULTIPLIER = 8.0
# Forced exploration takes at most this share of the rounds.
_MAX_FORCED_SHARE = 0.25
REFRESH_DIVISOR = 64


def compute_refresh_interval(reward_count: int, rewarded_arm_count: int) -> int:
    return max(rewarded_arm_count, reward_count // REFRESH_DIVISOR)


class SteadyEstimator(Estimator):
    """A discounted sample mean that an importance-weighted mean guards.

    The sample mean is precise, but an attacker can bias it cheaply while an arm is played often
    and so keep it from being played again. An importance-weighted mean gives every round the same
    weight for every arm. An attacker who cannot see the current arm therefore shifts it by at most
    its budget times the weight of one round, in expectation, whatever it knows of the past. Each
    arm's advantage over the leader is the sample means' difference, clipped to a confidence
    interval around the importance-weighted difference. Forced exploration keeps that interval
    narrow.

    Args:
        budget: the attacker's maximum total change to the rewards, if known. It is added to each
            arm's sum of rewards.
        premium: the total optimism bonus of all arms, in units of the reward range.
        probing: forced exploration costs about this times σ·√(KT), for rewards of deviation σ.
        forgetting: whether later rewards get more weight.
    """

    name = "steady"
    needs_bounded_rewards = True
    #: The guard's radius is this many standard errors, plus this many times one reward's weight.
    guard_width = 0.5
    #: Forced exploration keeps the guard's variance below about the squared gap over this.
    guard_precision = 1.0

    premium: float = stored("premium", minimum=0)
    exploration_cost: float = stored("exploration_cost", minimum=0)
    forgetting: bool = stored("forgetting")
    known_budget: float = stored("known_budget", minimum=0)

    # Discounted sums of r and 1, and of w·r, w and w², where w is the inverse propensity.
    totals: Floats = stored("reward_sums", minimum=0)
    counts: Floats = stored("reward_counts", minimum=0)
    weighted_totals: Floats = stored("weighted_reward_sums", minimum=0)
    weights: Floats = stored("weight_sums", minimum=0)
    squared_weights: Floats = stored("squared_weight_sums", minimum=0)
    # Each arm's undiscounted reward count, and the value of `reward_count` at its latest reward.
    arrivals: Ints = stored("arrivals", minimum=0)
    last_arrivals: Ints = stored("last_arrivals", minimum=0, maximum="reward_count")
    reward_count: int = stored("reward_count", 0, minimum=0)
    last_refresh: int = stored("last_refresh", 0, minimum=0, maximum="reward_count")
    retired: Flags = stored("retired")
    #: Subtracted from the importance-weighted means. An owner sets them before each refresh.
    guard_shifts: Floats = transient()

    # The results of the last periodic refresh. An offset is the guard's correction plus the bonus.
    leader: int = cached("leader", 0, below="totals")
    offsets: Floats = cached("offsets")
    scores: Floats = cached("scores")
    variances: Floats = cached("variances", minimum=0)
    forced_probabilities: Floats = cached("forced_probabilities", minimum=0, maximum=1)
    forced_total: float = cached("forced_total", 0.0, minimum=0, maximum=1)
    next_refresh: int = cached("next_refresh", 0)

    def __init__(
        self,
        budget: float = 0.0,
        premium: float = PREMIUM,
        probing: float = PROBING,
        forgetting: bool = True,
    ) -> None:
        self.budget = check_number("budget", budget, at_least=0)
        self.premium = check_number("premium", premium, at_least=0)
        self.exploration_cost = check_number("probing", probing, at_least=0)
        self.forgetting = check_flag("forgetting", forgetting)

    def start(self, game: Game) -> None:
        self.known_budget = game.rescaled(self.budget)
        self.totals, self.counts, self.offsets, self.scores = np.zeros((4, game.arms))
        self.weighted_totals, self.weights, self.squared_weights = np.zeros((3, game.arms))
        self.variances, self.forced_probabilities = np.ones(game.arms), np.zeros(game.arms)
        self.arrivals, self.last_arrivals = np.zeros((2, game.arms), np.int64)
        self.retired, self.guard_shifts = np.zeros(game.arms, np.bool_), np.zeros(game.arms)

    def update(self, arm: int, reward: float, receipt: Receipt) -> bool:
        # Without a propensity, the time since the arm's last reward estimates its inverse.
        elapsed = float(self.reward_count + 1 - self.last_arrivals[arm])
        weight = 1.0 / receipt.chance if receipt.chance > 0.0 else elapsed
        return self.add_rewards(arm, 1, reward, weight)

    def add_rewards(self, arm: int, count: int, total: float, weight: float) -> bool:
        """As `update`, for `count` rewards that sum to `total`, of one inverse propensity."""
        self.reward_count += count
        self.totals[arm] += total
        self.counts[arm] += count
        self.weighted_totals[arm] += weight * total
        self.weights[arm] += weight * count
        self.squared_weights[arm] += weight * weight * count
        self.arrivals[arm] += count
        self.last_arrivals[arm] = self.reward_count
        is_due = self.reward_count >= self.next_refresh
        if is_due:
            self.refresh_estimates()
        return is_due

    def total(self, arm: int) -> float:
        return float(_COUNT_MULTIPLIER * (self.totals[arm] + self.offsets[arm] * self.counts[arm]))

    def count(self, arm: int) -> float:
        return float(_COUNT_MULTIPLIER * self.counts[arm])

    def get_min_probability(self, arm: int) -> float:
        return float(self.forced_probabilities[arm])

    def sum_min_probabilities(self) -> float:
        return self.forced_total

    def admit(self, arm: int) -> None:
        self.retired[arm], self.last_arrivals[arm] = False, self.reward_count
        self.refresh_estimates()

    def retire(self, arm: int) -> None:
        self.retired[arm] = True
        self.refresh_estimates()

    def get_forgetting(self) -> tuple[float, float]:
        """The exponent and the offset: reward number s has the weight (s + offset)^exponent."""
        exponent = _FORGETTING_EXPONENT if self.forgetting else 0.0
        return exponent, 1.0 + _FORGETTING_DELAY * self.known_budget

    def rebuild_cache(self) -> None:
        self.leader = int(np.argmax(self.counts * ~self.retired))
        self.refresh_estimates()

    def get_z_score(self, arm: int, reference: int) -> float:
        """The arm's advantage at the last refresh, in standard errors of the inflated counts."""
        advantage = self.scores[arm] - self.scores[reference]
        return float(advantage / self.get_standard_error(arm, reference))

    def get_standard_error(self, arm: int, reference: int) -> float:
        return math.sqrt((self.variances[arm] + self.variances[reference]) / _COUNT_MULTIPLIER)

    def compute_variance(self) -> float:
        """The highest variance that the mean of all rewards allows."""
        total, count = 1.0, 2.0
        for arm in range(len(self.retired)):
            total, count = total + self.totals[arm], count + self.counts[arm]
        return total / count * (1.0 - total / count)

    def compute_forced_probability(
        self, arm: int, gap: float, variance: float, active_count: int
    ) -> float:
        rounds = self.last_refresh + 1.0
        cost = self.exploration_cost * math.sqrt(variance / (4.0 * rounds * active_count))
        gap = max(gap, math.sqrt(self.variances[arm]), variance / 10.0)
        # The first term makes the guard's radius vanish, at equal regret for each arm. With the
        # second, the guard's standard error is at most about the gap.
        probability = (cost + self.guard_precision * variance / (rounds * gap)) / gap
        return min(probability, _MAX_FORCED_SHARE / active_count)

    @noinline
    def refresh_estimates(self) -> None:
        reward_count = self.reward_count
        exponent, offset = self.get_forgetting()
        discount = ((self.last_refresh + offset) / (reward_count + offset)) ** exponent
        active_count, rewarded_count = 0, 0
        for arm in range(len(self.retired)):
            self.totals[arm] *= discount
            self.counts[arm] *= discount
            self.weighted_totals[arm] *= discount
            self.weights[arm] *= discount
            self.squared_weights[arm] *= discount * discount
            active_count += not self.retired[arm]
            rewarded_count += self.arrivals[arm] > 0
        self.last_refresh = reward_count
        # This does not depend on arms that are added later, so a replay of the updates is exact.
        self.next_refresh = reward_count + compute_refresh_interval(reward_count, rewarded_count)
        self._set_scores(self.premium / max(active_count, 1))
        self._set_forced_exploration(self.compute_variance(), max(active_count, 1))

    def _set_scores(self, bonus: float) -> None:
        reference, top = self.leader, -math.inf
        reference_mean = self._get_mean(reference)
        for arm in range(len(self.retired)):
            mean, count = self._get_mean(arm), self.counts[arm] + 2.0
            optimism = bonus / count + self.known_budget / (self.arrivals[arm] + 2.0)
            self.scores[arm] = reference_mean + self.estimate_advantage(arm, reference) + optimism
            self.offsets[arm] = self.scores[arm] - mean
            rate = (self.totals[arm] + 1.0 + bonus) / (count + 2.0 * bonus)
            self.variances[arm] = rate * (1.0 - rate) / count
            if self.scores[arm] > top and not self.retired[arm]:
                self.leader, top = arm, self.scores[arm]

    def estimate_advantage(self, arm: int, reference: int) -> float:
        """The difference of the sample means, clipped to the guard's interval."""
        rate = self._get_mean(reference)
        advantage = self._get_mean(arm) - rate
        if arm == reference or min(self.weights[arm], self.weights[reference]) == 0.0:
            return advantage
        first, second = 1.0 / self.weights[arm], 1.0 / self.weights[reference]
        centre = self.weighted_totals[arm] * first - self.weighted_totals[reference] * second
        centre -= self.guard_shifts[arm] - self.guard_shifts[reference]
        # The sum of the inverse effective sample sizes.
        inverse = self.squared_weights[arm] * first**2 + self.squared_weights[reference] * second**2
        radius = self.guard_width * (math.sqrt(rate * (1.0 - rate) * inverse) + inverse)
        # Tampering within the known budget must not trigger the guard.
        radius += self.known_budget * inverse
        return float(min(max(advantage, centre - radius), centre + radius))

    def _set_forced_exploration(self, variance: float, active_count: int) -> None:
        self.forced_total = 0.0
        for arm in range(len(self.retired)):
            gap = self.scores[self.leader] - self.scores[arm]
            probability = self.compute_forced_probability(arm, gap, variance, active_count)
            self.forced_probabilities[arm] = 0.0 if self.retired[arm] else probability
            self.forced_total += self.forced_probabilities[arm]

    def _get_mean(self, arm: int) -> float:
        return float((self.totals[arm] + 1.0) / (self.counts[arm] + 2.0))
