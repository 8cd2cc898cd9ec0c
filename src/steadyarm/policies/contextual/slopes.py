"""Each arm's slopes, by ridge regression with a penalty that is estimated from the rewards."""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, FloatTable, noinline
from steadyarm.core.schema import cached, stored, transient
from steadyarm.core.vectors import add_scaled, compute_dot
from steadyarm.policies.contextual.packed import (
    add_outer_product,
    get_row_start,
    solve_ridge,
    trim_zeros,
)

# The candidates for the variance that the features explain, relative to that of the noise. Both
# ends scale with the rewards' variance, because a click rate can vary only by its own order.
_CANDIDATE_COUNT, _MIN_SIGNAL_FACTOR, _MAX_SIGNAL_FACTOR, _MAX_SIGNAL = 16, 1e-3, 16.0, 2.0
# Ignoring a useful feature costs more than fitting a useless one. So the log prior rises by this
# with each candidate, and an upper quantile of the posterior is used.
_PRIOR_SLOPE, _QUANTILE = 0.15, 0.7
# The prior probability that the features matter to one arm independently of the others.
_INDEPENDENT_SHARE = 0.05
# Removing samples leaves rounding errors, which must not be fitted.
_MIN_SIZE, _MIN_VARIANCE = 0.5, 1e-9
# A product of shrinkage factors is moved into the log likelihood before it can underflow.
_MIN_DETERMINANT = 1e-200


