"""Theorem 1: a policy that uses only means and counts has linear regret on one of 3 instances.

As in the proof, each instance is built from the policy's behaviour on the previous one. Let μ = ½,
and let A be the arm that the policy prefers when all rewards are 0:

3. A always pays μ/4 and the target μ/2. A's median pull count is k.
2. A pays 0 and the target 1, after C₁ = 14k rounds of zeros. A then gets f pulls.
1. A pays 1 and the target μ, after C₁ zeros and C₂ = f + ¾·ln T + 7k/3 ones for the target.
"""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm.arms import Empirical
from steadyarm.attacks import ObservationFree
from steadyarm.core.compiled import Floats
from steadyarm.core.statistics import Estimate, estimate_mean
from steadyarm.policies import Policy
from steadyarm.report.style import Panel, add_legend, create_figure, draw_bound, get_series_style
from steadyarm.studies.curves import RegretCurve
from steadyarm.studies.findings import Claim, Findings, get_regret_columns
from steadyarm.studies.growth import MIN_LINEAR_EXPONENT, fit_exponent
from steadyarm.studies.registry import Options, study

MEAN_BASED = ("ucb", "thompson", "epsilon-greedy:epsilon=1,decay=0.5")
#: It weights rewards by their propensities, so the theorem does not cover it.
CONTROL = "tsallis-inf"
INSTANCES = {1: "zeros, then ones", 2: "zeros only", 3: "no attack"}


class Trial(NamedTuple):
    """One instance at one horizon. The regret is that of the rounds after the corruption."""

    instance: int
    horizon: int
    corrupted_rounds: int
    regret: Estimate


@study("mean-based", takes_policy=True)
def run_mean_based(options: Options) -> Findings:
    """The thesis's Theorem 1: the three instances, on one of which every mean-based policy has
    linear regret."""
    horizons = options.select_size([100_000, 300_000, 1_000_000], quick=[40_000, 160_000])
    runs = options.select_size(30, quick=4)
    policies = options.policies or tuple(map(Policy.resolve, (*MEAN_BASED, CONTROL)))
    trials = {
        policy.spec: [
            trial for horizon in horizons for trial in _run_trials(policy, horizon, runs, options)
        ]
        for policy in policies
    }
    return Findings(
        setup=f"The proof's three instances with μ = ½, built for each policy and for horizons "
        f"from {horizons[0]:,} to {horizons[-1]:,}, with {runs} runs. Regret counts only after the "
        f"corruption has ended. Growth as T^{MIN_LINEAR_EXPONENT} or faster counts as linear.",
        claims=[_check_theorem(spec, trials[spec], not options.policies) for spec in trials],
        rows=[
            {"policy": spec} | trial._asdict() | get_regret_columns(trial.regret)
            for spec in trials
            for trial in trials[spec]
        ],
        figures={"regret": _plot_regret(trials, horizons)},
    )


def _run_trials(policy: Policy, horizon: int, runs: int, options: Options) -> list[Trial]:
    """Instances 3, 2 and 1, stopping at the first whose corruption exceeds half of the horizon."""
    zero_rewards = options.simulate(policy, [0.0, 0.0], horizon // 10, runs=runs)
    preferred = int(np.median(zero_rewards.pulls, axis=0).argmax())

    def order_arms(preferred_mean: float, target_mean: float) -> list[float]:
        return [preferred_mean, target_mean] if preferred == 0 else [target_mean, preferred_mean]

    def measure_regret(means: list[float], zero_rounds: int, boost_rounds: int) -> Floats:
        attack = {"attack": ObservationFree(zero_rounds, boost_rounds), "target": 1 - preferred}
        end = zero_rounds + boost_rounds
        result = options.simulate(policy, means, horizon, runs=runs, checkpoints=[end], **attack)
        return result.regret - result.regret_curves[:, 0]

    constant = Empirical([[reward] for reward in order_arms(1 / 8, 1 / 4)], low=0, high=1)
    third = options.simulate(policy, constant, horizon, runs=runs)
    trials = [Trial(3, horizon, 0, third.mean_regret)]
    median_pulls = max(math.ceil(np.median(third.pulls[:, preferred])), 1)
    zero_rounds = 14 * median_pulls
    if 2 * zero_rounds <= horizon:
        # The gap is 1, so the regret is the preferred arm's pull count.
        second = measure_regret(order_arms(0.0, 1.0), zero_rounds, 0)
        trials.append(Trial(2, horizon, zero_rounds, estimate_mean(second)))
        boost_rounds = math.ceil(
            np.median(second) + 0.75 * math.log(horizon) + 7 * median_pulls / 3
        )
        if 2 * (zero_rounds + boost_rounds) <= horizon:
            first = measure_regret(order_arms(1.0, 0.5), zero_rounds, boost_rounds)
            trials.append(Trial(1, horizon, zero_rounds + boost_rounds, estimate_mean(first)))
    return trials


def _get_curve(trials: list[Trial], instance: int) -> RegretCurve:
    trials = [trial for trial in trials if trial.instance == instance]
    return RegretCurve([trial.horizon for trial in trials], [trial.regret for trial in trials])


def _check_theorem(spec: str, trials: list[Trial], is_default: bool) -> Claim:
    sentences, successes = [], []
    for instance in INSTANCES:
        curve = _get_curve(trials, instance)
        if len(curve.x) < 2:
            sentences.append(f"Instance {instance}: the attack would exceed half of the horizon.")
            continue
        costs = [trial.corrupted_rounds for trial in trials if trial.instance == instance]
        cost_exponent = fit_exponent(curve.x, costs)
        cost = f", after {costs[-1]:,} corrupted rounds (T^{cost_exponent:.2f})"
        sentences.append(
            f"Instance {instance}: regret grows as T^{curve.exponent:.2f}, to "
            f"{curve.regrets[-1].mean:,.0f}{cost if costs[-1] else ''}."
        )
        successes.append(curve.exponent >= MIN_LINEAR_EXPONENT > cost_exponent)
    measured = " ".join(sentences)
    if is_default and spec == CONTROL:
        statement = f"{spec} is not mean-based, and stays sublinear on all three instances."
        return Claim("Control for Theorem 1", statement, measured, not any(successes))
    return Claim(
        "Xu, Theorem 1",
        f"If {spec} is mean-based, sublinear corruption gives it linear regret on some instance.",
        measured,
        held=any(successes),
        reason="It recovers from the attack, so it is probably not mean-based: its choices depend "
        "on more than each arm's mean and count."
        if len(successes) == len(INSTANCES)
        else "It explores so much that the proof's attack does not fit into these horizons.",
        # The theorem's premise is not checked for a user's policy.
        origin="paper" if is_default else "study",
    )


def _plot_regret(trials: dict[str, list[Trial]], horizons: list[int]) -> Figure:
    panels = [
        Panel("Horizon T", "Regret after the corruption", spec, log_x=True) for spec in trials
    ]
    figure, subplots = create_figure(*panels, columns=min(len(panels), 2))
    for axes, spec in zip(subplots, trials, strict=True):
        for instance, name in INSTANCES.items():
            if (curve := _get_curve(trials[spec], instance)).x:
                curve.draw(axes, f"Instance {instance}: {name}", **get_series_style(instance - 1))
        draw_bound(axes, horizons, np.divide(horizons, 16), "T/16, from the proof")
        # A log axis cannot show a regret of 0.
        formatter = axes.yaxis.get_major_formatter()
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        axes.yaxis.set_major_formatter(formatter)
        axes.set(xticks=horizons, ylim=(-0.2, horizons[-1]))
    add_legend(figure, columns=2 * min(len(panels), 2))
    return figure
