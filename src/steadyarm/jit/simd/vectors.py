"""The functions of `core.vectors`.

An array that is shorter than a block is processed one number at a time. In a longer one, the last
block ends with the array and may overlap the previous block, which needs no masked instructions.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

from steadyarm.core import vectors
from steadyarm.core.vectors import BLOCK_SIZE, HALF_BLOCK_SIZE, LONG_BLOCK_SIZE, LONG_COUNT
from steadyarm.jit.simd.instructions import INDEX, broadcast, build_lane_indices, call_intrinsic

_WORD, _NUMBER = cgutils.intp_t, ir.DoubleType()
_VECTOR, _TABLE = (types.Array(types.float64, ndim, "C", readonly=True) for ndim in (1, 2))
_TARGET = types.float64[::1]


def _implement(function: Any, signature: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a lowering that takes the builder and the arguments, with arrays as structures."""

    def register(lower: Callable[..., Any]) -> None:
        def lower_call(context: Any, builder: Any, call: Any, values: Any) -> Any:
            arguments = (
                value
                if kind == types.float64
                else context.make_array(kind)(context, builder, value)
                for kind, value in zip(call.args, values, strict=True)
            )
            return lower(builder, *arguments) or context.get_dummy_value()

        infer_global(function)(type(function.__name__, (ConcreteTemplate,), {"cases": [signature]}))
        lower_builtin(function, *signature.args)(lower_call)

    return register


def _compute_min(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def _get_pointer(builder: Any, array: Any, index: Any, size: int) -> Any:
    kind = ir.VectorType(_NUMBER, size)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _load_block(builder: Any, array: Any, index: Any, size: int) -> Any:
    return builder.load(_get_pointer(builder, array, index, size), align=8)


def _store_block(builder: Any, array: Any, index: Any, block: Any) -> None:
    builder.store(block, _get_pointer(builder, array, index, block.type.count), align=8)


def _build_zeros(size: int) -> Any:
    """Unlike 0, −0 is neutral in every sum, so LLVM drops an unrolled loop's first addition."""
    return ir.VectorType(_NUMBER, size)([-0.0] * size)


def _accumulate(builder: Any, total: Any, value: Any) -> None:
    builder.store(builder.fadd(builder.load(total), value), total)


@contextmanager
def _iterate(builder: Any, start: Any, end: Any, step: int) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, start, end, _WORD(step)) as (index, _):
        yield index
        latch = builder.block
    # These loops are short, so the remainder loop of a partial unrolling costs more than it saves.
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    loop = ir.MDValue(module, [hint], str(len(module.metadata)))
    loop.operands = (loop, hint)
    latch.terminator.set_metadata("llvm.loop", loop)


def _branch_on_count(builder: Any, count: Any, *min_counts: int) -> Iterator[int]:
    """Yield each of the descending `min_counts` in its own branch, and then 1."""
    with ExitStack() as stack:
        for min_count in min_counts:
            is_reached = builder.icmp_signed(">=", count, _WORD(min_count))
            then, otherwise = stack.enter_context(builder.if_else(is_reached))
            with then:
                yield min_count
            stack.enter_context(otherwise)
        yield 1


@_implement(vectors.compute_dot, types.float64(_VECTOR, _VECTOR))
def _compute_dot(builder: Any, left: Any, right: Any) -> Any:
    count, total = (
        _compute_min(builder, left.nitems, right.nitems),
        cgutils.alloca_once(builder, _NUMBER),
    )

    def multiply(index: Any, size: int) -> Any:
        return builder.fmul(*(_load_block(builder, array, index, size) for array in (left, right)))

    for min_count in _branch_on_count(builder, count, LONG_COUNT, BLOCK_SIZE):
        size = min(min_count, LONG_BLOCK_SIZE)
        sums = cgutils.alloca_once_value(builder, zeros := _build_zeros(size))
        end, last = builder.and_(count, _WORD(-size)), builder.sub(count, _WORD(size))
        with _iterate(builder, _WORD(0), end, size) as index:
            _accumulate(builder, sums, multiply(index, size))
        if size > 1:
            overlap = broadcast(builder, builder.sub(end, last), size)
            is_new = builder.icmp_signed(">=", build_lane_indices(size), overlap)
            _accumulate(builder, sums, builder.select(is_new, multiply(last, size), zeros))
        block = builder.load(sums)
        while half := block.type.count // 2:
            lanes = (ir.VectorType(INDEX, half)(list(range(x, x + half))) for x in (0, half))
            block = builder.fadd(*(builder.shuffle_vector(block, block, x) for x in lanes))
        builder.store(builder.extract_element(block, INDEX(0)), total)
    return builder.load(total)


@_implement(vectors.add_scaled, types.none(_TARGET, types.float64, _VECTOR))
def _add_scaled(builder: Any, target: Any, factor: Any, source: Any) -> None:
    count = _compute_min(builder, target.nitems, source.nitems)

    def compute_sum(index: Any, size: int) -> Any:
        block = _load_block(builder, source, index, size)
        product = builder.fmul(broadcast(builder, factor, size), block)
        return builder.fadd(_load_block(builder, target, index, size), product)

    with builder.if_then(builder.icmp_signed(">", count, _WORD(0))):
        for size in _branch_on_count(builder, count, BLOCK_SIZE, HALF_BLOCK_SIZE):
            # The last block is read first, so that the overlap is not updated twice.
            last_sum = compute_sum(last := builder.sub(count, _WORD(size)), size)
            with _iterate(builder, _WORD(0), last, size) as index:
                _store_block(builder, target, index, compute_sum(index, size))
            _store_block(builder, target, last, last_sum)


@_implement(vectors.combine_rows, types.none(_TARGET, _VECTOR, _TABLE))
def _combine_rows(builder: Any, target: Any, weights: Any, table: Any) -> None:
    row_count, width = cgutils.unpack_tuple(builder, table.shape)
    row_count = _compute_min(builder, weights.nitems, row_count)
    start, end = _WORD(0), _compute_min(builder, target.nitems, width)
    # Several blocks at once hide the latency of the additions.
    for size in (*range(LONG_BLOCK_SIZE, 0, -BLOCK_SIZE), HALF_BLOCK_SIZE):
        stop = builder.sub(end, builder.urem(builder.sub(end, start), _WORD(size)))
        step = min(size, BLOCK_SIZE)
        with _iterate(builder, start, stop, size) as first:
            columns = [builder.add(first, _WORD(offset)) for offset in range(0, size, step)]
            sums = [cgutils.alloca_once_value(builder, _build_zeros(step)) for _ in columns]
            with _iterate(builder, _WORD(0), row_count, 1) as row:
                weight = broadcast(builder, builder.load(builder.gep(weights.data, [row])), step)
                for column, total in zip(columns, sums, strict=True):
                    index = builder.add(builder.mul(row, width), column)
                    block = _load_block(builder, table, index, step)
                    _accumulate(builder, total, builder.fmul(weight, block))
            for column, total in zip(columns, sums, strict=True):
                _store_block(builder, target, column, builder.load(total))
        start = stop


@_implement(vectors.prefetch, types.none(_VECTOR))
def _prefetch(builder: Any, values: Any) -> None:
    pointer = builder.bitcast(values.data, cgutils.voidptr_t)
    # The arguments select a read, all cache levels and the data cache.
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(INDEX, (0, 3, 1)))
