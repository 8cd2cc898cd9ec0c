"""`int(x)`, `min(a, b)` and `max(a, b)` as single instructions, on numbers and on lanes.

Numba would compile a function for each combination of argument types and compiler flags.
"""

import operator
from typing import Any

from numba import types
from numba.core import ir
from numba.core.errors import TypingError
from numba.core.ir_utils import get_definition, guard
from numba.extending import intrinsic

from steadyarm.jit.numba_types import LanesType
from steadyarm.jit.simd.values import count_lanes, get_element_type

_REAL = types.Integer | types.Float | types.Boolean


def replace_builtin_calls(function_ir: Any) -> None:
    for block in function_ir.blocks.values():
        for call in list(block.find_exprs("call")):
            callee = guard(get_definition, function_ir, call.func)
            if not isinstance(callee, ir.Global) or call.kws or call.vararg:
                continue
            for builtin, argument_count, replacement in _REPLACEMENTS:
                if callee.value is builtin and len(call.args) == argument_count:
                    call.func = block.scope.make_temp(call.loc)
                    source = ir.Global(callee.name, replacement, call.loc)
                    block.prepend(ir.Assign(source, call.func, call.loc))


def _add_lanes(element: Any, *given: Any) -> Any:
    return LanesType(element, count) if (count := count_lanes(*given)) else element


def _resolve_call(typing_context: Any, builtin: Any, *given: Any) -> Any:
    """The signature and the lowering of a call. Types other than numbers are left to Numba."""
    # The conversion of an optional argument raises if it is None.
    given = tuple(kind.type if isinstance(kind, types.Optional) else kind for kind in given)
    elements = list(map(get_element_type, given))
    if not all(isinstance(element, _REAL) for element in elements):
        return _resolve_numba_call(typing_context, builtin, given)
    element = typing_context.unify_types(*elements)
    if builtin is int:
        result = _add_lanes(element if isinstance(element, types.Integer) else types.int64, *given)
        return result(result), lambda context, builder, call, values: values[0]
    result, compare = _add_lanes(element, *given), operator.lt if builtin is min else operator.gt

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        first, second = values
        comparison = context.get_function(compare, _add_lanes(types.boolean, result)(*call.args))
        return builder.select(comparison(builder, (second, first)), second, first)

    return result(result, result), lower


def _resolve_numba_call(typing_context: Any, builtin: Any, given: Any) -> Any:
    try:
        result = typing_context.resolve_function_type(builtin, given, {}).return_type
    except TypingError:
        return None
    call_builtin = (lambda x: builtin(x)) if builtin is int else (lambda x, y: builtin(x, y))
    return result(*given), lambda context, builder, call, values: context.compile_internal(
        builder, call_builtin, call, values
    )


@intrinsic
def _builtin_int(typing_context: Any, value: Any) -> Any:
    return _resolve_call(typing_context, int, value)


@intrinsic
def _builtin_min(typing_context: Any, first: Any, second: Any) -> Any:
    return _resolve_call(typing_context, min, first, second)


@intrinsic
def _builtin_max(typing_context: Any, first: Any, second: Any) -> Any:
    return _resolve_call(typing_context, max, first, second)


_REPLACEMENTS = ((int, 1, _builtin_int), (min, 2, _builtin_min), (max, 2, _builtin_max))
