"""Move `Lanes` in and out of contiguous arrays, and combine the lanes of one vector.

Loads and stores always touch eight elements, so buffers are padded to allow for that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .arithmetic import LANES, Lanes, Number, maximum, minimum, shuffle, where
from .compilation import Array, inline

INTEGERS = Lanes(types.int32)


def vector_pointer(context: Any, builder: Any, kind: types.Array, array: Any, index: Any, count: int = LANES) -> Any:
    """Emit the address of array[index : index + count], as that of a vector."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in index, builder.add(index, index.type(count - 1)):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), ir.VectorType(array.data.type.pointee, count).as_pointer())


def has_avx2(context: Any) -> bool:
    return "+avx2" in context.codegen().magic_tuple()[-1]


def _lane_by_lane(builder: Any, kind: ir.VectorType, indices: Any, element: Callable[[Any], Any]) -> Any:
    """Emit a vector of `element(index)` for each lane of `indices`."""
    result = ir.Constant(kind, ir.Undefined)
    for lane in map(ir.IntType(32), range(LANES)):
        result = builder.insert_element(result, element(builder.extract_element(indices, lane)), lane)
    return result


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Eight elements from `index` on. Integers come as int32."""
    result = Lanes(array.dtype) if isinstance(array.dtype, types.Float) else INTEGERS

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(vector_pointer(context, builder, array, *values), align=array.dtype.bitwidth // 8)
        return builder.zext(vector, context.get_value_type(result)) if array.dtype.bitwidth < 32 else vector

    return result(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = vector_pointer(context, builder, array, values[0], values[1], lanes.count)
        narrows = array.dtype.bitwidth < lanes.dtype.bitwidth
        vector = builder.trunc(values[2], pointer.type.pointee) if narrows else values[2]
        builder.store(vector, pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def store_ranks(typing: Any, ranks: Any, index: Any, lanes: Any) -> Any:
    """As `store` into uint16, at a multiple of eight. A GPU then makes one access of it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, words = vector_pointer(context, builder, ranks, *values[:2]), ir.VectorType(ir.IntType(32), LANES // 2)
        vector = builder.bitcast(builder.trunc(values[2], pointer.type.pointee), words)
        builder.store(vector, builder.bitcast(pointer, words.as_pointer()), align=16)

    return types.void(ranks, types.int64, lanes), emit


def emit_gather(context: Any, builder: Any, kind: types.Array, values: Any, element: ir.Type, count: int) -> Any:
    """Emit a vector of `element`s, each read from `count` items of an array. `values` is (array, indices, start)."""
    array, indices, start = values

    def read(index: Any) -> Any:
        pointer = vector_pointer(
            context, builder, kind, array, builder.add(start, builder.zext(index, start.type)), count
        )
        return builder.load(builder.bitcast(pointer, element.as_pointer()), align=1)

    return _lane_by_lane(builder, ir.VectorType(element, LANES), indices, read)


@intrinsic
def gather(typing: Any, array: Any, indices: Any, start: Any) -> Any:
    """The eight elements array[start + indices]. Integers come as int32."""
    result = Lanes(array.dtype) if isinstance(array.dtype, types.Float) else INTEGERS

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = emit_gather(context, builder, array, values, context.get_value_type(array.dtype), 1)
        if array.dtype.bitwidth >= 32:
            return vector
        return (builder.sext if array.dtype.signed else builder.zext)(vector, context.get_value_type(result))

    return result(array, indices, types.int64), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return INTEGERS(), lambda context, *_: ir.Constant(context.get_value_type(INTEGERS), list(range(LANES)))


@intrinsic
def lane_at(typing: Any, lanes: Any, index: Any) -> Any:
    return lanes.dtype(lanes, types.int32), lambda _, builder, __, values: builder.extract_element(*values)


@inline
def first_lane(lanes: Number) -> Number:
    return lane_at(lanes, 0)


@intrinsic
def lane_bits(typing: Any, conditions: Any) -> Any:
    """A bit for each lane in which the condition holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(conditions), emit


@intrinsic
def count_lanes(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_lane(typing: Any, bits: Any) -> Any:
    """The first lane of a set that is not empty."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


@intrinsic
def permute(typing: Any, lanes: Any, picks: Any) -> Any:
    """Lane i of the result is lanes[picks[i]], for int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if has_avx2(context):  # LLVM finds this by itself only outside loops
            kind = ir.FunctionType(values[0].type, [values[0].type] * 2)
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd"), values)
        return _lane_by_lane(builder, values[0].type, values[1], lambda pick: builder.extract_element(values[0], pick))

    return INTEGERS(INTEGERS, INTEGERS), emit


def picking(*picks: int) -> Any:
    """Make the function that picks these lanes from two vectors, whose lanes are numbered 0 to 15."""

    @intrinsic
    def pick(typing: Any, first: Any, second: Any) -> Any:
        return first(first, first), lambda _, builder, __, values: shuffle(builder, values[0], values[1], list(picks))

    return pick


_evens, _odds = picking(*range(0, 16, 2)), picking(*range(1, 16, 2))
_zip_low, _zip_high = picking(0, 8, 1, 9, 2, 10, 3, 11), picking(4, 12, 5, 13, 6, 14, 7, 15)
_swap_1, _swap_2, _swap_4 = (picking(*(lane ^ distance for lane in range(LANES))) for distance in (1, 2, 4))
# Shifts stay inside each half of the vector where they can, which is cheaper on AVX2.
_up_1, _up_2 = picking(8, 0, 1, 2, 8, 4, 5, 6), picking(8, 8, 0, 1, 8, 8, 4, 5)
_carry_half, _last = picking(8, 8, 8, 8, 3, 3, 3, 3), picking(*[7] * LANES)


@inline
def load_pairs(array: Array, pair: int) -> tuple[Number, Number]:
    """The first and the second members of eight pairs."""
    low, high = load(array, 2 * pair), load(array, 2 * pair + LANES)
    return _evens(low, high), _odds(low, high)


@inline
def store_pairs(array: Array, pair: int, firsts: Number, seconds: Number) -> None:
    store(array, 2 * pair, _zip_low(firsts, seconds))
    store(array, 2 * pair + LANES, _zip_high(firsts, seconds))


@inline
def running_sum(lanes: Number, before: Number) -> tuple[Number, Number]:
    """The running sum of the lanes, on top of `before`; and its last value in every lane, to go on from."""
    zeros = lanes ^ lanes
    lanes = lanes + _up_1(lanes, zeros)
    lanes = lanes + _up_2(lanes, zeros)
    lanes = lanes + _carry_half(lanes, zeros)
    return lanes + before, _last(lanes, lanes) + before


@inline
def lane_sum(lanes: Number) -> Number:
    lanes = lanes + _swap_4(lanes, lanes)
    lanes = lanes + _swap_2(lanes, lanes)
    return first_lane(lanes + _swap_1(lanes, lanes))


@inline
def lane_min(lanes: Number) -> Number:
    lanes = minimum(lanes, _swap_4(lanes, lanes))
    lanes = minimum(lanes, _swap_2(lanes, lanes))
    return first_lane(minimum(lanes, _swap_1(lanes, lanes)))


@inline
def lane_max(lanes: Number) -> Number:
    lanes = maximum(lanes, _swap_4(lanes, lanes))
    lanes = maximum(lanes, _swap_2(lanes, lanes))
    return first_lane(maximum(lanes, _swap_1(lanes, lanes)))


@inline
def load_within(array: Array, index: int, stop: int) -> Number:
    """As `load`, but lanes from `stop` on repeat the first. They then change no least or greatest value."""
    lanes = load(array, index)
    return where(lane_numbers() < stop - index, lanes, first_lane(lanes))


# For each set of lanes, as bits: those lanes in order, and then the others in order.
_SORTED_LANES = np.array(
    [sorted(range(LANES), key=lambda lane: ~bits >> lane & 1) for bits in range(2**LANES)], np.uint8
).ravel()


@inline
def chosen_first(bits: int) -> Number:
    """The picks that bring a set of lanes to the front."""
    return load(_SORTED_LANES, bits * LANES)


# For each set of lanes: how many of them lie before each lane.
_LANES_BEFORE = np.array(
    [[(bits % 2**lane).bit_count() for lane in range(LANES)] for bits in range(2**LANES)], np.uint8
).ravel()


@inline
def chosen_in_turn(bits: int) -> Number:
    """The picks that deal the first lanes out to a set of lanes."""
    return load(_LANES_BEFORE, bits * LANES)
