"""The study of `steady`'s trade-off between clean regret and hijack cost."""

import math

from matplotlib.figure import Figure

from steadyarm.auditing import AuditReport
from steadyarm.report.style import Panel, add_legend, create_figure, get_series_style
from steadyarm.studies.findings import Claim, Findings, Row
from steadyarm.studies.leaderboard import suite
from steadyarm.studies.registry import Options, study

BASELINES = ("thompson", "kl-ucb", "epsilon-greedy", "samba", "tsallis-inf", "ucb1")
INSTANCES = {
    "Rates 0.9 and 0.8": suite.INSTANCES[0],
    "Click rates of 1.4% to 2.7%": suite.INSTANCES[5],
}
THREATS = ("bots", "tampering")


@study("steady")
def run_steady_study(options: Options) -> Findings:
    """Regret without attack against hijack cost, for the default policy and published ones."""
    policies = ["steady", *options.select_size(BASELINES, quick=BASELINES[:1])]
    horizon, runs = options.select_size((50_000, 64), quick=(3_000, 16))
    arguments = {"policies": policies, "threats": THREATS, "target": suite.TARGET, "runs": runs}
    reports = {
        title: options.audit(instance.means, horizon, **arguments)
        for title, instance in INSTANCES.items()
    }
    rows: list[Row] = [
        {"game": title, "policy": row.policy, "threat": row.threat}
        | {"clean_regret": row.clean_regret, "hijack_cost": row.hijack_cost, "attack": row.attack}
        for title, report in reports.items()
        for row in report.rows
    ]
    return Findings(
        setup=f"An audit of two instances of the leaderboard at T = {horizon:,}, with {runs} runs "
        "per statistic. The click rates are from the Upworthy Research Archive, and the "
        "attacks are simulated.",
        claims=[_check_hijack_cost(title, report) for title, report in reports.items()],
        rows=rows,
        figures={"trade-off": _plot_trade_off(reports)},
    )


def _check_hijack_cost(title: str, report: AuditReport) -> Claim:
    costs = {(row.policy, row.threat): row.hijack_cost or row.searched_up_to for row in report.rows}
    return Claim(
        "This project",
        f"{title}: steady costs more to hijack than Thompson sampling, by bots and by tampering.",
        "; ".join(
            f"{threat}: {costs['steady', threat]:,} against {costs['thompson', threat]:,}"
            for threat in THREATS
        )
        + ".",
        held=all(costs["steady", threat] > costs["thompson", threat] for threat in THREATS),
    )


def _plot_trade_off(reports: dict[str, AuditReport]) -> Figure:
    cells = [(title, threat) for title in reports for threat in THREATS]
    units = {"bots": "Bot visits to hijack", "tampering": "Altered clicks to hijack"}
    figure, panels = create_figure(
        *(
            Panel("Regret with no attack", units[threat], title, log_x=True, log_y=True)
            for title, threat in cells
        ),
        columns=len(THREATS),
    )
    for axes, (title, threat) in zip(panels, cells, strict=True):
        report = reports[title]
        for index, row in enumerate(row for row in report.rows if row.threat == threat):
            style = get_series_style(index)
            style["fillstyle"] = "full" if row.policy == "steady" else "none"
            point = (row.clean_regret, row.hijack_cost or math.nan)
            axes.plot(*point, linestyle="none", markersize=9, label=row.policy, **style)
        axes.axhline(report.ceiling, color="black", linewidth=0.8, linestyle="--", label="Ceiling")
    add_legend(figure, columns=4)
    return figure
