"""What checked code adds to Numba's bounds checks: the failing method's name, and interrupts."""

import re
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.callconv import CPUCallConv
from numba.extending import intrinsic

from steadyarm.core.errors import BoundsError
from steadyarm.core.interrupts import check_interrupt

_WORD = llvm.IntType(64)
_ITERATIONS_PER_CLOCK_READ = 256
# Calling Python takes the GIL, so only a loop that has run for this long does it.
_NANOSECONDS_PER_INTERRUPT_CHECK = 50_000_000


class NamingCallConvention(CPUCallConv):
    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, loc: Any = None, func_name: Any = None
    ) -> None:
        # Only errors that Numba raises itself have no location.
        name = getattr(self.context.fndesc, "qualname", "")
        if exc is IndexError and loc is None and (match := re.match(r"(.+)_[0-9a-f]{32}", name)):
            method = match[1].rpartition("<locals>.")[2]
            advice = "Run it with compiled=False (--uncompiled) to see the line and the index."
            exc, exc_args = BoundsError, (f"{method}: {exc_args[0]}. {advice}",)
        super().return_user_exc(builder, exc, exc_args, loc, func_name)


def add_interrupt_checks(function_ir: Any) -> None:
    """Call `_poll_interrupt` in the header of every loop."""
    for loop in compute_cfg_from_blocks(function_ir.blocks).loops().values():
        block = function_ir.blocks[loop.header]
        location = block.loc
        poll, result = block.scope.make_temp(location), block.scope.make_temp(location)
        block.prepend(ir.Assign(ir.Expr.call(poll, [], (), location), result, location))
        block.prepend(ir.Assign(ir.Global("poll", _poll_interrupt, location), poll, location))


@intrinsic
def _poll_interrupt(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        # Numba zeroes stack slots once per call of the enclosing function.
        counter, last_check, clock = (cgutils.alloca_once(builder, _WORD) for _ in range(3))
        count = builder.add(builder.load(counter), _WORD(1))
        builder.store(count, counter)
        phase = builder.urem(count, _WORD(_ITERATIONS_PER_CLOCK_READ))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, phase)):
            kind = llvm.FunctionType(llvm.IntType(32), [clock.type])
            read = cgutils.get_or_insert_function(builder.module, kind, "PyTime_MonotonicRaw")
            builder.call(read, [clock])
            now, last = builder.load(clock), builder.load(last_check)
            last = builder.select(cgutils.is_null(builder, last), now, last)
            interval = _WORD(_NANOSECONDS_PER_INTERRUPT_CHECK)
            is_due = builder.icmp_signed(">", builder.sub(now, last), interval)
            builder.store(builder.select(is_due, now, last), last_check)
            with cgutils.if_unlikely(builder, is_due):
                _call_check_interrupt(context, builder)
        return context.get_dummy_value()

    return types.none(), generate


def _call_check_interrupt(context: Any, builder: Any) -> None:
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    function = python.unserialize(python.serialize_object(check_interrupt))
    # Loading the function runs Python code, so it can raise KeyboardInterrupt too.
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, function)):
        python.decref(python.call_function_objargs(function, []))
        python.decref(function)
    has_raised = cgutils.is_not_null(builder, python.err_occurred())
    python.gil_release(gil)
    with cgutils.if_unlikely(builder, has_raised):
        context.call_conv.return_exc(builder)
