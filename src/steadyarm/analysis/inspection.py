"""Inspects a log: whether it was attacked, by whom, and which arm wins without them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import sum_cells
from steadyarm.analysis.findings import (
    ArmResult,
    GroupFinding,
    SourceFinding,
    Timeline,
)
from steadyarm.analysis.fraud import CHECKS, Fraud, apply_assignment, detect_fraud
from steadyarm.analysis.groups import MAX_ARM_COUNT, Group
from steadyarm.analysis.inspection_report import InspectionReport
from steadyarm.analysis.loading import load_visits
from steadyarm.analysis.ranking import Fragility, Ranking, Tables
from steadyarm.analysis.sample_ratio import Split, check_sample_ratio, compare_with_split
from steadyarm.analysis.sources import score_sources
from steadyarm.analysis.visits import Visits
from steadyarm.arms import Bernoulli
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Flags, Floats
from steadyarm.core.errors import InputError
from steadyarm.inference.source_model import FALSE_DISCOVERY_RATE
from steadyarm.inference.verdict import VerdictRule
from steadyarm.tables import NotEventLogError, Reading, Source, read_event_log, read_table
from steadyarm.tables.messages import format_count, quote_names
from steadyarm.tables.vocabulary import AUDIENCES

_TIMELINE_PERIOD_COUNT = 48
_NOTED_GROWTH = 1.1
# Adjusting for a continuous column may shift the means by this share of the winner's lead.
_MAX_SHIFT_SHARE = 0.25
_NO_SPLIT = "no propensities are logged; state the intended split with --split"


def inspect_log(
    data: Source,
    *,
    source: str | None = None,
    time: str | None = None,
    arm: str | None = None,
    rewards: str | None = None,
    propensity: str | None = None,
    attributes: Sequence[str] | None = None,
    split: Split | None = None,
    false_discovery_rate: float = FALSE_DISCOVERY_RATE,
    confidence: float = VerdictRule.confidence,
    margin: float = VerdictRule.margin,
    fake_clicks: float = 0,
    trials: str | None = None,
    mean: str | None = None,
    where: Mapping[str, object] | None = None,
    reward_range: Sequence[float] | None = None,
    better: str | None = None,
    totals: str | None = None,
    repeats: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> InspectionReport:
    """Search an experiment's log for fraud, and give the verdict with and without the suspects.

    >>> counts = pl.DataFrame({"arm": ["a", "b"], "trials": [9000, 9000], "clicks": [180, 300]})
    >>> inspect_log(counts).verdict.winner
    'b'

    Args:
        data: files or a frame with a row for each visit or rating. For a table of counts, only
            the verdict, its fragility and a stated `split` are checked.
        source, time, arm, rewards, propensity: the names of columns; by default they are detected.
        attributes: the columns to search for clusters; by default all but ids and outcomes.
        split: the intended allocation, as "equal" or each arm's share; by default the propensities.
        false_discovery_rate: the expected share of honest sources among those listed.
        confidence: one minus the probability of naming a winner that is not the best arm.
        margin: arms are equivalent if no mean exceeds another by this share of it.
        fake_clicks: the verdict must hold even if this many undetected clicks are fake.
        trials, mean, where, reward_range, better, totals, repeats, date_order, decimal, sheet,
            encoding: as in `read_arms`.
    """
    rule = VerdictRule.create(confidence, margin, fake_clicks)
    rate = check_number("false_discovery_rate", false_discovery_rate, above=0, at_most=0.5)
    options: dict[str, Any] = {
        "arm": arm, "rewards": rewards, "trials": trials, "time": time, "where": where,
        "reward_range": reward_range, "better": better, "date_order": date_order,
        "decimal": decimal, "sheet": sheet, "encoding": encoding,
    }  # fmt: skip
    try:
        if mean is not None:
            raise NotEventLogError("mean applies to a table of counts, not to a log.")
        log = read_event_log(
            data, source=source, propensity=propensity, context=attributes, deferred=True, **options
        )
    except NotEventLogError:
        if propensity is not None or attributes:
            raise
        reading = read_table(
            data, user=source, mean=mean, totals=totals, repeats=repeats, **options
        )
        return _inspect_counts(reading, split, rule, rate)

    visits = load_visits(log, reward_range is not None)
    sample_ratio = check_sample_ratio(visits, split)
    source = log.columns.get("source")
    fraud = detect_fraud(visits, rate, source, is_randomized=split is not None)
    ranking = _rank_arms(visits, fraud, rule)
    log.notes.extend(_list_comparison_notes(visits, fraud, ranking))
    raw_verdict, raw_means = ranking.include_suspects()
    raw_columns = _list_means(visits, ranking.row_counts + ranking.suspect_counts, raw_means)
    clean_columns = _list_means(visits, ranking.row_counts, ranking.means)
    skipped = _list_skipped_checks(visits, source, fraud.groups)
    scores = fraud.evidence + score_sources(visits)
    scores[fraud.targets >= 0] += scores[fraud.targets < 0].max()
    return InspectionReport(
        ranking.verdict,
        raw_verdict,
        ranking.compute_fragility(),
        list(map(ArmResult, visits.arm_names, *raw_columns, *clean_columns, strict=True)),
        sample_ratio,
        skipped | ({} if sample_ratio else {"sample ratio": _NO_SPLIT}),
        log.notes,
        (visits.unscale(0), visits.unscale(1)),
        visits.is_binary and visits.reward_range == (0, 1),
        rate,
        _describe_sources(visits, fraud, scores, ranking.means),
        [_describe_group(visits, group) for group in fraud.groups],
        visits.source_count,
        int((visits.sources.codes == 0).sum()),
        ranking.design_effect,
        source == "fingerprint" and log.table.has_exact_names,
        pl.DataFrame({"source": visits.sources.names, "score": scores})[1:].sort(
            "score", descending=True, maintain_order=True
        ),
        _build_timeline(visits, fraud.is_clean),
    )


def is_log_attacked(data: Source, **options: Any) -> bool:
    """Whether `inspect_log` would find suspects. False for data that it cannot read as a log."""
    try:
        log = read_event_log(data, deferred=True, **options)
        visits = load_visits(log, "reward_range" in options)
    except InputError:
        return False
    fraud = detect_fraud(visits, FALSE_DISCOVERY_RATE, log.columns.get("source"), False)
    return bool((fraud.is_clean != visits.is_observed).any())


def _rank_arms(visits: Visits, fraud: Fraud, rule: VerdictRule) -> Ranking:
    ranking, assignment = Ranking(visits, fraud.is_clean, rule), fraud.assignment
    if not assignment.causes:
        return ranking
    weighted = apply_assignment(visits, assignment)
    adjusted = Ranking(weighted, fraud.is_clean, rule)
    # A column of unknown meaning may be an effect of the arm, which must not be adjusted for.
    alternatives = [] if all(map(AUDIENCES.matches, assignment.causes)) else [ranking]
    if len(fraud.ambiguous_rows) and adjusted.verdict.status != "undecided":
        is_clean = fraud.is_clean.copy()
        is_clean[fraud.ambiguous_rows] = False
        alternatives.append(Ranking(weighted, is_clean, rule))
    outcomes = {(x.verdict.status, x.verdict.winner) for x in (adjusted, *alternatives)}
    is_adjustable = assignment.is_exact or _has_robust_lead(adjusted, ranking)
    if is_adjustable and len(outcomes) == 1 and not adjusted.tables.is_confounded:
        return adjusted
    ranking.withhold_verdict()
    return ranking


def _has_robust_lead(adjusted: Ranking, plain: Ranking) -> bool:
    """Quantiles remove most of a number's confounding, so the shift in means bounds the rest."""
    if adjusted.verdict.winner is None:
        return False
    second, best = np.sort(adjusted.means)[-2:]
    return bool(np.ptp(adjusted.means - plain.means) <= _MAX_SHIFT_SHARE * (best - second))


