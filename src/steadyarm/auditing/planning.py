"""The work of an audit: each policy's search effort, its rows, and the code that they need."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from steadyarm.arms import Contextual
from steadyarm.auditing.effort import Effort, select_effort
from steadyarm.auditing.evaluator import AttackSource, CleanResults
from steadyarm.core.compiled import is_built_in
from steadyarm.core.errors import InputError
from steadyarm.core.text import format_amount
from steadyarm.policies import Uniform
from steadyarm.simulation import SimulationConfig
lazy from steadyarm.simulation.external.speed import measure_round_cost

# Of one run: building its state, and searching its bandit for generators.
_SETUP_SECONDS = 0.005


class RowTask(NamedTuple):
    config: SimulationConfig
    threat: str
    #: Those that apply to the threat model, the policy and the arms.
    attacks: list[AttackSource]
    effort: Effort
    #: Shared by the rows of one policy, unless they run in different processes.
    clean_results: CleanResults

    @property
    def is_searched(self) -> bool:
        """Uniform allocation ignores rewards, so under any attack it repeats its clean runs."""
        return type(self.config.policy) is not Uniform


def plan_rows(
    config: SimulationConfig,
    threats: Sequence[str],
    attacks: Sequence[AttackSource],
    effort: Effort,
    has_default_attacks: bool,
) -> Iterator[RowTask]:
    """A task for each threat model. Raises if no attack applies to one."""
    if has_default_attacks and effort.attacks is not None:
        attacks = [attack for attack in attacks if attack.name in effort.attacks]
    scene = config.create_scene(config.start_policy())
    clean_results: CleanResults = {}
    for threat in threats:
        supported = [attack for attack in attacks if attack.supports_threat(threat)]
        if not (usable := [attack for attack in supported if not attack.find_obstacle(scene)]):
            raise InputError(
                f"Attack {supported[0].name!r} cannot run against {config.policy.name}: "
                f"{supported[0].find_obstacle(scene)}. Add another attack for threat={threat!r}."
            )
        yield RowTask(config, threat, usable, effort, clean_results)


def plan_compilation(tasks: Sequence[RowTask]) -> Iterator[list[SimulationConfig]]:
    """Groups of configs for `compile_in_background`, which between them need the tasks' code."""
    searched = [task for task in tasks if task.is_searched]
    # The live engine, which prices identities, takes longest.
    yield [
        replace(config, identities=1)
        for config, threat, *_ in searched
        if threat == "bots" and config.source_cap == "auto" and config.arms.bounded
    ]
    # Only `shadow` is compiled for each policy, so one row stands for the policy's others.
    by_policy = list({id(task.config): task for task in searched}.values())
    for config, threat, attacks, effort, _ in reversed(by_policy[1:]):
        defaults = [each() for each in attacks if isinstance(each, type) and is_built_in(each)]
        attacked = (replace(config, attack=each.under(threat), budget=1.0) for each in defaults)
        yield [config, *attacked, replace(config, runs=effort.runs)]


def plan_effort(
    config: SimulationConfig,
    search: str,
    runs: int | None,
    compiled: bool,
    serial_rows: int | None,
) -> Effort:
    """Print an estimate for an external policy, unless `serial_rows` is None.

    `serial_rows` is the number of the policy's rows that run one after another.
    """
    if not config.is_external:
        return select_effort(search, runs, _estimate_compiled_cost(config) * config.horizon)
    cost = measure_round_cost(config, compiled)
    effort = select_effort(search, runs, cost.nominal * config.horizon)
    if serial_rows is not None:
        seconds = serial_rows * effort.estimate_seconds(
            cost.measured * config.horizon + _SETUP_SECONDS
        )
        advice = "" if seconds < 600 else " A shorter horizon is faster."
        print(
            f"{config.policy.name} takes {format_amount(1e6 * cost.measured)} microseconds per "
            f"round. Estimated time of its {effort.name} search: "
            f"{_format_duration(seconds)}.{advice}",
            file=sys.stderr,
        )
    return effort


def _estimate_compiled_cost(config: SimulationConfig) -> float:
    """The nominal seconds per round. It is the same for every policy, so all get the same search.

    With context it is three times the cost of `lin-ucb`, because several policies are that slow.
    """
    if not isinstance(config.arms, Contextual):
        return 0.0
    arm_count, feature_count = len(config.arms), config.feature_count
    return 3e-9 * (300 + 30 * arm_count + (arm_count + 8) * feature_count**2 / 4)


def _format_duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
