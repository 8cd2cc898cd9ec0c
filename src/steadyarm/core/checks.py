"""Validation of values before they reach compiled code."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError, make_unknown_error

MAX_ARMS = 100_000
MAX_HORIZON = 10**10
MAX_INTEGER = 2**63 - 1


def check_number(
    name: str,
    value: object,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> float:
    """`value` as a finite float within the given limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise InputError(f"{name} must be a finite number, not {number}.")
    if not (at_least <= number <= at_most and above < number < below):
        limits = {"at least": at_least, "above": above, "at most": at_most, "below": below}
        rule = " and ".join(f"{word} {x:g}" for word, x in limits.items() if math.isfinite(x))
        raise InputError(f"{name} must be {rule}, not {value}.")
    return number


def check_count(name: str, value: object, *, at_least: int = 0, at_most: int = MAX_INTEGER) -> int:
    """`value` as an int within the given limits. A whole float, such as 1e6, is accepted."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    count = int(value)
    if count < at_least:
        raise InputError(f"{name} must be at least {at_least:,}, not {count:,}.")
    if count > at_most:
        raise InputError(f"{name} must be at most {at_most:,}, not {count:,}.")
    return count


def check_flag(name: str, value: object) -> bool:
    """`value` as a bool; text such as "false" would otherwise count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def check_choice[Choice: str](name: str, value: object, choices: Iterable[Choice]) -> Choice:
    """The one of `choices` that equals `value`."""
    known = list(choices)
    for choice in known:
        if isinstance(value, str) and choice == value:
            return choice
    raise make_unknown_error(name, value, known)


def check_list(name: str, given: object) -> list[Any]:
    """`given` as a list of at least one item; a single item counts as a list of one."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not items:
        raise InputError(f"{name} is empty. Give at least one.")
    return items


def check_numbers(name: str, values: object, *, dimensions: int = 1) -> Floats:
    """`values` as a new array of finite floats."""
    shape = "a list of numbers" if dimensions == 1 else "a table of numbers with equal rows"
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be {shape}.") from None
    if given.ndim != dimensions or given.dtype.kind not in "biuf":
        raise InputError(f"{name} must be {shape}, not {_shorten_repr(values)}.")
    array = np.array(given, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"{name}{index.tolist()} is {array[tuple(index)]}, but must be a finite number."
        )
    return array


def _shorten_repr(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
