import copy
import math
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
lazy from distributed import Client

from steadyarm.arms import Arms, Contextual, as_arms
from steadyarm.attacks import THREATS, Attack
from steadyarm.auditing.arm_checks import collect_warnings, select_targets
from steadyarm.auditing.budget_range import BudgetRange
from steadyarm.auditing.evaluator import AttackSource
from steadyarm.auditing.losses import summarize_samples
from steadyarm.auditing.planning import plan_compilation, plan_effort, plan_rows
from steadyarm.auditing.posterior import draw_posterior_arms, has_posterior
from steadyarm.auditing.recommendation import find_best_policies, find_undefended_threats
from steadyarm.auditing.report import AuditReport, AuditSnapshot
from steadyarm.auditing.result import ALL_THREATS
from steadyarm.auditing.row_auditor import RowAuditor
from steadyarm.core import defaults
from steadyarm.core.checks import check_choice, check_count, check_list, check_number
from steadyarm.core.compiled import is_built_in
from steadyarm.core.errors import InputError
from steadyarm.live.settings import SourceCap
from steadyarm.policies import Policy, Steady
from steadyarm.simulation import SimulationConfig
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.external.policy import check_distinct_names, describe_identical_runs
from steadyarm.simulation.jobs import run_jobs
from steadyarm.simulation.precompilation import compile_in_background

# Slowest first, to balance the load of the threads.
DEFAULT_POLICIES = (
    *("steady", "tsallis-inf", "thompson", "ucb1", "epsilon-greedy", "samba"),
    *("se-wr", "explore-then-commit", "uniform"),
)
DEFAULT_CONTEXTUAL_POLICIES = (
    "steady-linear",
    "lin-ucb",
    "lin-thompson",
    "square-cb",
    "steady",
    "uniform",
)
DEFAULT_THREATS = ("bots", "tampering")


def audit(
    arms: Arms | ArrayLike,
    horizon: int = 100_000,
    *,
    policies: Iterable[Policy | str] | None = None,
    threats: Iterable[str] = DEFAULT_THREATS,
    attacks: Iterable[AttackSource | str] | None = None,
    target: int | str | None = None,
    budget: float | None = None,
    known_budget: float | None = None,
    max_budget: float | None = None,
    source_cap: SourceCap = defaults.SOURCE_CAP,
    delay: int = 0,
    batch: int = 1,
    search: str = "auto",
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    client: "Client | None" = None,  # noqa: UP037 - Dask is optional, and `inspect` evaluates this.
    compiled: bool = True,
    progress: bool | None = None,
) -> AuditReport:
    """Find how cheaply each policy can be hijacked on these arms, and which one to run.

    >>> report = audit([0.9, 0.8], 5_000, policies=["thompson", "uniform"], threats=["bots"])
    >>> [row.hijack_cost is None for row in report.rows], report.recommended
    ([False, True], 'thompson')

    Args:
        arms: an arms object, as from `read_arms`, or a list of Bernoulli means. If it has
            `trials`, regrets are measured on draws from the posterior of its means.
        horizon: the number of rounds per run.
        policies: policies or their specs; by default a selection of common and robust ones.
        threats: the threat models, from "bots", "corruption" and "tampering".
        attacks: the search space; by default every built-in attack. A name or a class has its
            settings searched, while an object or a spec with settings is used unchanged.
        target: the arm that the attacker promotes; by default several are tried.
        budget: the attacker's budget for the worst regret; by default `known_budget`, or else a
            tenth of the ceiling. The recommendation averages over 0.3, 1 and 3 times this. No
            policy is told it.
        known_budget: the attacker's total change to the rewards, if you know it. It adds `steady`
            with that `budget` setting to the policies.
        max_budget: the upper limit of the hijack search.
        source_cap: the live source defence, as in `Agent`, against which a hijack by bots is priced
            in identities.
        delay, batch: how feedback reaches the policy, as in `simulate`.
        search: "full", "reduced" or "minimal". By default it depends on each policy's speed.
        runs: the number of held-out runs per statistic; by default 64, 32 or 16, by `search`.
        seed: determines the report, for any `workers` and `client`.
        workers: the number of threads, or of processes for an `ExternalPolicy`; by default all
            cores. Missing machine code is compiled in up to `workers - 1` more processes.
        client: a Dask client, to run on its cluster.
        compiled: False runs everything as plain Python, which is slow, for debugging.
        progress: whether to draw a progress bar; by default only on a terminal. False also hides
            the estimate of an `ExternalPolicy`'s time.
    """
    arms = as_arms(arms)
    runs = None if runs is None else check_count("runs", runs, at_least=10)
    seed, workers = check_count("seed", seed), resolve_worker_count(workers)
    base = SimulationConfig.create(
        "uniform", arms, horizon=horizon, seed=seed, source_cap=source_cap, delay=delay, batch=batch
    )
    targets = select_targets(arms, target)
    budget_range = BudgetRange(arms, base.horizon, targets[0])
    threats = [check_choice("threat", threat, THREATS) for threat in check_list("threats", threats)]
    if max_budget is not None:
        max_budget = check_number("max_budget", max_budget, above=0)
    if known_budget is not None:
        known_budget = _normalize_budget(check_number("known_budget", known_budget, above=0))
    budgets = {
        threat: _resolve_budget(budget_range, threat, budget, known_budget) for threat in threats
    }
    # Copies, so that later changes to the caller's objects do not affect the report.
    searched = copy.deepcopy(_resolve_attacks(attacks, threats))
    audited = copy.deepcopy(_resolve_policies(policies, arms, known_budget))
    draws = draw_posterior_arms(arms, seed) if has_posterior(arms) else []
    ranges = {threat: budget_range.spread_budget(threat, each) for threat, each in budgets.items()}
    grids = {threat: budget_range.create_grid(threat, max_budget) for threat in budgets}
    configs = [base.with_policy(policy) for policy in audited.values()]
    serial_rows = None if progress is False else math.ceil(len(budgets) / workers)
    efforts = [plan_effort(config, search, runs, compiled, serial_rows) for config in configs]
    runs = max(effort.runs for effort in efforts)
    # The expected regret of uniform allocation for each sample of a `LossMeter`.
    uniform = np.array([base.horizon * each.gaps.mean() for each in draws or [arms] * runs])
    auditor = RowAuditor(targets, ranges, grids, draws, uniform, compiled)
    tasks = [
        task
        for config, effort in zip(configs, efforts, strict=True)
        for task in plan_rows(config, list(budgets), searched, effort, attacks is None)
    ]
    is_compiled_here = compiled and client is None
    with compile_in_background(plan_compilation(tasks) if is_compiled_here else (), workers):
        outcomes = run_jobs(
            [partial(auditor.audit_policy, task) for task in tasks],
            workers=workers,
            title="Auditing",
            progress=progress,
            client=client,
            python_jobs=[i for i, task in enumerate(tasks) if compiled and task.config.is_external],
        )
    rows = [outcome.row for outcome in outcomes]
    found_attacks = {(each.row.policy, each.row.threat): each.attacks for each in outcomes}

    # Under an undefended threat the best choice is uniform allocation, so the order of the
    # learners there must not decide the overall recommendation.
    undefended = find_undefended_threats(rows, float(uniform.mean()))
    scored_threats = [threat for threat in budgets if threat not in undefended] or list(budgets)
    best_policies = {ALL_THREATS: find_best_policies(outcomes, scored_threats)}
    best_policies |= {threat: find_best_policies(outcomes, [threat]) for threat in budgets}

    warnings = [
        f"Under {threat} at these budgets, every audited policy that learns loses more than "
        "uniform allocation. If that threat applies to you, prevent it or allocate uniformly."
        for threat in undefended
    ]
    warnings += collect_warnings(arms, base.horizon, draws)
    warnings += dict.fromkeys(
        describe_identical_runs(row.policy)
        for row in rows
        if row.is_external and math.isclose(*row.clean_interval)
    )
    if policies is None and not any(row.learns for row in rows):
        warnings.append("No policy learns within this horizon. Try a longer one.")
    return AuditReport(
        arms=arms,
        horizon=base.horizon,
        budgets=budgets,
        budget_is_default=budget is None and known_budget is None,
        ceiling=budget_range.ceiling,
        budget_ranges=ranges,
        uniform_regret=float(uniform.mean()),
        uniform_interval=summarize_samples(uniform, bool(draws))[1:],
        posterior_draws=len(draws),
        scored_threats=scored_threats,
        best_policies=best_policies,
        runs=runs,
        seed=seed,
        source_cap=base.source_cap,
        delay=base.delay,
        batch=base.batch,
        rows=rows,
        warnings=warnings,
        snapshot=AuditSnapshot(audited, searched, found_attacks),
    )


