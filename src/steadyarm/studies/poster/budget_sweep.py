"""Regret against the attacker's budget, based on the poster's Figures 3 and 4.

The poster omits the arms, horizon and budgets, so these studies choose their own and are not
reproductions. Each policy faces the paper's attack, that of Jun et al., and the worst tampering
attack that the audit's search finds against it at each budget.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from steadyarm.attacks import Attack
from steadyarm.auditing.arm_checks import select_targets
from steadyarm.auditing.evaluator import AttackEvaluator
from steadyarm.auditing.worst_attack import find_worst_attack
from steadyarm.core.compiled import Ints, is_built_in
from steadyarm.report import style
from steadyarm.simulation import Result, SimulationConfig
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.jobs import run_jobs
from steadyarm.studies.curves import RegretCurve
from steadyarm.studies.findings import Claim, Findings, Row, get_result_columns
from steadyarm.studies.poster import bounded_policies
from steadyarm.studies.poster.bounded_policies import format_budgets, set_budget
from steadyarm.studies.registry import Options, study

MEANS = (0.9, 0.7, 0.6, 0.5, 0.4)
TARGET = 4

KNOWN_BUDGET = [policy.spec for policy in bounded_policies.KNOWN_BUDGET]
UNKNOWN_BUDGET = [policy.spec for policy in bounded_policies.UNKNOWN_BUDGET]
#: Designed for an attacker who cannot see the arm. With scale=1, BARBAR would never leave epoch 1.
BASELINES = ("multi-layer-elimination", "barbar:scale=0.01", "tsallis-inf")
#: The search's successive halving: each rung's additional runs, and the candidates that it keeps.
RUNGS = ((1, 8), (3, 2), (8, 1))
JUN, WORST = "Jun's attack", "the worst attack found"


class Sweep(NamedTuple):
    """Each policy's results under `JUN` or `WORST`, in the order of `budgets`."""

    attack_label: str
    budgets: list[int]
    horizon: int
    runs: int
    results: dict[str, list[Result]]

    def get_curve(self, spec: str) -> RegretCurve:
        return RegretCurve(self.budgets, [result.mean_regret for result in self.results[spec]])


@study("known-budget")
def run_known_budget(options: Options) -> Findings:
    """Based on the poster's Figure 3: regret against a known budget, compared with robust
    baselines, under Jun's attack and the worst attack found."""
    specs = (*KNOWN_BUDGET, *BASELINES, "robust-thompson:budget=C", "ucb-wr:budget=C")
    sweeps = _run_sweeps(specs, options)
    return _make_findings(sweeps, KNOWN_BUDGET, 3, *map(_check_never_hijacked, sweeps))


@study("unknown-budget")
def run_unknown_budget(options: Options) -> Findings:
    """Based on the poster's Figure 4: regret against an unknown budget, compared with robust
    baselines, under Jun's attack and the worst attack found."""
    sweeps = _run_sweeps((*UNKNOWN_BUDGET, *BASELINES, "robust-thompson"), options)
    return _make_findings(sweeps, UNKNOWN_BUDGET, 4)


def _run_sweeps(specs: Sequence[str], options: Options) -> tuple[Sweep, Sweep]:
    horizon, runs = options.select_size((200_000, 30), quick=(20_000, 4))
    budgets = options.select_size([0, 30, 100, 300, 1_000, 3_000, 10_000], quick=[0, 100, 1_000])

    def measure_attack(spec: str, budget: int, attack: Attack | str, target: int) -> Result:
        policy = set_budget(spec, budget)
        return options.simulate(
            policy, MEANS, horizon, runs=runs, attack=attack, target=target, budget=budget
        )

    jun = {
        spec: [measure_attack(spec, budget, "jun", TARGET) for budget in budgets] for spec in specs
    }
    worst = {spec: list(results) for spec, results in jun.items()}
    cells = [(spec, index) for spec in specs for index, budget in enumerate(budgets) if budget > 0]
    jobs = [partial(_search_attack, spec, budgets[i], horizon, options.seed) for spec, i in cells]
    workers = resolve_worker_count(options.workers)
    found = run_jobs(jobs, workers=workers, title="Searching for attacks", progress=None)
    for (spec, index), (attack, target) in zip(cells, found, strict=True):
        # The search derives its own seeds, so these runs are held out.
        result = measure_attack(spec, budgets[index], attack, target)
        # The search is noisy, and can discard Jun's attack where it is the worst.
        worst[spec][index] = max(result, jun[spec][index], key=lambda it: it.mean_regret.mean)
    return Sweep(JUN, budgets, horizon, runs, jun), Sweep(WORST, budgets, horizon, runs, worst)


def _search_attack(
    spec: str, budget: int, horizon: int, seed: int, control: Ints
) -> tuple[Attack, int]:
    """The built-in attack and the target that the audit's search selects for this policy."""
    config = SimulationConfig.create(set_budget(spec, budget), MEANS, horizon=horizon, seed=seed)
    attacks = [attack for attack in Attack.get_members().values() if is_built_in(attack)]
    evaluator = AttackEvaluator(config, "tampering", attacks, control, compiled=True)
    candidate = find_worst_attack(evaluator, select_targets(config.arms), budget, RUNGS)
    return evaluator.get_attack(candidate, budget), candidate.target


