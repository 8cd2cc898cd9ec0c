"""A result as a notebook shows it. It takes its colours from the notebook, light or dark."""

from typing import Any

import jinja2

from steadyarm.core.text import format_amount, shorten_name

_MAX_ARMS_LISTED = 12

_TEMPLATE: jinja2.Template = jinja2.Template(
    """
<div class="tex2jax_ignore mathjax_ignore">
<p><b>{{ result.label }}</b>: {{ "{:,} runs of {:,} rounds".format(plan.runs, plan.horizon) }},
seed {{ plan.seed }}</p>
<table cellpadding="4">
{% for name, value in statistics.items() %}
<tr><th style="text-align: left">{{ name }}</th><td style="text-align: left">{{ value }}</td></tr>
{% endfor %}
</table>
<table cellpadding="4">
<tr><th style="text-align: left">Arm</th><th>Mean</th><th colspan="2">Share of rounds</th></tr>
{% for name, mean, share in arms %}
<tr><td style="text-align: left">{{ name }}</td><td>{{ "{:.4g}".format(mean) }}</td>
<td>{{ "{:.1%}".format(share) }}</td><td style="width: 10em">
<div style="width: {{ "{:.1%}".format(share) }}; height: .8em; background: #0072B2"></div></td></tr>
{% endfor %}
</table>
{% if omitted_count > 0 %}<p>… and {{ "{:,}".format(omitted_count) }} more</p>{% endif %}
</div>
""",
    autoescape=True,
)


def render_html(result: Any) -> str:
    plan, arms = result.plan, result.plan.arms
    interval = ", with its 95% interval" if plan.runs > 1 else ""
    statistics = {"Regret": f"{result.mean_regret:,.1f}{interval}"}
    if plan.attack:
        target = shorten_name(arms.names[plan.target])
        statistics["Hijacked"] = f'{result.hijacked_share:.0%} of runs, by "{target}"'
        statistics["Spent"] = f"{format_amount(result.spent.mean())} under {plan.attack.threat}"
    shares = result.pulls.mean(axis=0) / plan.horizon
    listed_arms = (-shares).argsort(kind="stable")[:_MAX_ARMS_LISTED]
    return _TEMPLATE.render(
        result=result,
        plan=plan,
        statistics=statistics,
        arms=[(shorten_name(arms.names[arm]), arms.means[arm], shares[arm]) for arm in listed_arms],
        omitted_count=len(arms) - _MAX_ARMS_LISTED,
    )