class SlopeModels(Compiled):
    """The penalty is chosen by empirical Bayes, from the evidence of all arms.

    The marginal likelihood treats the features as uncorrelated, so it costs O(d) for each arm. If
    the features explain nothing, the penalty grows with the sample size and the slopes vanish.
    """

    #: With w a sample's weight and p its propensity: Σ w·x·xᵀ (packed), Σ w·r·x, Σ w·r², Σ w·x/p.
    grams: FloatTable = stored("grams")
    totals: FloatTable = stored("reward_sums")
    squares: Floats = stored("squared_reward_sums")
    inverse_sums: FloatTable = stored("weighted_context_sums")
    #: No sample has had a later feature than these.
    used_count: int = stored("used_count", 1, minimum=1, maximum="_vector")
    #: The first coefficient makes the prediction 0 at the arm's mean context.
    coefficients: FloatTable = cached("coefficients")
    _log_likelihoods: FloatTable = transient()
    _penalties: Floats = transient()
    _pooled: Floats = transient()
    _posterior: Floats = transient()
    _determinants: Floats = transient()
    _factor: Floats = transient()
    _vector: Floats = transient()

    def __init__(self, arm_count: int, feature_count: int) -> None:
        size, shape = get_row_start(feature_count), (arm_count, feature_count)
        self.grams, self.squares = np.zeros((arm_count, size)), np.zeros(arm_count)
        self.totals, self.inverse_sums, self.coefficients = np.zeros((3, *shape))
        self._log_likelihoods = np.zeros((arm_count, _CANDIDATE_COUNT))
        self._penalties, self._pooled = np.zeros((2, _CANDIDATE_COUNT))
        self._posterior, self._determinants = np.zeros((2, _CANDIDATE_COUNT))
        self._factor, self._vector = np.zeros(size), np.zeros(feature_count)

    def add_sample(
        self, arm: int, context: Floats, weight: float, reward: float, propensity: float
    ) -> None:
        used = trim_zeros(context)
        self.used_count = max(self.used_count, len(used))
        add_outer_product(self.grams[arm], weight, used)
        add_scaled(self.inverse_sums[arm], weight / propensity, context)
        if reward != 0.0:
            add_scaled(self.totals[arm], weight * reward, context)
            self.squares[arm] += weight * reward * reward

    @noinline
    def fit(self, sizes: Floats, variance: float) -> None:
        """`sizes` are the arms' effective sample sizes. `variance` is m(1 − m) for the mean m."""
        self._set_penalties(variance)
        for index in range(_CANDIDATE_COUNT):
            self._pooled[index] = _PRIOR_SLOPE * index
        for arm in range(len(sizes)):
            self._log_likelihoods[arm, :] = 0.0
            if self._get_variance(arm, sizes[arm]) > _MIN_VARIANCE:
                self._set_log_likelihoods(arm, sizes[arm])
                add_scaled(self._pooled, 1.0, self._log_likelihoods[arm])
        for arm in range(len(sizes)):
            self.coefficients[arm, :] = 0.0
            if self._get_variance(arm, sizes[arm]) > _MIN_VARIANCE:
                self._solve(arm, self._select_penalty(arm) * self.grams[arm, 0] / sizes[arm])

    def center(self, arm: int) -> float:
        """Set the first coefficient. Return the prediction at the mean context of all traffic."""
        coefficients, gram, total = self.coefficients[arm], self.grams[arm], 0.0
        for row in range(1, self.used_count):
            total += coefficients[row] * gram[get_row_start(row)]
        if total == 0.0 or min(gram[0], self.inverse_sums[arm, 0]) <= 0.0:
            coefficients[0] = 0.0
            return 0.0
        coefficients[0] = -total / gram[0]
        return float(compute_dot(coefficients, self.inverse_sums[arm]) / self.inverse_sums[arm, 0])

    def _get_variance(self, arm: int, size: float) -> float:
        count = self.grams[arm, 0]
        if min(size, count) < _MIN_SIZE:
            return 0.0
        mean = self.totals[arm, 0] / count
        return float(self.squares[arm] / count - mean * mean)

    def _set_penalties(self, variance: float) -> None:
        count, trace = 1e-9, 0.0
        for arm in range(len(self.grams)):
            count += abs(self.grams[arm, 0])
            for row in range(1, self.used_count):
                trace += self.grams[arm, get_row_start(row) + row]
        low, high = _MIN_SIGNAL_FACTOR * variance, min(_MAX_SIGNAL_FACTOR * variance, _MAX_SIGNAL)
        penalty = max(trace / count, 1.0) / low
        step = math.exp(math.log(low / high) / (_CANDIDATE_COUNT - 1))
        for index in range(_CANDIDATE_COUNT):
            self._penalties[index] = penalty
            penalty *= step

    def _set_log_likelihoods(self, arm: int, size: float) -> None:
        """The log Bayes factor of each candidate against slopes of 0."""
        gram, totals, variance = self.grams[arm], self.totals[arm], self._get_variance(arm, size)
        scale, determinants = size / gram[0], self._determinants
        log_likelihoods = self._log_likelihoods[arm]
        determinants[:] = 1.0
        for row in range(1, self.used_count):
            start = get_row_start(row)
            mean = gram[start] / gram[0]
            spread = scale * max(gram[start + row] - mean * gram[start], 0.0)
            score = scale * (totals[row] - mean * totals[0])
            fit, is_last = 0.5 * score * score / variance, row == self.used_count - 1
            for index in range(_CANDIDATE_COUNT):
                inverse = 1.0 / (self._penalties[index] + spread)
                log_likelihoods[index] += fit * inverse
                determinants[index] *= self._penalties[index] * inverse
                if is_last or determinants[index] < _MIN_DETERMINANT:
                    log_likelihoods[index] += 0.5 * math.log(determinants[index])
                    determinants[index] = 1.0

    def _select_penalty(self, arm: int) -> float:
        """The arm's prior is mostly the posterior from the other arms."""
        own, posterior = self._log_likelihoods[arm], self._posterior
        own_top, others_top, others_total, total = -math.inf, -math.inf, 0.0, 0.0
        for index in range(_CANDIDATE_COUNT):
            own_top = max(own_top, own[index])
            others_top = max(others_top, self._pooled[index] - own[index])
        for index in range(_CANDIDATE_COUNT):
            posterior[index] = math.exp(self._pooled[index] - own[index] - others_top)
            others_total += posterior[index]
        for index in range(_CANDIDATE_COUNT):
            prior = (1.0 - _INDEPENDENT_SHARE) * posterior[index] / others_total
            prior += _INDEPENDENT_SHARE / _CANDIDATE_COUNT
            total += prior * math.exp(own[index] - own_top)
            posterior[index] = total
        index = 0
        while posterior[index] < _QUANTILE * total:
            index += 1
        return float(self._penalties[index])

    def _solve(self, arm: int, penalty: float) -> None:
        gram, totals = self._factor[: get_row_start(self.used_count)], self._vector
        gram[:], totals[:] = 0.0, 0.0
        add_scaled(gram, 1.0, self.grams[arm])
        add_scaled(totals, 1.0, self.totals[arm])
        solve_ridge(self.coefficients[arm][: self.used_count], gram, totals, penalty)
