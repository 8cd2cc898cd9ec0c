"""Compile methods, and the plain functions that they call, without modifying the originals."""

from types import CellType, FunctionType, ModuleType
from typing import Any

import numba

from steadyarm.core.introspection import is_library, resolve_import
from steadyarm.jit.fingerprint import (
    compute_digest,
    compute_fingerprint,
    get_source_function,
    is_namespace_class,
    list_names,
)
from steadyarm.jit.numba_types import ObjectType
from steadyarm.jit.pipeline import Pipeline
from steadyarm.jit.super_calls import bind_super

_dispatchers: dict[object, Any] = {}


def get_method_dispatcher(owner: ObjectType, name: str) -> Any:
    """The dispatcher of the method that `name` resolves to on `owner`, or None."""
    for index, base in enumerate(owner.layout.cls.__mro__[owner.mro_start :], owner.mro_start):
        if name in vars(base):
            method, layout = vars(base)[name], owner.layout
            if not isinstance(method, FunctionType):
                return None
            return _get_dispatcher((layout.key, index, name), method, layout.checked)
    return None


def _get_dispatcher(key: object, function: FunctionType, checked: bool) -> Any:
    """A dispatcher for a copy of `function` whose globals are compiled versions of its own."""
    if key in _dispatchers:
        return _dispatchers[key]
    code = function.__code__
    namespace: dict[str, Any] = {"__name__": __name__, "super": bind_super}
    cells = tuple(CellType() for _ in code.co_freevars)
    copy = FunctionType(code, namespace, function.__name__, function.__defaults__, cells)
    # Numba names symbols by module, name and a counter, which can repeat between processes.
    digest = compute_digest(compute_fingerprint(function), checked)
    copy.__qualname__ = f"{function.__qualname__}_{digest}"
    attributes = function.__dict__.get("attributes", ())
    copy.__dict__.update(attributes=attributes, original=function)
    # Stored before the globals are filled in, because a function may be recursive.
    _dispatchers[key] = numba.njit(
        copy,
        pipeline_class=Pipeline,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        forceinline=not attributes,
        error_model="numpy",
        boundscheck=checked,
    )
    names = list_names(code)
    for name in names:
        if name in function.__globals__:
            namespace[name] = _translate(function.__globals__[name], names, checked)
    for name, cell, source in zip(code.co_freevars, cells, function.__closure__ or (), strict=True):
        members = () if name == "__class__" else names
        cell.cell_contents = _translate(source.cell_contents, members, checked)
    return _dispatchers[key]


def _translate(value: Any, names: tuple[str, ...], checked: bool, *parents: object) -> Any:
    value = resolve_import(value)
    if function := get_source_function(value):
        return _get_dispatcher((compute_fingerprint(function), checked), function, checked)
    is_module = isinstance(value, ModuleType) and not is_library(value.__name__)
    if (is_module or is_namespace_class(value)) and value not in parents:
        # A proxy, so that `helpers.bonus(x)` and `Base.learn(self, …)` resolve to compiled code.
        proxy = ModuleType(value.__name__)
        vars(proxy)["__wrapped__"] = value
        for name in names:
            if name in dir(value) and not name.startswith("__"):
                member = vars(value)[name] if is_module else getattr(value, name, None)
                setattr(proxy, name, _translate(member, names, checked, value, *parents))
        return proxy
    return value
