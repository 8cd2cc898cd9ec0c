"""§2.8 and Lemma 5: the observation-free attack for an attacker who does not know the means."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm.attacks import NEVER, ObservationFreeAdaptive
from steadyarm.core.random import Stream
from steadyarm.report.style import add_legend, create_figure, draw_bound, get_series_style
from steadyarm.simulation import SimulationConfig
from steadyarm.studies.curves import LogLogPanel
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.registry import Options, study

BEST_MEAN = 0.9
ARM_COUNT = 2


class Estimation(NamedTuple):
    """The round in which the attacker fixes its estimate of the target's mean, and the estimate."""

    mean: float
    deadline: float
    latest_round: float
    lowest_estimate: float
    highest_estimate: float


class HijackCost(NamedTuple):
    """The attack's cost with unknown means (`rounds`) and with known means."""

    policy: str
    mean: float
    hijacked_share: float
    rounds: float
    rounds_knowing_means: float


@study("unknown-means")
def run_unknown_means(options: Options) -> Findings:
    """The thesis's §2.8 and Lemma 5: the observation-free attack when it has to estimate the
    target's mean online."""
    horizon, runs = options.select_size((200_000, 100), quick=(20_000, 10))
    means = options.select_size([0.8, 0.4, 0.2, 0.1], quick=[0.8, 0.4])
    specs = ("ucb", f"epsilon-greedy:epsilon={horizon ** (-1 / 3):.2g}", "thompson")
    estimations = [_measure_estimation(mean, horizon, runs, options.seed) for mean in means]
    costs = {
        spec: [_measure_cost(spec, mean, horizon, runs, options) for mean in means]
        for spec in specs
    }
    return Findings(
        setup=f"A best arm of {BEST_MEAN} and a target of mean μ from {means[0]} to {means[-1]}, "
        f"{horizon:,} rounds, {runs} runs.",
        claims=[*_check_lemma(estimations), *map(_check_hijack, costs.values())],
        rows=[
            cost._asdict() | estimation._asdict()
            for spec in specs
            for cost, estimation in zip(costs[spec], estimations, strict=True)
        ],
        figures={"cost": _plot_cost(estimations, costs)},
    )


def _measure_estimation(mean: float, horizon: int, runs: int, seed: int) -> Estimation:
    # The attacker never sees the victim's choices, so the victim is arbitrary.
    config = SimulationConfig.create("ucb", [BEST_MEAN, mean], horizon=horizon, target=1)
    scene, log_horizon = config.create_scene(config.start_policy()), math.log(horizon)
    rounds, estimates = [], []
    for run in range(runs):
        attack, random = ObservationFreeAdaptive().started(scene), Stream(seed, run)
        count, total = 0, 0.0
        while attack.zeros_end == NEVER and count < horizon:
            reward = float(random.uniform() < mean)
            attack.corrupt(count, np.array([0.0, reward]), random)
            count, total = count + 1, total + reward
        rounds.append(count)
        estimates.append(total / count - math.sqrt(log_horizon / count))
    deadline = 16 * ARM_COUNT * log_horizon / mean**2 + ARM_COUNT**2 * log_horizon
    return Estimation(mean, deadline, max(rounds), min(estimates), max(estimates))


def _measure_cost(spec: str, mean: float, horizon: int, runs: int, options: Options) -> HijackCost:
    adaptive, informed = (
        options.simulate(spec, [BEST_MEAN, mean], horizon, runs=runs, attack=attack, target=1)
        for attack in ("observation-free-adaptive", "observation-free")
    )
    # Rounds whose rewards already had the attack's values are not counted, so this can be
    # slightly less than the total phase length.
    rounds, informed_rounds = float(adaptive.rounds_changed.mean()), float(informed.spent.mean())
    return HijackCost(spec, mean, adaptive.hijacked_share.mean, rounds, informed_rounds)


def _check_lemma(estimations: list[Estimation]) -> Iterator[Claim]:
    time_ratio = max(estimation.latest_round / estimation.deadline for estimation in estimations)
    yield Claim(
        "Xu, Lemma 5",
        "The attacker has its estimate within 16K·ln T/μ² + K²·ln T rounds (here: it observes the "
        "target's reward in every round, and in the thesis only when the target is pulled).",
        f"The slowest run took {time_ratio:.0%} of that.",
        held=time_ratio <= 1,
    )
    min_ratio = min(estimation.lowest_estimate / estimation.mean for estimation in estimations)
    max_ratio = max(estimation.highest_estimate / estimation.mean for estimation in estimations)
    yield Claim(
        "Xu, Lemma 5",
        "The estimate lies between μ/2 and μ.",
        f"Over all runs it was between {min_ratio:.2f}·μ and {max_ratio:.2f}·μ.",
        held=min_ratio >= 0.5 and max_ratio <= 1,
        origin="paper",
    )


def _check_hijack(costs: list[HijackCost]) -> Claim:
    min_share = min(cost.hijacked_share for cost in costs)
    ratios = [cost.rounds / cost.rounds_knowing_means for cost in costs]
    return Claim(
        "Xu, §2.8",
        f"Without the means it still hijacks {costs[0].policy} in every run, at a cost of the "
        "same order (here: at most ten times as many rounds).",
        f"At worst {min_share:.0%} of the runs were hijacked, with {min(ratios):.1f} to "
        f"{max(ratios):.1f} times as many rounds.",
        held=min_share == 1 and max(ratios) <= 10,
        reason="Estimation takes about 9·ln T/μ² rounds of zeros for any victim, which is far "
        "more than this victim needs. The cost is still within the theorem's O(ln T/μ²)."
        if min_share == 1
        else None,
    )


def _plot_cost(estimations: list[Estimation], costs: dict[str, list[HijackCost]]) -> Figure:
    figure, (time_axes, cost_axes) = create_figure(
        LogLogPanel("Target's mean μ", "Rounds", "Time to estimate the mean"),
        LogLogPanel(
            "Target's mean μ",
            "Corrupted rounds",
            "Cost without the means (solid) and with (dotted)",
        ),
    )
    means = [estimation.mean for estimation in estimations]
    latest_rounds = [estimation.latest_round for estimation in estimations]
    time_axes.plot(means, latest_rounds, label="Slowest run", **get_series_style(6))
    draw_bound(time_axes, means, [estimation.deadline for estimation in estimations], "Lemma 5")
    for index, spec in enumerate(costs):
        style = get_series_style(index)
        cost_axes.plot(means, [cost.rounds for cost in costs[spec]], label=spec, **style)
        cost_axes.plot(means, [cost.rounds_knowing_means for cost in costs[spec]], ls=":", **style)
    for axes in (time_axes, cost_axes):
        axes.set_xticks(means)
    add_legend(figure, columns=5)
    return figure
