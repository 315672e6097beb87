"""Which nodes split, which splits are candidates, and which way a row then goes.

A candidate on a feature is a *boundary*, the greatest rank that goes left, and a side for missing values. The two are
packed in a `choice`. Among equal gains the feature drawn first wins, and then the least choice.
"""

import math
from typing import Any, NamedTuple

from numba import int64, uint64

from ..compiler.arithmetic import Number, bit_length, maximum, minimum, reinterpret, spread, to_float32, to_int32, where
from ..compiler.compilation import inline
from ..layout import CELLS, FEWEST_CELLS, MAX_LEVELS, ROWS_PER_CELL, SMALL_ROWS, Array, Levels, Rules
from .criteria import Limits
from .draws import random_cut
from .fixed_point import NODE_WEIGHT, Frame, place_in

UNBOUNDED = (-math.inf, math.inf)
MISSING_LEFT = 1 << 16  # a choice's flag, above its boundary
CHOICE_BITS = 17
POSITION_SHIFT = 7  # see `sets`
MAGNIFIED_BITS = 4
MAGNIFIED = 1 << MAGNIFIED_BITS
NO_RANK = MAX_LEVELS  # stands in for the least of no ranks


class Span(NamedTuple):
    """The least and greatest of a feature's ranks in a node, missing ones aside."""

    least: int
    greatest: int
    has_missing: bool


class Zoom(NamedTuple):
    """A rank is counted in cell (rank - start) >> shift.

    If it `magnifies`, cells that the span would leave unused go to its two ends, where each rank counts as MAGNIFIED
    ranks. A rare class is then cut off there with as few other rows as in an exact tree.
    """

    start: int
    shift: int
    magnifies: bool
    width: int  # from the span's least rank to its greatest
    edge: int  # the ranks at each end that are magnified


@inline
def may_split(rules: Rules, n_rows: int, depth: int, scale: float) -> bool:
    has_rows = n_rows >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)
    return depth < rules.max_depth and has_rows and rules.min_weight_split * scale <= NODE_WEIGHT


@inline
def features_wanted(rules: Rules, n_rows: int) -> int:
    """How many features that vary in the node it tries. Any split of two rows is as good as the first, if allowed."""
    return 1 if n_rows == 2 and not rules.is_monotonic else rules.max_features


@inline
def limits_of(rules: Rules, weight: int, scale: float, trend: int, bounds: tuple, frame: Frame, merit: float) -> Limits:
    """`bounds` are those on the node's value, which splits above it have set."""
    lightest = to_int32(max(math.ceil(min(rules.min_weight_leaf * scale, 2.0**31 - 1)), 1))
    lower, upper = to_float32(place_in(frame, bounds[0])), to_float32(place_in(frame, bounds[1]))
    return Limits(to_int32(weight), lightest, to_int32(trend), lower, upper, merit)


@inline
def trend_of(rules: Rules, constraints: Array, feature: int) -> int:
    return constraints[uint64(feature)] if rules.is_monotonic else 0


class Cut(NamedTuple):
    """The search for the last level that is at most `value`, among the `remaining` from `boundary` on."""

    first: int  # of the feature's levels
    value: float
    side: int
    boundary: int
    remaining: int


@inline
def draw_cut(levels: Levels, key: int, feature: int, span: Span, by_rank: bool) -> Cut:
    """Cut at a value drawn uniformly from the feature's range in the node. If that is one value, part it from NaN.

    Ranks that were rewritten for a set stand for no values, so there the cut is drawn `by_rank`.
    """
    fraction, missing_left = random_cut(key, feature)
    side = MISSING_LEFT * (missing_left & span.has_missing & (span.least < span.greatest))
    width = span.greatest - span.least
    if by_rank:
        return Cut(0, 0.0, side, span.least + int64(fraction * width), 0)
    first = levels.starts[uint64(feature)]
    low, high = levels.values[uint64(first + span.least)], levels.values[uint64(first + span.greatest)]
    return Cut(first, low * (1 - fraction) + high * fraction, side, int64(span.least), width)


@inline
def narrow(levels: Levels, cut: Any) -> tuple[int, int]:
    """A cut's boundary and what remains, after one more step. One that is found stays as it is."""
    half = cut.remaining >> 1
    is_below = levels.values[uint64(where(half > 0, cut.first + cut.boundary + half, 0))] <= cut.value
    return cut.boundary + where(is_below, half, 0), cut.remaining - half