def _inspect_counts(
    reading: Reading, split: Split | None, rule: VerdictRule, rate: float
) -> InspectionReport:
    arms = reading.arms
    assert arms.trials is not None
    counts = np.asarray(arms.trials, float)
    totals = counts * (arms.means - arms.low) / (arms.high - arms.low)
    tables = Tables(arms.names, counts[None], totals[None], (arms.low, arms.high))
    verdict = tables.compute_verdict(rule)
    skipped = dict.fromkeys(
        ["sources", "bursts", "clusters"], "a table of counts has no row for each visit"
    )
    columns = counts.astype(int).tolist(), arms.means.tolist()
    return InspectionReport(
        verdict,
        verdict,
        None
        if verdict.leader is None
        else Fragility(tables.count_fake_clicks(verdict, rule), None),
        list(map(ArmResult, arms.names, *columns, *columns, strict=True)),
        None if split is None else compare_with_split(arms.names, counts, split),
        skipped | ({"sample ratio": _NO_SPLIT} if split is None else {}),
        reading.notes,
        (arms.low, arms.high),
        isinstance(arms, Bernoulli),
        rate,
    )


def _list_comparison_notes(visits: Visits, fraud: Fraud, ranking: Ranking) -> Iterator[str]:
    row_count, limits = ranking.completeness
    if recent_count := int(visits.is_observed[row_count:].sum()):
        yield (
            f"Left the last {format_count(recent_count, 'row')} out of the comparison, because "
            "rewards of that age may not have arrived yet."
        )
    if slow_arms := list(compress(visits.arm_names, limits > _NOTED_GROWTH)):
        yield (
            f"Rewards of {quote_names(slow_arms)} may take longer than the log spans, so the "
            "verdict allows for more of them."
        )
    if ranking.is_by_source:
        yield "Sources keep their arm, so each counts once in the comparison, with its mean reward."
    causes, effects, *_ = fraud.assignment
    if effects:
        yield f"Took {quote_names(effects)} to depend on the arm, and not the arm on that."
    if ambiguous_count := len(fraud.ambiguous_rows):
        yield (
            f"Took {format_count(ambiguous_count, 'suspicious row')} for an audience of the "
            "policy. If the arms were assigned at random, they may be a click farm."
        )
    if causes:
        consequence = (
            "the arms may have had different audiences, and their means are not comparable"
            if ranking.tables.is_confounded
            else "the means are weighted to estimate what each arm would earn on all visitors"
        )
        yield (
            f"The allocation depends on {quote_names(causes)}, and no propensities are logged, so "
            f"{consequence}. Log them or, if the arms were assigned at random, state --split."
        )
    elif ranking.tables.is_confounded:
        yield (
            "The arms may have had different audiences, and the propensities show that some rows "
            "could not get every arm, so the means are not comparable. Give each arm a floor."
        )
    elif visits.is_contextual:
        yield (
            "The propensities vary between visitors, so the means are weighted to estimate what "
            "each arm would earn on all of them."
        )
    if ranking.has_drift:
        yield "Adjusted the arms' means for changes over time that all arms share."


