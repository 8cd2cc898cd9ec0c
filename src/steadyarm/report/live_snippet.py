"""The Python snippet that starts an audit's recommended policy on live traffic."""

from numbers import Real

import numpy as np

from steadyarm.auditing import AuditReport
from steadyarm.core import defaults
from steadyarm.core.compiled import is_built_in
from steadyarm.core.specs import Configurable
from steadyarm.policies import ContextualPolicy, Policy

# Unbounded rewards get a range that extends this many standard deviations beyond the means.
_RANGE_DEVIATIONS = 6


def build_live_snippet(report: AuditReport, policy: Policy) -> str:
    """User input is inserted only through `repr`, which prevents code injection."""
    arms, name = report.arms, type(policy).__name__
    lines, argument = ["import steadyarm as sa", ""], repr(policy.spec)
    if not _has_complete_spec(policy):
        lines += [f"# First set `policy` to the {name} object that was audited."]
        argument = "policy"
    elif not is_built_in(type(policy)):
        lines += [f"# First import the file that defines {name}."]
    lines += ["agent = sa.Agent(", f"    {argument},", "    arms=["]
    lines += [*(f"        {arm!r}," for arm in arms.names), "    ],"]
    lines += [f"    horizon={report.horizon:_},"]
    if report.source_cap != defaults.SOURCE_CAP:
        lines += [f"    source_cap={report.source_cap!r},"]
    record = "# If the visitor clicks:\nagent.record(decision.id, 1)"
    if not arms.is_binary:
        low, high = float(arms.low), float(arms.high)
        if not arms.bounded:
            margin = _RANGE_DEVIATIONS * arms.deviations
            low, high = float((arms.means - margin).min()), float((arms.means + margin).max())
            lines += ["    # Live rewards need a range. Set your own."]
        lines += [f"    reward_range={(low, high)!r},", "    silence='ignore',"]
        record = f"# When its reward arrives:\nagent.record(decision.id, {high!r})"
    lines += [")", "", "# For each visit, with an id of the visitor:"]
    context = ""
    if isinstance(policy, ContextualPolicy):
        lines += ["context = {}  # Fill in the visitor's attributes."]
        context = ", context=context"
    lines += [
        f"decision = agent.choose(source='visitor-17'{context})",
        "print(decision.arm)",
        "",
        record,
    ]
    return "\n".join(lines)


def _has_complete_spec(value: object) -> bool:
    """Whether the spec holds every setting, and its name still resolves to the same class."""
    if isinstance(value, Configurable):
        is_registered = value.get_members().get(value.name) is type(value)
        return is_registered and all(map(_has_complete_spec, value.settings.values()))
    if isinstance(value, str):
        # A comma separates settings, except in a nested spec.
        return "," not in value or ":" in value
    return isinstance(value, Real | np.bool_ | None)
