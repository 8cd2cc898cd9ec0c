"""Expected rewards that follow from a weight for each arm and feature."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.arms.contextual.base import Contextual
from steadyarm.core.checks import check_numbers
from steadyarm.core.compiled import FloatTable
from steadyarm.core.errors import InputError
from steadyarm.core.memory import check_memory

_POPULATION_SIZE = 10_000


class Parametric(Contextual):
    def _compute_effects(
        self, means: ArrayLike, weights: ArrayLike, contexts: ArrayLike | None
    ) -> tuple[FloatTable, FloatTable]:
        """Keep the parameters, and return the contexts and their products with the weights."""
        self.base_means = check_numbers("means", means)
        self.weights = check_numbers("weights", weights, dimensions=2)
        self.has_default_contexts = contexts is None
        arm_count, feature_count = self.weights.shape
        if arm_count != len(self.base_means):
            raise InputError(
                f"There are {len(self.base_means)} means but {arm_count} rows of weights. Give a "
                "row for each arm, with a weight for each feature."
            )
        if contexts is None:
            check_memory(32 * _POPULATION_SIZE * (arm_count + feature_count), "Use fewer arms.")
            contexts = np.random.default_rng(0).standard_normal((_POPULATION_SIZE, feature_count))
        rows = check_numbers("contexts", contexts, dimensions=2)
        if rows.shape[1] != feature_count:
            raise InputError(f"contexts has {rows.shape[1]} features but weights {feature_count}.")
        # Unlike a BLAS product, this gives the same bits for any thread count.
        return rows, np.einsum("rf,af->ra", rows, self.weights)


class Linear(Parametric):
    """Gaussian rewards around `means[arm] + weights[arm] · context`.

    >>> Linear([0.5, 0.5], [[0.1], [-0.1]]).optimal_shares.round(1)
    array([0.5, 0.5])

    Args:
        means: each arm's expected reward where every feature is 0.
        weights: a row for each arm, and a column for each feature.
        sigma: the standard deviation of the noise.
        contexts: the rows to draw from; by default a fixed sample of 10,000 standard normal ones.
    """

    def __init__(
        self,
        means: ArrayLike,
        weights: ArrayLike,
        sigma: float = 0.1,
        *,
        contexts: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        rows, effects = self._compute_effects(means, weights, contexts)
        super().__init__(rows, self.base_means + effects, sigma=sigma, names=names)


class Logistic(Parametric):
    """Clicks whose log-odds are those of `means[arm]`, plus `weights[arm] · context`.

    >>> Logistic([0.01, 0.01], [[0.5], [-0.5]]).means.round(3)
    array([0.011, 0.011])

    The arguments are those of `Linear`.
    """

    def __init__(
        self,
        means: ArrayLike,
        weights: ArrayLike,
        *,
        contexts: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        rows, effects = self._compute_effects(means, weights, contexts)
        rates = self.base_means
        for rate in rates[(rates <= 0) | (rates >= 1)][:1]:
            raise InputError(f"Logistic means must be above 0 and below 1, got {rate:g}.")
        log_odds = np.log(rates / (1 - rates)) + effects
        super().__init__(rows, np.exp(-np.logaddexp(0, -log_odds)), names=names)
