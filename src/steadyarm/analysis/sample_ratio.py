"""Sample ratio mismatch: whether the arms got the traffic that they were meant to get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc, ndtr

from steadyarm.analysis.arrays import divide
from steadyarm.analysis.visits import Visits
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.tables.messages import quote_names

type Split = Mapping[str, float] | Literal["equal"]

_LEVEL = 0.001
# Logged propensities are often rounded or estimated, so this relative error is allowed.
_PROPENSITY_TOLERANCE, _MIN_PROPENSITY = 0.005, 1e-3


@dataclass(frozen=True)
class SampleRatio:
    """The arm with the most significant excess of assignments, and the test over all arms."""

    reference: Literal["split", "propensities"]
    is_mismatched: bool
    p_value: float
    arm: str
    observed: int
    expected: float


def check_sample_ratio(visits: Visits, split: Split | None) -> SampleRatio | None:
    """None without a `split` or propensities. A source that keeps its arm is one draw."""
    is_draw, names = visits.is_draw, visits.arm_names
    if split is not None:
        draws = np.bincount(visits.arms[is_draw], minlength=len(names))
        return compare_with_split(names, draws.astype(float), split)
    if visits.propensities is None or not (is_draw := is_draw & (visits.propensities > 0)).any():
        return None
    # A row's inverse propensity on an arm has a mean of at most 1, whatever the policy. An arm's
    # deficit may only mean that it was unavailable, but lost rows show as the others' excess.
    arms, count = visits.arms[is_draw], is_draw.sum()
    weights = 1 / np.maximum(visits.propensities[is_draw], _MIN_PROPENSITY)
    counts, sums, squares = (np.bincount(arms, x, len(names)) for x in (None, weights, weights**2))
    variances = np.maximum(squares - sums**2 / count, divide(squares, sums) * count - count)
    scores = (sums - count * (1 + _PROPENSITY_TOLERANCE)) / np.sqrt(np.maximum(variances, 1))
    arm = int(np.where(counts > 0, scores, -np.inf).argmax())
    p_value = min(float(ndtr(-scores[arm])) * len(names), 1.0)
    expected = float(counts[arm] * count / sums[arm])
    return SampleRatio(
        "propensities", p_value < _LEVEL, p_value, names[arm], int(counts[arm]), expected
    )


def compare_with_split(names: Sequence[str], counts: Floats, split: Split) -> SampleRatio:
    """Pearson's chi-squared test."""
    if split == "equal":
        split = dict.fromkeys(names, 1.0)
    if not isinstance(split, Mapping):
        raise InputError(f'split must be "equal" or map each arm to its share, not {split!r}.')
    shares = {str(name): check_number(f"split[{name!r}]", x, above=0) for name, x in split.items()}
    if unknown := sorted(shares.keys() - set(names)):
        raise make_unknown_error("arm", unknown[0], names)
    if missing := [name for name in names if name not in shares]:
        raise InputError(f"split has no share for {quote_names(missing)}. Give one for each arm.")
    expected = np.array([shares[name] for name in names]) * counts.sum() / sum(shares.values())
    scores = (counts - expected) / np.sqrt(expected)
    p_value, arm = float(chdtrc(max(len(names) - 1, 1), scores @ scores)), int(scores.argmax())
    return SampleRatio(
        "split", p_value < _LEVEL, p_value, names[arm], int(counts[arm]), float(expected[arm])
    )
