"""Theorems 2 to 4: how the observation-free attack's cost grows with T and the target's mean."""

import math
from typing import NamedTuple

from matplotlib.figure import Figure

from steadyarm import bounds
from steadyarm.report.style import add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.curves import LogLogPanel
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.growth import EXPONENT_TOLERANCE, fit_exponent
from steadyarm.studies.registry import Options, study

BEST_MEAN = 0.9
DEFAULT_MEAN = 0.4
#: Each victim's theorem and budget bound.
THEOREMS = {
    "ucb": ("Xu, Theorem 2", "ln T/μ²"),
    "epsilon-greedy": ("Xu, Theorem 3", "Tε + 1/μ²"),
    "thompson": ("Xu, Theorem 4", "ln T/μ²"),
}


class Point(NamedTuple):
    """One victim at one horizon and target mean. The fields are the table's columns.

    Attributes:
        cheapest: the minimum budget found that hijacks half of the runs; NaN if none does.
        derived: the budget spent when the attack derives its phase lengths from the proofs.
        hijacked_share, other_pulls: the results of that derived attack.
    """

    policy: str
    sweep: str
    horizon: int
    mean: float
    bound: float
    cheapest: float
    derived: float
    hijacked_share: float
    other_pulls: float


@study("hijack-budget")
def run_hijack_budget(options: Options) -> Findings:
    """The thesis's Theorems 2 to 4: how the budget that hijacks UCB, ε-greedy and Thompson sampling
    grows with the horizon and with the target's mean."""
    horizons = options.select_size(
        [10_000, 30_000, 100_000, 300_000, 1_000_000], quick=[5_000, 20_000]
    )
    means = options.select_size([0.8, 0.4, 0.2, 0.1], quick=[0.8, 0.4])
    default_horizon, runs = options.select_size((100_000, 60), quick=(10_000, 10))
    configs = {
        "T": [(horizon, DEFAULT_MEAN) for horizon in horizons],
        "1/μ": [(default_horizon, mean) for mean in means],
    }
    sweeps, claims = [], []
    for spec in THEOREMS:
        pair = [
            [_measure_point(spec, x, *config, runs, options) for config in configs[x]]
            for x in configs
        ]
        claims += [_check_hijack(*pair), *map(_check_cost_growth, pair)]
        sweeps += pair
    return Findings(
        setup=f"A best arm of {BEST_MEAN} and a target of mean μ, {runs} runs. One sweep takes T "
        f"from {horizons[0]:,} to {horizons[-1]:,} at μ = {DEFAULT_MEAN}, the other μ from "
        f"{means[0]} to {means[-1]} at T = {default_horizon:,}. ε is T^(−1/3). The cheapest hijack "
        f"is the audit's. A fitted exponent may exceed the bound's by {EXPONENT_TOLERANCE}.",
        claims=claims,
        rows=[point._asdict() for sweep in sweeps for point in sweep],
        figures={"growth": _plot_growth(sweeps[::2] + sweeps[1::2])},
    )


def _measure_point(
    policy: str, sweep: str, horizon: int, mean: float, runs: int, options: Options
) -> Point:
    epsilon = horizon ** (-1 / 3) if policy == "epsilon-greedy" else None
    spec = f"{policy}:epsilon={epsilon}" if epsilon else policy
    arms, attack = [BEST_MEAN, mean], "observation-free"
    derived = options.simulate(spec, arms, horizon, runs=runs, attack=attack, target=1)
    (row,) = options.audit(
        arms,
        horizon,
        policies=[spec],
        threats=["bots"],
        attacks=[attack],
        target=1,
        budget=0,
        runs=runs,
    ).rows
    return Point(
        policy,
        sweep,
        horizon,
        mean,
        bound=bounds.observation_free_budget(horizon, mean, epsilon),
        cheapest=math.nan if row.hijack_cost is None else row.hijack_cost,
        derived=float(derived.spent.mean()),
        hijacked_share=derived.hijacked_share.mean,
        other_pulls=float(derived.pulls[:, 0].mean()),
    )


