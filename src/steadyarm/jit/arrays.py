"""Arrays as LLVM values: borrowing one from a field, its length, and indexing by integers.

Numba copies the array's structure to the stack for each of these operations. Those instructions
would be more than half of the IR, and compile time is proportional to its size.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

_WORD = ir.IntType(64)


def build_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-ordered array without an owner, so that it is not reference-counted."""
    strides = [_WORD(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    members = {
        "data": data,
        "nitems": reduce(lambda a, b: builder.mul(a, b, flags=["nsw"]), shape),
        "itemsize": strides[-1],
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model, array = context.data_model_manager[kind], context.get_constant_null(kind)
    for name, value in members.items():
        array = model.set(builder, array, value, name)
    return array


def find_array_operation(function: object, arguments: Any) -> Callable[..., Any] | None:
    """The lowering of a call, or None to use Numba's."""
    array = arguments[0] if arguments else None
    if not (isinstance(array, types.Array) and array.layout == "C" and array.aligned):
        return None
    if not (array.ndim and isinstance(array.dtype, types.Number | types.Boolean)):
        return None
    if function is len:
        return _lower_length
    if function is not operator.getitem and function is not operator.setitem:
        return None
    indices = _list_index_types(arguments[1])
    if len(indices) != array.ndim or not all(isinstance(x, types.Integer) for x in indices):
        return None
    return _lower_read if function is operator.getitem else _lower_write


def _list_index_types(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def _lower_length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    shape = context.data_model_manager[call.args[0]].get(builder, values[0], "shape")
    return builder.extract_value(shape, 0)


def _lower_read(context: Any, builder: Any, call: Any, values: Any) -> Any:
    pointer = _get_element_pointer(context, builder, call, values)
    return context.unpack_value(builder, call.args[0].dtype, pointer)


def _lower_write(context: Any, builder: Any, call: Any, values: Any) -> None:
    pointer, element = _get_element_pointer(context, builder, call, values), call.args[0].dtype
    value = context.cast(builder, values[2], call.args[2], element)
    context.pack_value(builder, element, value, pointer)


def _get_element_pointer(context: Any, builder: Any, call: Any, values: Any) -> Any:
    model, kinds = context.data_model_manager[call.args[0]], _list_index_types(call.args[1])
    is_tuple = isinstance(call.args[1], types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, values[1], len(kinds)) if is_tuple else [values[1]]
    shape = cgutils.unpack_tuple(builder, model.get(builder, values[0], "shape"))
    offset = None
    for kind, index, length in zip(kinds, indices, shape, strict=True):
        index = context.cast(builder, index, kind, types.int64 if kind.signed else types.uint64)
        index = normalize_index(context, builder, index, length, kind.signed)
        offset = index if offset is None else builder.add(builder.mul(offset, length), index)
    return builder.gep(model.get(builder, values[0], "data"), [offset])


def normalize_index(context: Any, builder: Any, index: Any, length: Any, is_signed: bool) -> Any:
    """Count a negative index from the end. In checked code, raise if it is out of bounds."""
    if is_signed:
        is_negative = builder.icmp_signed("<", index, _WORD(0))
        index = builder.select(is_negative, builder.add(index, length), index)
    if context.enable_boundscheck:
        # The unsigned comparison also rejects an index that is still negative.
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return index
