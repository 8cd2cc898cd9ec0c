"""Numba's compiler pipeline, extended to reject code that it would silently miscompile."""

from random import Random
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, FunctionPass, register_pass
from numba.core.cpu import CPUContext
from numba.core.errors import TypingError
from numba.core.ir_utils import build_definitions
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes
from numpy.random import RandomState

from steadyarm.core import seeding
from steadyarm.core.compiled import is_built_in
from steadyarm.core.introspection import read_annotations
from steadyarm.jit.arrays import find_array_operation
from steadyarm.jit.bitcode_cache import load_function, save_function
from steadyarm.jit.builtins import replace_builtin_calls
from steadyarm.jit.linking import LinkOnlyLibrary
from steadyarm.jit.numba_types import LanesType, ObjectType
from steadyarm.jit.pruning import prune_constant_branches
from steadyarm.jit.runtime_checks import NamingCallConvention, add_interrupt_checks
from steadyarm.jit.simd.values import get_element_type
from steadyarm.jit.super_calls import add_super_arguments

_ASSIGNABLE = {
    "bool": (types.Boolean,),
    "int": (types.Boolean, types.Integer),
    "bits": (types.Integer,),
    "float": (types.Boolean, types.Integer, types.Float),
}


class Pipeline(CompilerBase):
    def compile_extra(self, function: Any) -> Any:
        if not is_built_in(function.original):
            return super().compile_extra(function)
        if (compiled := load_function(function, self.state)) is None:
            compiled = super().compile_extra(function)
            save_function(function, self.state, compiled)
        return compiled

    def define_pipelines(self) -> list[Any]:
        self.state.library = LinkOnlyLibrary(self.state, self.state.func_id.func)
        self.state.targetctx.__class__ = _Context  # This compilation's own copy.
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_RewriteUntyped, InlineClosureLikes)
        passes.add_pass_after(_CheckStatements, NopythonTypeInference)
        passes.finalize()
        return [passes]


class _Context(CPUContext):
    @property
    def call_conv(self) -> Any:
        return NamingCallConvention(self)

    def get_function(self, function: Any, call: Any, **options: Any) -> Any:
        if lower := find_array_operation(getattr(function, "typing_key", function), call.args):
            return lambda builder, values, loc=None: lower(self, builder, call, values)
        return super().get_function(function, call, **options)


@register_pass(mutates_CFG=True, analysis_only=False)
class _RewriteUntyped(FunctionPass):
    _name = "rewrite_untyped"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        prune_constant_branches(state)
        add_super_arguments(state)
        replace_builtin_calls(state.func_ir)
        if state.flags.boundscheck:
            add_interrupt_checks(state.func_ir)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        for definitions in state.func_ir._definitions.values():
            for source in definitions:
                if isinstance(source, ir.Global) and isinstance(source.value, ImportError):
                    raise TypingError(f"A lazy import failed: {source.value}.", source.loc)
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _CheckStatements(AnalysisPass):
    _name = "check_assignments_and_calls"

    def __init__(self) -> None:
        AnalysisPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.SetAttr):
                owner = state.typemap[assignment.target.name]
                if isinstance(owner, ObjectType):
                    _check_assignment(owner, assignment, state.typemap[assignment.value.name])
            for call in block.find_exprs("call"):
                _check_call(call, state.typemap[call.func.name])
        return False


def _check_call(call: Any, callee: Any) -> None:
    function = getattr(callee, "typing_key", None)
    if isinstance(getattr(function, "__self__", None), Random | RandomState):
        fault = "np.random and Python's random module would ignore the seed."
        raise TypingError(f"{fault} {seeding.ADVICE}", call.loc)


def _check_assignment(owner: ObjectType, assignment: Any, value: Any) -> None:
    field = owner.layout.fields.get(assignment.attr)
    if field is None:
        fault = "is a constant of the class. Annotate it to make it a field"
    elif field.kind not in _ASSIGNABLE:
        fault = "cannot be replaced in compiled code. Write into an array with [:] = …"
    elif not _is_assignable(value, field.kind) or (
        isinstance(value, LanesType) and field.lanes == 1
    ):
        fault = f"is annotated as {field.kind} but is assigned a {value}"
    else:
        return
    raise TypingError(f"{owner.layout.cls.__name__}.{assignment.attr} {fault}.", assignment.loc)


def _is_assignable(value: Any, kind: str) -> bool:
    return isinstance(get_element_type(value), _ASSIGNABLE[kind])


def check_result(cls: type, method: str, result: Any) -> None:
    """Check a method's result type against its abstract declaration, if it has one."""
    for base in cls.__mro__:
        declared = vars(base).get(method)
        if not getattr(declared, "__isabstractmethod__", False):
            continue
        expected = read_annotations(declared).get("return", Any)
        if expected is None and result != types.none:
            fault = "returns a value, which would be ignored. Change its arguments in place"
        elif expected in (bool, int, float) and not _is_assignable(result, expected.__name__):
            fault = f"must always return {expected.__name__}, but returns {result}"
        else:
            return
        raise TypingError(f"{cls.__name__}.{method} {fault}.")
