"""Comparisons of arms within periods, which a change that affects all arms does not distort.

The model is rate = arm effect × period effect. Tables have a row for each period and a column for
each arm, and rewards lie between 0 and 1.
"""

import math
from typing import NamedTuple

import numpy as np

from steadyarm.core.compiled import Flags, Floats, FloatTable

#: The approximate probability that an experiment with constant ratios ever raises an alarm.
FALSE_ALARM_RATE = 0.01

# Checking continuously costs about as much as this many independent checks.
_EFFECTIVE_CHECKS = 10
_MAX_ITERATIONS = 200
_MAX_CHANGES = 10
# Period effects are used if they raise the log-likelihood by this, plus this for each parameter.
_DRIFT_PENALTY, _PARAMETER_PENALTY = 4.0, 1.2
_TINY = 1e-300


class Comparison(NamedTuple):
    """Each arm's mean at the average period effect, and the sample size that it is worth."""

    means: Floats
    sample_sizes: Floats
    has_drift: bool


class Change(NamedTuple):
    """From `period` on, the rate of `arm` differs relative to those of the other arms."""

    arm: int
    period: int
    mean_before: float
    mean_after: float


def compare_arms(counts: FloatTable, totals: FloatTable) -> Comparison:
    """Without significant drift, these are the plain means and counts."""
    sizes = counts.sum(axis=0)
    if not _has_drift(counts, totals):
        return Comparison(np.clip(_divide(totals.sum(axis=0), sizes), 0, 1), sizes, False)
    arm_effects, period_effects = _fit_effects(counts, totals)
    average = np.average(period_effects, weights=counts.sum(axis=1))
    # An arm is compared with the others only to the extent that they ran in the same periods.
    expected = counts * arm_effects
    overlaps = 1.0 - _divide(expected, expected.sum(axis=1, keepdims=True))
    overlaps[:, totals.sum(axis=0).argmax()] = 1.0
    sizes = (counts * overlaps * (period_effects / average)[:, None]).sum(axis=0)
    return Comparison(np.clip(arm_effects * average, 0, 1), sizes, True)


def find_changes(counts: FloatTable, totals: FloatTable) -> list[Change]:
    """The arms whose effect is not constant, by a score test at every split of the periods."""
    counts, totals, changes = counts.copy(), totals.copy(), list[Change]()
    threshold = _compute_threshold(counts.size)
    while len(changes) < _MAX_CHANGES and len(counts) > 1:
        arm_effects, period_effects = _fit_effects(counts, totals)
        expected = counts * np.outer(period_effects, arm_effects)
        variances = expected * (1.0 - _divide(expected, expected.sum(axis=1, keepdims=True)))
        before, after = _split_sums(variances)
        evidence = _bound_evidence(
            _split_sums(totals - expected)[1], _divide(before * after, before + after)
        )
        if not (candidates := np.flatnonzero(evidence.max(axis=0) > threshold)).size:
            break
        # A change of one arm shows in its competitors too, so name the one whose own mean moved.
        split_counts, split_totals = _split_sums(counts), _split_sums(totals)
        own = _compute_log_likelihood(np.array(split_counts), np.array(split_totals)).sum(axis=0)
        own -= _compute_log_likelihood(counts.sum(axis=0), totals.sum(axis=0))
        arm = int(candidates[own.max(axis=0)[candidates].argmax()])
        split = int(np.where(evidence[:, arm] > threshold, own[:, arm], -np.inf).argmax())
        means = (
            float(_divide(*x)[split, arm]) for x in zip(split_totals, split_counts, strict=True)
        )
        changes.append(Change(arm, split + 1, *means))
        counts[: split + 1, arm] = totals[: split + 1, arm] = 0.0
    return changes


def find_excess_events(trials: FloatTable, events: FloatTable) -> Flags:
    """The arms with significantly more events per trial than the others in the same periods."""
    shares = _divide(trials, trials.sum(axis=1, keepdims=True))
    expected = shares * events.sum(axis=1, keepdims=True)
    excess, variances = (events - expected).sum(axis=0), (expected * (1.0 - shares)).sum(axis=0)
    return (excess > 0) & (_bound_evidence(excess, variances) > _compute_threshold(len(excess)))


def _fit_effects(counts: FloatTable, totals: FloatTable) -> tuple[Floats, Floats]:
    """The Poisson maximum-likelihood effects, by iterative proportional fitting."""
    arm_totals, period_totals = totals.sum(axis=0), totals.sum(axis=1)
    period_effects = np.ones(len(counts))
    for _ in range(_MAX_ITERATIONS):
        arm_effects = _divide(arm_totals, period_effects @ counts)
        previous, period_effects = period_effects, _divide(period_totals, counts @ arm_effects)
        if np.abs(period_effects - previous).max(initial=0.0) < 1e-7:
            break
    return arm_effects, period_effects


def _has_drift(counts: FloatTable, totals: FloatTable) -> bool:
    """Test at several resolutions, because a slow trend is weak evidence in any short period."""
    baseline = _compute_log_likelihood(counts.sum(axis=0), totals.sum(axis=0)).sum()
    for part_count in (2, 4, 8, 16, 32):
        starts = np.unique(np.arange(part_count) * len(counts) // part_count)
        if len(starts) < 2:
            continue
        merged_counts, merged_totals = (np.add.reduceat(x, starts) for x in (counts, totals))
        arm_effects, period_effects = _fit_effects(merged_counts, merged_totals)
        log_rates = np.log(np.outer(period_effects, arm_effects) + _TINY)
        gain = (merged_totals * log_rates).sum() - baseline
        if gain > _DRIFT_PENALTY + _PARAMETER_PENALTY * (len(starts) - 1):
            return True
    return False


def _compute_log_likelihood(counts: Floats, totals: Floats) -> Floats:
    """The Poisson log-likelihood at the mean, without the terms that all models share."""
    return np.asarray(totals * np.log(_divide(totals, counts) + _TINY))


def _bound_evidence(excess: Floats, variances: Floats) -> Floats:
    """−ln p by Bennett's inequality, which unlike a normal tail holds for small counts."""
    ratios = _divide(np.abs(excess), variances)
    return np.asarray(variances * ((1.0 + ratios) * np.log1p(ratios) - ratios))


def _compute_threshold(test_count: int) -> float:
    return math.log(2 * _EFFECTIVE_CHECKS * max(test_count, 1) / FALSE_ALARM_RATE)


def _split_sums(table: FloatTable) -> tuple[FloatTable, FloatTable]:
    """The sums up to each period but the last, and those after it."""
    return table.cumsum(axis=0)[:-1], table[::-1].cumsum(axis=0)[-2::-1]


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """0 where the denominator is not positive."""
    quotients = numerators / np.maximum(denominators, 1e-9)
    return np.where(denominators > 1e-9, quotients, 0.0)
