import math

import numpy as np

from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored, transient
from steadyarm.core.vectors import compute_dot
from steadyarm.policies.base import Game, Receipt
from steadyarm.policies.contextual.base import AdditivePolicy
from steadyarm.policies.contextual.slopes import SlopeModels
from steadyarm.policies.estimators.steady import PREMIUM, PROBING, SteadyEstimator
from steadyarm.policies.steady import compute_odds

# An arm is rare in some contexts even if it is frequent overall, so its importance-weighted mean
# is noisier than in `steady`. The guard is wider, and less forced exploration is spent on it.
_GUARD_WIDTH, _GUARD_PRECISION = 1.0, 0.3
# A fit costs O(K·d³), so fits are K·d samples over the divisor apart. That is clipped to these
# shares of all samples so far.
_COST_DIVISOR, _MIN_GROWTH, _MAX_GROWTH = 32, 1 / 24, 1 / 8


class SteadyLinear(AdditivePolicy):
    """`steady`, with a linear effect of the context on each arm. The default for contexts.

    The slopes shrink to 0 unless the rewards support them, so useless features cost little.

    Args:
        budget: the attacker's maximum total change to the rewards, if known.
        premium: the total optimism bonus of all arms, in units of the reward range.
        probing: forced exploration costs about this times σ·√(KT).
        forgetting: whether later rewards get more weight.
    """

    needs_bounded_rewards = weights_by_propensity = learns_from_sums = True

    #: It scores each arm at the mean context of that arm's own decisions.
    estimator: SteadyEstimator = stored("estimator")
    slopes: SlopeModels = stored("slopes")
    unfitted_count: int = cached("unfitted_count", 0, minimum=0)
    #: The weight of a reward in `learn`. It grows, which discounts the earlier ones.
    sample_weight: float = cached("sample_weight", 1.0, minimum=1)
    variance: float = cached("variance", 0.25, minimum=0, maximum=0.25)
    _probabilities: Floats = transient()
    _scratch: Floats = transient()

    def __init__(
        self,
        budget: float = 0.0,
        premium: float = PREMIUM,
        probing: float = PROBING,
        forgetting: bool = True,
    ) -> None:
        self.estimator = SteadyEstimator(budget, premium, probing, forgetting)
        self.estimator.guard_width, self.estimator.guard_precision = _GUARD_WIDTH, _GUARD_PRECISION

    def start(self, game: Game) -> None:
        super().start(game)
        self.estimator.start(game)
        self.slopes = SlopeModels(game.arms, game.features)
        self._probabilities, self._scratch = np.zeros((2, game.arms))

    def choose(self, random: Stream) -> int:
        self._probabilities[:] = 0.0
        self.next_chances(self._probabilities)
        arm = random.categorical(self._probabilities)
        self.chance = self._probabilities[arm]
        return arm

    @noinline
    def next_chances(self, probabilities: Floats) -> bool:
        estimator, arms, forced = self.estimator, self.offer.arms[: self.offer.count], self._scratch
        leader, top, odds_total, rest = 0, -math.inf, 0.0, 1.0
        for arm in arms:
            effect = compute_dot(self.slopes.coefficients[arm], self.context) / self.exposures[arm]
            probabilities[arm] = score = estimator.scores[arm] + effect
            if score > top:
                leader, top = arm, score
        for arm in arms:
            gap = top - probabilities[arm]
            forced[arm] = estimator.compute_forced_probability(arm, gap, self.variance, len(arms))
            probabilities[arm] = compute_odds(-gap / estimator.get_standard_error(arm, leader))
            odds_total += probabilities[arm]
            rest -= forced[arm]
        for arm in arms:
            probabilities[arm] = forced[arm] + rest / odds_total * probabilities[arm]
        return True

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self.add_sample(arm, self.sample_weight, reward, receipt)
        if self.estimator.update(arm, reward, receipt):
            self.refresh(False)

    def add_sample(self, arm: int, weight: float, reward: float, receipt: Receipt) -> None:
        propensity = receipt.chance if receipt.chance > 0.0 else 1.0
        self.slopes.add_sample(arm, self.context, weight, reward, propensity)
        self.unfitted_count += 1

    def admit(self, arm: int) -> None:
        self._shift_guard()
        self.estimator.admit(arm)

    def retire(self, arm: int) -> None:
        self._shift_guard()
        self.estimator.retire(arm)

    def rebuild_cache(self) -> None:
        self.refresh(True)

    @noinline
    def refresh(self, is_forced: bool) -> None:
        """Recompute the scores from the sums. Fit the slopes if that is due or forced."""
        estimator, sizes = self.estimator, self._scratch
        exponent, offset = estimator.get_forgetting()
        self.sample_weight = (1.0 + estimator.reward_count / offset) ** exponent
        self.variance = estimator.compute_variance()
        interval, count = (
            len(sizes) * self.slopes.used_count / _COST_DIVISOR,
            estimator.reward_count,
        )
        interval = min(max(interval, _MIN_GROWTH * count), _MAX_GROWTH * count)
        if is_forced or self.unfitted_count >= interval:
            # Σw/Σw² for weights that grow as a power of time up to 1.
            scale = 1.0 + exponent / (1.0 + exponent) * (1.0 - 1.0 / self.sample_weight)
            for arm in range(len(sizes)):
                sizes[arm] = scale * estimator.counts[arm] / self.exposures[arm]
            self.slopes.fit(sizes, self.variance)
            self.unfitted_count = 0
        self._shift_guard()
        estimator.refresh_estimates()

    def _shift_guard(self) -> None:
        """Move the importance-weighted means from all traffic to each arm's own contexts."""
        for arm in range(len(self.exposures)):
            self.estimator.guard_shifts[arm] = self.slopes.center(arm) / self.exposures[arm]