@inline
def random_choice(levels: Levels, key: int, feature: int, span: Span, by_rank: bool) -> int:
    cut = draw_cut(levels, key, feature, span, by_rank)
    while cut.remaining > 1:
        cut = Cut(cut.first, cut.value, cut.side, *narrow(levels, cut))
    return to_int32(cut.boundary + cut.side)


@inline
def sides(drawn: int, has_missing: bool) -> tuple[int, int]:
    """The first and the last side to try for missing values, given the random choice or -1."""
    if drawn >= 0:
        return to_int32(drawn & MISSING_LEFT), to_int32(drawn & MISSING_LEFT)
    return to_int32(0), to_int32(MISSING_LEFT * has_missing)


@inline
def zoom_on(rules: Rules, span: Span, n_rows: int, is_set: Number) -> Zoom:
    """The closest zoom that fits a node's ranks into its cells. Each position in a set's order has its own cell."""
    is_coarse = (n_rows > SMALL_ROWS) & (n_rows < rules.coarse_rows)
    cell_bits = bit_length(where(is_coarse, max(n_rows // ROWS_PER_CELL, FEWEST_CELLS - 1), CELLS - 1))
    width = to_int32(span.greatest - span.least)
    width_bits = (reinterpret(to_float32(width)) >> 23) - 126  # vectors have no `bit_length`
    start, shift = span.least, to_int32(maximum(width_bits - cell_bits, 0))
    edge = spread(to_int32(0), shift)
    if rules.magnifies_ends:
        spare = (spread(to_int32(1), shift) << (shift + cell_bits)) - width - 1
        edge = to_int32(where(is_set | (shift == 0), 0, minimum(spare >> (MAGNIFIED_BITS + 1), width >> 6)))
    start, shift = to_int32(where(is_set, 0, start)), to_int32(where(is_set, POSITION_SHIFT, shift))
    return Zoom(start, shift, rules.magnifies_ends != 0, to_int32(where(is_set, NO_RANK, width)), edge)


@inline
def zoom_around(span: Span, choice: int, shift: int) -> Zoom:
    """A zoom in which one cell ends at the boundary of a random choice."""
    return Zoom(
        to_int32(span.least - ((span.least - boundary_of(choice) - 1) & ((1 << shift) - 1))),
        to_int32(shift),
        False,
        to_int32(0),
        to_int32(0),
    )


@inline
def zoomed(rank: Number, zoom: Zoom) -> Number:
    """The cell of a rank that is not missing."""
    offset = to_int32(rank - zoom.start)
    if zoom.magnifies:
        at_ends = minimum(offset, zoom.edge) + minimum(maximum(offset - zoom.width + zoom.edge, 0), zoom.edge)
        offset = to_int32(offset + at_ends * (MAGNIFIED - 1))
    return offset >> zoom.shift


@inline
def cell_boundary(cell: Number, zoom: Zoom, span: Span) -> Number:
    """The boundary that puts a cell, and those before it, on the left."""
    offset = to_int32(((cell + 1) << zoom.shift) - 1)
    if zoom.magnifies:
        added = zoom.edge * (MAGNIFIED - 1)
        in_last = (offset + zoom.width * (MAGNIFIED - 1) - added - added) >> MAGNIFIED_BITS
        offset = to_int32(minimum(maximum(offset >> MAGNIFIED_BITS, offset - added), in_last))
    return minimum(offset + zoom.start, span.greatest)


@inline
def cell_of(rank: Number, missing: int, zoom: Zoom) -> Number:
    return where(rank == missing, CELLS, zoomed(rank, zoom))


@inline
def boundary_of(choice: int) -> int:
    return choice & (MISSING_LEFT - 1)


@inline
def sorting_rank(rank: Number, missing: int, side: int) -> Number:
    """A rank, with a missing value put after all others if `side` is 0, and before them if it is MISSING_LEFT."""
    return where(rank == missing, where(side == 0, NO_RANK, -1), rank)


@inline
def goes_left(rank: Number, missing: int, choice: int) -> Number:
    return sorting_rank(rank, missing, choice & MISSING_LEFT) <= boundary_of(choice)
