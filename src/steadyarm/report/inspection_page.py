"""An inspection as one self-contained HTML page. Arm names are in the HTML beside each plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from steadyarm.analysis import formatting
from steadyarm.analysis.arrays import Array, divide
from steadyarm.analysis.findings import Timeline
from steadyarm.analysis.inspection_report import InspectionReport
from steadyarm.report import style
from steadyarm.report.templating import render_template

_MAX_TABLE_ROWS, _MAX_PLOTTED_ARMS = 50, 6


def render_inspection_page(report: InspectionReport) -> str:
    """The best arms are plotted, after those that were attacked."""
    targets = {each.arm for each in report.sources} | {each.arm for each in report.groups}
    ranked = [arm for arm in formatting.rank_arms(report) if arm.mean is not None]
    chosen = sorted(ranked, key=lambda arm: arm.arm not in targets)[:_MAX_PLOTTED_ARMS]
    arms = [report.arms.index(arm) for arm in ranked if arm in chosen]
    return render_template(
        "inspection.html",
        report=report,
        formatting=formatting,
        max_rows=_MAX_TABLE_ROWS,
        legend=[(report.arms[arm].arm, style.COLOURS[index]) for index, arm in enumerate(arms)],
        draw_means=lambda: _draw_means(report, arms),
        draw_timeline=lambda timeline: _draw_timeline(report, timeline, arms),
        draw_suspects=lambda timeline: _draw_suspects(timeline, arms),
    )


def _draw_means(report: InspectionReport, arms: list[int]) -> Figure:
    figure, axes = _create_panel("Arm, as numbered in the legend", report)
    width = 0.38 if report.is_attacked else 0.6
    for index, arm in enumerate(arms):
        result, colour, low = report.arms[arm], style.COLOURS[index], min(report.reward_range)
        bars = [(0.0, result.mean, colour)]
        if report.is_attacked:
            bars = [(-0.2, result.mean, "white"), (0.2, result.clean_mean, colour)]
        for offset, mean, fill in bars:
            if mean is not None:
                axes.bar(index + 1 + offset, mean - low, width, low, color=fill, edgecolor=colour)
    axes.set_xticks(range(1, len(arms) + 1))
    axes.grid(False, axis="x")
    return figure


def _draw_timeline(report: InspectionReport, timeline: Timeline, arms: list[int]) -> Figure:
    figure, axes = _create_panel(_get_time_label(timeline), report)
    low, high = report.reward_range
    means = low + (high - low) * divide(timeline.totals, timeline.counts)
    _draw_series(axes, timeline, np.where(timeline.counts > 0, means, np.nan)[:, arms])
    axes.set_ylim(bottom=low)
    return figure


def _draw_suspects(timeline: Timeline, arms: list[int]) -> Figure:
    figure, axes = _create_panel(_get_time_label(timeline), None)
    _draw_series(axes, timeline, divide(timeline.suspect_counts, timeline.counts)[:, arms])
    return figure


def _draw_series(axes: Axes, timeline: Timeline, values: Array) -> None:
    x: Array = timeline.starts
    if timeline.has_times:
        x = (x * 1e3).astype("datetime64[ms]")
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    for index, column in enumerate(values.T):
        axes.plot(x, column, markersize=4, markevery=4, **style.get_series_style(index))


def _create_panel(x_label: str, report: InspectionReport | None) -> tuple[Figure, Axes]:
    """The y-axis shows the means of `report` or, without one, a share."""
    y_label = formatting.get_mean_noun(report).capitalize() if report else "Share of visits"
    figure, [axes] = style.create_figure(style.Panel(x_label, y_label))
    figure.set_size_inches(4.5, 3.2)
    if report is None or report.is_binary:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _get_time_label(timeline: Timeline) -> str:
    return "Time, UTC" if timeline.has_times else "Row"
