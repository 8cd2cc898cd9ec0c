"""Theorems 9 and 15: the round from which α-rational bidders are truthful."""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm import bounds
from steadyarm.auction import AuctionResult
from steadyarm.report.style import Panel, add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.auction import example
from steadyarm.studies.auction.example import EPSILON, EXPERTS, NAMES, SETUP
from steadyarm.studies.curves import LogLogPanel
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.registry import Options, study

# On a breakpoint of the true allocation, so that any estimation error can reward a misreport.
VALUE = 0.3


class Onset(NamedTuple):
    """The first checkpoint after which no misreport gains more than α, over the runs."""

    budget: int
    alpha: float
    median_round: float
    latest_round: float
    bound: float
    unsettled_runs: int
    #: The maximum ratio of a gain to twice the estimates' error times the value.
    gain_over_limit: float


@study("auction-rational-bidders")
def run_rational_bidders_study(options: Options) -> Findings:
    """The thesis's Theorems 9 and 15: the round from which bidders who misreport only for a gain
    above α are truthful."""
    horizon, runs, budget = options.select_size((1_000_000, 40, 20_000), quick=(50_000, 6, 1000))
    alphas = options.select_size([0.032, 0.016, 0.008, 0.004, 0.002], quick=[0.032, 0.016])
    checkpoint_count = options.select_size(400, quick=40)
    checkpoints = np.geomspace(10, horizon, checkpoint_count).round().tolist()
    run = partial(example.run_example, options, VALUE, horizon, runs=runs, checkpoints=checkpoints)
    results = {
        (bot_count, alpha): run(
            budget=bot_count, bidders=f"alpha-rational:alpha={alpha}", rebid_every=100
        )
        for bot_count in (0, budget)
        for alpha in alphas
    }
    onsets = [_find_onset(*key, result) for key, result in results.items()]
    clean, corrupted = onsets[: len(alphas)], onsets[len(alphas) :]
    claims = [_check_onsets("Theorem 9", clean), _check_onsets("Theorem 15", corrupted)]
    plotted = [results[bot_count, alphas[0]] for bot_count in (0, budget)]
    return Findings(
        setup=f"{SETUP}; a1's value is {VALUE}, ε = {EPSILON}, {horizon:,} rounds, {runs} runs, "
        f"with up to {checkpoint_count} checkpoints. Under corruption the first {budget:,} "
        "visitors are bots that click only a1.",
        claims=[*claims, _check_gain_limit(onsets)],
        rows=[onset._asdict() for onset in onsets],
        figures={"onset": _plot_onsets(plotted, clean, corrupted)},
    )


def _find_onset(budget: int, alpha: float, result: AuctionResult) -> Onset:
    horizon, rounds = result.plan.horizon, result.checkpoints
    misreports = result.lying_gain_curves > alpha
    onsets = (misreports * np.append(rounds[1:], horizon)).max(axis=1).clip(rounds[0])
    sizes = (len(NAMES), horizon, len(EXPERTS))
    bound = (
        bounds.compute_corrupted_truthful_round(*sizes, alpha, budget, EPSILON)
        if budget
        else bounds.compute_truthful_round(*sizes, alpha, EPSILON)
    )
    limits = 2 * result.estimate_errors[:, :, None] * result.plan.market.values
    return Onset(
        budget=budget,
        alpha=alpha,
        median_round=float(np.median(onsets)),
        latest_round=float(onsets.max()),
        bound=bound,
        unsettled_runs=int(misreports[:, -1].sum()),
        gain_over_limit=float((result.lying_gains / limits).max()),
    )


def _check_onsets(theorem: str, onsets: list[Onset]) -> Claim:
    last, unsettled = onsets[-1], sum(onset.unsettled_runs for onset in onsets)
    ratio = max(onset.latest_round / onset.bound for onset in onsets)
    return Claim(
        f"Xu, {theorem}",
        f"With C = {last.budget:,}, no misreport gains over α from the theorem's round on (here: "
        "from a round within the horizon, which is stricter).",
        f"At α = {last.alpha} the last run settled by round {last.latest_round:,.0f}, and "
        f"the theorem's round is {last.bound:.1e}. At any α it took at most {ratio:.2%} of the "
        f"theorem's rounds, which lie beyond the horizon. {unsettled} runs had not settled.",
        held=ratio <= 1 and unsettled == 0,
        reason="The runs end too early for a verdict." if unsettled else None,
    )


def _check_gain_limit(onsets: list[Onset]) -> Claim:
    max_ratio = max(onset.gain_over_limit for onset in onsets)
    return Claim(
        "Xu, proof of Theorem 15",
        "A misreport gains at most twice the estimates' error (here: times the bidder's value).",
        f"The largest gain was {max_ratio:.0%} of that.",
        held=max_ratio <= 1,
    )


def _plot_onsets(results: list[AuctionResult], *series: list[Onset]) -> Figure:
    figure, (gain, onset) = create_figure(
        Panel("Round", "Gain per round", "Best misreport, mean over runs", log_x=True),
        LogLogPanel("α", "Round", "Onset of truthful bidding, slowest run"),
    )
    for index, (result, onsets) in enumerate(zip(results, series, strict=True)):
        label, style = f"C = {onsets[0].budget:,}", get_series_style(index)
        gain.plot(result.checkpoints, result.lying_gain_curves.mean(axis=0), color=style["color"])
        alphas = [case.alpha for case in onsets]
        onset.plot(alphas, [case.latest_round for case in onsets], label=label, **style)
        onset.set_xticks(alphas)
    for index, (theorem, onsets) in enumerate(zip(("9", "15"), series, strict=True)):
        values, colour = [case.bound for case in onsets], get_series_style(index)["color"]
        draw_bound(onset, alphas, values, f"Theorem {theorem}", color=colour)
    add_legend(figure, columns=4)
    return figure
