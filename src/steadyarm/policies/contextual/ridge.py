"""A ridge regression for each arm, with an inverse Gram matrix that is updated in place."""

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, FloatTable, Ints, noinline
from steadyarm.core.schema import stored, transient
from steadyarm.core.vectors import add_scaled, compute_dot
from steadyarm.policies.contextual.packed import (
    add_outer_product,
    get_row_start,
    multiply_vector,
    trim_zeros,
)

# A product that is read by index costs about as much as this many consecutive ones.
_GATHER_COST = 6
# An arm's row sums are computed again after this many updates.
_BOUND_INTERVAL = 32
# A bound exceeds the leverage despite rounding. The initial row sums exceed any others.
_BOUND_SLACK, _INITIAL_ROW_SUM = 1.0 + 1e-6, 1e100


class RidgeModels(Compiled):
    """An update costs O(d²), by the formula of Sherman and Morrison."""

    #: Whether `bound_leverage` is cheaper than `compute_leverage`.
    has_bounds = True

    coefficients: FloatTable = stored("coefficients")
    #: Each arm's packed (λI + Σ w·x·xᵀ)⁻¹.
    inverses: FloatTable = stored("inverses")
    #: 1/λ for each feature.
    prior_variances: Floats = stored("prior_variances", minimum=0)
    #: No sample has had a later feature than these.
    used_count: int = stored("used_count", 1, minimum=1, maximum="_direction")
    # The packed x·xᵀ of the query, with doubled off-diagonal entries. For a sparse query it holds
    # only the nonzero ones, and `_positions` their indices.
    _products: Floats = transient()
    _positions: Ints = transient()
    _product_count: int = transient(0)
    _is_sparse: bool = transient(False)
    _nonzeros: Ints = transient()
    _direction: Floats = transient()
    # The query's squared features, and its leverage without any samples.
    _squares: Floats = transient()
    _prior_leverage: float = transient(0.0)
    # For each arm, a diagonal matrix that is at least its inverse, and the updates since then.
    _row_sums: FloatTable = transient()
    _update_counts: Ints = transient()

    def __init__(self, arm_count: int, feature_count: int, regularization: float) -> None:
        size = get_row_start(feature_count)
        self.coefficients = np.zeros((arm_count, feature_count))
        self.inverses = np.zeros((arm_count, size))
        self.prior_variances = np.full(feature_count, 1.0 / regularization)
        self.inverses[:, np.arange(1, feature_count + 1).cumsum() - 1] = self.prior_variances
        self._products, self._positions = np.zeros(size), np.zeros(size // _GATHER_COST, np.int64)
        self._direction, self._squares = np.zeros((2, feature_count))
        self._nonzeros = np.zeros(feature_count, np.int64)
        self._row_sums = np.full((arm_count, feature_count), _INITIAL_ROW_SUM)
        self._update_counts = np.full(arm_count, _BOUND_INTERVAL)

    @noinline
    def reset(self, arm: int) -> None:
        self.coefficients[arm, :], self.inverses[arm, :] = 0.0, 0.0
        self._update_counts[arm] = _BOUND_INTERVAL
        for row in range(len(self.prior_variances)):
            self.inverses[arm, get_row_start(row) + row] = self.prior_variances[row]

    def predict_mean(self, arm: int, context: Floats) -> float:
        return compute_dot(self.coefficients[arm], context)

    @noinline
    def set_query(self, context: Floats) -> None:
        """Prepare `compute_leverage` and `bound_leverage`."""
        nonzeros, count = self._nonzeros, 0
        for index in range(len(context)):
            nonzeros[count], self._squares[index] = index, context[index] * context[index]
            count += context[index] != 0.0
        self._prior_leverage = compute_dot(self._squares, self.prior_variances)
        used, end = trim_zeros(context), 0
        self._is_sparse = _GATHER_COST * get_row_start(count) <= get_row_start(len(used))
        if self._is_sparse:
            for row in range(count):
                value, start = context[nonzeros[row]], get_row_start(nonzeros[row])
                for column in range(row + 1):
                    self._positions[end + column] = start + nonzeros[column]
                    self._products[end + column] = 2.0 * value * context[nonzeros[column]]
                end += row + 1
                self._products[end - 1] = value * value
        else:
            self._products[: get_row_start(len(used))] = 0.0
            add_outer_product(self._products, 2.0, used)
            for row in range(len(used)):
                end += row + 1
                self._products[end - 1] = self._squares[row]
        self._product_count = end

    def bound_leverage(self, arm: int) -> float:
        """An upper bound on `compute_leverage`, in O(d)."""
        if self._update_counts[arm] >= _BOUND_INTERVAL:
            self._set_row_sums(arm)
        bound = compute_dot(self._row_sums[arm], self._squares)
        return _BOUND_SLACK * min(bound, self._prior_leverage)

    def compute_leverage(self, arm: int) -> float:
        """xᵀA⁻¹x for the query x: the variance of its prediction, per unit of noise variance."""
        inverse, total = self.inverses[arm], 0.0
        if self._is_sparse:
            for index in range(self._product_count):
                total += inverse[self._positions[index]] * self._products[index]
        else:
            total = compute_dot(inverse, self._products[: self._product_count])
        return max(total, 0.0)

    @noinline
    def add_sample(self, arm: int, context: Floats, weight: float, reward: float) -> None:
        self.used_count = max(self.used_count, len(trim_zeros(context)))
        direction = self._direction[: self.used_count]
        multiply_vector(direction, self.inverses[arm], context)
        gain = 1.0 / (1.0 + weight * compute_dot(direction, context))
        residual = weight * (reward - self.predict_mean(arm, context))
        add_scaled(self.coefficients[arm], gain * residual, direction)
        add_outer_product(self.inverses[arm], -gain * weight, direction)
        self._update_counts[arm] += 1
        # An addition lowers every leverage, and a removal raises it by at most the factor `gain`.
        for index in range(len(context) if weight < 0.0 else 0):
            self._row_sums[arm, index] *= gain

    @noinline
    def _set_row_sums(self, arm: int) -> None:
        """By Gershgorin's theorem, xᵀMx ≤ Σᵢ xᵢ²·Σⱼ |Mᵢⱼ|."""
        inverse, sums, start = self.inverses[arm], self._row_sums[arm], 0
        for row in range(len(sums)):
            total = inverse[start + row]
            for column in range(row if row < self.used_count else 0):
                total += abs(inverse[start + column])
                sums[column] += abs(inverse[start + column])
            sums[row] = total
            start += row + 1
        self._update_counts[arm] = 0
