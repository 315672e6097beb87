"""The gain at a boundary in a small node, straight from its rows.

Rows are counted in 32 bits by hand, since a `range` would count in 64, which is slow on a GPU.
"""

from numba import uint32, uint64

from ...compiler.arithmetic import Number, spread, to_int32, where
from ...compiler.compilation import inline
from ...layout import NodeRows, Rules, many_classes
from ...rules.criteria import NO_GAIN, ZERO, Limits, channel_term, limit_leaf_size, split_gain


@inline
def exact_gain(rules: Rules, rows: NodeRows, limits: Limits, boundary: Number) -> Number:
    left_weight = left = spread(to_int32(0), boundary)
    row = uint32(rows.start)
    while row < uint32(rows.stop):
        is_left = rows.ranks[row] <= boundary
        left_weight = to_int32(left_weight + where(is_left, rows.pairs[uint32(2 * row)], 0))
        left, row = to_int32(left + where(is_left, rows.pairs[uint32(2 * row + 1)], 0)), uint32(row + 1)

    if many_classes(rules.n_classes):
        terms = _class_terms(rules, rows, limits, boundary, left_weight)
    elif rules.n_channels:
        terms = _output_terms(rules, rows, limits, boundary, left_weight)
    else:
        terms = channel_term(rules, left, rows.amount, left_weight, limits)
    # Missing values alone on the left would only mirror the split that has them alone on the right.
    gain = where(boundary >= 0, split_gain(rules, terms, left_weight, limits), NO_GAIN)

    if rules.min_samples_leaf > 1:
        left_rows = spread(to_int32(0), boundary)
        for index in range(rows.start, rows.stop):
            left_rows = to_int32(left_rows + where(rows.ranks[uint32(index)] <= boundary, 1, 0))
        gain = limit_leaf_size(rules, gain, left_rows, rows.stop - rows.start)
    return gain


@inline
def _class_terms(rules: Rules, rows: NodeRows, limits: Limits, boundary: Number, left_weight: Number) -> Number:
    """Rows are sorted by class, so each run of rows gives one term."""
    terms = spread(ZERO, boundary)
    left, total = spread(to_int32(0), boundary), to_int32(0)
    row = uint32(rows.start)
    while row < uint32(rows.stop):
        weight, label = rows.pairs[uint32(2 * row)], rows.pairs[uint32(2 * row + 1)]
        left, total = to_int32(left + where(rows.ranks[row] <= boundary, weight, 0)), to_int32(total + weight)
        row = uint32(row + 1)
        if row == uint32(rows.stop) or rows.pairs[uint32(2 * row + 1)] != label:
            terms = terms + channel_term(rules, left, total, left_weight, limits)
            left, total = spread(to_int32(0), boundary), to_int32(0)
    return terms


@inline
def _output_terms(rules: Rules, rows: NodeRows, limits: Limits, boundary: Number, left_weight: Number) -> Number:
    terms = spread(ZERO, boundary)
    for channel in range(rules.n_channels):
        first = 2 * ((1 + (channel >> 1)) * rows.stretch + rows.offset) + (channel & 1)
        left, total = spread(to_int32(0), boundary), to_int32(0)
        row = uint32(rows.start)
        while row < uint32(rows.stop):
            amount = rows.channels[uint64(first + 2 * row)]
            left, total = to_int32(left + where(rows.ranks[row] <= boundary, amount, 0)), to_int32(total + amount)
            row = uint32(row + 1)
        terms = terms + channel_term(rules, left, total, left_weight, limits)
    return terms
