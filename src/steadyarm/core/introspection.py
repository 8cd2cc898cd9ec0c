"""Inspection of user-defined classes and functions, without running them."""

import annotationlib
import site
import sys
import sysconfig
import typing
from pathlib import Path
from types import LazyImportType
from typing import Any

# Numba has its own implementations of these libraries' functions.
_LIBRARIES = {"numba", "numpy", "scipy"}


def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names and package != "__main__":
        # A user's own code.py or sched.py shadows the standard module.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return package in _LIBRARIES


def is_installed(module: str | None) -> bool:
    """Whether a module belongs to this package, site-packages or the standard library."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    directories = (*site.getsitepackages(), site.getusersitepackages())
    is_own = (module or "").partition(".")[0] == "steadyarm"
    # In a worker process, `__main__` is the worker's own file, but still names the user's script.
    return module != "__main__" and (is_own or is_library(module) or file.startswith(directories))


def resolve_import(value: Any) -> Any:
    """The target of a `lazy import`, or its `ImportError`. Other values are returned unchanged."""
    try:
        return value.resolve() if isinstance(value, LazyImportType) else value
    except ImportError as error:
        return error


def read_annotations(owner: Any) -> dict[str, Any]:
    """The evaluated annotations of a class or function. An undefined name gives a `ForwardRef`."""
    hints = annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return {name: expand_annotation(hint, owner) for name, hint in hints.items()}


def expand_annotation(hint: Any, owner: Any) -> Any:
    """Evaluate strings and replace `type` aliases, also inside `Annotated` and `list`."""
    lenient = annotationlib.Format.FORWARDREF
    hint = resolve_import(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, str | annotationlib.ForwardRef):
        reference = annotationlib.ForwardRef(hint) if isinstance(hint, str) else hint
        hint = reference.evaluate(owner=owner, format=lenient)
        if isinstance(hint, annotationlib.ForwardRef):
            return hint
    elif isinstance(hint, typing.TypeAliasType):
        hint = annotationlib.call_evaluate_function(hint.evaluate_value, lenient)
    elif isinstance(origin, typing.TypeAliasType):
        value, parameters = origin.__value__, origin.__type_params__
        bound = dict(zip(parameters, arguments, strict=False))
        free = [bound.get(each, Any) for each in getattr(value, "__parameters__", ())]
        hint = value[*free] if free else bound.get(value, value)
    elif origin in (typing.Annotated, list):
        return origin[expand_annotation(arguments[0], owner), *arguments[1:]]
    else:
        return hint
    return expand_annotation(hint, owner)
