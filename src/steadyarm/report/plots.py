"""The plots of an audit's page. Each is one narrow panel, which stays legible on a phone.

Arm names are rendered in the HTML beside a plot, where they wrap and every script has a font.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from steadyarm.auditing import AuditReport
from steadyarm.auditing.formatting import get_budget_unit, get_reward_unit
from steadyarm.core.compiled import Floats, Ints
from steadyarm.core.text import make_printable
from steadyarm.report import style
from steadyarm.report.plot_data import Curve
from steadyarm.report.point_labels import Label, draw_point_labels
from steadyarm.simulation import Result

_SIZE_INCHES = (4.5, 3.6)
_MAX_LABEL_LENGTH = 30
_BLUE, _VERMILION = style.COLOURS[:2]
_LIGHT_GREY = "#D5D9DE"


class Band(NamedTuple):
    """Arms that share a band of a traffic plot."""

    role: str
    colour: str
    arms: list[int]


def draw_cost_plot(report: AuditReport, threat: str) -> Figure:
    """Each policy's clean regret against its hijack cost."""
    figure, axes = _create_panel(
        f"Cost of a hijack, in {get_budget_unit(report.arms, threat)}",
        f"{_format_loss_label(report)} without attack",
        log_x=True,
    )
    rows = [row for row in report.rows if row.threat == threat]
    rows.sort(key=lambda row: (row.policy != report.recommended, row.clean_regret))
    labels = []
    for row in rows:
        cost, recommended = row.hijack_cost or row.searched_up_to, row.policy == report.recommended
        marker = ">" if row.hijack_cost is None else "D" if recommended else "o"
        colour, fill = _BLUE if recommended else style.GREY, "full" if row.learns else "none"
        axes.plot(cost, row.clean_regret, marker, color=colour, fillstyle=fill, clip_on=False)
        labels.append(Label(_truncate_spec(row.policy), cost, row.clean_regret, recommended))
    costs = [label.x for label in labels]
    axes.set_xlim(min(costs) / 2.5, max(costs) * 2.5)
    axes.set_ylim(0, 1.2 * (max(label.y for label in labels) or report.uniform_regret))
    draw_point_labels(figure, axes, labels)
    return figure


def draw_budget_plot(report: AuditReport, curves: Sequence[Curve], threat: str) -> Figure:
    """The worst regret of some policies under one threat, against the attacker's budget."""
    unit = get_budget_unit(report.arms, threat)
    figure, axes = _create_panel(f"Attacker's budget, in {unit}", _format_loss_label(report))
    max_budget = report.budget_ranges[threat][-1] or 1
    for index, (row, regrets) in enumerate(each for each in curves if each.row.threat == threat):
        budgets, series_style = np.array(list(regrets)), style.get_series_style(index)
        means, lows, highs = np.transpose(list(regrets.values()))
        axes.plot(budgets, means, label=_truncate_spec(row.policy), **series_style)
        # Posterior intervals mostly overlap, so they are bars with an offset instead of bands.
        offset = 0.008 * max_budget * (index - 1)
        axes.vlines(budgets + offset, lows, highs, series_style["color"], alpha=0.5, linewidth=1)
    x_limits = (-0.03 * max_budget, 1.03 * max_budget)
    style.draw_bound(axes, x_limits, [report.uniform_regret] * 2, "uniform allocation")
    axes.set_xlim(x_limits)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    # The same scale under every threat.
    max_regret = max(regret.high for _, regrets in curves for regret in regrets.values())
    axes.set_ylim(0, 1.06 * max(report.uniform_regret, max_regret))
    style.add_legend(figure, columns=2)
    figure.set_figheight(_SIZE_INCHES[1] + 0.3)
    return figure


def draw_traffic_plot(result: Result) -> Figure:
    """The arms' shares of the traffic between consecutive checkpoints."""
    figure, axes = _create_panel("Visits so far", "Share of traffic")
    edges = np.concatenate([[0], result.checkpoints])
    shares = np.diff(result.mean_pull_curves, axis=0, prepend=0) / np.diff(edges)[:, None]
    baseline = np.zeros(len(shares))
    for band in build_bands(result):
        share = shares[:, band.arms].sum(axis=1)
        axes.stairs(
            baseline + share, edges, baseline=baseline, fill=True, color=band.colour, linewidth=0
        )
        _label_band(axes, band, edges, baseline, share)
        baseline = baseline + share
    axes.set(xlim=(0, edges[-1]), ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False)
    figure.set_figheight(2.7)
    return figure


def build_bands(result: Result) -> list[Band]:
    arms, target = result.plan.arms, result.plan.target
    best = next(arm for arm in arms.ranking if arm != target)
    role = "Best arm" if arms.gaps[best] == 0 else "Top competitor"
    others = [arm for arm in range(len(arms)) if arm not in (target, best)]
    named = [Band("Attacker's arm", _VERMILION, [target]), Band(role, _BLUE, [best])]
    return [*named, Band("Other arms", _LIGHT_GREY, others)] if others else named


def _create_panel(x: str, y: str, log_x: bool = False) -> tuple[Figure, Axes]:
    figure, (axes,) = style.create_figure(style.Panel(x, y, log_x=log_x))
    figure.set_size_inches(_SIZE_INCHES)
    return figure, axes


def _format_loss_label(report: AuditReport) -> str:
    return f"{get_reward_unit(report.arms).capitalize()} lost"


def _label_band(axes: Axes, band: Band, edges: Ints, baseline: Floats, share: Floats) -> None:
    """Label a band that is tall enough, so that colour is not the only cue."""
    index = len(share) * 3 // 4
    if share[len(share) // 2 :].min() > 0.1:
        colour = "black" if band.colour == _LIGHT_GREY else "white"
        middle = (edges[index], baseline[index] + share[index] / 2)
        axes.text(*middle, band.role, color=colour, ha="center", va="center", size=9, weight="bold")


def _truncate_spec(spec: str) -> str:
    """Elide the middle, because specs of one policy differ at the end."""
    half = _MAX_LABEL_LENGTH // 2
    spec = make_printable(spec)
    return spec if len(spec) <= _MAX_LABEL_LENGTH else f"{spec[: half - 1]}…{spec[-half:]}"
