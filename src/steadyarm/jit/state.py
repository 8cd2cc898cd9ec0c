"""An object's state as plain arrays: by attribute within a process, by declared key in files."""

import inspect
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyarm.core.compiled import Compiled, is_built_in
from steadyarm.core.errors import InputError
from steadyarm.core.schema import CACHE, STATE, Declaration, get_declarations
from steadyarm.jit.layout import NUMBER_TYPES, Layout, get_layout

type Arrays = dict[str, NDArray[Any]]


class Entry(NamedTuple):
    """A number or writable array. `path` joins attribute names, and `key` joins declared keys."""

    path: str
    #: None for a transient value.
    key: str | None
    owner: Compiled
    attribute: str
    kind: str
    declaration: Declaration | None

    def read(self) -> NDArray[Any]:
        return np.array(getattr(self.owner, self.attribute), dtype=NUMBER_TYPES.get(self.kind))

    def write(self, value: NDArray[Any]) -> None:
        if self.kind == "array":
            getattr(self.owner, self.attribute)[tuple(map(slice, value.shape))] = value
        else:
            setattr(
                self.owner, self.attribute, bool(value) if self.kind == "bool" else value.item()
            )


def get_fields(root: Compiled) -> Arrays:
    """A copy of every number and writable array, by attribute path."""
    return {entry.path: entry.read() for entry in list_entries(root)}


def set_fields(root: Compiled, fields: Mapping[str, NDArray[Any]]) -> None:
    """The inverse of `get_fields`. A longer array keeps its own values beyond the given ones."""
    for entry in list_entries(root):
        entry.write(fields[entry.path])


def export_state(root: Compiled, prefix: str = "") -> Arrays:
    """The saved fields by key. An annotated field without a declaration has the key "@name"."""
    return {entry.key: entry.read() for entry in list_entries(root, prefix) if entry.key}


