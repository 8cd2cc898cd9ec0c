"""An inspection as sentences and tables, for the terminal and the page."""

from steadyarm.analysis.findings import ArmResult, GroupFinding, InspectionResult
from steadyarm.core.text import format_table, shorten_name, wrap_paragraph
from steadyarm.inference.verdict import Verdict
from steadyarm.tables.messages import format_count, format_list, quote_names, quote_text

_MAX_TERMINAL_ROWS = 10


def format_inspection(report: InspectionResult) -> str:
    parts = [wrap_paragraph(f"{format_finding(report)} {format_result(report)}")]
    parts.append(_format_rows(build_arm_table(report, _MAX_TERMINAL_ROWS), len(report.arms), 1))
    parts += map(wrap_paragraph, filter(None, [format_fragility(report)]))
    if report.sources:
        parts.append(wrap_paragraph(format_source_caption(report)))
        parts.append(
            _format_rows(build_source_table(report, _MAX_TERMINAL_ROWS), len(report.sources), 2)
        )
    parts += [wrap_paragraph(format_group(report, group)) for group in report.groups]
    parts.append("\n".join(wrap_paragraph(f"{name}: {text}") for name, text in list_checks(report)))
    return "\n\n".join(parts)


def format_finding(report: InspectionResult) -> str:
    kinds = [group.kind for group in report.groups]
    counts = {"suspicious source": len(report.sources)} | {
        kind: kinds.count(kind) for kind in kinds
    }
    if report.is_attacked:
        found = format_list(format_count(count, noun) for noun, count in counts.items() if count)
        arms = dict.fromkeys(
            [each.arm for each in report.sources] + [each.arm for each in report.groups]
        )
        text = f"This log looks attacked: {found} on {quote_names(arms)}."
    elif report.skipped_checks.keys() >= {"sources", "bursts", "clusters"}:
        text = "This data cannot show fraud."
    else:
        text = "No sign of fraud."
    if report.sample_ratio and report.sample_ratio.is_mismatched:
        text += " The arms did not get their intended traffic, so the result may be biased."
    return text


def format_result(report: InspectionResult) -> str:
    if not report.is_attacked:
        return f"Verdict: {_format_verdict(report.verdict)}."
    return (
        f"Without the suspects, {_format_verdict(report.verdict)}. "
        f"With them, {_format_verdict(report.raw_verdict)}."
    )


def format_fragility(report: InspectionResult) -> str | None:
    if (fragility := report.fragility) is None:
        return None
    text = format_count(
        fragility.fake_clicks, "fake click" if report.is_binary else "fake top rating"
    )
    if fragility.sources is not None:
        text += f", or {format_count(fragility.sources, 'fake source')},"
    effect = "change the leader" if report.verdict.status == "undecided" else "overturn the verdict"
    return f"Fragility: {text} among the {'remaining ' * report.is_attacked}data would {effect}."


def format_source_caption(report: InspectionResult) -> str:
    return (
        "Suspicious sources, strongest evidence first. At most "
        f"{100 * report.false_discovery_rate:g}% of them are expected to be honest."
    )


def format_group(report: InspectionResult, group: GroupFinding) -> str:
    if group.kind == "burst":
        subject = f"Burst from {group.start:%Y-%m-%d %H:%M:%S} to {group.end:%Y-%m-%d %H:%M:%S} UTC"
    elif group.value is None:
        subject = f"Cluster with a blank {quote_text(group.attribute)}"
    else:
        subject = f"Cluster with {quote_text(group.attribute)} = {quote_text(group.value)}"
    sources = f" by {format_count(group.source_count, 'source')}" if group.source_count else ""
    return (
        f"{subject}: {format_count(group.visits, 'visit')} to {quote_text(group.arm)}{sources} had "
        f"a {get_mean_noun(report)} of {format_mean(report, group.mean)}, against "
        f"{format_mean(report, group.expected_mean)} otherwise."
    )


