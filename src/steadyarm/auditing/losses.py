"""Held-out regrets of one policy: on the given arms, or on draws from their posterior."""

import math
from collections.abc import Sequence

import numpy as np

from steadyarm.arms import Arms
from steadyarm.auditing.evaluator import AttackEvaluator, Candidate
from steadyarm.core.compiled import Floats
from steadyarm.core.statistics import Estimate, compute_margin, estimate_mean

# Policies whose regrets differ by less than this share tie, however precise the measurement.
_TIE_SHARE = 0.05


class LossMeter:
    """A sample is a run's regret or, with `draws`, the mean regret on one draw.

    All policies and attacks get the same seeds, so their samples can be compared in pairs.
    """

    def __init__(
        self, evaluator: AttackEvaluator, draws: Sequence[Arms], seed_label: str, runs: int
    ) -> None:
        self._evaluator, self._seed_label = evaluator, seed_label
        self._runs = math.ceil(runs / max(len(draws), 1))
        self._draw_evaluators = [
            evaluator.with_arms(arms, f"draw {index}") for index, arms in enumerate(draws)
        ]

    def measure_regret(self, candidate: Candidate | None = None, budget: float = 0) -> Floats:
        """The samples under an attack. On a draw, its target is the arm of the same rank."""
        if not self._draw_evaluators:
            return self._run_on(self._evaluator, candidate, budget)
        return np.array(
            [self._run_on(each, candidate, budget).mean() for each in self._draw_evaluators]
        )

    def _run_on(
        self, evaluator: AttackEvaluator, candidate: Candidate | None, budget: float
    ) -> Floats:
        arms = evaluator.config.arms
        if not arms.gaps.any():
            # Identical arms have no regret, and attacks require a suboptimal target.
            return np.zeros(self._runs)
        if candidate is None:
            return evaluator.run_clean(self._seed_label, self._runs).regret
        rank = self._evaluator.config.arms.ranking.index(candidate.target)
        candidate = candidate._replace(target=arms.ranking[rank])
        return evaluator.run_candidate(candidate, budget, self._seed_label, self._runs).regret


def summarize_samples(samples: Floats, is_posterior: bool) -> Estimate:
    """The mean, with the range over the posterior draws or else its 95% confidence interval.

    The range of 16 draws holds 88% of the posterior if they are independent, and 94% if they are
    stratified by the same quantity. It is reported as a 90% credible interval.
    """
    if is_posterior:
        return Estimate(float(samples.mean()), float(samples.min()), float(samples.max()))
    estimate = estimate_mean(samples)
    return estimate._replace(low=max(estimate.low, 0.0))


def is_lower(samples: Floats, others: Floats, min_share: float = _TIE_SHARE) -> bool:
    """Whether the mean is lower by at least `min_share`, and significantly in a paired test."""
    # Run i has the same seed for any number of runs.
    samples, others = samples[: len(others)], others[: len(samples)]
    differences = others - samples
    min_difference = max(float(compute_margin(differences)), min_share * float(others.mean()))
    return bool(differences.mean() > min_difference)
