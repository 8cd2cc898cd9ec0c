"""The poster's upper bounds, compared with the measured growth of regret in K, C and T.

One measurement cannot refute a bound with an unknown constant. The study's own criterion fails on
a sweep if the regret ends above the formula and also grows faster.
"""

import math
from typing import NamedTuple

from matplotlib.figure import Figure

from steadyarm.report.style import add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.curves import LogLogPanel, RegretCurve
from steadyarm.studies.findings import Claim, Findings, Row
from steadyarm.studies.growth import EXPONENT_TOLERANCE, fit_exponent
from steadyarm.studies.poster import bounded_policies as poster
from steadyarm.studies.poster.bounded_policies import BoundedPolicy
from steadyarm.studies.registry import Options, study

X_LABELS = {"K": "Arms K", "C": "Budget C", "T": "Horizon T"}


class Sweep(NamedTuple):
    """One policy as one of K, C and T varies. `configs` has all three for each point."""

    varied: str
    configs: list[dict[str, int]]
    curve: RegretCurve
    bounds: list[float]

    @property
    def bound_exponent(self) -> float:
        return fit_exponent(self.curve.x, self.bounds)

    @property
    def ratios(self) -> list[float]:
        points = zip(self.curve.regrets, self.bounds, strict=True)
        return [regret.mean / bound for regret, bound in points]

    @property
    def violates_bound(self) -> bool:
        max_exponent = self.bound_exponent + EXPONENT_TOLERANCE
        return self.ratios[-1] > 1 and self.curve.exponent > max_exponent

    def count_vacuous_points(self) -> int:
        """The number of points at which the bound exceeds the largest possible regret."""
        points = zip(self.configs, self.bounds, strict=True)
        return sum(bound >= poster.GAP * config["T"] for config, bound in points)

    def make_rows(self, spec: str) -> list[Row]:
        return self.curve.make_rows(
            {"policy": spec, "varied": self.varied, **config, "bound": bound}
            for config, bound in zip(self.configs, self.bounds, strict=True)
        )


@study("bound-growth")
def run_bound_growth(options: Options) -> Findings:
    """The poster's upper bounds: how each policy's regret grows with the arms, the budget and the
    horizon."""
    defaults = {"K": 4, "C": 32, "T": options.select_size(160_000, quick=10_000)}
    values = {
        "K": options.select_size([4, 8, 16, 32], quick=[4, 8]),
        "C": options.select_size([8, 32, 128, 512, 2048], quick=[8, 32]),
        "T": options.select_size([10_000, 40_000, 160_000, 640_000], quick=[5_000, 10_000]),
    }
    runs = options.select_size(12, quick=3)

    def run_sweep(policy: BoundedPolicy, varied: str) -> Sweep:
        configs = [defaults | {varied: value} for value in values[varied]]
        sizes = [(config["K"], config["T"], config["C"]) for config in configs]
        regrets = [policy.measure_regret(*size, runs, options) for size in sizes]
        bounds = [policy.bound(*size) for size in sizes]
        return Sweep(varied, configs, RegretCurve(values[varied], regrets), bounds)

    policies = poster.KNOWN_BUDGET + poster.UNKNOWN_BUDGET
    sweeps = {policy: [run_sweep(policy, varied) for varied in values] for policy in policies}
    return Findings(
        setup=f"{poster.SETUP} K = {defaults['K']}, C = {defaults['C']} and T = {defaults['T']:,} "
        f"unless varied, with {runs} runs. A claim fails if regret ends a sweep above its formula, "
        f"with an exponent more than {EXPONENT_TOLERANCE} above the formula's.",
        claims=[_check_bound(policy, sweeps[policy]) for policy in policies],
        rows=[row for x in policies for sweep in sweeps[x] for row in sweep.make_rows(x.spec)],
        figures={"regret": _plot_regret(sweeps)},
    )


def _check_bound(policy: BoundedPolicy, sweeps: list[Sweep]) -> Claim:
    growth = ", ".join(
        f"{sweep.varied}^{sweep.curve.exponent:.2f} (formula {sweep.bound_exponent:.2f})"
        for sweep in sweeps
    )
    ratios = [ratio for sweep in sweeps for ratio in sweep.ratios]
    measured = (
        f"It grows as {growth}, and is {min(ratios):.2g} to {max(ratios):.2g} times the formula."
    )
    if count := sum(sweep.count_vacuous_points() for sweep in sweeps):
        measured += f" At {count} of {len(ratios)} points the formula exceeds any possible regret."
    violated = [sweep.varied for sweep in sweeps if sweep.violates_bound]
    reason = f"It grows faster than the formula in {' and '.join(violated)} over this range."
    if policy in (poster.STOP_A, poster.STOP_B):
        reason += (
            " At this gap it behaves like se-wr, with regret linear in K and C, while the square "
            "root term, which covers the worst-case gap, lowers the formula's exponents. A "
            f"constant of {math.ceil(max(ratios))} covers every point."
        )
    statement = (
        f"On each sweep, the regret of {policy.spec} ends below {policy.formula} with constant 1, "
        "or grows no faster. The poster states only the order."
    )
    source = "Wang et al., upper bounds"
    return Claim(source, statement, measured, not violated, reason)


def _plot_regret(sweeps: dict[BoundedPolicy, list[Sweep]]) -> Figure:
    titles, columns = ("Known budget", "Unknown budget"), len(X_LABELS)
    panels = [LogLogPanel(x, poster.Y_LABEL, title) for title in titles for x in X_LABELS.values()]
    figure, subplots = create_figure(*panels, columns=columns)
    figure.set_size_inches(11.5, 7)
    for index, policy in enumerate(sweeps):
        row = subplots[:columns] if policy in poster.KNOWN_BUDGET else subplots[columns:]
        style = get_series_style(index)
        for axes, sweep in zip(row, sweeps[policy], strict=True):
            sweep.curve.draw(axes, policy.spec, **style)
            draw_bound(axes, sweep.curve.x, sweep.bounds, "_formula", color=style["color"])
            axes.set_xticks(sweep.curve.x)
    add_legend(figure, columns=3)
    return figure
