"""The summary statistics of an experiment's state."""

import math
from typing import Any

import numpy as np

from steadyarm.core.compiled import Ints
from steadyarm.inference import sums as column
from steadyarm.inference.comparison import Change, find_excess_events
from steadyarm.inference.source_model import GROUP_COUNT
from steadyarm.live.decisions import (
    ARM,
    EXPIRED,
    OPEN,
    REJECTED,
    REVOKED_LEVEL,
    REWARD_LOW,
    SUSPICIOUS_LEVEL,
    WITHDRAWN,
    read_field,
)
from steadyarm.live.engine import Engine
from steadyarm.live.estimates import estimate_means, read_periods
from steadyarm.live.results import (
    COUNTED,
    OUTCOMES,
    ArmSummary,
    Finding,
    SourceSummary,
    Summary,
    SuspiciousSource,
)
from steadyarm.live.serving import compute_allocation
from steadyarm.live.sources import format_fingerprint
from steadyarm.live.state import ExperimentState

_BUSIEST_COUNT, _MAX_SUSPICIOUS_COUNT = 10, 1000
_RECENT_COUNT = 1000


def create_summary(state: ExperimentState, now: float) -> Summary:
    """Call `Engine.prepare` first."""
    probabilities = compute_allocation(state, None)
    table, engine, registry = read_periods(state, now), state.engine, state.arms
    joiner, statuses = engine.joiner, engine.aggregator.status_counts
    estimates, changes, has_drift = estimate_means(engine, table, state.is_targeted)
    if state.is_targeted and state.lifecycle.arm is None:
        probabilities = _compute_recent_shares(state)
    estimates = state.settings.reward_range[0] + state.settings.span * estimates
    silent_counts = statuses[:, EXPIRED] * engine.aggregator.imputes
    counts = joiner.decision_counts, statuses[:, REWARD_LOW:].sum(axis=1), silent_counts
    # In the order of the fields of `ArmSummary`.
    columns: tuple[list[Any], ...] = (
        *(registry.names, registry.active, registry.floors),
        *np.array([*counts, statuses[:, WITHDRAWN]]).tolist(),
        *np.where(np.isnan(estimates), np.array(None), estimates).T.tolist(),
        probabilities,
    )
    findings = _list_findings(state, changes, has_drift)
    outcomes = dict(zip(map(str, OUTCOMES), joiner.outcome_counts.tolist(), strict=True))
    suspicious = np.flatnonzero(engine.sources.levels[: engine.sources.count] == SUSPICIOUS_LEVEL)
    return Summary(
        policy=state.policy.spec,
        sticky=state.settings.sticky,
        state=state.lifecycle.state,
        winner=state.lifecycle.winner,
        decisions=engine.decisions.end,
        rewards=outcomes.pop(OUTCOMES[COUNTED]),
        silent=int(silent_counts.sum()),
        pending=int(statuses[:, [OPEN, REJECTED]].sum()),
        crowded_out=int(joiner.evicted_counts.sum()),
        not_counted=outcomes,
        arms=list(map(ArmSummary, *columns, strict=True)),
        busiest_sources=_list_busiest(engine),
        suspicious_count=len(suspicious),
        suspicious_sources=_list_suspicious(state, suspicious),
        alarms=list(dict.fromkeys(each.arm for each in findings if each.arm is not None)),
        findings=findings,
    )


def _compute_recent_shares(state: ExperimentState) -> list[float]:
    """Each active arm's share of the latest decisions: its probability, averaged over contexts."""
    ring, active = state.engine.decisions, np.array(state.arms.active)
    slots = np.arange(max(ring.end - _RECENT_COUNT, ring.start), ring.end) % ring.capacity
    arms = read_field(ring.words[slots].astype(np.int64), ARM)
    counts = np.bincount(arms, minlength=len(active)) * active
    weights = counts if counts.any() else active
    return list(map(float, weights / weights.sum()))


