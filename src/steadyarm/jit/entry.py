"""Entry points: one method of one layout as a function of addresses, numbers and arrays."""

import functools
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numba.cpython.hashing  # Defines the symbols that compiled calls of `hash` link to.
from numba import types
from numba.core import cgutils
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

import steadyarm.jit.lowering
import steadyarm.jit.simd  # noqa: F401 - both register the types' behaviour
from steadyarm.core.compiled import Compiled
from steadyarm.core.errors import CompileError
from steadyarm.jit import cache
from steadyarm.jit.fingerprint import compute_digest
from steadyarm.jit.layout import Field, Layout, Signature, add_field_checks, get_layout
from steadyarm.jit.linking import attach_environments, holds_addresses
from steadyarm.jit.numba_types import get_boundary_type, get_numba_type

_PACKAGE = Path(__file__).resolve().parents[2]
_ALLOCATIONS_PER_COLLECTION = 500_000

_entries: dict[str, Any] = {}


@functools.cache
def get_entry_point(layout: Layout, method: str, signature: Signature, release_gil: bool) -> Any:
    """Numba's result for the entry point: from memory, from disk or newly compiled."""
    key = compute_digest(layout, method, signature, release_gil)
    with global_compiler_lock:
        # Another thread may have compiled it already.
        if key not in _entries:
            compiled = _load(key)
            if compiled is None:
                with _collect_garbage_rarely():
                    compiled = _compile(key, layout, method, signature, release_gil)
                if not holds_addresses(compiled.library):
                    cache.write(key, compiled._reduce())
            _entries[key] = compiled
    return _entries[key]


@functools.cache
def get_entry_address(layout: Layout, method: str, signature: Signature) -> int:
    """The address at which other compiled code can call the entry point."""
    compiled = get_entry_point(layout, method, signature, False)
    with global_compiler_lock:
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def is_cached(owner: Compiled) -> bool:
    """Whether the methods of `owner`'s virtual components have machine code. None is loaded."""
    keys = (
        compute_digest(get_layout(getattr(owner, name)), method, signature, False)
        for name, field in get_layout(owner).fields.items()
        if field.kind == "virtual"
        for method, signature in field.detail.methods
    )
    return all(key in _entries or cache.contains(key) for key in keys)


def _load(key: str) -> Any | None:
    if (stored := cache.read(key)) is None:
        return None
    # Refreshing the whole context would import all of Numba's implementations, and SciPy.
    rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *stored)


@contextmanager
def _collect_garbage_rarely() -> Iterator[None]:
    """Most of Numba's IR stays alive, so the collector would traverse it again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and _ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _compile(key: str, layout: Layout, method: str, signature: Signature, release_gil: bool) -> Any:
    if numba.config.DISABLE_JIT:
        raise CompileError(
            "NUMBA_DISABLE_JIT is set, so nothing can be compiled. Unset it, or run as plain "
            "Python with compiled=False (--uncompiled)."
        )
    arguments = (
        map(add_field_checks, signature.arguments) if layout.checked else signature.arguments
    )
    parameters = (Field("component", layout), *arguments)
    namespace: dict[str, Any] = {"__name__": __name__}
    names, values = [], []
    for position, parameter in enumerate(parameters):
        names.append(f"argument{position}")
        values.append(names[-1])
        if parameter.kind == "component":
            namespace[f"object{position}"] = _make_pointer_cast(get_numba_type(parameter))
            values[-1] = f"object{position}({names[-1]})"
    # Numba cannot call a method that is named by a variable, so the call is generated as source.
    call = f"{values[0]}.{method}({', '.join(values[1:])})"
    exec(f"def entry_{key}({', '.join(names)}): return {call}", namespace)

    typed = get_boundary_type(signature.result)(*map(get_boundary_type, parameters))
    options = {"nogil": release_gil, "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(typed, **options)(namespace[f"entry_{key}"]).overloads[typed.args]
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise CompileError(
            f"This code cannot be compiled: {_describe_cause(error)}\n"
            "Change it, or run it as plain Python with compiled=False (--uncompiled)."
        ) from error
    attach_environments(compiled)
    return compiled


def _make_pointer_cast(object_type: Any) -> Any:
    def cast_address(typing_context: Any, address: Any) -> Any:
        def cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], cgutils.voidptr_t)

        return object_type(types.int64), cast

    return intrinsic(cast_address)


def _describe_cause(error: Exception) -> str:
    """The fault and the line that has it, without the chain of callers that Numba adds."""
    text = re.sub(r"\x1b\[[\d;]*m|\[[0-9a-f]{32}[^\]]*\]|_[0-9a-f]{32}", "", str(error))
    text = re.sub(r"Failed in nopython mode pipeline \(step: .*\)\n", "", text)
    text = text.replace(
        "compiler re-entrant to the same function signature",
        "A method calls itself, which only plain functions can do.",
    )
    cause = re.split(r'\n(?:During:|File ")', text)[0].strip()
    line = re.search(r'File ".*", line \d+:\n(?:.+\n)*', text)
    # A line inside the package shows only the call site of the user's method.
    is_users = line and not Path(line[0].split('"')[1]).resolve().is_relative_to(_PACKAGE)
    if line and is_users:
        return f"{cause}\n{line[0].rstrip()}"
    callee = re.search(r"resolving callee type: (\w+\.\w+)\n", text)
    if callee and callee[1] not in cause:
        return f"{cause}\nThe failing call is {callee[1]}."
    return cause
