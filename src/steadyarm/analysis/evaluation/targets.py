"""The target policy's probabilities for each group of a log's rows."""

import math
import numbers
import os
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steadyarm.analysis.evaluation.samples import Samples
from steadyarm.core.checks import check_number
from steadyarm.core.compiled import FloatTable
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.tables.context import CONTEXT_PREFIX, NULLS, get_exact_text
from steadyarm.tables.event_log import EventLog
from steadyarm.tables.messages import format_row_numbers, quote_names, quote_text
lazy from steadyarm.live import Agent
lazy from steadyarm.live.facade import Facade

type Allocation = Mapping[Any, float]
type Target = Allocation | Callable[[dict[str, Any]], object] | Facade[Any] | str | os.PathLike[str]
#: Takes a context and the available arms, and returns an allocation or one arm.
type Rule = Callable[[dict[str, Any], list[str] | None], object]

UNIFORM = "uniform"
# Allows shares that are rounded to three digits.
_SUM_TOLERANCE = 0.002


class _Context(dict[str, Any]):
    """Records the keys that the policy reads. Those columns cannot depend on the chosen arm."""

    used_keys: set[str]

    def __getitem__(self, key: str) -> Any:
        self.used_keys.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.used_keys.add(key)
        return super().get(key, default)

    def __missing__(self, key: str) -> Any:
        raise make_unknown_error("context column", key, self)


def load_target(policy: Target, log: EventLog) -> Target:
    """Replace an arm's name by its allocation, and the path of a saved agent by the agent."""
    if isinstance(policy, str) and policy != UNIFORM:
        path = Path(policy)
        is_path = bool(path.suffix) or len(path.parts) > 1 or path.is_file()
        if not is_path or _resolve_name(policy, log.arms) in log.arms:
            return {policy: 1.0}
        return Agent.load(policy)
    return Agent.load(policy) if isinstance(policy, os.PathLike) else policy


def match_context_keys(policy: Target, log: EventLog) -> str | None:
    """Make `log` read an agent's categories as text, and describe the keys that it lacks."""
    key_types: dict[str, type] = getattr(policy, "context_keys", None) or {}
    missing = []
    for key, kind in key_types.items():
        if (name := CONTEXT_PREFIX + key) not in log.columns:
            missing.append(key)
        elif kind is str:
            log.fields[name] = get_exact_text(log.table, log.columns[name])
    if not missing:
        return None
    problem = f"The agent chooses by {quote_names(missing)}, but the log has no such context column"
    remedy = "Rename the columns, or list them with --context."
    if len(missing) == len(key_types):
        raise InputError(f"{problem}. {remedy}")
    return f"{problem}, so the estimate is for contexts with those values missing. {remedy}"


def uses_context(policy: Target) -> bool:
    return callable(policy) or bool(getattr(policy, "context_keys", None))


def create_rule(policy: Target, log: EventLog) -> Rule:
    """`policy` comes from `load_target`."""
    if isinstance(policy, Mapping):
        return lambda _, __: policy
    if callable(policy):
        return lambda context, _: policy(context)
    if isinstance(policy, str) and policy == UNIFORM:
        return lambda _, arms: dict.fromkeys(each := set(arms or log.arms), 1 / len(each))
    if not isinstance(policy, Facade):
        raise InputError(
            f'policy must be "{UNIFORM}", a mapping from arms to probabilities, a callable, an '
            f"arm's name, a stored experiment, an Agent or the path of a saved one, not "
            f"{type(policy).__name__}."
        )
    return partial(_query_agent, policy, policy.context_keys or {})


def _query_agent(
    agent: Facade[Any], key_types: dict[str, type], row: dict[str, Any], arms: list[str] | None
) -> dict[str, float]:
    context = {key: _convert_cell(row[key], kind) for key, kind in key_types.items() if key in row}
    among = None if arms is None else [name for name in agent.arms if name in arms] or None
    return agent.probabilities(among, context)


def _convert_cell(cell: object, kind: type) -> object:
    """Parse the text in a column that the agent knows as numeric."""
    if kind is str or not isinstance(cell, str):
        return cell
    if cell in NULLS:
        return None
    return cell if (number := _parse_number(cell)) is None else number


def compute_probabilities(
    rule: Rule, samples: Samples, has_context: bool
) -> tuple[FloatTable, set[str]]:
    """The probabilities by group and arm, and the context columns that the rule has read."""
    table = np.zeros((len(samples.first_rows), len(samples.arm_names)))
    indices = {name: index for index, name in enumerate(samples.arm_names)}
    columns = {name: cells.to_list() for name, cells in samples.contexts.items() if has_context}
    used_keys: set[str] = set()
    resolved: dict[object, str] = {}
    first_groups: dict[tuple[str, ...], int] = {}
    for group, available in enumerate(samples.available_arms):
        if (
            not has_context
            and (first := first_groups.setdefault(tuple(available or ()), group)) < group
        ):
            table[group] = table[first]
            continue
        context = _Context({name: cells[group] for name, cells in columns.items()})
        context.used_keys = used_keys
        shares = []
        for key, share in _check_allocation(rule(context, available)).items():
            if key not in resolved:
                resolved[key] = _resolve_name(key, indices)
            if share > 0 and (not available or resolved[key] in available):
                shares.append((resolved[key], share))
        if not shares:
            raise InputError(
                f"The policy gives no probability to {quote_names(available or [])}, the available "
                f"arms in {format_row_numbers([samples.first_rows[group]])}."
            )
        for name, share in shares:
            if name not in indices:
                error = make_unknown_error("arm", name, indices)
                raise InputError(f"The policy chooses an arm that the log never shows. {error}")
            table[group, indices[name]] += share
    table /= table.sum(axis=1, keepdims=True)
    return table, used_keys


def _check_allocation(result: object) -> dict[object, float]:
    if isinstance(result, str | numbers.Real):
        return {result: 1.0}
    if not isinstance(result, Mapping):
        raise InputError(
            "The policy must return an arm or a mapping from arms to probabilities, not "
            f"{type(result).__name__}."
        )
    shares = {
        key: check_number(f"The probability of arm {quote_text(key)}", share, at_least=0)
        for key, share in result.items()
    }
    if abs((total := math.fsum(shares.values())) - 1) > _SUM_TOLERANCE:
        raise InputError(f"The policy's probabilities must sum to 1, not {total:g}.")
    return shares


def _resolve_name(key: object, names: Collection[str]) -> str:
    """The log's spelling of `key`: the number 2 also matches "2.0", if no other name equals 2."""
    text = str(key)
    if text in names:
        return text
    if isinstance(key, numbers.Real):
        matches = [name for name in names if _parse_number(name) == key]
    else:
        matches = [unicodedata.normalize("NFC", text.strip())]
    return matches[0] if len(matches) == 1 and matches[0] in names else text


def _parse_number(name: str) -> float | None:
    try:
        return float(name)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(name.lower())
