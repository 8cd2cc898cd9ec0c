"""Running a policy on real traffic: in memory as an `Agent`, or in a database (`live.stored`)."""

from steadyarm.live.results import (
    ArmSummary,
    Decision,
    Finding,
    Outcome,
    Revocation,
    SourceSummary,
    Summary,
    SuspiciousSource,
)
lazy from steadyarm.live.agent import Agent

__all__ = [
    "Agent",
    "ArmSummary",
    "Decision",
    "Finding",
    "Outcome",
    "Revocation",
    "SourceSummary",
    "Summary",
    "SuspiciousSource",
]
