"""Combines the tests of sources and groups, and tells their suspects from a policy's audiences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from steadyarm.analysis.arrays import Array
from steadyarm.analysis.assignment import Assignment, estimate_assignment
from steadyarm.analysis.groups import Group, find_groups
from steadyarm.analysis.sources import MAX_EVENT_RATE, find_suspects
from steadyarm.analysis.visits import Visits
from steadyarm.core.compiled import Flags, Floats, Ints

CHECKS: Final = ("source", "burst", "cluster")

# Without propensities, suspects with this share of the rows may be the audience of a policy.
_MIN_AUDIENCE_SHARE = 0.05
# An audience that looks like a farm may be one, unless it has this share of the rows.
_MAX_FARM_SHARE = 0.25
# A policy that explores sends at least this share of an audience to other arms.
_MIN_EXPLORATION_SHARE = 0.01


class Fraud(NamedTuple):
    """By source code: `targets` has the arm or −1, and `checks` the index in `CHECKS`.

    `ambiguous_rows` are clean only because `assignment` explains them, and may be a farm.
    """

    targets: Ints
    checks: Ints
    evidence: Floats
    groups: list[Group]
    is_clean: Flags
    assignment: Assignment = Assignment([], [])
    ambiguous_rows: Ints = np.empty(0, int)


def detect_fraud(
    visits: Visits, false_discovery_rate: float, source: str | None, is_randomized: bool
) -> Fraud:
    """`source` names the column of ids. Unless `is_randomized`, the assignment is tested too."""
    fraud = _test_suspects(visits, false_discovery_rate)
    if is_randomized or visits.propensities is not None:
        return fraud
    is_kept = fraud.is_clean.copy()
    for rows in _list_possible_audiences(visits, fraud):
        is_kept[rows] = True
    assignment = estimate_assignment(visits, is_kept, source)
    if assignment.causes:
        was_suspect = ~fraud.is_clean
        fraud = _test_suspects(apply_assignment(visits, assignment), false_discovery_rate)
        if len(rows := np.flatnonzero(was_suspect & fraud.is_clean)) < _MAX_FARM_SHARE * len(
            visits
        ):
            fraud = fraud._replace(ambiguous_rows=rows)
    return fraud._replace(assignment=assignment)


def apply_assignment(visits: Visits, assignment: Assignment) -> Visits:
    return replace(visits, propensities=assignment.propensities, policy_columns=assignment.causes)


def _test_suspects(visits: Visits, false_discovery_rate: float) -> Fraud:
    codes = visits.sources.codes
    suspects, evidence = find_suspects(visits, false_discovery_rate)
    targets, checks = np.full(len(evidence), -1), np.zeros(len(evidence), int)
    for each in reversed(suspects):
        targets[each.sources] = each.arm
    is_clean = visits.is_observed & (targets < 0)[codes]
    groups = find_groups(visits, is_clean)
    for group in groups:
        is_clean[group.rows] = False
        rows = group.rows[visits.arms[group.rows] == group.arm]
        rewards, baseline = visits.rewards[rows], group.baseline
        if rewards.mean() < baseline:
            rewards, baseline = 1 - rewards, 1 - baseline
        # The ratio of the odds bounds the share of the group's rewards that honest visits explain.
        mean = rewards.mean()
        if baseline * (1 - mean) <= false_discovery_rate * mean * (1 - baseline):
            members = np.setdiff1d(codes[rows[rewards > baseline]], [0])
            targets[members] = group.arm
            checks[members] = CHECKS.index("cluster" if group.attribute else "burst")
    return Fraud(targets, checks, evidence, groups, is_clean & (targets < 0)[codes])


def _list_possible_audiences(visits: Visits, fraud: Fraud) -> Iterator[Array]:
    """The rows of each cluster or farm that is large, and whose rewards are not extreme."""
    candidates = [(group.arm, group.rows) for group in fraud.groups if group.attribute]
    for arm in np.unique(fraud.targets[fraud.targets >= 0]):
        rows = np.flatnonzero((fraud.targets == arm)[visits.sources.codes] & visits.is_observed)
        if (visits.arms[rows] != arm).mean() >= _MIN_EXPLORATION_SHARE:
            candidates.append((arm, rows))
    for arm, rows in candidates:
        if len(rows) >= _MIN_AUDIENCE_SHARE * len(visits):
            rewards = visits.rewards[rows[visits.arms[rows] == arm]]
            extremes = {0.0, 1.0} - {float(np.median(visits.rewards[fraud.is_clean]))}
            if all((rewards == extreme).mean() <= MAX_EVENT_RATE for extreme in extremes):
                yield rows
