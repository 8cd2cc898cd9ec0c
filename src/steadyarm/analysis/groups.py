"""Bursts in time and clusters by an attribute: groups of rows whose mean on one arm is abnormal.

A group is compared with the same arm outside it, scaled by how the other arms differ inside it. It
must differ by more than honest drift or taste does, with each source counted once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from steadyarm.analysis.arrays import Array, divide, index_largest, sum_by, sum_cells
from steadyarm.analysis.visits import Visits
from steadyarm.core.compiled import Flags, Floats, FloatTable, Ints

#: Only this many arms, those with the most rows, are searched.
MAX_ARM_COUNT = 100

_LEVEL, _MAX_GROUP_COUNT, _MAX_CANDIDATES = 0.005, 10, 20
_MAX_BIN_COUNT, _MIN_BIN_ROWS, _MIN_CLUSTER_ROWS = 1024, 20, 5
# The odds ratios that count as honest: against both sides of a window, against the only side of
# one at an end of the log, where a trend looks the same, and between segments of the audience.
_BURST_TOLERANCE, _EDGE_TOLERANCE, _CLUSTER_TOLERANCE = 1.3, 4.0, 2.5
# A change that all arms share is taken to be within this odds ratio, unless they show more.
_MAX_SHARED_RATIO = 10.0
# The other arms were bypassed if they are this many visits short of this part of their usual share.
_MIN_MISSING_VISITS, _MIN_RELATIVE_SHARE = 5.0, 0.25
# A window's sides are this many times as wide as it is, and at least this share of the log.
_SIDE_MULTIPLE, _MIN_SIDE_SHARE = 2, 1 / 16
_MAX_CLUSTER_CELLS = 2**21
# A burst's limits are fitted to the rewards, so a cluster wins with a somewhat lower likelihood.
_CLUSTER_PREFERENCE = 1.25
# A value with this share of the other arms' visits is a segment of the audience, whose preference
# for an arm is honest up to this odds ratio.
_MIN_SEGMENT_SHARE, _SEGMENT_TOLERANCE = 0.2, 10.0
# A contextual policy has selected a value if an arm's share of it differs from that of the other
# values by this odds ratio. It selects by preference, so the tolerance is multiplied.
_MIN_SELECTION_RATIO, _SELECTION_MULTIPLE = 1.5, 40.0


class Group(NamedTuple):
    """`rows` are on all arms. `baseline` is the mean of `arm` in comparable rows outside them."""

    arm: int
    rows: Ints
    baseline: float
    attribute: str | None = None
    value: str | None = None


class _Candidate(NamedTuple):
    """`limit` is the most extreme mean that is honest, and `excess` the evidence to spare."""

    excess: float
    arm: int
    limit: float
    baseline: float
    threshold: float
    rows: slice | tuple[str, int]


def find_groups(visits: Visits, is_kept: Flags) -> list[Group]:
    """Take out the strongest group of the rows `is_kept`, and repeat."""
    sizes = sum_by(visits.arms, len(visits.arm_names))
    arms = np.argsort(-sizes, kind="stable")[:MAX_ARM_COUNT]
    # The last column of each table collects the other arms.
    columns = index_largest(sizes, len(arms))[visits.arms]
    groups, is_kept = list[Group](), is_kept.copy()
    while len(groups) < _MAX_GROUP_COUNT:
        rewards = visits.rewards * is_kept
        clusters = [
            candidate
            for name in visits.attributes
            for candidate in _scan_attribute(visits, (is_kept, rewards), arms, columns, name)
        ]
        # A farm raises the baseline of all other rows, which then look too low.
        clusters.sort(key=lambda each: (each.limit < each.baseline, -each.excess))
        bursts = []
        if visits.times is not None:
            bursts = sorted(
                _scan_windows((is_kept, rewards), arms, columns), key=lambda x: -x.excess
            )
        strongest = (
            next(filter(None, (_confirm_candidate(visits, is_kept, x) for x in candidates)), None)
            for candidates in (clusters, bursts[:_MAX_CANDIDATES])
        )
        if not (found := list(filter(None, strongest))):
            break
        groups.append(max(found, key=lambda group: _score_group(visits, group)))
        is_kept[groups[-1].rows] = False
    return groups


def _score_group(visits: Visits, group: Group) -> float:
    """The log likelihood ratio, which falls as honest rows dilute a group, such as a whole date."""
    rewards = visits.rewards[group.rows[visits.arms[group.rows] == group.arm]]
    count, total = np.array(float(len(rewards))), np.array(rewards.sum(dtype=float))
    evidence = sum(_compute_evidence(count, total, group.baseline, sign) for sign in (1, -1))
    return float(evidence) * (_CLUSTER_PREFERENCE if group.attribute else 1)


def _scan_attribute(
    visits: Visits, summands: tuple[Flags, Array], arms: Ints, columns: Array, name: str
) -> Iterator[_Candidate]:
    labels = visits.attributes[name]
    sizes = sum_by(labels.codes, len(labels.names))
    values = np.argsort(-sizes, kind="stable")[: _MAX_CLUSTER_CELLS // (len(arms) + 1)]
    values = values[sizes[values] >= _MIN_CLUSTER_ROWS]
    # The last row collects the other values.
    shape = len(values) + 1, len(arms) + 1
    cells = (index_largest(sizes, len(values)) * shape[1])[labels.codes]
    cells += columns
    tables = np.array([sum_cells(cells, shape, each) for each in summands])
    inside = tables[:, :-1]
    outside = tables.sum(axis=1, keepdims=True) - inside
    threshold = math.log(2 * max(len(values), 1) * len(arms) * len(visits.attributes) / _LEVEL)
    is_contextual = visits.is_contextual and name in (visits.policy_columns or [name])
    tolerances = _compute_tolerances(tables[0], is_contextual)
    for sign in (1, -1):
        limits, baselines = _compute_limits(inside, outside, sign, tolerances)
        excess = _compute_evidence(inside[0], inside[1], limits, sign) - threshold
        # A column that records the outcome, such as the page reached, leaves no variation outside.
        excess[(baselines < 1e-9) | (baselines > 1 - 1e-9)] = -1
        for row, column in _find_largest(excess[:, :-1]):
            statistics = limits[row, column], baselines[row, column], threshold
            yield _Candidate(excess[row, column], arms[column], *statistics, (name, values[row]))


def _compute_tolerances(counts: FloatTable, is_contextual: bool) -> FloatTable:
    """The honest odds ratios for a table of visits by value and arm, without its last row."""
    sizes = counts.sum(axis=1, keepdims=True)
    others = sizes - counts
    is_segment = others > _MIN_SEGMENT_SHARE * others.sum(axis=0)
    odds = (counts + 1) / (others + 1)
    outside_odds = (counts.sum(axis=0) - counts + 1) / (others.sum(axis=0) - others + 1)
    is_preferred = (odds > _MIN_SELECTION_RATIO * outside_odds) & (counts > 0)
    is_selected = is_contextual & is_preferred.any(axis=1, keepdims=True)
    is_segment |= is_selected & (sizes > _MIN_SEGMENT_SHARE * sizes.sum())
    tolerances = np.where(is_segment, _SEGMENT_TOLERANCE, _CLUSTER_TOLERANCE)
    return np.asarray(tolerances * np.where(is_selected, _SELECTION_MULTIPLE, 1))[:-1]


def _scan_windows(
    summands: tuple[Flags, Array], arms: Ints, columns: Array
) -> Iterator[_Candidate]:
    count = max(min(_MAX_BIN_COUNT, len(columns) // _MIN_BIN_ROWS), 1)
    edges, shape = np.arange(count + 1) * len(columns) // count, (count + 1, len(arms) + 1)
    cells = np.repeat(np.arange(1, count + 1, dtype=np.int32) * shape[1], np.diff(edges))
    cells += columns
    sums = np.array([sum_cells(cells, shape, each) for each in summands]).cumsum(axis=1)
    threshold = math.log(8 * count * len(arms) / _LEVEL)
    for width in np.unique(np.geomspace(1, max(count // 2, 1), 18).astype(int)):
        starts = np.unique(np.r_[: count - width : max(width // 4, 1), count - width])
        ends, side = starts + width, max(_SIDE_MULTIPLE * width, int(_MIN_SIDE_SHARE * count))
        inside = sums[:, ends] - sums[:, starts]
        before = sums[:, starts] - sums[:, np.maximum(starts - side, 0)]
        after = sums[:, np.minimum(ends + side, count)] - sums[:, ends]
        for sign in (1, -1):
            (first, _), (second, _) = (
                _compute_limits(inside, each, sign, _BURST_TOLERANCE) for each in (before, after)
            )
            limits = sign * np.maximum(sign * first, sign * second)
            edge_limits, baselines = _compute_limits(inside, before + after, sign, _EDGE_TOLERANCE)
            # Rewards that have not arrived yet look like a low mean at the end of the log.
            if sign > 0:
                limits = np.minimum(limits, edge_limits)
            excess = _compute_evidence(inside[0], inside[1], limits, sign) - threshold
            for row, column in _find_largest(excess[:, :-1]):
                rows = slice(edges[starts[row]], edges[ends[row]])
                statistics = limits[row, column], baselines[row, column], threshold
                yield _Candidate(excess[row, column], arms[column], *statistics, rows)


def _confirm_candidate(visits: Visits, is_kept: Flags, candidate: _Candidate) -> Group | None:
    _, arm, limit, baseline, threshold, selection = candidate
    if isinstance(selection, slice):
        rows, description = _refine_window(visits, is_kept, selection, arm, baseline), []
    else:
        labels = visits.attributes[selection[0]]
        rows = np.flatnonzero(labels.codes == selection[1])
        description = [selection[0], labels.names[int(selection[1])]]
    rows = rows[is_kept[rows]]
    own = rows[visits.arms[rows] == arm]
    codes = visits.sources.codes[own]
    weights = np.where(codes > 0, 1 / np.bincount(codes)[codes], 1.0)
    sign = 1 if visits.rewards[own].mean() > baseline else -1
    evidence = _compute_evidence(weights.sum(), weights @ visits.rewards[own], limit, sign)
    return Group(int(arm), rows, float(baseline), *description) if evidence > threshold else None


def _refine_window(
    visits: Visits, is_kept: Flags, window: slice, arm: int, baseline: float
) -> Ints:
    """The range of rows near `window` with the highest likelihood ratio against `baseline`."""
    width = window.stop - window.start
    rows = np.arange(max(window.start - width, 0), min(window.stop + width, len(visits)))
    rows = rows[is_kept[rows] & (visits.arms[rows] == arm)]
    rewards = visits.rewards[rows].astype(float)
    mean = rewards[(rows >= window.start) & (rows < window.stop)].mean()
    mean, baseline = np.clip([mean, baseline], 1e-4, 1 - 1e-4)
    gains = rewards * np.log(mean / baseline) + (1 - rewards) * np.log((1 - mean) / (1 - baseline))
    sums = np.r_[0, gains.cumsum()]
    end = max(int((sums - np.minimum.accumulate(sums)).argmax()), 1)
    return np.arange(rows[sums[:end].argmin()], rows[end - 1] + 1)


def _compute_limits(
    inside: Array, outside: Array, sign: int, tolerance: Array | float
) -> tuple[FloatTable, FloatTable]:
    """The highest honest mean inside, or the lowest if `sign` is −1, and the mean outside.

    Both arguments hold a table of counts and one of totals, with a column for each arm.
    """

    def bound_total(totals: FloatTable) -> FloatTable:
        return np.asarray(np.maximum(totals + 2 * sign * np.sqrt(np.maximum(totals, 0)), 0))

    others_inside, others_outside = (x.sum(axis=2, keepdims=True) - x for x in (inside, outside))
    expected = others_inside[0] * divide(others_outside[1], others_outside[0])
    shared = sign * np.maximum(sign * (bound_total(others_inside[1]) + 1) / (expected + 1), sign)
    means = np.minimum((bound_total(outside[1]) + 2 * (sign > 0)) / np.maximum(outside[0], 1), 1)
    # Other arms with few visits cannot rule out that they share the change, unless bots bypassed
    # them. `bounds` are confidence bounds on a Poisson mean.
    bounds = np.maximum(np.sqrt(np.maximum(others_inside[1], 0) + (sign > 0)) + sign, 0) ** 2
    possible = np.minimum(
        sign * means * bounds / (expected + 1e-9),
        sign * _scale_odds(means, _MAX_SHARED_RATIO**sign),
    )
    usual_counts = inside[0] * divide(others_outside[0], outside[0])
    possible[others_inside[0] + _MIN_MISSING_VISITS < _MIN_RELATIVE_SHARE * usual_counts] = -1.0
    means = np.minimum(sign * np.maximum(sign * means * shared, possible), 1)
    return _scale_odds(means, tolerance**sign), divide(outside[1], outside[0])


def _scale_odds(means: FloatTable, ratio: Array | float) -> FloatTable:
    return np.asarray(means * ratio / (1 + means * (ratio - 1)))


def _compute_evidence(counts: Array, totals: Array, limits: Array | float, sign: int) -> Floats:
    """−ln p by Chernoff's bound, which holds for any rewards between 0 and 1."""
    means, limits = np.clip(divide(totals, counts), 0, 1), np.clip(limits, 1e-9, 1 - 1e-9)
    divergences = rel_entr(means, limits) + rel_entr(1 - means, 1 - limits)
    return np.where(sign * (means - limits) > 0, counts * divergences, 0.0)


def _find_largest(table: FloatTable) -> list[tuple[int, int]]:
    """The indices of the largest positive elements."""
    indices = np.argwhere(table > 0)
    order = np.argsort(-table[table > 0], kind="stable")[:_MAX_CANDIDATES]
    return [(row, column) for row, column in indices[order].tolist()]
