"""A sweep's definition, validated and expanded into cells."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from steadyarm.arms import Arms, as_arms
from steadyarm.attacks import Attack
from steadyarm.core.checks import check_count, check_list, check_number
from steadyarm.core.errors import InputError
from steadyarm.core.specs import Configurable
from steadyarm.core.text import shorten_name
from steadyarm.policies import Policy
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.external.policy import check_distinct_names

MAX_CELLS = 100_000
MAX_ROWS = 20_000_000


class Cell(NamedTuple):
    """One simulation of the grid. `instance` is the name of its arms."""

    instance: str
    config: SimulationConfig


def build_cells(
    policies: object = (),
    instances: object = None,
    attacks: object = (None,),
    budgets: object = (None,),
    horizon: int = 10_000,
    runs: int = 100,
    seed: int = 0,
    target: int | str | None = None,
    delay: int = 0,
    batch: int = 1,
) -> list[Cell]:
    """Every cell, ordered by instance, policy, attack and budget."""
    resolved = [Policy.resolve(policy) for policy in check_list("policies", policies)]
    unique_policies = _deduplicate(resolved)
    check_distinct_names(resolved)
    named = _resolve_instances(instances)
    attackers, limits = _resolve_attacks_and_budgets(attacks, budgets)
    runs = check_count("runs", runs, at_least=1)
    # Without an attack the budget changes nothing, so that cell runs once.
    budgets_by_attack = {attack: limits if attack else [0.0] for attack in attackers}
    _check_size(len(named) * len(unique_policies) * sum(map(len, budgets_by_attack.values())), runs)
    shared: dict[str, Any] = {"horizon": horizon, "runs": runs, "delay": delay, "batch": batch}
    cells = []
    for (name, arms), policy in product(named.items(), unique_policies):
        base = SimulationConfig.create("uniform", arms, seed=check_count("seed", seed), **shared)
        with name_instance(name):
            target_index = base.target if target is None else arms.index(target, "target")
            base = replace(base, target=target_index).with_policy(policy)
        cells += [
            Cell(name, replace(base, attack=attack, budget=budget))
            for attack in attackers
            for budget in budgets_by_attack[attack]
        ]
    return cells


@contextmanager
def name_instance(instance: str) -> Iterator[None]:
    """Prefix an `InputError` with the instance's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f'Instance "{shorten_name(instance)}": {error}') from None


def _deduplicate(members: list[Any]) -> list[Any]:
    """The table identifies members by spec, so two classes may not share one."""
    by_spec: dict[str | None, Configurable | None] = {}
    for member in members:
        spec = member.spec if member else None
        if type(by_spec.setdefault(spec, member)) is not type(member):
            raise InputError(f'Two different classes are both called "{spec}". Rename one.')
    return list(by_spec.values())


def _resolve_instances(given: object) -> dict[str, Arms]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            'A sweep needs instances, each with a name, as in {"easy": [0.9, 0.8]}. In a file, '
            "write easy = [0.9, 0.8] under [instances]."
        )
    named = {}
    for name, arms in given.items():
        with name_instance(str(name)):
            named[str(name)] = as_arms(arms)
    return named


def _resolve_attacks_and_budgets(
    attacks: object, budgets: object
) -> tuple[list[Attack | None], list[float]]:
    resolved = [
        None if attack in (None, "none") else Attack.resolve(attack)
        for attack in check_list("attacks", attacks)
    ]
    limits = [
        math.inf if budget in (None, math.inf) else check_number("A budget", budget, at_least=0)
        for budget in check_list("budgets", budgets)
    ]
    if not any(resolved) and any(map(math.isfinite, limits)):
        raise InputError("There are budgets but no attack to spend them. Add one, or drop them.")
    return _deduplicate(resolved), list(dict.fromkeys(limits))


def _check_size(cells: int, runs: int) -> None:
    if cells > MAX_CELLS or cells * runs > MAX_ROWS:
        raise InputError(
            f"This grid has {cells:,} cells of {runs:,} runs, and the limits are {MAX_CELLS:,} "
            f"cells and {MAX_ROWS:,} runs in all. Split it into several sweeps."
        )