def list_checks(report: InspectionResult) -> list[tuple[str, str]]:
    """Each check's name and outcome."""
    kinds = [group.kind for group in report.groups]
    outcomes = {"sources": f"{len(report.sources):,} of {report.source_count:,} are suspicious"}
    if count := report.anonymous_row_count:
        outcomes["sources"] += (
            f". This check omits {format_count(count, 'row')} without a source id"
        )
    outcomes |= {
        f"{kind}s": f"{kinds.count(kind) or 'none'} found" for kind in ("burst", "cluster")
    }
    if ratio := report.sample_ratio:
        outcomes["sample ratio"] = f"consistent with the {ratio.reference}"
        if ratio.is_mismatched:
            outcomes["sample ratio"] = (
                f"mismatch. {quote_text(ratio.arm)} was assigned {ratio.observed:,} times, against "
                f"{ratio.expected:,.0f} expected from the {ratio.reference} "
                f"({_format_p_value(ratio.p_value)})"
            )
    outcomes |= {name: f"not checked, because {why}" for name, why in report.skipped_checks.items()}
    return [(name.capitalize(), f"{text}.") for name, text in outcomes.items()]


def rank_arms(report: InspectionResult) -> list[ArmResult]:
    worst, best = report.reward_range
    return sorted(
        report.arms,
        key=lambda arm: (arm.clean_mean is None, (worst - best) * (arm.clean_mean or 0)),
    )


def build_arm_table(report: InspectionResult, max_rows: int) -> list[list[str]]:
    noun = get_mean_noun(report)
    rows = [
        [
            "Arm",
            "Visits",
            noun.capitalize(),
            "Visits without\nsuspects",
            f"{noun.capitalize()} without\nsuspects",
        ]
    ]
    for arm in rank_arms(report)[:max_rows]:
        raw = f"{arm.visits:,}", format_mean(report, arm.mean)
        clean = f"{arm.clean_visits:,}", format_mean(report, arm.clean_mean)
        rows.append([shorten_name(arm.arm), *raw, *clean])
    return rows if report.is_attacked else [row[:3] for row in rows]


def build_source_table(report: InspectionResult, max_rows: int) -> list[list[str]]:
    def format_record(count: int, mean: float | None) -> str:
        if mean is None:
            return "no visits"
        if report.is_binary:
            return f"{round(count * mean):,} of {count:,}"
        return f"{format_mean(report, mean)} in {count:,}"

    noun = "Clicks" if report.is_binary else "Mean"
    rows = [
        ["Source", "Arm", f"{noun} on\nthat arm", "Expected", f"{noun} on\nother arms", "Evidence"]
    ]
    for each in report.sources[:max_rows]:
        expected = each.expected_mean * (each.visits if report.is_binary else 1)
        rows.append(
            [
                shorten_name(each.source),
                shorten_name(each.arm),
                format_record(each.visits, each.mean),
                f"{expected:,.2f}",
                format_record(each.other_visits, each.other_mean),
                f"in a {each.check}" if each.check != "source"
                else _format_p_value(each.p_value) if each.p_value < 0.05
                else "like the others",
            ]
        )  # fmt: skip
    return rows


def get_mean_noun(report: InspectionResult) -> str:
    return "rate" if report.is_binary else "mean"


def format_mean(report: InspectionResult, mean: float | None) -> str:
    if mean is None:
        return "none"
    return f"{mean:.2%}" if report.is_binary else f"{mean:,.4g}"


def _format_verdict(verdict: Verdict) -> str:
    level = f"at {100 * verdict.confidence:g}% confidence"
    if verdict.fake_clicks:
        level += f", allowing for {verdict.fake_clicks:,g} fake clicks"
    if verdict.status == "winner":
        return f"{quote_text(verdict.winner)} wins {level}"
    if verdict.status == "equivalent":
        return f"the arms are within {100 * verdict.margin:g}% of each other {level}"
    if verdict.leader is None:
        return "the arms cannot be compared"
    return f"{quote_text(verdict.leader)} leads, but the result is undecided"


def _format_p_value(p_value: float) -> str:
    return "p < 1e-99" if p_value < 1e-99 else f"p = {p_value:.1g}"


def _format_rows(rows: list[list[str]], total: int, text_columns: int) -> str:
    omitted = total - len(rows) + 1
    return format_table(rows, text_columns) + (f"\n… and {omitted:,} more" if omitted else "")
