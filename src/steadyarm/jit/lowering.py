"""Numba lowering of field reads, field writes and method calls through a pointer to slots."""

import operator
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_new_ref
from numba.core.typing import signature
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from steadyarm.jit.aliasing import mark_alias_class
from steadyarm.jit.arrays import build_array, normalize_index
from steadyarm.jit.functions import get_method_dispatcher
from steadyarm.jit.layout import Field
from steadyarm.jit.numba_types import (
    ComponentListType,
    ObjectType,
    VirtualType,
    get_boundary_type,
    get_numba_type,
)
from steadyarm.jit.pipeline import check_result
from steadyarm.jit.simd.instructions import hide_origin

_WORD = ir.IntType(64)


class _Method(types.BoundFunction):
    """A method of an object or of a virtual component, bound to it."""

    def __init__(self, this: Any, method: str) -> None:
        self.this, self.method = this, method
        types.Opaque.__init__(self, f"{this}.{method}")

    @property
    def key(self) -> object:
        return self.this, self.method

    def unify(self, context: Any, other: Any) -> None:
        return None

    def get_call_signatures(self) -> Any:
        return (), True

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(self.this, VirtualType):
            declared = dict(self.this.interface.methods)[self.method]
            parameters = [get_numba_type(argument) for argument in declared.arguments]
            return signature(get_numba_type(declared.result), *parameters, recvr=self.this)
        # Literal types would compile a copy of the method for each constant argument.
        given = (ObjectType(self.this.layout), *map(types.unliteral, arguments))
        named = {name: types.unliteral(value) for name, value in keywords.items()}
        dispatcher = types.Dispatcher(get_method_dispatcher(self.this, self.method))
        call = dispatcher.get_call_type(context, given, named)
        check_result(self.this.layout.cls, self.method, call.return_type)
        return call.as_method().replace(recvr=self.this)

    def get_impl_key(self, call: Any) -> Any:
        return self

    def lower(self, context: Any, builder: Any, call: Any, values: Any) -> Any:
        if isinstance(self.this, VirtualType):
            return self._lower_virtual(context, builder, call, values)
        given = (ObjectType(self.this.layout), *call.args[1:])
        compiled = get_method_dispatcher(self.this, self.method).overloads[given]
        context.add_linking_libs([compiled.library])
        result = context.call_internal(builder, compiled.fndesc, compiled.signature, values)
        return impl_ret_new_ref(context, builder, call.return_type, result)

    def _lower_virtual(self, context: Any, builder: Any, call: Any, values: Any) -> Any:
        methods = dict(self.this.interface.methods)
        declared = methods[self.method].arguments
        parameters = [types.int64, *map(get_boundary_type, declared)]
        passed = [
            builder.ptrtoint(value, _WORD) if argument.kind == "component" else value
            for argument, value in zip(declared, values[1:], strict=True)
        ]
        function_type = context.call_conv.get_function_type(call.return_type, parameters)
        slot = 1 + list(methods).index(self.method)
        function = _load_invariant(builder, values[0], slot, function_type.as_pointer())
        this = _load_invariant(builder, values[0], 0, _WORD)
        status, result = context.call_conv.call_function(
            builder, function, call.return_type, parameters, [this, *passed]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result


register_model(_Method)(models.OpaqueModel)
_methods: dict[object, _Method] = {}


def _get_method_type(this: Any, name: str) -> _Method:
    if (this, name) not in _methods:
        method = _methods[this, name] = _Method(this, name)
        lower_builtin(method, types.VarArg(types.Any))(method.lower)
    return _methods[this, name]


@infer_getattr
class _ObjectAttributes(AttributeTemplate):
    key = ObjectType

    def generic_resolve(self, this: ObjectType, name: str) -> Any:
        layout = this.layout
        if name in layout.fields:
            return get_numba_type(layout.fields[name])
        if name in layout.constants:
            return typeof(layout.constants[name])
        if get_method_dispatcher(this, name):
            return _get_method_type(this, name)
        raise TypingError(
            f'Compiled code cannot see "{name}" on {layout.cls.__name__}. Annotate it on the class '
            "as an int, float, bool, array or Compiled object, and give it a value in __init__ or "
            "start. Properties are not compiled, and static methods are called on the class."
        )


@infer_getattr
class _VirtualAttributes(AttributeTemplate):
    key = VirtualType

    def generic_resolve(self, this: VirtualType, name: str) -> Any:
        return _get_method_type(this, name) if name in dict(this.interface.methods) else None


@lower_getattr_generic(ObjectType)
def _lower_field_read(context: Any, builder: Any, this: ObjectType, pointer: Any, name: str) -> Any:
    if name in this.layout.constants:
        value = this.layout.constants[name]
        return context.get_constant(typeof(value), value)
    field = this.layout.fields[name]
    if field.kind == "array":
        borrow = _borrow_lanes if field.lanes > 1 else _borrow_array
        return borrow(context, builder, pointer, field)
    if field.kind in ("component", "components"):
        return _load_invariant(builder, pointer, field.slot, cgutils.voidptr_t)
    if field.kind == "virtual":
        return builder.bitcast(
            _get_slot_pointer(builder, pointer, field.slot, _WORD), cgutils.voidptr_t
        )
    stored = _get_stored_type(field)
    slot = _get_slot_pointer(builder, pointer, field.slot, context.get_value_type(stored))
    value = mark_alias_class(builder.load(slot, align=8), name)
    return context.cast(builder, value, stored, get_numba_type(field))


@lower_setattr_generic(ObjectType)
def _lower_field_write(context: Any, builder: Any, call: Any, values: Any, name: str) -> None:
    (this, given), (pointer, value) = call.args, values
    field = this.layout.fields[name]
    stored = _get_stored_type(field)
    value = context.cast(builder, value, given, stored)
    if field.lanes > 1:
        value = hide_origin(builder, value)
    slot = _get_slot_pointer(builder, pointer, field.slot, context.get_value_type(stored))
    mark_alias_class(builder.store(value, slot, align=8), name)


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda items: types.int64 if isinstance(items, ComponentListType) else None


@lower_builtin(len, ComponentListType)
def _lower_length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _load_invariant(builder, values[0], 0, _WORD)


@type_callable(operator.getitem)
def _type_element(context: Any) -> Any:
    def typer(items: Any, index: Any) -> Any:
        if isinstance(items, ComponentListType) and isinstance(index, types.Integer):
            return signature(items.element, items, types.int64)
        return None

    return typer


@lower_builtin(operator.getitem, ComponentListType, types.int64)
def _lower_element(context: Any, builder: Any, call: Any, values: Any) -> Any:
    table, index = values
    length = _load_invariant(builder, table, 0, _WORD)
    index = normalize_index(context, builder, index, length, is_signed=True)
    shifted = builder.gep(builder.bitcast(table, _WORD.as_pointer()), [index])
    return _load_invariant(builder, shifted, 1, cgutils.voidptr_t)


def _get_stored_type(field: Field) -> Any:
    return types.int64 if field.kind == "bool" else get_numba_type(field)


def _get_slot_pointer(builder: Any, pointer: Any, slot: int, kind: Any) -> Any:
    words = builder.bitcast(pointer, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(slot)], inbounds=True), kind.as_pointer())


def _load_invariant(builder: Any, pointer: Any, slot: int, kind: Any) -> Any:
    """Load a slot that compiled code never changes, which lets LLVM hoist it out of loops."""
    value = builder.load(_get_slot_pointer(builder, pointer, slot, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _get_extent(builder: Any, pointer: Any, field: Field, axis: int) -> Any:
    if field.shape:
        return _WORD(field.shape[axis])
    return _load_invariant(builder, pointer, field.slot + 1 + axis, _WORD)


def _borrow_lanes(context: Any, builder: Any, pointer: Any, field: Field) -> Any:
    array = context.make_helper(builder, get_numba_type(field))
    array.data = _load_invariant(builder, pointer, field.slot, array.data.type)
    array.nitems = _get_extent(builder, pointer, field, 0)
    return array._getvalue()


def _borrow_array(context: Any, builder: Any, pointer: Any, field: Field) -> Any:
    array_type = get_numba_type(field)
    element = context.get_data_type(array_type.dtype)
    shape = [_get_extent(builder, pointer, field, axis) for axis in range(array_type.ndim)]
    data = _load_invariant(builder, pointer, field.slot, element.as_pointer())
    return build_array(context, builder, array_type, data, shape)