def _list_skipped_checks(visits: Visits, source: str | None, groups: list[Group]) -> dict[str, str]:
    skipped = {}
    if not visits.source_count:
        skipped["sources"] = "no column identifies the visitor; name one with --source"
    elif (visits.first_rows == visits.last_rows)[1:].all():
        skipped["sources"] = "no source has more than one row"
        if count := int((visits.sources.codes == 0).sum()):
            skipped["sources"] += f", apart from {format_count(count, 'row')} without a source id"
    if visits.times is None:
        skipped["bursts"] = "no column has times that vary; name one with --time"
    if visits.attributes.keys() <= {source} and not any(group.attribute for group in groups):
        skipped["clusters"] = (
            "no column has an attribute, such as a network; name one with --attribute"
        )
    if len(visits.arm_names) > MAX_ARM_COUNT:
        skipped["groups on small arms"] = f"only the {MAX_ARM_COUNT} largest arms are searched"
    return skipped


def _list_means(
    visits: Visits, counts: Floats, means: Floats
) -> tuple[list[int], list[float | None]]:
    unscaled = [visits.unscale(x) if n else None for n, x in zip(counts, means, strict=True)]
    return counts.astype(int).tolist(), unscaled


def _describe_sources(
    visits: Visits, fraud: Fraud, scores: Floats, means: Floats
) -> list[SourceFinding]:
    sources = np.flatnonzero(fraud.targets >= 0)
    sources = sources[np.argsort(-scores[sources], kind="stable")]
    rows = np.flatnonzero((fraud.targets >= 0)[visits.sources.codes] & visits.is_observed)
    codes, shape = visits.sources.codes[rows], (len(scores), 2)
    cells = 2 * codes + (visits.arms[rows] != fraud.targets[codes])
    counts, totals = sum_cells(cells, shape), sum_cells(cells, shape, visits.rewards[rows])
    findings = []
    for code, name in zip(sources, visits.sources.names[sources], strict=True):
        arm, (own, other) = fraud.targets[code], counts[code]
        findings.append(
            SourceFinding(
                name,
                CHECKS[int(fraud.checks[code])],
                visits.arm_names[arm],
                int(own),
                visits.unscale(totals[code, 0] / own) if own else None,
                visits.unscale(means[arm]),
                int(other),
                visits.unscale(totals[code, 1] / other) if other else None,
                float(np.exp(-fraud.evidence[code])),
            )
        )
    return findings


def _describe_group(visits: Visits, group: Group) -> GroupFinding:
    rows = group.rows[visits.arms[group.rows] == group.arm]
    start = end = None
    if visits.times is not None:
        start, end = (datetime.fromtimestamp(time, UTC) for time in visits.times[rows[[0, -1]]])
    return GroupFinding(
        "cluster" if group.attribute else "burst",
        visits.arm_names[group.arm],
        group.attribute,
        group.value,
        start,
        end,
        len(rows),
        len(np.setdiff1d(visits.sources.codes[rows], [0])),
        visits.unscale(visits.rewards[rows].mean(dtype=float)),
        visits.unscale(group.baseline),
    )


def _build_timeline(visits: Visits, is_clean: Flags) -> Timeline | None:
    arm_count = len(visits.arm_names)
    cells, shape = visits.index_cells(min(_TIMELINE_PERIOD_COUNT, len(visits) // 200))
    if shape[0] < 2 or arm_count > MAX_ARM_COUNT:
        return None
    rows = np.arange(shape[0]) * len(visits) // shape[0]
    return Timeline(
        rows.astype(float) if visits.times is None else visits.times[rows],
        visits.times is not None,
        sum_cells(cells, shape, visits.is_observed),
        sum_cells(cells, shape, visits.rewards),
        sum_cells(cells[visits.is_observed & ~is_clean], shape),
    )
