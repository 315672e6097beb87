"""Which nodes split, which splits are candidates, and which way a row then goes.

A candidate on a feature is a *boundary*, the greatest rank that goes left, and a side for missing values. The two are
packed in a `choice`. Among equal gains the feature drawn first wins, and then the least choice.
"""

import math
from typing import Any, NamedTuple

from numba import uint32, uint64

from .arithmetic import Number, bit_length, maximum, minimum, spread, to_int32, where
from .compilation import inline
from .criteria import ZERO, channel_term, limit_leaf_size, split_gain
from .layout import CELLS, MAX_LEVELS, Array, Levels, Rules, many_classes

MISSING_LEFT = 1 << 16  # a choice's flag, above its boundary
CHOICE_BITS = 17
NO_RANK = MAX_LEVELS  # stands in for the least of no ranks


@inline
def may_split(rules: Rules, n_rows: int, depth: int) -> bool:
    return depth < rules.max_depth and n_rows >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)


@inline
def features_wanted(rules: Rules, n_rows: int) -> int:
    """How many features that vary in the node it tries. Every split of two rows is as good as the first."""
    return 1 if n_rows == 2 else rules.max_features


@inline
def cell_shift(least: int, greatest: int) -> int:
    """The least shift that fits a node's ranks into the cells of a histogram."""
    return max(bit_length(greatest - least) - bit_length(CELLS - 1), 0)


@inline
def cell_of(rank: Number, missing: int, least: int, shift: int) -> Number:
    return where(rank == missing, CELLS, (rank - least) >> shift)


@inline
def cell_boundary(cell: Number, least: int, greatest: int, shift: int) -> Number:
    """The boundary that puts a cell, and those before it, on the left."""
    return minimum(((cell + 1) << shift) + (least - 1), greatest)


@inline
def sorting_rank(rank: Number, missing: int, side: int) -> Number:
    """A rank, with a missing value put after all others if `side` is 0, and before them if it is MISSING_LEFT."""
    return where(rank == missing, where(side == 0, NO_RANK, -1), rank)


@inline
def goes_left(rank: Number, missing: int, choice: int) -> Number:
    return sorting_rank(rank, missing, choice & MISSING_LEFT) <= (choice & (MISSING_LEFT - 1))


@inline
def exact_gain(
    rules: Rules, ranks: Array, pairs: Array, start: int, stop: int, totals: tuple, boundary: Number
) -> Number:
    """The gain at a boundary in a small node, straight from its rows.

    `ranks` holds sorting ranks. `pairs` holds two entries per row: its fixed weight, then its fixed amount or, among
    many classes, its class. `totals` are the node's weight and amount.
    """
    weight, amount = totals
    left_weight = left = spread(to_int32(0), boundary)
    row = uint32(start)  # a `range` would count in 64 bits, which is slow on a GPU
    while row < uint32(stop):
        is_left, row_weight, row_amount = ranks[row] <= boundary, pairs[uint32(2 * row)], pairs[uint32(2 * row + 1)]
        left_weight = to_int32(left_weight + where(is_left, row_weight, 0))
        left, row = to_int32(left + where(is_left, row_amount, 0)), uint32(row + 1)

    if many_classes(rules.n_classes):
        terms = _class_terms(rules, ranks, pairs, start, stop, boundary, left_weight, weight)
    else:
        terms = channel_term(rules, left, amount, left_weight, weight)
    gain = split_gain(rules, terms, left_weight, weight)

    if rules.min_samples_leaf > 1:
        left_rows = spread(to_int32(0), boundary)
        for row in range(start, stop):
            left_rows = to_int32(left_rows + where(ranks[uint32(row)] <= boundary, 1, 0))
        gain = limit_leaf_size(rules, gain, left_rows, stop - start)
    return gain


@inline
def _class_terms(
    rules: Rules, ranks: Array, pairs: Array, start: int, stop: int, boundary: Number, left_weight: Number, weight: int
) -> Number:
    """Rows are sorted by class, so each run of rows gives one term."""
    terms = spread(ZERO, boundary)
    left, total, row = spread(to_int32(0), boundary), to_int32(0), uint32(start)
    while row < uint32(stop):
        row_weight, label = pairs[uint32(2 * row)], pairs[uint32(2 * row + 1)]
        left, total = to_int32(left + where(ranks[row] <= boundary, row_weight, 0)), to_int32(total + row_weight)
        row = uint32(row + 1)
        if row == uint32(stop) or pairs[uint32(2 * row + 1)] != label:
            terms = terms + channel_term(rules, left, total, left_weight, weight)
            left, total = spread(to_int32(0), boundary), to_int32(0)
    return terms


class Tally(NamedTuple):
    """What a chosen split does to a node's rows."""

    left_rows: Number
    left_weight: Number
    low: Number  # the greatest rank on the left
    high: Number  # the least rank on the right
    has_missing: Number


@inline
def empty_tally(like: Number) -> Tally:
    zero = spread(to_int32(0), like)
    return Tally(zero, zero, zero, spread(to_int32(NO_RANK), like), zero)


@inline
def merge_tallies(first: Tally, second: Tally) -> Tally:
    return Tally(
        to_int32(first.left_rows + second.left_rows),
        to_int32(first.left_weight + second.left_weight),
        maximum(first.low, second.low),
        minimum(first.high, second.high),
        maximum(first.has_missing, second.has_missing),
    )


@inline
def tally_row(tally: Tally, rank: Number, weight: Number, missing: int, choice: int) -> Tally:
    """Add a row to the tally. With a weight of zero it is a copy of another, and does not count again."""
    is_left = goes_left(rank, missing, choice)
    left_weight = to_int32(where(is_left, weight, 0))
    low = to_int32(where(is_left, sorting_rank(rank, missing, MISSING_LEFT), 0))
    high = to_int32(where(is_left, NO_RANK, sorting_rank(rank, missing, 0)))
    is_missing = to_int32(where(rank == missing, 1, 0))
    return merge_tallies(tally, Tally(to_int32(minimum(left_weight, 1)), left_weight, low, high, is_missing))


@inline
def missing_goes_left(choice: int, tally: Tally, n_rows: int) -> bool:
    """A node that saw no missing values sends them to its larger child."""
    return choice & MISSING_LEFT != 0 if tally.has_missing else 2 * tally.left_rows > n_rows


@inline
def middle(low: float, high: float) -> float:
    """A finite value with low <= value < high, halfway between them where floats allow."""
    value = low / 2 + high / 2
    return where((low <= value) & (value < high), value, low)


@inline
def write_split(node: Any, levels: Levels, feature: int, gap: tuple, missing_left: bool, number: int) -> None:
    """Fill in a tree's split `number`, counted depth first. Its threshold is the middle of the tally's (low, high).

    If only missing values go right, `high` is NO_RANK and every number goes left.
    """
    low, high = gap
    first = levels.starts[uint64(feature)]
    if high == NO_RANK:
        node.value = math.inf
    else:
        node.value = middle(levels.values[uint64(first + low)], levels.values[uint64(first + high)])
    node.feature = feature
    node.child = 2 * number + 2 - missing_left
