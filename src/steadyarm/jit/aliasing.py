"""Tell LLVM which accesses to memory cannot overlap, so that it keeps fields in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from steadyarm.core.compiled import overwrite

_OFFSET = ir.IntType(64)(0)


def mark_alias_class(access: Any, name: str) -> Any:
    """Accesses in different classes never alias. An unmarked access may alias any other."""
    access.set_metadata("tbaa", _create_tag(access.module, name))
    return access


def mark_array_accesses(function: Any) -> None:
    """All other accesses are to arrays' elements or to local variables, and never to fields."""
    tag = _create_tag(function.module, "array elements")
    for block in function.blocks:
        for access in block.instructions:
            if isinstance(access, ir.LoadInstr | ir.StoreInstr) and not access.metadata:
                access.set_metadata("tbaa", tag)


def _create_tag(module: Any, name: str) -> Any:
    kind = module.add_metadata([name, module.add_metadata(["steadyarm"]), _OFFSET])
    return module.add_metadata([kind, kind, _OFFSET])


@type_callable(overwrite)
def _type_overwrite(context: Any) -> Any:
    return lambda memory, saved: types.none


@lower_builtin(overwrite, types.Array, types.Array)
def _lower_overwrite(context: Any, builder: Any, call: Any, values: Any) -> Any:
    memory, saved = (context.make_array(call.args[0])(context, builder, each) for each in values)
    cgutils.raw_memcpy(builder, memory.data, saved.data, memory.nitems, 8, align=8)
    return context.get_dummy_value()