def import_state(root: Compiled, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
    """Load and validate the result of `export_state`. After an error, discard `root`.

    `root` must be in its initial state. A cache section with other keys is ignored and rebuilt.
    """
    entries = {entry.key: entry for entry in list_entries(root, prefix) if entry.key}
    if unknown := [key for key in arrays if key not in entries and not key.startswith(CACHE)]:
        raise InputError(f'The saved state has the unknown key "{unknown[0]}".')
    if rebuilds_cache := entries.keys() != arrays.keys():
        entries = {key: entry for key, entry in entries.items() if key.startswith(STATE)}
    for key, entry in entries.items():
        initial = entry.read()
        entry.write(_get_array(arrays, key, initial.dtype, initial.shape))
    for key, entry in entries.items():
        if entry.declaration:
            invalid = entry.declaration.find_invalid_value(entry.owner, arrays[key])
            if invalid is not None:
                raise InputError(f'The saved value "{key}" is out of range: {invalid}.')
    for component in reversed(list(iterate_components(root))) if rebuilds_cache else ():
        if rebuild_cache := getattr(component, "rebuild_cache", None):
            rebuild_cache()


def pop_array(
    arrays: Arrays,
    key: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    limits: tuple[float, float] | None = (0, math.inf),
) -> NDArray[Any]:
    """Remove and validate a saved array. None in `shape` allows any length."""
    array = _get_array(arrays, key, dtype, shape)
    if limits and not (is_valid := (array >= limits[0]) & (array <= limits[1])).all():
        raise InputError(f'The saved value "{key}" is out of range: {array[~is_valid].flat[0]}.')
    return arrays.pop(key)


def check_state_is_in_fields(root: Compiled, initial: Compiled) -> None:
    """Raise `InputError` if copying the fields of `root` into `initial` would drop state."""
    for current, fresh in zip(iterate_components(root), iterate_components(initial), strict=False):
        fields = get_layout(fresh).fields
        for name in () if is_built_in(type(current)) else sorted(vars(current) | vars(fresh)):
            value: Any = getattr(current, name, None)
            initial_value: Any = getattr(fresh, name, None)
            match fields.get(name):
                case None:
                    is_kept = _is_equal(value, initial_value, {})
                case _ if value is None:
                    is_kept = False
                case ("array", array_kind, *_):
                    is_kept = np.shape(value) == np.shape(initial_value)
                    is_kept &= np.asarray(value).dtype == array_kind.dtype
                case ("components", *_):
                    is_kept = len(value) == len(initial_value)
                case (kind, *_) if kind in NUMBER_TYPES:
                    is_kept = kind != "int" or value % 1 == 0
                case _:
                    is_kept = type(value) is type(initial_value)
            if not is_kept:
                raise InputError(
                    f"{type(current).__name__}.{name} has changed since start() and cannot be "
                    "saved or restored. Keep state in fields that start() initializes and that are "
                    "annotated with their type: int, float, bool or an array of fixed shape."
                )


def iterate_components(root: Compiled) -> Iterator[Compiled]:
    """`root` and every component that it reaches, each once, owners first."""
    return (owner for owner, *_ in _walk(root, "", "", STATE, set(), {}))


def list_entries(root: Compiled, prefix: str = "") -> list[Entry]:
    entries = []
    for owner, layout, path, owner_key, owner_section in _walk(root, "", prefix, STATE, set(), {}):
        for name, field in layout.fields.items():
            is_array = field.kind == "array" and np.asarray(getattr(owner, name)).flags.writeable
            if (is_array and not owner.has_external_arrays) or field.kind in NUMBER_TYPES:
                declaration, key, section = _get_key(owner, name, owner_section)
                full_key = section and section + owner_key + key
                entries.append(Entry(path + name, full_key, owner, name, field.kind, declaration))
    return entries


def _get_array(
    arrays: Mapping[str, NDArray[Any]], key: str, dtype: DTypeLike, shape: tuple[int | None, ...]
) -> NDArray[Any]:
    if (array := arrays.get(key)) is None:
        raise InputError(f'The saved state lacks the key "{key}".')
    lengths_match = all(x in (None, y) for x, y in zip(shape, array.shape, strict=False))
    if array.dtype != dtype or array.ndim != len(shape) or not lengths_match:
        raise InputError(
            f'The saved value "{key}" must be {np.dtype(dtype)} of shape {shape}, '
            f"got {array.dtype} of shape {array.shape}."
        )
    return array


def _get_key(
    owner: Compiled, name: str, section: str | None
) -> tuple[Declaration | None, str, str | None]:
    """A field's declaration, key and section, given the section of its owner."""
    cls: type = type(owner)
    if (declaration := get_declarations(cls).get(name)) is None:
        return None, f"@{name}", section
    is_inherited = section != STATE and declaration.section is not None
    return declaration, declaration.key, section if is_inherited else declaration.section


def _walk(
    owner: Compiled,
    path: str,
    prefix: str,
    section: str | None,
    visited: set[int],
    layouts: dict[int, Layout],
) -> Iterator[tuple[Compiled, Layout, str, str, str | None]]:
    if id(owner) in visited:
        return
    visited.add(id(owner))
    yield owner, (layout := get_layout(owner, layouts)), path, prefix, section
    for name, field in layout.fields.items():
        _, key, inner_section = _get_key(owner, name, section)
        value, inner_prefix = getattr(owner, name), f"{prefix}{key}/" if key else prefix
        if field.kind in ("component", "virtual"):
            yield from _walk(value, f"{path}{name}.", inner_prefix, inner_section, visited, layouts)
        for index, item in enumerate(value if field.kind == "components" else ()):
            item_path, item_prefix = f"{path}{name}.{index}.", f"{inner_prefix}{index}/"
            yield from _walk(item, item_path, item_prefix, inner_section, visited, layouts)


def _is_equal(left: Any, right: Any, visited: dict[tuple[int, int], object]) -> bool:
    """Deep equality. Other objects than containers and scalars are compared as `copy` sees them."""
    if left is right or (id(left), id(right)) in visited:
        return True
    if inspect.isroutine(left):  # Each call of `start` creates new closures and bound methods.
        return bool(left.__name__ == getattr(right, "__name__", None))
    visited[id(left), id(right)] = left, right  # The references prevent the reuse of these ids.
    if isinstance(left, np.ndarray | np.generic | float):
        is_float = np.asarray(left).dtype.kind == np.asarray(right).dtype.kind == "f"
        return np.array_equal(left, right, equal_nan=is_float)
    if isinstance(left, int | str | bytes | set | frozenset) or type(left) is not type(right):
        return bool(np.all(left == right))
    if isinstance(left, dict):
        left, right = list(left.items()), list(right.items())
    elif not isinstance(left, list | tuple | deque):
        try:
            left, right = left.__reduce_ex__(4), right.__reduce_ex__(4)
        except TypeError:  # Locks and files hold no state to save, but generators do.
            return not inspect.isgenerator(left)
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(_is_equal(*pair, visited) for pair in pairs)
