"""Faster forms of a contextual policy, which a run's fixed number of features allows.

A live agent's matrices are packed triangles, so that they can grow, and their rows are short and
ragged. Here each arm has a full matrix, whose rows are padded to whole vectors.
"""

import numpy as np

from steadyarm.core.compiled import FloatCube, Floats, FloatTable, behaves_as_built_in
from steadyarm.core.vectors import (
    BLOCK_SIZE,
    HALF_BLOCK_SIZE,
    add_scaled,
    combine_rows,
    compute_dot,
)
from steadyarm.policies import SquareCb
from steadyarm.policies.contextual.linear import LinearPolicy
from steadyarm.policies.contextual.ridge import RidgeModels
from steadyarm.simulation.contextual.feed import ContextFeed
from steadyarm.simulation.environment import Environment

# With more entries, packed matrices are faster, because they take half of the cache.
_MAX_ENTRIES = 2**15
# Loop overhead dominates with few features. Only long runs repay a compilation for their shape.
_MAX_STATIC_FEATURES, _MIN_STATIC_HORIZON = 16, 10_000


class PaddedRidgeModels(RidgeModels):
    """For samples that are never removed.

    Args:
        reuses_query: whether each sample has the context of the `set_query` just before it.
    """

    has_bounds = reuses_query = False

    matrices: FloatCube
    #: Each arm's inverse Gram matrix times the query.
    directions: FloatTable
    leverages: Floats

    def __init__(self, initial: RidgeModels, reuses_query: bool) -> None:
        arm_count, count = initial.coefficients.shape
        prior = initial.prior_variances[:, None] * np.eye(count, _pad_length(count))
        self.matrices, self.reuses_query = np.tile(prior, (arm_count, 1, 1)), reuses_query
        self.coefficients, self.directions = np.zeros((2, arm_count, _pad_length(count)))
        self.leverages = np.zeros(arm_count)

    def reset(self, arm: int) -> None:
        """Only a removal calls this."""

    def set_query(self, context: Floats) -> None:
        for arm in range(len(self.directions)):
            self._set_direction(arm, context)

    def compute_leverage(self, arm: int) -> float:
        return max(float(self.leverages[arm]), 0.0)

    def add_sample(self, arm: int, context: Floats, weight: float, reward: float) -> None:
        direction, matrix = self.directions[arm], self.matrices[arm]
        if not self.reuses_query:
            self._set_direction(arm, context)
        gain = weight / (1.0 + weight * self.leverages[arm])
        residual = reward - self.predict_mean(arm, context)
        add_scaled(self.coefficients[arm], gain * residual, direction)
        for row in range(len(context)):
            add_scaled(matrix[row], -gain * direction[row], direction)

    def _set_direction(self, arm: int, context: Floats) -> None:
        combine_rows(self.directions[arm], context, self.matrices[arm])
        self.leverages[arm] = compute_dot(context, self.directions[arm])


def accelerate_feed(feed: ContextFeed, environment: Environment, horizon: int) -> ContextFeed:
    """Specialize a built-in policy for its size. `StateCache` passes the same one repeatedly."""
    policy, count = feed.policy, len(feed.policy.context)
    if not behaves_as_built_in(policy):
        return feed
    components = [
        policy,
        feed.scaler,
        *([] if environment.is_stationary else [environment.dynamics]),
    ]
    is_small = policy.arm_count * count * _pad_length(count) <= _MAX_ENTRIES
    if isinstance(policy, LinearPolicy) and policy.is_live and is_small:
        reuses_query = len(feed.pending) == 0 and not isinstance(policy, SquareCb)
        policy.models = PaddedRidgeModels(policy.models, reuses_query)
        policy.is_live = False
        components.append(policy.models)
    if count <= _MAX_STATIC_FEATURES and horizon >= _MIN_STATIC_HORIZON:
        for component in components:
            component.has_static_shapes = True
    return feed


def _pad_length(length: int) -> int:
    return HALF_BLOCK_SIZE if length <= HALF_BLOCK_SIZE else length + -length % BLOCK_SIZE
