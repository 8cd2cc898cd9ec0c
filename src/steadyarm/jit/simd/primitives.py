"""The functions of `core.lanes`, on lanes and on plain numbers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.extending import lower_builtin, type_callable

from steadyarm.core.lanes import (
    any_lane,
    approximate_sqrt,
    higher,
    in_lane,
    lane_bits,
    lowest_bit,
    where,
    with_lane,
)
from steadyarm.jit.numba_types import LanesType
from steadyarm.jit.simd.instructions import (
    broadcast,
    build_lane_indices,
    call_intrinsic,
    get_type_suffix,
)
from steadyarm.jit.simd.values import count_lanes, get_element_type


@type_callable(where)
def _type_where(context: Any) -> Any:
    def typer(condition: Any, chosen: Any, other: Any) -> Any:
        test, result = (
            types.boolean,
            context.unify_types(get_element_type(chosen), get_element_type(other)),
        )
        if count := count_lanes(condition, chosen, other):
            test, result = LanesType(test, count), LanesType(result, count)
        return signature(result, test, result, result)

    return typer


@lower_builtin(where, types.Any, types.Any, types.Any)
def _where(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.select(*values)


def _resolve_float_signature(*given: Any) -> Any:
    count = count_lanes(*given)
    kind = LanesType(types.float64, count) if count else types.float64
    return signature(kind, *[kind] * len(given))


type_callable(higher)(lambda context: lambda first, second: _resolve_float_signature(first, second))
type_callable(approximate_sqrt)(lambda context: lambda value: _resolve_float_signature(value))


@lower_builtin(approximate_sqrt, types.Any)
def _approximate_sqrt(context: Any, builder: Any, call: Any, values: Any) -> Any:
    wide, narrow = values[0].type, ir.FloatType()
    if isinstance(wide, ir.VectorType):
        narrow = ir.VectorType(narrow, wide.count)
    name = f"llvm.sqrt.{get_type_suffix(narrow)}"
    root = call_intrinsic(builder, name, narrow, builder.fptrunc(*values, narrow))
    return builder.fpext(root, wide)


@lower_builtin(higher, types.Any, types.Any)
def _higher(context: Any, builder: Any, call: Any, values: Any) -> Any:
    flags = ("nnan", "nsz")
    return builder.select(builder.fcmp_ordered(">", *values, flags=flags), *values, flags=flags)


def _pack_bits(builder: Any, condition: Any) -> Any:
    """A bit for each lane."""
    packed = builder.bitcast(condition, ir.IntType(getattr(condition.type, "count", 1)))
    return builder.zext(packed, cgutils.intp_t)


@type_callable(any_lane)
def _type_any_lane(context: Any) -> Any:
    return lambda condition: types.boolean if get_element_type(condition) == types.boolean else None


@lower_builtin(any_lane, types.Any)
def _any_lane(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, _pack_bits(builder, *values))


@type_callable(lane_bits)
def _type_lane_bits(context: Any) -> Any:
    return lambda condition: types.int64 if get_element_type(condition) == types.boolean else None


@lower_builtin(lane_bits, types.Any)
def _lane_bits(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _pack_bits(builder, *values)


@type_callable(lowest_bit)
def _type_lowest_bit(context: Any) -> Any:
    return lambda bits: signature(types.int64, types.int64)


@lower_builtin(lowest_bit, types.int64)
def _lowest_bit(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.cttz(values[0], cgutils.true_bit)


@type_callable(in_lane)
def _type_in_lane(context: Any) -> Any:
    return lambda value, lane: signature(
        get_element_type(value), types.unliteral(value), types.int64
    )


@lower_builtin(in_lane, types.Any, types.int64)
def _in_lane(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.extract_element(*values) if isinstance(call.args[0], LanesType) else values[0]


@type_callable(with_lane)
def _type_with_lane(context: Any) -> Any:
    def typer(value: Any, lane: Any, replacement: Any) -> Any:
        kind = types.unliteral(value)
        return signature(kind, kind, types.int64, kind)

    return typer


@lower_builtin(with_lane, types.Any, types.int64, types.Any)
def _with_lane(context: Any, builder: Any, call: Any, values: Any) -> Any:
    value, lane, replacement = values
    if not isinstance(call.return_type, LanesType):
        return replacement
    # Inserting at a variable index would go through memory, and stall the next load.
    count = call.return_type.count
    mask = builder.icmp_signed("==", build_lane_indices(count), broadcast(builder, lane, count))
    return builder.select(mask, replacement, value)
