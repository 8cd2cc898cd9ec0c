"""An audit as one self-contained HTML page."""

import inspect

from steadyarm.arms import Contextual
from steadyarm.auditing import AuditReport, formatting
from steadyarm.live.settings import describe_defence
from steadyarm.report import plots
from steadyarm.report.live_snippet import build_live_snippet
from steadyarm.report.plot_data import PlotData
from steadyarm.report.templating import render_template
from steadyarm.simulation.external.policy import ExternalPolicy


def render_page(report: AuditReport, plot_data: PlotData, context: list[str] | None) -> str:
    policies = report.snapshot.policies
    policy = policies.get(report.recommended or "")
    is_external = isinstance(policy, ExternalPolicy)
    is_deployable = policy is not None and policy.supports_late_feedback and not is_external
    descriptions = {
        spec: inspect.cleandoc(docstring).partition("\n\n")[0]
        for spec, each in policies.items()
        if (docstring := type(each).__doc__) and not isinstance(each, ExternalPolicy)
    }
    return render_template(
        "audit.html",
        report=report,
        plot_data=plot_data,
        context=context,
        formatting=formatting,
        plots=plots,
        describe_defence=describe_defence,
        rates="rates" if report.arms.is_binary else "mean rewards",
        descriptions=descriptions,
        is_external=is_external,
        is_contextual=isinstance(report.arms, Contextual),
        live_snippet=build_live_snippet(report, policy) if policy and is_deployable else None,
    )
