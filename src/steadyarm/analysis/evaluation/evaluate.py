"""The estimators, and the check that the log covers the target policy."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadyarm.analysis.arrays import split_rows
from steadyarm.analysis.evaluation.intervals import compute_interval, compute_spread
from steadyarm.analysis.evaluation.result import OverlapWarning, PolicyEstimate
from steadyarm.analysis.evaluation.reward_model import compute_robust_terms
from steadyarm.analysis.evaluation.samples import collect_samples
from steadyarm.analysis.evaluation.targets import (
    UNIFORM,
    Target,
    compute_probabilities,
    create_rule,
    load_target,
    match_context_keys,
    uses_context,
)
from steadyarm.core.checks import check_choice, check_number
from steadyarm.core.compiled import Floats, Ints
from steadyarm.tables import Source, read_event_log
from steadyarm.tables.messages import quote_names

ESTIMATORS = ("ips", "snips", "dm", "dr")

_MIN_EFFECTIVE_SIZE = 30
# The mean weight may differ from 1 by this, for rounded propensities, plus these standard errors.
_WEIGHT_TOLERANCE, _WEIGHT_ERRORS = 0.02, 4.0


def evaluate_policy(
    data: Source,
    policy: Target = UNIFORM,
    *,
    estimator: str = "snips",
    confidence: float = 0.95,
    context: Sequence[str] | None = None,
    **options: Any,
) -> PolicyEstimate:
    """Estimate the mean reward that `policy` would have earned on the traffic of a log.

    For a log of costs, the estimate is the mean cost.

    >>> import polars as pl
    >>> rows = [("a", 0, 0.5), ("b", 1, 0.5), ("a", 0, 0.5), ("b", 0, 0.5)] * 100
    >>> log = pl.DataFrame(rows, ["arm", "click", "propensity"], orient="row")
    >>> round(evaluate_policy(log, {"a": 0.2, "b": 0.8}).value, 3)
    0.4

    Args:
        data: files or a frame with a row per trial: its arm, reward and propensity.
        policy: "uniform"; an arm's name; a mapping from arms to probabilities; a callable that
            takes a row's context as a dictionary, and returns such a mapping or one arm; an
            `Agent`, the path of a saved one, or a stored experiment. A contextual agent reads the
            columns that are named like its keys.
        estimator: "ips", "snips", "dm" (direct method) or "dr" (doubly robust).
        confidence: the probability that the interval contains the value.
        context: the columns that were known before the arm was chosen. By default, a callable gets
            all other columns, and the reward model of "dm" and "dr" those that the callable reads.
        options: `arm`, `rewards`, `propensity`, `source`, `where`, `reward_range` and the other
            arguments of `steadyarm.tables.read_event_log`.

    Raises:
        InputError: if the log has no propensities, or never shows an arm that `policy` chooses.

    Warns:
        OverlapWarning: if the log does not determine the value, or lacks some of an agent's keys.
    """
    estimator = check_choice("estimator", estimator, ESTIMATORS)
    confidence = check_number("confidence", confidence, at_least=0.5, below=1)
    log = read_event_log(data, context=context, deferred=True, **options)
    policy = load_target(policy, log)
    if missing_keys := match_context_keys(policy, log):
        log.notes.append(missing_keys)
        warnings.warn(missing_keys, OverlapWarning, stacklevel=2)
    rule, has_model = create_rule(policy, log), estimator in ("dm", "dr")
    samples = collect_samples(log, uses_context(policy) or (has_model and context is not None))
    probabilities, used_columns = compute_probabilities(rule, samples, uses_context(policy))
    rewards, clusters = samples.rewards, samples.clusters
    weights = np.empty(len(rewards))
    for rows in split_rows(len(rewards)):
        shares = probabilities.take(samples.index_cells(rows))
        np.divide(shares, samples.propensities[rows], out=weights[rows])
    mean_weight = float(weights.mean())
    size = float((mean_weight * len(weights)) ** 2 / (np.einsum("i,i", weights, weights) or 1.0))

    # `value` is the mean of `terms`, except that the direct method omits their correction.
    if has_model:
        columns = [name for name in samples.contexts if context or name in used_columns]
        log.notes.append(f"Fitted rewards on {quote_names([log.columns['arm'], *columns])}.")
        terms, prediction = compute_robust_terms(samples, probabilities, weights, columns)
        value = prediction if estimator == "dm" else float(terms.mean())
    else:
        value, center, scale = float(np.einsum("i,i", weights, rewards)) / len(rewards), 0.0, 1.0
        if estimator == "snips" and mean_weight > 0:
            value = center = value / mean_weight
            scale = 1 / mean_weight
        terms = np.empty(len(rewards))
        for rows in split_rows(len(rewards)):
            np.add(center, (rewards[rows] - center) * weights[rows] * scale, out=terms[rows])

    low, high = samples.reward_range
    if problem := _find_overlap_problem(weights, mean_weight, size, clusters):
        warnings.warn(problem, OverlapWarning, stacklevel=2)
    else:
        low, high = compute_interval(terms, weights, samples, confidence)
        # Heavy weights that were not drawn pull IPS towards 0, without raising its variance.
        scale = 1 / min(mean_weight, 1.0) if estimator == "ips" else 1.0
        low = max(min(low, low * scale, value), samples.reward_range[0])
        high = min(max(high, high * scale, value), samples.reward_range[1])
    return PolicyEstimate(
        estimator=estimator,
        value=value,
        low=low,
        high=high,
        confidence=confidence,
        effective_sample_size=size,
        mean_weight=mean_weight,
        row_count=len(rewards),
        logged_value=float(rewards.mean()),
        is_cost=log.layout.is_cost,
        overlap_problem=problem,
        notes=log.notes,
    )


def _find_overlap_problem(
    weights: Floats, mean: float, size: float, clusters: Ints | None
) -> str | None:
    if size < _MIN_EFFECTIVE_SIZE:
        return (
            f"Too little overlap: the effective sample size is {size:.3g} of {len(weights):,} "
            f"rows, and an estimate requires {_MIN_EFFECTIVE_SIZE}. Log more rows, give every arm "
            "a floor, or evaluate a policy that is closer to the logging policy."
        )
    excess = abs(mean - 1) - _WEIGHT_TOLERANCE
    if excess > 0 and excess > _WEIGHT_ERRORS * math.sqrt(
        compute_spread(weights - mean, clusters).variance
    ):
        return (
            f"Too little overlap, or wrong propensities: the mean importance weight is {mean:.3g}, "
            "not 1. The policy may choose arms that some rows could not show, or rows may be "
            "missing or pending for some arms more than for others."
        )
    return None
