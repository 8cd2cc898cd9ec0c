"""§2.9: tampering, where the attacker sees the chosen arm, compared with corruption."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steadyarm.core.compiled import Floats
from steadyarm.core.random import Stream
from steadyarm.policies import Game, Policy, Receipt, SeWr
from steadyarm.report.style import add_legend, create_figure, draw_estimates
from steadyarm.simulation import Result
from steadyarm.studies.curves import LogLogPanel
from steadyarm.studies.findings import Claim, Findings, Row, get_result_columns
from steadyarm.studies.growth import MIN_LINEAR_EXPONENT, fit_exponent
from steadyarm.studies.registry import Options, study
from steadyarm.studies.tracing import trace_run

MEANS = (0.9, 0.5)
BEST, TARGET = 0, 1
#: Randomised policies designed to withstand an attacker who cannot see the arm.
POLICIES = (
    "tsallis-inf",
    "multi-layer-elimination",
    "barbar:scale=0.01",
    "epsilon-greedy:epsilon=1,decay=0.33,explore_only=true",
)


class Comparison(NamedTuple):
    """One policy at one budget, under each threat model."""

    budget: int
    tampering: Result
    corruption: Result


@study("seeing-the-arm", takes_policy=True)
def run_seeing_the_arm(options: Options) -> Findings:
    """The thesis's §2.9: the same policy against an attacker who sees the chosen arm, and one who
    does not."""
    horizon, runs = options.select_size((100_000, 40), quick=(10_000, 6))
    divisors = options.select_size([3000, 1000, 300, 100, 30, 10], quick=[100, 10])
    budgets = [horizon // divisor for divisor in divisors]
    policies = options.policies or tuple(map(Policy.resolve, POLICIES))
    sweeps, claims = {}, []
    for policy in policies:
        sweep = [_compare_attackers(policy, budget, horizon, runs, options) for budget in budgets]
        sweeps[policy.spec] = sweep
        claims += [_check_linear_regret(policy, horizon, runs, options), _check_hijack_cost(sweep)]
    return Findings(
        setup=f"Arms {MEANS[BEST]} and {MEANS[TARGET]}, {horizon:,} rounds, {runs} runs. One "
        "attacker zeroes the best arm's reward whenever it is pulled. The other cannot see the "
        "arm, runs the worst of three attacks, and pays for the largest change in each round.",
        claims=[*claims, _check_deterministic_policy(options)],
        rows=[row for comparison in chain(*sweeps.values()) for row in _make_rows(comparison)],
        figures={"regret": _plot_regret(sweeps)},
    )


def _compare_attackers(
    policy: Policy, budget: int, horizon: int, runs: int, options: Options
) -> Comparison:
    def simulate_attack(attack: str) -> Result:
        return options.simulate(
            policy, MEANS, horizon, runs=runs, attack=attack, target=TARGET, budget=budget
        )

    corruption_attacks = (
        f"observation-free:zero_rounds={budget // 2},boost_rounds={horizon},threat=corruption",
        "fake-clicks:threat=corruption",
        f"fake-clicks:start={horizon // 20},threat=corruption",
    )
    corruption = max(
        map(simulate_attack, corruption_attacks), key=lambda result: result.regret.mean()
    )
    return Comparison(budget, simulate_attack("suppress-best"), corruption)


def _check_linear_regret(policy: Policy, horizon: int, runs: int, options: Options) -> Claim:
    horizons = [horizon, 2 * horizon, 4 * horizon]
    results = [
        options.simulate(policy, MEANS, rounds, runs=runs, attack="suppress-best", target=TARGET)
        for rounds in horizons
    ]
    regret = fit_exponent(horizons, [result.regret.mean() for result in results])
    cost = fit_exponent(horizons, [result.spent.mean() for result in results])
    return Claim(
        "Xu, §2.9",
        f"An attacker who sees the arm gives {policy.spec} linear regret at a sublinear cost.",
        f"From T to 4T, with no limit on the budget, regret grows as T^{regret:.2f} and the cost "
        f"as T^{cost:.2f}, to {results[-1].spent.mean():,.0f}.",
        held=regret >= MIN_LINEAR_EXPONENT > cost,
        reason="It gives a constant share of these rounds to an arm with zero reward, so its "
        "regret without attack is not yet sublinear, which the claim assumes."
        if cost >= MIN_LINEAR_EXPONENT
        else None,
        # The premise, sublinear regret without attack, is not checked for a user's policy.
        origin="study" if options.policies else "paper",
    )


def _find_hijack_budget(budgets: Sequence[int], results: Sequence[Result]) -> int | None:
    return next(compress(budgets, (result.hijacked_share.low > 0.5 for result in results)), None)


def _check_hijack_cost(sweep: list[Comparison]) -> Claim:
    spec = sweep[0].tampering.plan.policy.spec
    budgets, *results = zip(*sweep, strict=True)
    tampering, corruption = (_find_hijack_budget(budgets, series) for series in results)
    visible_text, hidden_text = (
        f"no budget up to {sweep[-1].budget:,}" if budget is None else f"a budget of {budget:,}"
        for budget in (tampering, corruption)
    )
    return Claim(
        "Xu, §2.9",
        f"Seeing the arm makes {spec} cheaper to hijack.",
        f"Most runs are hijacked at {visible_text} if the arm is visible, and at "
        f"{hidden_text} if not.",
        held=tampering is not None and (corruption is None or tampering < corruption),
        reason="No tested budget sufficed for the attacker who sees the arm."
        if tampering is None
        else "It is also hijacked without seeing the arm, at a budget too close for this grid.",
    )


def _check_deterministic_policy(options: Options) -> Claim:
    """An attacker predicts a deterministic victim's choices by running a replica of it."""
    horizon = options.select_size(20_000, quick=2_000)
    victim, replica = (SeWr().started(Game(len(MEANS), horizon)) for _ in range(2))
    stream, predicted, changes = Stream(options.seed, role=1), [], []

    def corrupt(round_index: int, rewards: Floats) -> None:
        arm = replica.choose(stream)
        predicted.append(arm)
        if arm == BEST:
            changes.append(rewards[BEST])
            rewards[BEST] = 0.0
        replica.learn(arm, rewards[arm], Receipt(replica.chance, replica.note))

    chosen = np.array([*trace_run(victim, MEANS, horizon, options.seed, corrupt=corrupt)])
    accuracy, share = (chosen == predicted).mean(), (chosen == TARGET).mean()
    return Claim(
        "Xu, §2.9",
        "Against a deterministic policy, here se-wr, an attacker does not need to see the arm.",
        f"With a replica of the victim, it predicted {accuracy:.0%} of {horizon:,} choices, spent "
        f"{sum(changes):,.0f}, and gave the target {share:.0%} of the rounds.",
        held=accuracy == 1 and share > 0.5,
        origin="paper",
    )


def _make_rows(comparison: Comparison) -> list[Row]:
    return [
        {
            "policy": result.plan.policy.spec,
            "budget": comparison.budget,
            "attacker": attacker,
            "attack": result.plan.attack.spec if result.plan.attack else None,
            **get_result_columns(result),
        }
        for attacker, result in (("seeing", comparison.tampering), ("blind", comparison.corruption))
    ]


def _plot_regret(sweeps: dict[str, list[Comparison]]) -> Figure:
    panels = [LogLogPanel("Budget C", "Regret", spec) for spec in sweeps]
    figure, subplots = create_figure(*panels, columns=min(len(panels), 2))
    for axes, sweep in zip(subplots, sweeps.values(), strict=True):
        budgets, tampering, corruption = zip(*sweep, strict=True)
        for label, results in {"Arm hidden": corruption, "Arm visible": tampering}.items():
            draw_estimates(axes, budgets, [result.mean_regret for result in results], label)
    add_legend(figure, columns=2)
    return figure