def _list_findings(state: ExperimentState, changes: list[Change], has_drift: bool) -> list[Finding]:
    engine, names, settings = state.engine, state.arms.names, state.settings
    sums, findings = engine.aggregator.sums, []
    for arm, period, *means in changes:
        before, after = (settings.reward_range[0] + settings.span * mean for mean in means)
        message = (
            f"Its mean reward went from {before:.3g} to {after:.3g} near decision "
            f"{period << sums.period_shift:,}, unlike the other arms'. Its estimate starts there. "
            "The cause is a real change or an attack."
        )
        findings.append(Finding("change", names[arm], message))
    for arm in np.flatnonzero(engine.joiner.evicted_counts).tolist():
        message = (
            f"{engine.joiner.evicted_counts[arm]:,} of its decisions were censored before their "
            "window closed, because of max_pending. Later rewards are lost, so its estimate may "
            "be too low."
        )
        findings.append(Finding("censoring", names[arm], message))
    decisions = sums.periods[..., column.PERIOD_DECISIONS]
    cancellations = sums.periods[..., column.PERIOD_CANCELLATIONS]
    # Arms that are chosen by context have different visitors by design.
    is_excessive = find_excess_events(decisions, cancellations) & (not state.is_targeted)
    for arm in np.flatnonzero(is_excessive).tolist():
        own, total = cancellations[:, arm].sum(), decisions[:, arm].sum()
        others = (cancellations.sum() - own) / (decisions.sum() - total)
        message = (
            f"{own / total:.1%} of its decisions were cancelled, against {others:.1%} for the "
            "other arms. The visitors who see it may not be comparable."
        )
        findings.append(Finding("sample-ratio", names[arm], message))
    for arm in engine.current.policy.get_alarms():
        findings.append(Finding("policy", names[arm], "The policy finds its rewards inconsistent."))
    if state.assignments.is_used and engine.sources.count == settings.max_sources:
        message = (
            f"There are max_sources={settings.max_sources:,} sources. Each new one evicts a source "
            "that has not been seen for long, which may get another arm if it returns."
        )
        findings.append(Finding("eviction", None, message))
    if state.is_targeted:
        message = (
            "Arms are chosen by context, so each mean describes that arm's own visitors, and the "
            "means cannot be compared. The verdict uses only the traffic that floors allocate."
        )
        findings.append(Finding("context", None, message))
    if has_drift:
        message = (
            "The mean reward changes over time, and no arm differs significantly from the others "
            "in that. The arms are compared by period."
        )
        findings.append(Finding("drift", None, message))
    return findings


def _list_busiest(engine: Engine) -> list[SourceSummary]:
    table = engine.sources
    counts = table.decision_counts[: table.count]
    top = np.arange(table.count)
    if table.count > _BUSIEST_COUNT:
        top = np.flatnonzero(counts >= np.partition(counts, -_BUSIEST_COUNT)[-_BUSIEST_COUNT])
    return [
        SourceSummary(
            format_fingerprint(table.keys.item(index)),
            int(counts[index]),
            bool(table.levels[index] == REVOKED_LEVEL),
        )
        for index in top[np.argsort(-counts[top], kind="stable")[:_BUSIEST_COUNT]]
    ]


def _list_suspicious(state: ExperimentState, indices: Ints) -> list[SuspiciousSource]:
    table, model = state.engine.sources, state.engine.aggregator.defence.model
    names, low, span = state.arms.names, state.settings.reward_range[0], state.settings.span
    rates = 1.0 - model.rates if model.is_flipped else model.rates
    ranked = indices[np.argsort(-table.evidence[indices], kind="stable")[:_MAX_SUSPICIOUS_COUNT]]
    return [
        SuspiciousSource(
            fingerprint=format_fingerprint(table.keys.item(index)),
            decisions=int(table.decision_counts[index]),
            arm=names[table.rewarded_arms[index]],
            reward_sum=float(low * visits.sum() + span * table.rows[index, GROUP_COUNT:].sum()),
            expected_reward_sum=float(visits @ (low + span * rates)),
            p_value=math.exp(-table.evidence[index]),
        )
        for index, visits in zip(ranked, table.rows[ranked, :GROUP_COUNT], strict=True)
    ]
