"""Confidence intervals for importance-weighted means of rare rewards.

A normal interval is too short if no heavily weighted row happens to have a reward. So each end is
computed as if the most influential row or source had occurred once more, with the extreme reward.
This follows the gamma interval of Fay and Feuer, with a beta distribution for bounded rewards.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from steadyarm.analysis.evaluation.samples import Samples
from steadyarm.core.compiled import Floats, Ints


class Spread(NamedTuple):
    """The variance of a mean, and the most by which one row or source lowers and raises it."""

    variance: float
    max_fall: float
    max_rise: float


def compute_spread(residuals: Floats, clusters: Ints | None) -> Spread:
    """The spread of the mean of `residuals`, by row or by cluster, whichever is greater."""
    levels = [residuals] if clusters is None else [residuals, np.bincount(clusters, residuals)]
    return Spread(
        max(float(np.einsum("i,i", terms, terms)) for terms in levels) / len(residuals) ** 2,
        -min(float(terms.min()) for terms in levels) / len(residuals),
        max(float(terms.max()) for terms in levels) / len(residuals),
    )


def compute_interval(
    terms: Floats, weights: Floats, samples: Samples, confidence: float
) -> tuple[float, float]:
    """The interval for the mean of `terms`, which are computed with the importance `weights`.

    `terms` is centred in place.
    """
    (low, high), mean = samples.reward_range, float(terms.mean())
    span, level = high - low, 0.5 + 0.5 * confidence
    variance, fall, rise = compute_spread(np.subtract(terms, mean, out=terms), samples.clusters)
    variance, fall, rise = variance / span**2, fall / span, rise / span
    mean = min(max((mean - low) / span, 0.0), 1.0)
    # The share of the heaviest row or source, and how far its mean reward could be from `mean`.
    extremes = [(float(weights.max() / weights.sum()), 1.0)]
    if samples.clusters is not None:
        extremes.append(_measure_sources(weights, samples.rewards / span, samples.clusters))
    for share, distance in extremes:
        fall = max(fall, share * min(distance, mean))
        rise = max(rise, share * min(distance, 1.0 - mean))
    return (
        high - span * _compute_upper_bound(1.0 - mean, variance, fall, level),
        low + span * _compute_upper_bound(mean, variance, rise, level),
    )


def _measure_sources(weights: Floats, rewards: Floats, clusters: Ints) -> tuple[float, float]:
    """The largest share of one source, and two standard deviations of the sources' means."""
    shares = weights / weights.sum()
    residuals = np.bincount(clusters, shares * (rewards - (shares * rewards).sum()))
    shares = np.bincount(clusters, shares)
    variance = (residuals[shares > 0] ** 2 / shares[shares > 0]).sum()
    return float(shares.max()), 2.0 * float(np.sqrt(variance))


def _compute_upper_bound(mean: float, variance: float, shift: float, level: float) -> float:
    """On the scale from 0 to 1, after one more observation has raised the mean by `shift`."""
    mean, variance = mean + shift, variance + shift * shift
    if mean * (1.0 - mean) <= variance:
        return 1.0
    size = mean * (1.0 - mean) / variance - 1.0
    return float(betaincinv(mean * size, (1.0 - mean) * size, level))
