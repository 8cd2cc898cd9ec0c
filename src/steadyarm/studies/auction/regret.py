"""Theorems 10, 13 and 16: welfare regret against the horizon and against the corruption."""

import math
from functools import partial
from itertools import product

from matplotlib.figure import Figure

from steadyarm import bounds
from steadyarm.auction import ExpertTable, Market
from steadyarm.report.style import Panel, add_legend, create_figure
from steadyarm.studies.auction.example import run_auction
from steadyarm.studies.curves import LogLogPanel, RegretCurve
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.growth import EXPONENT_TOLERANCE, MIN_LINEAR_EXPONENT, fit_exponent
from steadyarm.studies.registry import Options, study

# The first advertiser is the best in both contexts, so every mechanism can reach the benchmark.
MARKET = Market([1.0, 0.9, 0.5], [[0.6, 0.4, 0.3], [0.4, 0.4, 0.5]])
EXPERTS = ExpertTable([[first, second] for first in range(3) for second in range(3)])
ALPHA = 0.01
ROBUST = {"contextual": "Theorem 10", "context-free": "Theorem 13"}
BASELINE = "explore-then-commit"

#: Each mechanism's regret against the horizon or the budget.
type Sweep = dict[str, RegretCurve]


@study("auction-regret")
def run_regret_study(options: Options) -> Findings:
    """The thesis's Theorems 10, 13 and 16: the auction's regret grows as T^(2/3) and linearly in
    the corruption, while that of explore-then-commit becomes linear in T."""
    horizons = options.select_size(
        [30_000, 100_000, 300_000, 10**6, 3 * 10**6], quick=[20_000, 200_000]
    )
    horizon, budgets = options.select_size(
        (10**6, [0, 5000, 10_000, 20_000, 40_000, 80_000]), quick=(200_000, [0, 4000, 16_000])
    )
    runs = options.select_size(20, quick=4)
    sizes = {
        "clean": [(size, 0) for size in horizons],
        "attacked": [(size, math.ceil(2 * size ** (2 / 3))) for size in horizons],
        "budget": [(horizon, budget) for budget in budgets],
    }
    bidders = f"alpha-rational:alpha={ALPHA}"
    run = partial(run_auction, options, experts=EXPERTS, bidders=bidders, runs=runs, checkpoints=1)
    sweeps: dict[str, Sweep] = {kind: {} for kind in sizes}
    rows = []
    for kind, name in product(sizes, [*ROBUST, BASELINE]):
        regrets = [run(name, MARKET, t, budget=c).mean_regret for t, c in sizes[kind]]
        sweeps[kind][name] = RegretCurve(budgets if kind == "budget" else horizons, regrets)
        rows += sweeps[kind][name].make_rows(
            {"sweep": kind, "mechanism": name, "horizon": t, "budget": c} for t, c in sizes[kind]
        )
    return Findings(
        setup=f"Three advertisers in two contexts, all nine experts, α-rational bidders with α = "
        f"{ALPHA}, the default exploration rate, {runs} runs. The first C visitors are bots that "
        f"click only the second best. T goes to {horizons[-1]:,}, and is {horizon:,} as C grows.",
        claims=[
            *(_check_horizon_exponent(name, sweeps["clean"][name]) for name in ROBUST),
            *(_check_budget_exponent(name, sweeps["budget"][name]) for name in ROBUST),
            _check_baseline(sweeps["attacked"]),
        ],
        rows=rows,
        figures={"growth": _plot_sweeps(sweeps, horizon)},
    )


def _check_horizon_exponent(name: str, curve: RegretCurve) -> Claim:
    horizon, advertiser_count = curve.x[-1], len(MARKET.names)
    if name == "contextual":
        bound = bounds.auction_regret(advertiser_count, horizon, len(EXPERTS), ALPHA)
    else:
        bound = bounds.context_free_auction_regret(advertiser_count, horizon, 0)
    return Claim(
        f"Xu, {ROBUST[name]}",
        f"The regret of {name} grows as T^(2/3), which the theorem gives only as an upper bound.",
        f"The fitted exponent is {curve.exponent:.2f}. At T = {horizon:,} regret is "
        f"{curve.regrets[-1].mean:,.0f}, and the theorem's bound, at its own ε, {bound:,.0f}.",
        held=abs(curve.exponent - 2 / 3) <= EXPONENT_TOLERANCE,
    )


def _check_budget_exponent(name: str, curve: RegretCurve) -> Claim:
    added_regrets = [regret.mean - curve.regrets[0].mean for regret in curve.regrets[1:]]
    exponent = fit_exponent(curve.x[1:], added_regrets)
    return Claim(
        "Xu, Theorem 16" if name == "contextual" else "Xu, Theorem 13",
        f"The regret that corruption adds to {name} grows linearly in C, which the "
        "theorem gives only as an upper bound.",
        f"The fitted exponent is {exponent:.2f}; a corrupted round costs "
        f"{added_regrets[-1] / curve.x[-1]:.2f}.",
        held=abs(exponent - 1) <= EXPONENT_TOLERANCE,
    )


def _check_baseline(sweep: Sweep) -> Claim:
    exponents = {name: curve.exponent for name, curve in sweep.items()}
    listed = ", ".join(f"{exponent:.2f} for {name}" for name, exponent in exponents.items())
    return Claim(
        "Xu, §3.6.1",
        f"With C = 2·T^(2/3), regret is linear in T for {BASELINE}, but not for ε-greedy.",
        f"The fitted exponents are {listed}.",
        held=exponents[BASELINE] >= MIN_LINEAR_EXPONENT
        and all(exponents[name] < MIN_LINEAR_EXPONENT for name in ROBUST),
        origin="paper",
    )


def _plot_sweeps(sweeps: dict[str, Sweep], horizon: int) -> Figure:
    y_label = "Welfare regret"
    figure, panels = create_figure(
        LogLogPanel("Horizon T", y_label, "No corruption"),
        LogLogPanel("Horizon T", y_label, "C = 2·T^(2/3)"),
        Panel("Corrupted rounds C", y_label, f"T = {horizon:,}"),
    )
    for axes, sweep in zip(panels, sweeps.values(), strict=True):
        for name, curve in sweep.items():
            curve.draw(axes, name)
    panels[-1].locator_params(axis="x", nbins=5)
    add_legend(figure, columns=3)
    return figure
