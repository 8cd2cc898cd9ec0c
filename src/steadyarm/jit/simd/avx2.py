"""Workarounds for LLVM's instruction selection on processors with AVX2 but no AVX-512."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core.registry import cpu_target


@cache
def has_only_avx2() -> bool:
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return "+avx2" in features and "+avx512dq" not in features


def unsigned_to_floats(builder: Any, value: Any) -> Any:
    """Convert all lanes at once, by putting each half into the mantissa of a power of two."""
    words, floats = value.type, ir.VectorType(ir.DoubleType(), value.type.count)
    high = builder.or_(builder.lshr(value, words(32)), words((1023 + 84) << 52))
    low = builder.or_(builder.and_(value, words(2**32 - 1)), words((1023 + 52) << 52))
    rest = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**52))
    return builder.fadd(rest, builder.bitcast(low, floats))