def _make_findings(
    sweeps: tuple[Sweep, Sweep], specs: list[str], figure_number: int, *claims: Claim
) -> Findings:
    jun, worst = sweeps
    comparisons = [
        _compare_with_baselines(sweep, spec, figure_number) for sweep in sweeps for spec in specs
    ]
    return Findings(
        setup=f"Arms {', '.join(map(str, MEANS))}, {jun.horizon:,} rounds, {jun.runs} runs, and "
        f"tampering budgets from 0 to {jun.budgets[-1]:,}. Jun's attack promotes the worst arm. "
        "The audit's search selects the worst attack and target for each policy and budget, on "
        "separate seeds; a worse one may exist. The poster gives only the figure's caption, so "
        "the setup and claims are this study's.",
        claims=[*claims, *comparisons],
        rows=[
            _make_row(spec, *cell)
            for spec in jun.results
            for cell in zip(jun.budgets, jun.results[spec], worst.results[spec], strict=True)
        ],
        figures={"regret": _plot_regret(sweeps, specs)},
    )


def _make_row(spec: str, budget: int, jun: Result, worst: Result) -> Row:
    return {
        "policy": spec,
        "budget": budget,
        **get_result_columns(jun),
        **{f"worst_{name}": value for name, value in get_result_columns(worst).items()},
        "worst_attack": worst.plan.attack.spec if budget and worst.plan.attack else None,
        "worst_target": worst.plan.target if budget else None,
    }


def _check_never_hijacked(sweep: Sweep) -> Claim:
    results = [result for spec in KNOWN_BUDGET for result in sweep.results[spec]]
    hijack_count = sum(int(result.hijacked.sum()) for result in results)
    return Claim(
        "Wang et al., SE-WR",
        f"With the wide radius, {sweep.attack_label} cannot hijack SE-WR or SE-WR-Stop.",
        f"{hijack_count} of {len(results) * sweep.runs} runs were hijacked.",
        held=hijack_count == 0,
    )


def _compare_with_baselines(sweep: Sweep, spec: str, figure_number: int) -> Claim:
    regrets = {name: results[-1].mean_regret for name, results in sweep.results.items()}
    best = min(BASELINES, key=lambda name: regrets[name].mean)
    overall_best = min(regrets, key=lambda name: regrets[name].mean)
    wins = sweep.get_curve(spec).find_wins(*map(sweep.get_curve, BASELINES))
    measured = (
        f"At C = {sweep.budgets[-1]:,} its regret is {regrets[spec]:,.0f}, and that of the best "
        f"baseline, {best}, {regrets[best]:,.0f}. It is significantly below all of them "
        f"{format_budgets(wins)}."
    )
    if overall_best not in (spec, best):
        min_regret = regrets[overall_best].mean
        measured += f" At the largest budget, {overall_best} has the lowest: {min_regret:,.0f}."
    return Claim(
        f"Wang et al., after Figure {figure_number}",
        f"Under {sweep.attack_label} at the largest budget, {spec} has lower regret than each "
        "baseline designed for an attacker who cannot see the arm.",
        measured,
        held=sweep.budgets[-1] in wins,
        reason=_explain_failure(sweep, spec),
    )


def _explain_failure(sweep: Sweep, spec: str) -> str | None:
    clean, *_, attacked = sweep.results[spec]
    uniform_pulls = sweep.horizon / len(MEANS)
    if spec == "pe-wr" and attacked.pulls[:, MEANS.index(max(MEANS))].mean() < uniform_pulls / 2:
        return (
            f"Its radius allows for at most C = √T/K = {sweep.horizon**0.5 / len(MEANS):.0f}. "
            "This budget makes it eliminate the best arm, and its bound KC² exceeds T."
        )
    required_pulls = 2 * sweep.budgets[-1] / (max(MEANS) - min(MEANS))
    if spec in KNOWN_BUDGET and required_pulls >= uniform_pulls / 2:
        return (
            f"Even the worst arm cannot be eliminated before 2C/Δ = {required_pulls:,.0f} pulls, "
            f"of the {uniform_pulls:,.0f} that uniform allocation gives it. The radius allows for "
            "the whole budget on each arm, whatever the attack spends there."
        )
    if spec.startswith("ms-se-wr") and clean.mean_regret.mean > attacked.mean_regret.mean / 2:
        return (
            f"Most of that is the cost of model selection: regret is {clean.mean_regret.mean:,.0f} "
            "even without attack, since the master keeps sampling bases that eliminate no arm."
        )
    return None


def _plot_regret(sweeps: Sequence[Sweep], highlighted: list[str]) -> Figure:
    panel = style.Panel("Attacker's budget C", "Regret", log_y=True)
    figure, subplots = style.create_figure(
        *(panel._replace(title=f"Under {sweep.attack_label}") for sweep in sweeps)
    )
    figure.set_size_inches(11, 5.6)
    subplots[1].sharey(subplots[0])
    for axes, sweep in zip(subplots, sweeps, strict=True):
        # The budgets are roughly log-spaced but include 0, so the x axis is categorical.
        x = range(len(sweep.budgets))
        for spec in sweep.results:
            line = {"linewidth": 2} if spec in highlighted else {"linestyle": ":"}
            style.draw_estimates(axes, x, sweep.get_curve(spec).regrets, spec, **line)
        uniform_regret = sweep.horizon * (max(MEANS) - sum(MEANS) / len(MEANS))
        style.draw_bound(axes, x, [uniform_regret] * len(x), "Uniform allocation")
        axes.set_xticks(x, [f"{budget:,}" for budget in sweep.budgets])
    style.add_legend(figure, columns=3)
    return figure
