"""Where the poster's additive and multiplicative bounds cross, and whether measured regret does."""

from functools import partial
from itertools import chain

import numpy as np
from matplotlib.figure import Figure
lazy from scipy.optimize import brentq

from steadyarm import bounds
from steadyarm.report.style import add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.curves import LogLogPanel, RegretCurve
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.poster import bounded_policies as poster
from steadyarm.studies.poster.bounded_policies import GAP, BoundedPolicy, format_budgets
from steadyarm.studies.registry import Options, study

ARM_COUNT = 4
#: (additive, multiplicative)
PAIRS = (
    (poster.STOP_A, poster.STOP_B),
    (poster.PE_WR, poster.CORRAL),
    (poster.PE_WR, poster.EXP3P),
)

type Curves = dict[BoundedPolicy, RegretCurve]


@study("bound-crossing")
def run_bound_crossing(options: Options) -> Findings:
    """The poster's additive and multiplicative bounds: at which budget they cross, and whether the
    policies' regrets cross too."""
    horizon, runs = options.select_size((160_000, 20), quick=(10_000, 3))
    budgets = options.select_size([4**power for power in range(1, 9)], quick=[4, 64, 1024])
    curves, rows = {}, []
    for policy in dict.fromkeys(chain(*PAIRS)):
        measure_regret = partial(policy.measure_regret, ARM_COUNT, horizon, options=options)
        curves[policy] = RegretCurve(budgets, [measure_regret(budget, runs) for budget in budgets])
        get_bound = partial(policy.bound, ARM_COUNT, horizon)
        rows += curves[policy].make_rows(
            {"policy": policy.spec, "budget": x, "bound": get_bound(x)} for x in budgets
        )
    return Findings(
        setup=f"{poster.SETUP} K = {ARM_COUNT}, T = {horizon:,}, {runs} runs, and budgets from "
        f"{budgets[0]} to {budgets[-1]:,}. The formulas are evaluated with constant 1.",
        claims=[_check_crossing(curves, horizon, *pair) for pair in PAIRS],
        rows=rows,
        figures={"regret": _plot_regret(curves, horizon, budgets)},
    )


def find_crossing(
    additive: BoundedPolicy, multiplicative: BoundedPolicy, arm_count: int, horizon: int
) -> float:
    """The budget above which the additive bound is the larger."""

    def compute_difference(budget: float) -> float:
        sizes = arm_count, horizon, budget
        return additive.bound(*sizes) - multiplicative.bound(*sizes)

    return float(brentq(compute_difference, 1, horizon))


def _check_crossing(
    curves: Curves, horizon: int, additive: BoundedPolicy, multiplicative: BoundedPolicy
) -> Claim:
    below = curves[additive].find_wins(curves[multiplicative])
    above = curves[multiplicative].find_wins(curves[additive])
    crossing = find_crossing(additive, multiplicative, ARM_COUNT, horizon)
    ratio = additive.bound(ARM_COUNT, horizon, crossing) / (GAP * horizon)
    return Claim(
        "Wang et al., additive against multiplicative bounds",
        f"{additive.spec} ({additive.formula}) is better for small budgets, and "
        f"{multiplicative.spec} ({multiplicative.formula}) for large ones, on this one instance.",
        f"The formulas cross at C = {crossing:,.0f}, at {ratio:.1f} times the largest possible "
        f"regret. The first policy has significantly lower regret {format_budgets(below)}, and the "
        f"second {format_budgets(above)}.",
        held=bool(below and above) and max(below) < min(above),
        reason="The two options behave identically until an arm has T/K pulls, which with equal "
        "gaps leaves no rounds in which to differ. Only their analyses differ."
        if additive is poster.STOP_A
        else None,
    )


def _plot_regret(curves: Curves, horizon: int, budgets: list[int]) -> Figure:
    figure, (known, unknown) = create_figure(
        LogLogPanel("Budget C", poster.Y_LABEL, "Known budget"),
        LogLogPanel("Budget C", poster.Y_LABEL, "Unknown budget"),
    )
    figure.set_size_inches(10.5, 5)
    grid = np.geomspace(budgets[0], budgets[-1], 100)
    for index, (policy, curve) in enumerate(curves.items()):
        axes, style = known if policy in poster.KNOWN_BUDGET else unknown, get_series_style(index)
        curve.draw(axes, policy.spec, **style)
        formula = [policy.bound(ARM_COUNT, horizon, budget) for budget in grid]
        draw_bound(axes, grid, formula, "_formula", color=style["color"])
    lower_bounds = {
        known: [bounds.lower_gap_free(ARM_COUNT, horizon, budget) for budget in grid],
        unknown: [bounds.lower_additive(horizon, budget) for budget in grid],
    }
    for axes, lower_bound in lower_bounds.items():
        draw_bound(axes, grid, lower_bound, "Additive lower bound, worst case", linestyle=":")
        axes.axhline(GAP * horizon, color="black", linewidth=0.8, label="Largest possible regret")
        axes.set_ylim(100, 10 * horizon)
    add_legend(figure, columns=3)
    return figure
