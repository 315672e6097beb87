"""Ranks in lanes of their own 16 bits, of which a register holds twice as many."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..arithmetic import LANES, Lanes, Number, shuffle, where
from ..compilation import inline
from ..lanes import INTEGERS, emit_gather, has_avx2, vector_pointer
from ..layout import Array

WINDOW = 32  # bytes of a row that one instruction can pick ranks from
MAX_WINDOWS = 4  # beyond these, a load for each lane is faster
RANKS, SQUARE = Lanes(types.uint16), Lanes(types.uint16, LANES * LANES)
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
def _shuffle_bytes(typing: Any, data: Any, start: Any, low: Any, high: Any) -> Any:
    """`low` and `high` pick two bytes for each lane from the two halves of a window. The results are merged."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        window = builder.load(vector_pointer(context, builder, data, values[0], values[1], WINDOW), align=1)
        both = ir.VectorType(_RANK, 2 * LANES)
        picks = builder.bitcast(
            builder.trunc(shuffle(builder, values[2], values[3], list(range(2 * LANES))), both), window.type
        )
        kind = ir.FunctionType(window.type, [window.type] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
        picked = builder.bitcast(builder.call(function, [window, picks]), both)
        return builder.or_(*(shuffle(builder, picked, picked, list(range(at, at + LANES))) for at in (0, LANES)))

    return RANKS(data, types.int64, INTEGERS, INTEGERS), emit


@inline
def _pick_in_window(data: Array, start: int, offsets: Number, rank_bytes: int) -> Number:
    """Lanes whose offsets lie outside it are zero."""
    picks = (offsets & 15) * 0x101 + where(rank_bytes == 2, 0x100, _NOTHING << 8)
    low, high = where(offsets >> 4 == 0, picks, _NOTHING * 0x101), where(offsets >> 4 == 1, picks, _NOTHING * 0x101)
    return _shuffle_bytes(data, start, low, high)


@inline
def pick_ranks(data: Array, start: int, length: int, offsets: Number, rank_bytes: int) -> Number:
    """The ranks at these offsets among the bytes data[start:][:length]. A few bytes are read whole and shuffled."""
    if not _can_shuffle() or length > MAX_WINDOWS * WINDOW:
        return _gather_ranks(data, offsets, start) & ((1 << 8 * rank_bytes) - 1)
    ranks = _pick_in_window(data, start, offsets, rank_bytes)
    for skipped in range(WINDOW, MAX_WINDOWS * WINDOW, WINDOW):
        if skipped >= length:
            break
        ranks = ranks | _pick_in_window(data, start + skipped, offsets - skipped, rank_bytes)
    return ranks


@intrinsic
def load_bytes(typing: Any, data: Any, index: Any) -> Any:
    """A window of them."""
    return Lanes(types.uint8, WINDOW)(data, types.int64), lambda context, builder, _, values: builder.load(
        vector_pointer(context, builder, data, values[0], values[1], WINDOW), align=1
    )
