"""Ω(KC): no policy can identify the best arm until the attacker's budget is exhausted."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm import bounds
from steadyarm.core.statistics import Estimate, estimate_mean
from steadyarm.policies import Policy
from steadyarm.report.style import add_legend, create_figure, draw_bound
from steadyarm.studies.curves import LogLogPanel, RegretCurve
from steadyarm.studies.findings import Claim, Findings, get_regret_columns
from steadyarm.studies.poster.bounded_policies import set_budget
from steadyarm.studies.registry import Options, study

POLICIES = ("se-wr:budget=C", "ucb-wr:budget=C", "robust-thompson:budget=C", "ucb", "tsallis-inf")
DEFAULT_ARMS, DEFAULT_BUDGET = 4, 100


class Point(NamedTuple):
    varied: str
    arms: int
    budget: int
    regret: Estimate

    @property
    def min_regret(self) -> float:
        """On average, half of the other arms reach C pulls before the best arm does."""
        return (self.arms - 1) * self.budget / 2


@study("lower-bound", takes_policy=True)
def run_lower_bound(options: Options) -> Findings:
    """The poster's lower bound: an attacker who sees the arm forces Ω(KC) regret on any policy."""
    horizon, runs = options.select_size((50_000, 8), quick=(5_000, 2))
    arm_counts = options.select_size([2, 4, 8, 16, 32], quick=[2, 8])
    budgets = options.select_size([25, 100, 400, 1600], quick=[25, 100])
    configs = [("K", arms, DEFAULT_BUDGET) for arms in arm_counts]
    configs += [("C", DEFAULT_ARMS, budget) for budget in budgets]

    def measure_point(policy: Policy | str, varied: str, arms: int, budget: int) -> Point:
        policy = set_budget(policy, budget) if isinstance(policy, str) else policy
        config = {"runs": runs, "attack": "lower-bound", "budget": budget}
        # Average over the best arm's index, or a policy could win by guessing it. The indices
        # share their seeds, so only the runs are independent.
        regrets = [
            options.simulate(policy, means, horizon, **config).regret for means in np.eye(arms)
        ]
        return Point(varied, arms, budget, estimate_mean(np.mean(regrets, axis=0)))

    policies: dict[str, Policy | str] = {policy.spec: policy for policy in options.policies}
    points = {
        spec: [measure_point(policy, *config) for config in configs]
        for spec, policy in (policies or {spec: spec for spec in POLICIES}).items()
    }
    return Findings(
        setup="One arm always pays 1 and the rest 0, but the attacker zeroes its first C rewards. "
        f"K = {DEFAULT_ARMS} and C = {DEFAULT_BUDGET} unless varied, with {horizon:,} rounds, and "
        f"{runs} runs for each index of the best arm. The construction is our own.",
        claims=[_check_bound(spec, points[spec]) for spec in points],
        rows=[
            {"policy": spec} | point._asdict() | get_regret_columns(point.regret)
            for spec in points
            for point in points[spec]
        ],
        figures={"regret": _plot_regret(points)},
    )


def _get_curve(points: list[Point], varied: str) -> RegretCurve:
    points = [point for point in points if point.varied == varied]
    x = [point.arms if varied == "K" else point.budget for point in points]
    return RegretCurve(x, [point.regret for point in points])


def _check_bound(spec: str, points: list[Point]) -> Claim:
    ratio = min(point.regret.mean / bounds.lower_any(point.arms, point.budget) for point in points)
    return Claim(
        "Wang et al., lower bound",
        f"{spec} has regret Ω(KC) (here: at least (K − 1)·C/2).",
        f"Regret is never below {ratio:.2f}·KC, and grows as "
        f"K^{_get_curve(points, 'K').exponent:.2f} and C^{_get_curve(points, 'C').exponent:.2f}.",
        held=all(point.regret.high >= point.min_regret for point in points),
    )


def _plot_regret(points: dict[str, list[Point]]) -> Figure:
    figure, subplots = create_figure(
        LogLogPanel("Arms K", "Regret", f"C = {DEFAULT_BUDGET}"),
        LogLogPanel("Budget C", "Regret", f"K = {DEFAULT_ARMS}"),
    )
    figure.set_figheight(4.2)
    for axes, varied in zip(subplots, "KC", strict=True):
        for spec in points:
            curve = _get_curve(points[spec], varied)
            curve.draw(axes, spec)
        bound = [point.min_regret for point in points[spec] if point.varied == varied]
        draw_bound(axes, curve.x, bound, "(K − 1)·C/2")
        axes.set_xticks(curve.x)
    add_legend(figure, columns=3)
    return figure
