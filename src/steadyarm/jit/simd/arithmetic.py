"""Operators and functions on lanes. Each has the types, and the result, that it has on numbers."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from steadyarm.jit.numba_types import LanesType
from steadyarm.jit.simd.instructions import call_intrinsic, get_type_suffix
from steadyarm.jit.simd.values import count_lanes, get_element_type

# The instruction for floats, for signed integers and for the rest.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _register(function: Any, lower: Callable[..., Any], *, compares: bool = False) -> None:
    """`lower` gets the builder, the operands' common element type and the operands."""

    class Template(AbstractTemplate):
        def generic(self, given: Any, keywords: Any) -> Any:
            if not given or not (count := count_lanes(*given)):
                return None
            plain = self.context.resolve_function_type(
                function, tuple(map(get_element_type, given)), {}
            )
            common = self.context.unify_types(*plain.args) if compares else plain.return_type
            operands = [LanesType(common, count)] * len(given)
            return signature(LanesType(plain.return_type, count), *operands)

    def lowered(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return lower(builder, call.args[0].element, *values)

    infer_global(function)(Template)
    lower_builtin(function, LanesType)(lowered)
    lower_builtin(function, LanesType, LanesType)(lowered)


def _get_variant(element: Any) -> int:
    return [types.float64, types.int64, element].index(element)


def _apply(instructions: tuple[Any, ...], builder: Any, element: Any, *operands: Any) -> Any:
    return getattr(builder, instructions[_get_variant(element)])(*operands)


def _compare(symbol: str, builder: Any, element: Any, left: Any, right: Any) -> Any:
    on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    compare = (on_floats, builder.icmp_signed, builder.icmp_unsigned)[_get_variant(element)]
    return compare(symbol, left, right)


def _math(name: str, builder: Any, element: Any, value: Any) -> Any:
    return call_intrinsic(builder, f"llvm.{name}.{get_type_suffix(value.type)}", value.type, value)


for _name, _instructions in _INSTRUCTIONS.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _register(getattr(operator, _form), partial(_apply, _instructions))
for _name, _symbol in _COMPARISONS.items():
    _register(getattr(operator, _name), partial(_compare, _symbol), compares=True)
_register(operator.neg, partial(_apply, ("fneg", "neg")))
for _function, _name in ((abs, "fabs"), (math.sqrt, "sqrt"), (math.log, "log")):
    _register(_function, partial(_math, _name))
# The operand has been converted by the time that it is lowered.
_register(float, lambda builder, element, value: value)
