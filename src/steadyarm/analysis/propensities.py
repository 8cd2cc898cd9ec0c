"""What the propensities of a log say about an allocation that depends on the context."""

import numpy as np

from steadyarm.analysis.arrays import Array, divide, sum_by
from steadyarm.core.compiled import Flags, Floats

# An arm's log propensity depends on the context if its row-to-row noise has this variance.
_MIN_NOISE_VARIANCE = 0.005
_STANDARD_ERRORS = 3.0
# A row with a higher propensity is deterministic. An arm may be impossible in this share of rows.
_MAX_PROPENSITY, _MAX_UNCOVERED_SHARE = 0.9999, 0.02


def has_varying_propensities(arms: Array, propensities: Array) -> bool:
    """Whether an arm's propensity varies between rows by more than learning explains.

    Learning moves it like a random walk, whose steps are uncorrelated. Independent contexts add
    noise, whose variance is minus the covariance of consecutive steps.
    """
    order = np.argsort(arms, kind="stable")
    arms, steps = arms[order], np.diff(np.log(propensities[order]))
    is_same_arm = arms[2:] == arms[:-2]
    products = -steps[1:] * steps[:-1] * is_same_arm
    counts, sums, squares = (np.bincount(arms[2:], x) for x in (is_same_arm, products, products**2))
    return bool((sums - _STANDARD_ERRORS * np.sqrt(squares) > _MIN_NOISE_VARIANCE * counts).any())


def _is_deterministic(propensities: Array) -> bool:
    """Whether the other arms were impossible in more than a negligible share of the rows."""
    return bool((propensities > _MAX_PROPENSITY).sum() > _MAX_UNCOVERED_SHARE * len(propensities))


def alternates_deterministically(arms: Array, propensities: Array) -> bool:
    """Whether certain choices often change their arm. A converged context-free policy's do not."""
    certain = arms[propensities > _MAX_PROPENSITY]
    return bool(np.count_nonzero(np.diff(certain)) > _MAX_UNCOVERED_SHARE * len(arms))


def invert_propensities(propensities: Array) -> Floats:
    """0 for a blank or zero propensity."""
    return divide(1.0, np.nan_to_num(propensities).astype(float))


def has_overlap(arms: Array, propensities: Array, is_ordered: bool) -> bool:
    """Whether each arm was possible in nearly all rows or, if `is_ordered`, those of its span.

    The sum of an arm's inverse propensities estimates the number of rows in which it was possible.
    """
    weights = invert_propensities(propensities)
    present, first = np.unique(arms, return_index=True)
    spans = len(arms) - np.unique(arms[::-1], return_index=True)[1] - first
    sums, variances = (np.bincount(arms, x)[present] for x in (weights, weights * (weights - 1)))
    bounds = sums + _STANDARD_ERRORS * np.sqrt(variances)
    is_covered = bounds >= (1 - _MAX_UNCOVERED_SHARE) * (spans if is_ordered else len(arms))
    return bool(is_covered.all()) and not _is_deterministic(propensities)


def compute_weights(
    arms: Array, arm_count: int, rewards: Array, propensities: Array, is_kept: Flags
) -> Array:
    """Inverse propensities, scaled so that each arm's mean has the variance of that many clicks.

    The variance is computed as if the arm's heaviest row had occurred once more with the extreme
    reward. The scale is at least that of rejection sampling, at which no weight exceeds 1.
    """
    weights, heaviest = invert_propensities(propensities) * is_kept, np.zeros(arm_count)
    np.maximum.at(heaviest, arms, weights)
    sizes, totals, squares, square_totals = (
        sum_by(arms, arm_count, x)
        for x in (weights, weights * rewards, weights**2, weights**2 * rewards)
    )
    means = divide(totals, sizes)
    variances = square_totals * (1 - means) ** 2 + (squares - square_totals) * means**2
    variances += (heaviest * np.maximum(means, 1 - means)) ** 2
    scales = divide(totals * (1 - means), variances)
    scales = scales.clip(divide(1.0, heaviest), divide(sizes, squares))
    return np.asarray(weights * scales[arms], np.float32)
