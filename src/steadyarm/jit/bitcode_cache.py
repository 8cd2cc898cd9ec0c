"""The bitcode of built-in functions on disk, so that a new entry point compiles only new functions.

Users' functions are left out, because their argument types may differ under the same name.
"""

import copy
from typing import Any

from numba import types
from numba.core.compiler import compile_result
from numba.core.environment import Environment

from steadyarm.jit import cache
from steadyarm.jit.fingerprint import compute_digest
from steadyarm.jit.linking import LinkOnlyLibrary
from steadyarm.jit.numba_types import LanesType


def load_function(function: Any, state: Any) -> Any | None:
    """Numba's result for `function` with the argument types of a pipeline's `state`, or None."""
    if (stored := cache.read(_compute_key(function, state))) is None:
        return None
    descriptor, modules = stored
    descriptor.argtypes = state.args
    library, environment = LinkOnlyLibrary(state, function), Environment.from_fndesc(descriptor)
    library.set_modules(modules)
    entry_point = state.targetctx.get_executable(library, descriptor, environment)
    state.targetctx.insert_user_function(entry_point, descriptor, [library])
    return compile_result(
        target_context=state.targetctx,
        entry_point=entry_point,
        library=library,
        signature=descriptor.restype(*state.args),
        objectmode=False,
        fndesc=descriptor,
    )


def save_function(function: Any, state: Any, compiled: Any) -> None:
    if compiled.library.modules and _is_numeric(compiled.fndesc.restype):
        # Pickling an object's type would pickle its class, which may be a user's.
        descriptor = copy.copy(compiled.fndesc)
        descriptor.argtypes = descriptor.typemap = descriptor.calltypes = None
        cache.write(_compute_key(function, state), (descriptor, compiled.library.modules))


def _compute_key(function: Any, state: Any) -> str:
    """The function's name and those of its objects' types hold their fingerprints."""
    return compute_digest(function.__qualname__, list(map(str, state.args)))


def _is_numeric(kind: Any) -> bool:
    if isinstance(kind, types.BaseAnonymousTuple):
        return all(map(_is_numeric, kind))
    return isinstance(kind, types.Number | types.Boolean | types.NoneType | LanesType)
