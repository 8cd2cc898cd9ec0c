"""Lemmas 8 and 14: the error of the click estimates, without and with corruption."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm import bounds
from steadyarm.core.compiled import Floats, FloatTable, Ints
from steadyarm.report.style import add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.auction import example
from steadyarm.studies.auction.example import EPSILON, EXPERTS, NAMES, SETUP
from steadyarm.studies.curves import LogLogPanel
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.growth import EXPONENT_TOLERANCE, fit_exponent
from steadyarm.studies.registry import Options, study


class EstimateErrors(NamedTuple):
    """(runs, rounds) of the largest error over experts and advertisers, and its bound."""

    lemma: str
    budget: int
    rounds: Ints
    errors: FloatTable
    bound: Floats


@study("auction-estimates")
def run_estimates_study(options: Options) -> Findings:
    """The thesis's Lemmas 8 and 14: the error of the auction's click estimates against its bound,
    without and with corruption."""
    horizon, runs, budget = options.select_size((1_000_000, 100, 20_000), quick=(50_000, 10, 4000))
    clean = _measure_errors("Lemma 8", 0, horizon, runs, options)
    corrupted = _measure_errors("Lemma 14", budget, horizon, runs, options)
    return Findings(
        setup=f"{SETUP}; ε = {EPSILON}, {horizon:,} rounds, {runs} runs. Under corruption the "
        f"first {budget:,} visitors are bots that click only a1.",
        claims=[_check_bound(clean), _check_exponent(clean), _check_bound(corrupted)],
        rows=[
            {
                "budget": case.budget,
                "round": int(stop),
                "bound": float(bound),
                "mean_error": float(errors.mean()),
                "worst_error": float(errors.max()),
            }
            for case in (clean, corrupted)
            for stop, errors, bound in zip(case.rounds, case.errors.T, case.bound, strict=True)
        ],
        figures={"error": _plot_errors([clean, corrupted])},
    )


def _measure_errors(
    lemma: str, budget: int, horizon: int, runs: int, options: Options
) -> EstimateErrors:
    first = math.ceil(24 * math.log(horizon) / EPSILON)
    checkpoints = np.geomspace(first, horizon, 30).round().tolist()
    result = example.run_example(
        options, 0.45, horizon, budget=budget, runs=runs, checkpoints=checkpoints
    )
    rounds = result.checkpoints
    sizes = (len(NAMES), horizon, len(EXPERTS))
    bound = np.array(
        [
            bounds.compute_corrupted_estimate_error(*sizes, round_number, budget, EPSILON)
            if budget
            else bounds.compute_estimate_error(*sizes, round_number, EPSILON)
            for round_number in rounds.tolist()
        ]
    )
    return EstimateErrors(lemma, budget, rounds, result.estimate_errors, bound)


def _check_bound(measured: EstimateErrors) -> Claim:
    ratios = (measured.errors / measured.bound).max(axis=1)
    return Claim(
        f"Xu, {measured.lemma}",
        f"With C = {measured.budget:,}, every estimate is within the bound from round 24·ln T/ε "
        "on, in all but 3/T of the runs.",
        f"At {len(measured.rounds)} rounds of each run, the worst was {ratios.max():.0%} of it.",
        held=float((ratios > 1).mean()) <= 3 / int(measured.rounds[-1]),
        origin="paper",
    )


def _check_exponent(measured: EstimateErrors) -> Claim:
    exponent = -fit_exponent(measured.rounds, 1 / measured.errors.mean(axis=0))
    return Claim(
        "Xu, Lemma 8",
        "The error shrinks as 1/√t, which the lemma gives only as an upper bound.",
        f"The fitted exponent is {exponent:.2f}.",
        held=abs(exponent + 0.5) <= EXPONENT_TOLERANCE,
    )


def _plot_errors(cases: list[EstimateErrors]) -> Figure:
    panel = LogLogPanel("Round", "Largest error of a click probability")
    titles = [f"{case.lemma}, C = {case.budget:,}" for case in cases]
    figure, panels = create_figure(*(panel._replace(title=title) for title in titles))
    for axes, case in zip(panels, cases, strict=True):
        curves = {"Mean": case.errors.mean(axis=0), "Worst run": case.errors.max(axis=0)}
        for index, (label, curve) in enumerate(curves.items()):
            axes.plot(case.rounds, curve, label=label, markersize=3, **get_series_style(index))
        draw_bound(axes, case.rounds, case.bound, "Bound")
    add_legend(figure, columns=3)
    return figure
