"""Indexing with lanes. A lanewise array has a row of lanes for each of its entries."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.extending import lower_builtin, type_callable

from steadyarm.core.lanes import lane_entry, set_lane_entry
from steadyarm.jit.aliasing import mark_alias_class
from steadyarm.jit.numba_types import LaneArrayType, LanesType
from steadyarm.jit.simd.instructions import (
    INDEX,
    broadcast,
    build_lane_indices,
    call_intrinsic,
    get_type_suffix,
    hide_origin,
)
from steadyarm.jit.simd.values import get_element_type

# Up to this length, comparing each entry's index with the lanes is faster than a gather.
_MAX_ENTRIES_VISITED = 8
_WORD = cgutils.intp_t
_ROWS = "rows of lanes"


def _resolve_types(array: Any, index: Any) -> tuple[Any, Any] | None:
    """The types of an entry and of its index, if lanes are involved."""
    if not isinstance(get_element_type(index), types.Integer):
        return None
    if not isinstance(index, LanesType):
        return (array.row, types.int64) if isinstance(array, LaneArrayType) else None
    if isinstance(array, LaneArrayType):
        return array.row, index
    is_flat = isinstance(array, types.Array) and (array.ndim, array.layout) == (1, "C")
    return (LanesType(array.dtype, index.count), index) if is_flat else None


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda array: types.int64 if isinstance(array, LaneArrayType) else None


@type_callable(operator.getitem)
def _type_read(context: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        found = _resolve_types(array, index)
        return found and signature(found[0], array, found[1])

    return typer


@type_callable(operator.setitem)
def _type_write(context: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        found = isinstance(array, LaneArrayType) and _resolve_types(array, index)
        return signature(types.none, array, found[1], found[0]) if found else None

    return typer


def _get_scalar_type(array: Any) -> Any:
    return array.row.element if isinstance(array, LaneArrayType) else array.dtype


@type_callable(lane_entry)
def _type_lane_entry(context: Any) -> Any:
    return lambda array, entry, lane: signature(
        _get_scalar_type(array), array, types.int64, types.int64
    )


@type_callable(set_lane_entry)
def _type_set_lane_entry(context: Any) -> Any:
    def typer(array: Any, entry: Any, lane: Any, value: Any) -> Any:
        return signature(types.none, array, types.int64, types.int64, _get_scalar_type(array))

    return typer


class _Entries:
    """A lanewise or a plain array, as LLVM instructions access it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, count: int) -> None:
        self.builder, self.count, self.lanewise = builder, count, isinstance(kind, LaneArrayType)
        fields = context.make_helper(builder, kind, value)
        self.data, self.length = fields.data, fields.nitems
        self.vector = ir.VectorType(self.data.type.pointee, count)

    def _row_address(self, entry: Any) -> Any:
        rows = self.builder.bitcast(self.data, self.vector.as_pointer())
        return self.builder.gep(rows, [entry], inbounds=True)

    def load_row(self, entry: Any) -> Any:
        builder = self.builder
        if self.lanewise:
            return mark_alias_class(builder.load(self._row_address(entry), align=8), _ROWS)
        return broadcast(builder, builder.load(builder.gep(self.data, [entry])), self.count)

    def store_row(self, entry: Any, row: Any) -> None:
        mark_alias_class(self.builder.store(row, self._row_address(entry), align=8), _ROWS)

    def gather(self, index: Any) -> Any:
        """One load per lane. Microcode mitigations make the gather instruction slower than that."""
        builder, row = self.builder, self.vector(None)
        offsets = builder.mul(index, index.type(self.count)) if self.lanewise else index
        for lane in range(self.count):
            column = builder.gep(self.data, [_WORD(lane if self.lanewise else 0)])
            offset = builder.extract_element(offsets, INDEX(lane))
            value = builder.load(builder.gep(column, [offset]))
            if self.lanewise:
                mark_alias_class(value, _ROWS)
            row = builder.insert_element(row, value, INDEX(lane))
        return row

    def scatter(self, index: Any, row: Any) -> None:
        builder, count = self.builder, self.count
        offsets = builder.add(builder.mul(index, index.type(count)), build_lane_indices(count))
        start = broadcast(builder, builder.ptrtoint(self.data, _WORD), count)
        addresses = builder.add(start, builder.mul(offsets, index.type(8)))
        pointers = builder.inttoptr(addresses, ir.VectorType(self.data.type, count))
        name = f"llvm.masked.scatter.{get_type_suffix(self.vector)}.v{count}p0"
        arguments = (row, pointers, INDEX(8), ir.VectorType(cgutils.bool_t, count)(1))
        mark_alias_class(call_intrinsic(builder, name, ir.VoidType(), *arguments), _ROWS)

    def access(
        self, index: Any, visit: Callable[[Any, Any], None], gather_or_scatter: Callable[[], None]
    ) -> None:
        """Visit each entry with the mask of lanes that index it, unless the array is long."""
        builder = self.builder
        is_short = builder.icmp_signed("<=", self.length, _WORD(_MAX_ENTRIES_VISITED))
        # This changes no index, but tells LLVM that the masks of two entries are complements.
        is_pair = builder.icmp_signed("==", self.length, _WORD(2))
        bits = broadcast(builder, builder.select(is_pair, _WORD(1), _WORD(-1)), self.count)
        with builder.if_else(is_short) as (then, otherwise):
            with then, cgutils.for_range(builder, self.length) as loop:
                entry = broadcast(builder, loop.index, self.count)
                visit(loop.index, builder.icmp_signed("==", builder.and_(index, bits), entry))
            with otherwise:
                gather_or_scatter()


