"""The validation of a context, and its flat form."""

import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.errors import InputError

type Context = Mapping[Any, Any] | Sequence[float] | NDArray[Any]
type FlatContext = dict[str, float | str]

MAX_FEATURES = 1024
MAX_MAGNITUDE = 1e15
_MAX_KEY_LENGTH, _MAX_TEXT_LENGTH, _MAX_DEPTH = 256, 4096, 8
_PLAIN_NUMBERS = frozenset([float, int])


def flatten_context(context: object) -> FlatContext:
    """A dictionary of numbers and strings, without missing values.

    An array's keys are its indices. Nested keys are joined by dots, and each string of a list
    becomes a key.

    >>> flatten_context({"age": 30, "city": None, "app": {"beta": True}, "tags": ["new"]})
    {'age': 30, 'app.beta': 1, 'tags.new': 'true'}
    """
    flat: FlatContext = {}
    if isinstance(context, Mapping):
        _add_items(flat, "", context.items(), 0)
    elif context is not None:
        _add_items(flat, "", enumerate(_list_numbers(context)), 0)
    return flat


def check_context(context: object) -> FlatContext | list[float] | None:
    """As `flatten_context`, but an array stays one, and an empty context is None."""
    flat = flatten_context(context)
    return (flat if isinstance(context, Mapping) else list(map(float, flat.values()))) or None


def _list_numbers(context: Any) -> Sequence[Any]:
    values = np.asarray(context).tolist() if hasattr(context, "__array__") else context
    if not isinstance(values, list | tuple) or not all(map(_is_number, values)):
        raise InputError(
            "context must be a dictionary of numbers and strings, or a 1-D array of numbers, "
            f"not {reprlib.repr(context)}."
        )
    return values


def _add_items(
    flat: FlatContext, prefix: str, items: Iterable[tuple[Any, Any]], depth: int
) -> None:
    if depth > _MAX_DEPTH:
        raise InputError(f"context[{prefix[:-1]!r}] is nested more than {_MAX_DEPTH} levels deep.")
    for name, value in items:
        # The common cases need none of the slower checks below.
        if type(name) is str and len(key := prefix + name) <= _MAX_KEY_LENGTH and key.isascii():
            if type(value) is str:
                is_valid = 0 < len(value) <= _MAX_TEXT_LENGTH and value.isascii()
            else:
                is_valid = type(value) in _PLAIN_NUMBERS and abs(value) <= MAX_MAGNITUDE
            if is_valid and len(flat) < MAX_FEATURES:
                flat[key] = value
                continue
        if not isinstance(name, str | numbers.Integral):
            raise InputError(f"A context key must be a string, not {reprlib.repr(name)}.")
        key = _check_text("A context key", f"{prefix}{name}", _MAX_KEY_LENGTH)
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(value, str):
            if value:
                flat[key] = _check_text(f"context[{key!r}]", str.__str__(value), _MAX_TEXT_LENGTH)
        elif _is_number(value):
            flat[key] = _check_number(key, value)
        elif isinstance(value, Mapping):
            _add_items(flat, f"{key}.", value.items(), depth + 1)
        elif isinstance(value, list | tuple):
            entries = ((x, "true") if isinstance(x, str) else (i, x) for i, x in enumerate(value))
            _add_items(flat, f"{key}.", entries, depth + 1)
        elif value is not None:
            raise InputError(
                f"context[{key!r}] must be a number, a string, a list, a dictionary or None, "
                f"not {reprlib.repr(value)}."
            )
        if len(flat) > MAX_FEATURES:
            raise InputError(f"context has too many features: the limit is {MAX_FEATURES:,}.")


def _is_number(value: object) -> bool:
    return isinstance(value, float | int | numbers.Real | Decimal | np.bool_)


def _check_number(key: str, value: Any) -> float:
    number = int(value) if isinstance(value, int) else float(value)
    if not abs(number) <= MAX_MAGNITUDE:
        shown = number if isinstance(number, float) else f"{Decimal(number):.3g}"
        raise InputError(
            f"context[{key!r}] must be a finite number of magnitude at most {MAX_MAGNITUDE:g}, "
            f"not {shown}. Omit the key if its value is missing."
        )
    return number


def _check_text(name: str, text: str, max_length: int) -> str:
    if len(text) > max_length:
        raise InputError(f"{name} has {len(text):,} characters, above the limit of {max_length:,}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} must be valid Unicode, not {reprlib.repr(text)}.") from None
    return text
