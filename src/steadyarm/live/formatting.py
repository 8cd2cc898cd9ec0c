"""A live experiment's summary as text for a terminal."""

from steadyarm.core.text import format_table, shorten_name, wrap_paragraph
from steadyarm.inference.verdict import Verdict
from steadyarm.live.results import ArmSummary, Summary

_MAX_ARMS = 50


def format_summary(name: str, summary: Summary, verdict: Verdict) -> str:
    state = summary.state + (f" with {shorten_name(summary.winner)}" if summary.winner else "")
    result = f"{shorten_name(verdict.winner)} wins" if verdict.winner else verdict.status
    heading = (
        f"{name} is {state}, under {summary.policy}{', sticky' * summary.sticky}. "
        f"Decisions: {summary.decisions:,}. Suspicious sources: {summary.suspicious_count:,}. "
        f"Verdict: {result}."
    )
    arms = sorted(summary.arms, key=lambda arm: -arm.probability)
    header = ["Arm", "Decisions", "Mean", "95% interval", "Floor", "Next share"]
    parts = [wrap_paragraph(heading), format_table([header, *map(_format_arm, arms[:_MAX_ARMS])])]
    if len(arms) > _MAX_ARMS:
        parts.append(f"{len(arms) - _MAX_ARMS:,} more arms have lower shares.")
    for finding in summary.findings[:_MAX_ARMS]:
        subject = shorten_name(finding.arm or "All arms")
        parts.append(wrap_paragraph(f"{subject}: {finding.message}"))
    return "\n\n".join(parts)


def _format_arm(arm: ArmSummary) -> list[str]:
    estimate = ["", ""]
    if arm.mean is not None:
        estimate = [f"{arm.mean:.4g}", f"{arm.low:.4g} to {arm.high:.4g}"]
    shares = [f"{arm.floor:.1%}", f"{arm.probability:.1%}" if arm.active else "removed"]
    return [shorten_name(arm.name), f"{arm.decisions:,}", *estimate, *shares]
