"""Small pieces of LLVM code for vectors."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

INDEX = ir.IntType(32)


def broadcast(builder: Any, value: Any, count: int) -> Any:
    """A vector with the value in every lane."""
    blank = ir.VectorType(value.type, count)(ir.Undefined)
    first = builder.insert_element(blank, value, INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(INDEX, count)(None))


def build_lane_indices(count: int) -> Any:
    return ir.VectorType(cgutils.intp_t, count)(list(range(count)))


def call_intrinsic(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def get_type_suffix(kind: Any) -> str:
    """How LLVM spells a scalar or vector type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def hide_origin(builder: Any, value: Any) -> Any:
    """Hide where a vector came from. A select would become a masked store, which stalls loads."""
    floats = ir.VectorType(ir.DoubleType(), value.type.count)
    name = f"llvm.arithmetic.fence.{get_type_suffix(floats)}"
    fenced = call_intrinsic(builder, name, floats, builder.bitcast(value, floats))
    return builder.bitcast(fenced, value.type)
