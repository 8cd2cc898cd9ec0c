import math

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream, compute_gamma_spread, is_low_beta
from steadyarm.core.schema import stored
from steadyarm.policies.components.argmax_sampler import ArgmaxSampler


class BetaScores(ArgmaxSampler):
    """Arm k scores Beta(1 + successes[k], 1 + failures[k])."""

    min_score = 0.0
    max_score = 1.0

    successes: Floats = stored("successes", minimum=0)
    failures: Floats = stored("failures", minimum=0)
    # Precomputed arguments of the gamma sampler.
    success_spreads: Floats = stored("success_spreads", minimum=0)
    failure_spreads: Floats = stored("failure_spreads", minimum=0)

    def __init__(self, arm_count: int) -> None:
        self.successes, self.failures = np.zeros(arm_count), np.zeros(arm_count)
        self.success_spreads = np.full(arm_count, compute_gamma_spread(1.0))
        self.failure_spreads = self.success_spreads.copy()

    def set_counts(self, arm: int, successes: float, failures: float) -> None:
        self.successes[arm], self.failures[arm] = successes, failures
        a, b, count = 1.0 + successes, 1.0 + failures, successes + failures
        self.success_spreads[arm] = compute_gamma_spread(a)
        self.failure_spreads[arm] = (
            1.0 / (1.0 + count) if is_low_beta(a, b) else compute_gamma_spread(b)
        )

    def sample_score(self, arm: int, random: Stream) -> float:
        a, b = 1.0 + self.successes[arm], 1.0 + self.failures[arm]
        if is_low_beta(a, b):
            return random.low_beta(a, b, self.success_spreads[arm], self.failure_spreads[arm])
        part = random.large_gamma(a, self.success_spreads[arm])
        return part / (part + random.large_gamma(b, self.failure_spreads[arm]))

    def get_mean(self, arm: int) -> float:
        return float((1.0 + self.successes[arm]) / (2.0 + self.successes[arm] + self.failures[arm]))

    def get_deviation(self, arm: int) -> float:
        mean = self.get_mean(arm)
        return math.sqrt(mean * (1.0 - mean) / (3.0 + self.successes[arm] + self.failures[arm]))

    def get_log_normalizer(self, arm: int) -> float:
        a, b = 1.0 + self.successes[arm], 1.0 + self.failures[arm]
        return math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)

    def get_log_kernel(self, arm: int, score: float) -> float:
        return float(
            self.successes[arm] * math.log(score) + self.failures[arm] * math.log1p(-score)
        )
