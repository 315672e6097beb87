"""Ranks in lanes of their own 16 bits, of which a register holds twice as many."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...compiler.arithmetic import LANES, Lanes, Number, shuffle, where
from ...compiler.compilation import inline
from ...compiler.lanes import INTEGERS, emit_gather, has_avx2, lane_numbers, vector_pointer
from ...layout import Array

WINDOW = 32  # bytes of a row that one instruction can pick ranks from
MAX_WINDOWS = 4  # beyond these, a load for each lane is faster
RANKS, HALVES, SQUARE = (Lanes(types.uint16, n_vectors * LANES) for n_vectors in (1, 2, LANES))
_RANK, _NOTHING = ir.IntType(16), 0x80  # a byte shuffle's pick for zero


def _loading(count: int, result: Lanes) -> Any:
    @intrinsic
    def load(typing: Any, ranks: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = builder.load(vector_pointer(context, builder, ranks, values[0], values[1], count), align=2)
            return shuffle(builder, vector, vector, [lane % count for lane in range(result.count)])

        return result(ranks, types.int64), emit

    return load


# One vector of ranks; eight vectors; and one vector eight times.
load_ranks, load_square, load_repeated = _loading(LANES, RANKS), _loading(SQUARE.count, SQUARE), _loading(LANES, SQUARE)
_load_halves = _loading(HALVES.count, HALVES)


@intrinsic
def _gather_ranks(typing: Any, data: Any, offsets: Any, start: Any) -> Any:
    """The two bytes at each of data[start + offsets]."""
    return RANKS(data, offsets, types.int64), lambda context, builder, _, values: emit_gather(
        context, builder, data, values, _RANK, 2
    )


@intrinsic
def _can_shuffle(typing: Any) -> Any:
    return types.boolean(), lambda context, *_: context.get_constant(types.boolean, has_avx2(context))


@intrinsic
def _shuffle_bytes(typing: Any, data: Any, start: Any, picks: Any) -> Any:
    """From each half of a window, two bytes for each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        window = builder.load(vector_pointer(context, builder, data, values[0], values[1], WINDOW), align=1)
        kind = ir.FunctionType(window.type, [window.type] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
        picked = builder.call(function, [window, builder.bitcast(values[2], window.type)])
        return builder.bitcast(picked, values[2].type)

    return HALVES(data, types.int64, HALVES), emit


@intrinsic
def _join(typing: Any, low: Any, high: Any) -> Any:
    return HALVES(INTEGERS, INTEGERS), lambda context, builder, _, values: builder.trunc(
        shuffle(builder, values[0], values[1], list(range(2 * LANES))), context.get_value_type(HALVES)
    )


@intrinsic
def _merge(typing: Any, halves: Any) -> Any:
    return RANKS(HALVES), lambda _, builder, __, values: builder.or_(
        *(shuffle(builder, values[0], values[0], list(range(at, at + LANES))) for at in (0, LANES))
    )


@inline
def _pick_in_window(data: Array, start: int, offsets: Number, rank_bytes: int) -> Number:
    """Lanes whose offsets lie outside a half are zero in it."""
    picks = (offsets & 15) * 0x101 + where(rank_bytes == 2, 0x100, _NOTHING << 8)
    low, high = where(offsets >> 4 == 0, picks, _NOTHING * 0x101), where(offsets >> 4 == 1, picks, _NOTHING * 0x101)
    return _shuffle_bytes(data, start, _join(low, high))


@inline
def pick_ranks(data: Array, start: int, length: int, offsets: Number, rank_bytes: int) -> Number:
    """The ranks at these offsets among the bytes data[start:][:length]. A few bytes are read whole and shuffled."""
    if not _can_shuffle() or length > MAX_WINDOWS * WINDOW:
        return _gather_ranks(data, offsets, start) & ((1 << 8 * rank_bytes) - 1)
    halves = _pick_in_window(data, start, offsets, rank_bytes)
    for skipped in range(WINDOW, MAX_WINDOWS * WINDOW, WINDOW):
        if skipped >= length:
            break
        halves = halves | _pick_in_window(data, start + skipped, offsets - skipped, rank_bytes)
    return _merge(halves)


# For each of eight vectors: the picks that move its first rank to the lane of its own number.
_FIRST_RANKS = np.where(np.eye(LANES), 0x100, _NOTHING * 0x101).astype(np.uint16).ravel()


@inline
def pick_lane(data: Array, start: int, lane: int) -> Number:
    """One lane of each of the eight vectors of ranks from data[start] on."""
    if not _can_shuffle():
        return _gather_ranks(data, (lane_numbers() * LANES + lane) * 2, start)
    halves = _shuffle_bytes(data, start, _load_halves(_FIRST_RANKS, 0) + lane * 0x202)
    for first in range(2 * LANES, LANES * LANES, 2 * LANES):
        halves = halves | _shuffle_bytes(data, start + 2 * first, _load_halves(_FIRST_RANKS, first) + lane * 0x202)
    return _merge(halves)


@intrinsic
def load_bytes(typing: Any, data: Any, index: Any) -> Any:
    """A window of them."""
    return Lanes(types.uint8, WINDOW)(data, types.int64), lambda context, builder, _, values: builder.load(
        vector_pointer(context, builder, data, values[0], values[1], WINDOW), align=1
    )