@lower_builtin(len, LaneArrayType)
def _length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return context.make_helper(builder, call.args[0], values[0]).nitems


@lower_builtin(operator.getitem, LaneArrayType, types.int64)
@lower_builtin(operator.getitem, LaneArrayType, LanesType)
@lower_builtin(operator.getitem, types.Array, LanesType)
def _read(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, index = values
    entries = _Entries(context, builder, call.args[0], array, call.return_type.count)
    if call.args[1] == types.int64:
        return entries.load_row(index)
    found = cgutils.alloca_once_value(builder, entries.load_row(_WORD(0)))

    def visit(entry: Any, mask: Any) -> None:
        builder.store(builder.select(mask, entries.load_row(entry), builder.load(found)), found)

    entries.access(index, visit, lambda: builder.store(entries.gather(index), found))
    return builder.load(found)


@lower_builtin(operator.setitem, LaneArrayType, types.int64, LanesType)
@lower_builtin(operator.setitem, LaneArrayType, LanesType, LanesType)
def _write(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, index, value = values
    entries = _Entries(context, builder, call.args[0], array, call.args[2].count)

    def visit(entry: Any, mask: Any) -> None:
        row = builder.select(mask, value, entries.load_row(entry))
        entries.store_row(entry, hide_origin(builder, row))

    if call.args[1] == types.int64:
        entries.store_row(index, value)
    else:
        entries.access(index, visit, partial(entries.scatter, index, value))
    return context.get_dummy_value()


def _access_lane(context: Any, builder: Any, kind: Any, values: Any, access: Any) -> Any:
    array, entry, lane = values[:3]
    data = context.make_helper(builder, kind, array).data
    if not isinstance(kind, LaneArrayType):
        return access(builder.gep(data, [entry]))
    offset = builder.add(builder.mul(entry, _WORD(kind.row.count)), lane)
    return mark_alias_class(access(builder.gep(data, [offset])), _ROWS)


@lower_builtin(lane_entry, types.Any, types.int64, types.int64)
def _lane_entry(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _access_lane(context, builder, call.args[0], values, builder.load)


@lower_builtin(set_lane_entry, types.Any, types.int64, types.int64, types.Any)
def _set_lane_entry(context: Any, builder: Any, call: Any, values: Any) -> Any:
    _access_lane(context, builder, call.args[0], values, partial(builder.store, values[3]))
    return context.get_dummy_value()
