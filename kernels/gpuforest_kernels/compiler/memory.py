"""Accesses to memory that Numba has no words for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .arithmetic import LANES
from .compilation import Array
from .lanes import INTEGERS, vector_pointer


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring array[index] into the cache. The index need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        read, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep_close, as_data])

    return types.void(array, types.int64), emit


@intrinsic
def touch(typing: Any, array: Any, index: Any) -> Any:
    """Read array[index] for the cache's sake. Unlike a prefetch, this is never dropped when memory is busy."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        builder.load_atomic(builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), "monotonic", 1)

    return types.void(array, types.int64), emit


@intrinsic
def load_indices(typing: Any, array: Any, index: Any) -> Any:
    """As `lanes.load`, for int32 that are to be used one by one. Four loads and four shifts beat eight loads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, word = ir.Constant(context.get_value_type(INTEGERS), ir.Undefined), ir.IntType(64)
        for first in range(0, LANES, 2):
            pointer = vector_pointer(context, builder, array, values[0], builder.add(values[1], word(first)), 2)
            both = builder.load(builder.bitcast(pointer, word.as_pointer()), align=4)
            for lane, half in enumerate((both, builder.lshr(both, word(32))), first):
                lanes = builder.insert_element(lanes, builder.trunc(half, cgutils.int32_t), cgutils.int32_t(lane))
        return lanes

    return INTEGERS(array, types.int64), emit


@intrinsic(prefer_literal=True)
def stack_array(typing: Any, length: Any, dtype: Any) -> Any:
    """A constant number of integers, which last until the calling function returns."""
    result = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, size = context.make_array(result)(context, builder), cgutils.intp_t(result.dtype.bitwidth // 8)
        data = cgutils.alloca_once(builder, ir.IntType(result.dtype.bitwidth), length.literal_value)
        populate_array(array, data, [cgutils.intp_t(length.literal_value)], [size], size, None)
        return array._getvalue()

    return result(length, dtype), emit


@intrinsic
def is_raised(typing: Any, flag: Any) -> Any:
    """Whether another thread has set the one byte of `flag`. A plain load could be hoisted out of its loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flag)(context, builder, values[0]).data
        return builder.trunc(builder.load_atomic(data, "monotonic", 1), ir.IntType(1))

    return types.boolean(flag), emit


def aligned(length: int, dtype: type) -> Array:
    """Zeros from the start of a cache line, so that no vector of them lies across two."""
    room = np.zeros(length * np.dtype(dtype).itemsize + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][: room.size - 64].view(dtype)