def _resolve_budget(
    budget_range: BudgetRange, threat: str, budget: float | None, known_budget: float | None
) -> float:
    if budget is not None:
        return _normalize_budget(check_number("budget", budget, at_least=0))
    if known_budget is not None:
        return _normalize_budget(known_budget / budget_range.get_reward_per_unit(threat))
    return budget_range.get_default(threat)


def _normalize_budget(budget: float) -> float:
    """Convert an integral budget to an int, which is shorter in specs and commands."""
    return int(budget) if budget.is_integer() else budget


def _resolve_policies(
    given: Iterable[Policy | str] | None, arms: Arms, known_budget: float | None
) -> dict[str, Policy]:
    specs = DEFAULT_CONTEXTUAL_POLICIES if isinstance(arms, Contextual) else DEFAULT_POLICIES
    if given is None and arms.bounded:
        given = specs
    elif given is None:
        members = map(Policy.resolve, ("gaussian-thompson", *specs))
        given = [policy for policy in members if not policy.needs_bounded_rewards]
    policies = list(map(Policy.resolve, check_list("policies", given)))
    if known_budget is not None:
        policies.insert(0, Steady(budget=known_budget))
    check_distinct_names(policies)
    return {policy.spec: policy for policy in policies}


def _resolve_attacks(
    given: Iterable[AttackSource | str] | None, threats: list[str]
) -> list[AttackSource]:
    members = Attack.get_members()
    if given is None:
        return [attack for attack in members.values() if is_built_in(attack)]
    attacks = [
        attack
        if isinstance(attack, type) and issubclass(attack, Attack)
        else members.get(str(attack)) or Attack.resolve(attack)
        for attack in check_list("attacks", given)
    ]
    for threat in threats:
        if not any(attack.supports_threat(threat) for attack in attacks):
            raise InputError(
                f"None of the attacks supports threat={threat!r}. Add one, or remove that threat."
            )
    return attacks
