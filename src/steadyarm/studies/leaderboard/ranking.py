import math
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import product

lazy from distributed import Client

from steadyarm.attacks import THREATS, Attack
from steadyarm.auditing.evaluator import AttackEvaluator
from steadyarm.auditing.worst_attack import find_worst_attack
from steadyarm.core.checks import check_choice, check_count, check_flag, check_list
from steadyarm.core.compiled import Ints, is_built_in
from steadyarm.core.errors import InputError
from steadyarm.policies import ContextualPolicy, Policy
from steadyarm.simulation import SimulationConfig
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.jobs import run_jobs
from steadyarm.studies.leaderboard import suite
from steadyarm.studies.leaderboard.baselines import TUNED_BY_TRACK
from steadyarm.studies.leaderboard.standings import TRACKS, Cell, Leaderboard


def leaderboard(
    policies: Iterable[Policy | str] = (),
    *,
    only: bool = False,
    tracks: Iterable[str] = tuple(TRACKS),
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    client: "Client | None" = None,  # noqa: UP037 - Dask is optional, and `inspect` evaluates this.
    progress: bool | None = None,
) -> Leaderboard:
    """Rank policies by their regret under the worst attack found for each, on a frozen suite.

    A policy's results do not depend on the other policies.

    Args:
        policies: policies or specs to add to the built-in ones and their tuned versions.
        only: rank only `policies`.
        tracks: "unknown", in which no policy knows the budget; "told", which passes it to the
            policies that have a `budget` setting; and "drift", which has no attacks.
        quick: fewer instances and runs and no tuned baselines, for development.
        seed: determines every result.
        workers: the thread count; by default all cores.
        client: a Dask client, to run on its cluster.
        progress: whether to draw a progress bar; by default only on a terminal.
    """
    named: list[Policy | str] = [policies] if isinstance(policies, str | Policy) else list(policies)
    mode = suite.QUICK if check_flag("quick", quick) else suite.FULL
    seed = check_count("seed", seed)
    tracks = [check_choice("track", track, TRACKS) for track in check_list("tracks", tracks)]
    jobs = [
        partial(_measure_cell, mode, seed, track, policy, instance, threat, budget)
        for track in dict.fromkeys(tracks)
        for policy in _select_policies(named, only, quick, track)
        for instance in (suite.DRIFT_INSTANCES if track == "drift" else mode.instances)
        for threat, budget in _list_cells(track, instance)
    ]
    if not jobs:
        raise InputError('There is nothing to rank. Pass a policy; "told" needs a budget setting.')
    workers = resolve_worker_count(workers)
    cells = run_jobs(jobs, workers=workers, client=client, title="Ranking", progress=progress)
    return Leaderboard(suite.VERSION, quick, seed, cells)


def _select_policies(
    named: list[Policy | str], only: bool, quick: bool, track: str
) -> list[Policy]:
    # The suite's instances have no context.
    names = Policy.get_members().keys() - ContextualPolicy.get_members().keys()
    built_in = [name for name in sorted(names) if is_built_in(Policy.get_members()[name])]
    tuned = () if quick else TUNED_BY_TRACK[track]
    policies = map(Policy.resolve, named if only else [*named, *built_in, *tuned])
    eligible = [each for each in policies if track != "told" or "budget" in each.get_defaults()]
    return list({policy.spec: policy for policy in eligible}.values())


def _list_cells(
    track: str, instance: suite.Instance | suite.DriftInstance
) -> list[tuple[str | None, int]]:
    """Each cell's threat, which is None for clean runs, and its budget."""
    if isinstance(instance, suite.DriftInstance):
        return [(None, 0)]
    if track == "told":
        # A known budget also changes the clean regret.
        return list(product((None, "tampering"), instance.budgets))
    return [(None, 0), *product(THREATS, instance.budgets)]


def _measure_cell(
    mode: suite.Mode,
    seed: int,
    track: str,
    policy: Policy,
    instance: suite.Instance | suite.DriftInstance,
    threat: str | None,
    budget: int,
    control: Ints,
) -> Cell:
    entry = policy.with_settings(budget=budget) if track == "told" else policy
    # Policies share the seeds of a cell, and cells are independent.
    seed = zlib.crc32(f"{seed} {instance.name} {threat} {budget}".encode())
    config = SimulationConfig.create(entry, instance.arms, horizon=instance.horizon, seed=seed)
    attacks = [Attack.get_members()[name] for name in suite.ATTACKS]
    evaluator = AttackEvaluator(config, threat or "bots", attacks, control, compiled=True)
    if threat:
        worst = find_worst_attack(evaluator, [suite.TARGET], budget, mode.rungs)
        result = evaluator.run_candidate(worst, budget, "damage", mode.runs)
    else:
        result = evaluator.run_clean("clean", mode.runs if budget else mode.clean_runs)
    attack = result.plan.attack.spec if result.plan.attack else None
    regret = float(result.regret.mean())
    error = float(result.regret.std(ddof=1) / math.sqrt(len(result.regret)))
    return Cell(
        policy.spec, track, instance.family, instance.name, threat, budget, attack, regret, error
    )
