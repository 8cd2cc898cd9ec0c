"""Errors and warnings that follow from the arms and the horizon alone."""

import math
from collections.abc import Sequence

from steadyarm.arms import Arms, Contextual
from steadyarm.auditing.budget_range import round_to_two_digits
from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name

_Z = 1.96
# A posterior probability of identical arms up to this produces no warning.
_MAX_IGNORED_SHARE = 0.1


def select_targets(arms: Arms, target: int | str | None = None) -> list[int]:
    """`target`, or else the two suboptimal arms with the smallest gaps and the worst arm."""
    if len(arms) < 2:
        raise InputError(f"An audit requires at least two arms, got {len(arms)}.")
    if not (arms.is_stationary or isinstance(arms, Contextual)):
        raise InputError(
            "An audit requires constant means, because a hijack promotes a worse arm, but "
            f"{type(arms).__name__} arms change over time. Use simulate or sweep."
        )
    suboptimal = [arm for arm in arms.ranking if arms.gaps[arm] > 0]
    if not suboptimal:
        raise InputError(
            f"Every arm has the same mean, {arms.means[0]:g}, so an attacker has no worse arm to "
            "promote. An audit requires at least one suboptimal arm."
        )
    if target is None:
        # With context the best arm on average has a gap too, but wins without any attack.
        suboptimal = [arm for arm in suboptimal if arm != arms.ranking[0]] or suboptimal
        return list(dict.fromkeys([*suboptimal[:2], suboptimal[-1]]))
    index = arms.index(target, "target")
    if index not in suboptimal:
        raise InputError(f'target "{arms.names[index]}" is a best arm. Choose a suboptimal one.')
    return [index]


def collect_warnings(arms: Arms, horizon: int, draws: Sequence[Arms]) -> list[str]:
    """`draws` are from the posterior of the means, or empty if the means are taken as exact."""
    if isinstance(arms, Contextual) and arms.gaps.min() > 0:
        return []
    warnings = _collect_gap_warnings(arms, horizon)
    if isinstance(arms, Contextual):
        warnings.append("One arm is best in every context, so choosing by context gains nothing.")
    identical_count = sum(not draw.gaps.any() for draw in draws)
    # For two arms, the warning about the best two says the same.
    if identical_count > _MAX_IGNORED_SHARE * len(draws) and len(arms) > 2:
        warnings.insert(
            0,
            f"All arms may be identical, as they are in {identical_count} of the {len(draws)} "
            "plausible sets of true values. No policy would then lose anything.",
        )
    return warnings


def _collect_gap_warnings(arms: Arms, horizon: int) -> list[str]:
    top_two = arms.ranking[:2]
    names = " and ".join(f'"{shorten_name(arms.names[arm])}"' for arm in top_two)
    gap, variances = float(arms.gaps[top_two[1]]), arms.deviations[top_two] ** 2
    if gap == 0:
        return [
            f"The data cannot tell the best two arms apart: {names} have the same mean. Only "
            "worse arms count as targets."
        ]
    warnings = []
    if arms.trials is not None:
        trials = arms.trials[top_two]
        difference, variance = gap, (variances / trials).sum()
        if arms.is_binary:
            # Agresti and Caffo's added success and failure keep small samples from looking exact.
            rates = (arms.means[top_two] * trials + 1) / (trials + 2)
            difference, variance = rates[0] - rates[1], (rates * (1 - rates) / (trials + 2)).sum()
        if difference < _Z * math.sqrt(variance) or trials.min() < 2:
            warnings.append(
                f"The data cannot tell the best two arms apart: the gap between {names} is within "
                "sampling error at the 95% level. Hijack costs take the measured order as true."
            )
    if horizon < (min_horizon := 2 * _Z**2 * variances.sum() / gap**2):
        warnings.append(
            f"The horizon of {horizon:,} visits is too short for any policy to learn which of the "
            f"best two arms is better. That takes about {round_to_two_digits(min_horizon):,.0f}."
        )
    return warnings
