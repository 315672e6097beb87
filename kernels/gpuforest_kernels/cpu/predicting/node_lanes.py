"""Read the fields of eight nodes into vectors, with one access to each node.

A node is found by its *offset*, twice its number. That saves a shift, since an address scales by eight at most.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from ...compiler.arithmetic import LANES, Lanes, Number, shuffle
from ...compiler.compilation import inline
from ...compiler.lanes import INTEGERS, lane_at, picking, vector_pointer
from ...layout import Array

# The steps of a transposition. Each but the last keeps to the halves of its vectors, which is cheap on AVX2.
_low_words, _high_words = picking(0, 1, 8, 9, 4, 5, 12, 13), picking(2, 3, 10, 11, 6, 7, 14, 15)
_evens, _odds = picking(0, 2, 8, 10, 4, 6, 12, 14), picking(1, 3, 9, 11, 5, 7, 13, 15)
_in_order = picking(0, 1, 4, 5, 2, 3, 6, 7)


@intrinsic
def _load_two(typing: Any, nodes: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = types.Array(types.int64, 1, "C")
        view = context.make_array(words)(context, builder)
        array = context.make_array(nodes)(context, builder, values[0])
        view.data, view.nitems = builder.bitcast(array.data, view.data.type), builder.add(array.nitems, array.nitems)
        offsets = [builder.zext(offset, array.nitems.type) for offset in values[1:]]
        halves = [
            builder.load(vector_pointer(context, builder, words, view._getvalue(), at, 2), align=8) for at in offsets
        ]
        return builder.bitcast(shuffle(builder, halves[0], halves[1], [0, 1, 2, 3]), context.get_value_type(INTEGERS))

    return INTEGERS(nodes, types.int32, types.int32), emit


@intrinsic
def _as_floats(typing: Any, low: Any, high: Any) -> Any:
    result = Lanes(types.float64)
    return result(low, high), lambda context, builder, _, values: builder.bitcast(
        shuffle(builder, values[0], values[1], list(range(2 * LANES))), context.get_value_type(result)
    )


@inline
def _load_four(nodes: Array, offsets: Number, first: int) -> tuple:
    even = _load_two(nodes, lane_at(offsets, first), lane_at(offsets, first + 2))
    odd = _load_two(nodes, lane_at(offsets, first + 1), lane_at(offsets, first + 3))
    return _low_words(even, odd), _high_words(even, odd)


@inline
def load_nodes(nodes: Array, offsets: Number) -> tuple[Number, Number, Number]:
    """Their values, features and children."""
    (low_values, low), (high_values, high) = _load_four(nodes, offsets, 0), _load_four(nodes, offsets, 4)
    features, children = _evens(low, high), _odds(low, high)
    return _as_floats(low_values, high_values), _in_order(features, features), _in_order(children, children)