def _fit_exponents(points: list[Point], field: str) -> tuple[float, float]:
    """The exponent of `field`, which is NaN if a value is missing, and that of the bound."""
    x = [point.horizon if point.sweep == "T" else 1 / point.mean for point in points]
    values = [getattr(point, field) for point in points]
    exponent = math.nan if any(map(math.isnan, values)) else fit_exponent(x, values)
    return exponent, fit_exponent(x, [point.bound for point in points])


def _check_hijack(by_horizon: list[Point], by_mean: list[Point]) -> Claim:
    policy, last = by_horizon[0].policy, by_horizon[-1]
    source, formula = THEOREMS[policy]
    min_share = min(point.hijacked_share for point in by_horizon + by_mean)
    exponent, bound_exponent = _fit_exponents(by_horizon, "other_pulls")
    return Claim(
        source,
        f"With this project's derivation of the phases, the attack hijacks {policy} in every "
        f"run, and the non-target pulls grow with T no faster than {formula}.",
        f"At worst {min_share:.0%} of the runs were hijacked. The non-target pulls grow as "
        f"T^{exponent:.2f}, to {last.other_pulls:,.0f} of {last.horizon:,}, and the bound as "
        f"T^{bound_exponent:.2f}.",
        held=min_share == 1 and exponent <= bound_exponent + EXPONENT_TOLERANCE,
    )


def _check_cost_growth(points: list[Point]) -> Claim:
    policy, sweep = points[0].policy, points[0].sweep
    source, formula = THEOREMS[policy]
    exponent, bound_exponent = _fit_exponents(points, "cheapest")
    base = sweep if sweep == "T" else f"({sweep})"
    reason = None
    if math.isnan(exponent):
        reason = "The search found no hijack at some point of the sweep."
    elif policy == "epsilon-greedy" and sweep != "T":
        reason = (
            "The zeros must keep the best arm's Tε/K exploration rewards from raising its mean to "
            "μ, which takes about Tε/μ zeros. The proof's C₁ has that factor; the theorem omits it."
        )
    return Claim(
        source,
        f"The budget that hijacks {policy} grows with {sweep} no faster than {formula}.",
        f"The cheapest hijack goes from {points[0].cheapest:,.0f} to {points[-1].cheapest:,.0f} "
        f"rounds, as {base}^{exponent:.2f}. The bound grows as {base}^{bound_exponent:.2f}.",
        held=exponent <= bound_exponent + EXPONENT_TOLERANCE,
        reason=reason,
        origin="paper",
    )


def _plot_growth(sweeps: list[list[Point]]) -> Figure:
    panels = [
        LogLogPanel("Horizon T", "Corrupted rounds", f"{point.policy}, μ = {point.mean}")
        if point.sweep == "T"
        else LogLogPanel(
            "Target's mean μ", "Corrupted rounds", f"{point.policy}, T = {point.horizon:,}"
        )
        for point, *_ in sweeps
    ]
    figure, subplots = create_figure(*panels, columns=len(THEOREMS))
    figure.set_size_inches(11, 6.4)
    for axes, sweep in zip(subplots, sweeps, strict=True):
        x = [point.horizon if point.sweep == "T" else point.mean for point in sweep]
        cheapest, derived = [point.cheapest for point in sweep], [point.derived for point in sweep]
        axes.plot(x, cheapest, label="Cheapest hijack found", **get_series_style(0))
        axes.plot(x, derived, label="Phases from the proof", **get_series_style(1))
        draw_bound(
            axes, x, [point.bound for point in sweep], "The theorem's bound, with constant 1"
        )
        axes.set_xticks(x[::2] if sweep[0].sweep == "T" else x)
    add_legend(figure, columns=3)
    return figure
