"""A tree's *sketch*: its nodes at half their size, which are quicker to read and to keep in the cache.

A node has its threshold as a float32, and then its child and its feature in one word. Rounding keeps the order of
numbers, so a rounded value that differs from the rounded threshold goes the right way. For one that does not, the
sketch has no answer. Nor has it for a rare level: of a set, it holds only the first 32, which are the most frequent.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from ...compiler.arithmetic import LANES, Number, reinterpret, shuffle, to_float32, where
from ...compiler.compilation import inline
from ...compiler.lanes import INTEGERS, emit_gather, gather, lane_numbers, store_pairs
from ...layout import Array
from .node_lanes import load_nodes

SKETCHED_LEVELS = 32
_UNEQUALLED = np.float32(np.nan)  # stands in for a leaf's value


class Sketch(NamedTuple):
    pairs: Array  # int32
    feature_bits: int  # the highest of them marks a split on a set


def make_sketch(most_nodes: int, n_features: int) -> Sketch:
    feature_bits = (n_features - 1).bit_length() + 1
    return Sketch(np.empty(2 * min(most_nodes, 2**31 >> feature_bits), np.int32), feature_bits)


@inline
def can_sketch(nodes: Array, sketch: Sketch) -> bool:
    return LANES <= nodes.size <= sketch.pairs.size >> 1


@intrinsic
def _low_bits(typing: Any, values: Any) -> Any:
    return INTEGERS(values), lambda context, builder, _, values: builder.trunc(
        builder.bitcast(values[0], ir.VectorType(ir.IntType(64), LANES)), context.get_value_type(INTEGERS)
    )


@inline
def write_sketch(nodes: Array, takes_sets: Array, sketch: Sketch) -> None:
    for start in range(0, nodes.size, LANES):
        first = min(start, nodes.size - LANES)
        values, features, children = load_nodes(nodes[uint64(first) :], lane_numbers() * 2)
        is_leaf = children < 0
        bits, features = reinterpret(where(is_leaf, _UNEQUALLED, to_float32(values))), where(is_leaf, 0, features)
        if takes_sets.size:
            by_set = gather(takes_sets, features, 0) != 0
            bits = where(by_set, _low_bits(values), bits)
            features = features | where(by_set, 1 << sketch.feature_bits - 1, 0)
        store_pairs(sketch.pairs, first, bits, where(is_leaf, -1, children) << sketch.feature_bits | features)


@intrinsic
def _gather_pairs(typing: Any, pairs: Any, offsets: Any) -> Any:
    """They are loaded in an order that keeps every shuffle to the halves of its vectors."""
    result, order = types.UniTuple(INTEGERS, 2), [0, 1, 4, 5, 2, 3, 6, 7]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = values[0], shuffle(builder, values[1], values[1], order), ir.IntType(64)(0)
        loaded = emit_gather(context, builder, pairs, arguments, ir.DoubleType(), 2)
        words = builder.bitcast(loaded, ir.VectorType(ir.IntType(32), 2 * LANES))
        members = [shuffle(builder, words, words, [2 * lane + member for lane in order]) for member in (0, 1)]
        return context.make_tuple(builder, result, members)

    return result(pairs, offsets), emit


@inline
def load_sketched(sketch: Sketch, offsets: Number) -> tuple[Number, Number, Number, Number]:
    """As `load_nodes`, and then a number that is not zero at a split on a set. A leaf has feature 0 and child -1."""
    (thresholds, words), mark = _gather_pairs(sketch.pairs, offsets), 1 << sketch.feature_bits - 1
    return reinterpret(thresholds), words & (mark - 1), words >> sketch.feature_bits, words & mark
