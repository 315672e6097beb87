"""Find the best split of each small node in a warp. A lane scores the boundary at its own row's rank."""

from typing import NamedTuple

from numba import cuda, int64, uint32, uint64

from ...compiler.arithmetic import Number, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, NodeRows, Rules
from ...rules import splits
from ...rules.criteria import NO_GAIN, ONE
from ...rules.fixed_point import Frame
from ...rules.sets import (
    Moments,
    add_row,
    draw_guide,
    guide_pair,
    level_key,
    level_spread,
    merit_of,
    rewritten,
    takes_sets,
)
from ...rules.splits import CHOICE_BITS, MISSING_LEFT, Span
from ..gpu import WARP
from ..toolchain import BLOCK_THREADS
from ..warp import (
    Segment,
    ballot,
    count_bits,
    from_lane,
    my_lane,
    segment_max,
    segment_min,
    segment_sum,
    warp_in_block,
)
from .exact import exact_gain
from .features import next_feature
from .frontier import (
    Lookups,
)

NO_CHOICE = 2**62


class SmallTable(NamedTuple):
    bins: Array
    lookups: Lookups
    varying: Array  # the features that vary in the nodes of the level above
    pairs: Array  # room for the amounts of several outputs, as in `Drawn`
    stretch: int


class Search(NamedTuple):
    """A lane's node, while its split is sought."""

    segment: Segment
    key: int
    first_word: int  # of its ancestor's mask
    n_wanted: int  # features; 0 if it is a leaf
    weight: int
    scale: float
    bounds: tuple[float, float]
    frame: Frame


@inline
def _next_varying(table: SmallTable, node: Search, position: int, row: int, is_looking: bool) -> tuple:
    """Move each node that is looking on to its next feature that varies. Return (position, feature or -1, my rank)."""
    feature, rank = to_int32(-1), to_int32(0)
    is_found = False
    while ballot(is_looking):
        if is_looking:
            position, feature = next_feature(node.key, position, table.bins.shape[1], table.varying, node.first_word)
            is_looking = feature >= 0
            if is_looking:
                rank = to_int32(table.bins[uint32(row), uint32(feature)])
        is_found |= ballot((rank != from_lane(rank, node.segment.start)) & is_looking) & node.segment.members != 0
        is_looking &= not is_found
    return position, feature, rank


@inline
def _draw_choice(rules: Rules, table: SmallTable, node: Search, feature: int, rank: int, has_missing: bool) -> int:
    greatest = segment_max(to_int32(splits.sorting_rank(rank, table.lookups.missing, MISSING_LEFT)), node.segment)
    span = Span(segment_min(rank, node.segment), greatest, has_missing)
    is_set = takes_sets(rules, table.lookups.takes_sets, feature)
    return splits.random_choice(table.lookups.levels, node.key, feature, span, is_set) if feature >= 0 else to_int32(0)


@inline
def reorder_levels(
    rules: Rules, table: SmallTable, rows: NodeRows, segment: Segment, key: int, feature: int, rank: int
) -> tuple[int, Number]:
    """My rank, rewritten if the feature takes sets, and the feature's merit.

    A level's position is the number of rows that come before it. Its first row speaks for it in the merit.
    """
    is_set = takes_sets(rules, table.lookups.takes_sets, feature)
    if not rules.has_sets or not ballot(is_set):
        return to_int32(rank), ONE
    my_index, keys = warp_in_block() * WARP + my_lane(), cuda.shared.array(BLOCK_THREADS, int64)
    rows.ranks[my_index] = rank
    weight = amount = position = 0
    moments, is_first = Moments(0, 0, 0, 0, 0), is_set
    cuda.syncwarp()
    guide = draw_guide(rules, rows, key, feature) if is_set else 0
    for row in range(rows.start, rows.stop if is_set else 0):
        pair = guide_pair(rules, rows, guide, row)
        moments = add_row(moments, pair)
        if rows.ranks[uint64(row)] == rank:
            weight, amount = weight + pair[0], amount + pair[1]
            is_first &= row >= my_index
    spread = segment_sum(level_spread(moments, weight, amount) if is_first else 0, segment)
    merit = merit_of(rules, moments, spread, count_bits(ballot(is_first) & segment.members))
    is_level = is_set and rank != table.lookups.missing
    keys[my_index] = level_key(rank, weight, amount) if is_level else level_key(rank, 0, 0)
    cuda.syncwarp()
    for row in range(rows.start, rows.stop):
        position += keys[uint64(row)] < keys[my_index]
    cuda.syncwarp()
    return rewritten(rules, key, feature, rank, position) if is_level else to_int32(rank), merit


@inline
def find_split(rules: Rules, table: SmallTable, node: Search, row: int, rows: NodeRows) -> int:
    """The node's best choice, tagged with its feature's position in the node's order, or NO_CHOICE."""
    missing, my_index = to_int32(table.lookups.missing), uint32(warp_in_block() * WARP + my_lane())
    best_gain, best_choice = NO_GAIN, NO_CHOICE
    position, n_wanted = to_int32(-1), node.n_wanted
    while ballot(n_wanted > 0):
        position, feature, rank = _next_varying(table, node, position, row, n_wanted > 0)
        rank, merit = reorder_levels(rules, table, rows, node.segment, node.key, feature, rank)
        n_wanted = to_int32(n_wanted - 1 if feature >= 0 else 0)
        missing_lanes, side = ballot((feature >= 0) & (rank == missing)), to_int32(0)
        has_missing = missing_lanes & node.segment.members != 0
        drawn = _draw_choice(rules, table, node, feature, rank, has_missing) if rules.is_random else to_int32(0)
        while side <= MISSING_LEFT * (missing_lanes != 0):
            rows.ranks[my_index] = boundary = to_int32(splits.sorting_rank(rank, missing, side))
            choice, is_tried = to_int32(side + rank), side == 0 or has_missing
            if rules.is_random:
                boundary, choice, is_tried = to_int32(splits.boundary_of(drawn)), drawn, side == drawn & MISSING_LEFT
            cuda.syncwarp()
            if feature >= 0 and is_tried:
                trend = splits.trend_of(rules, table.lookups.constraints, feature)
                limits = splits.limits_of(rules, node.weight, node.scale, trend, node.bounds, node.frame, merit)
                gain = exact_gain(rules, rows, limits, boundary)
                if gain > best_gain:
                    best_gain, best_choice = gain, int64(position) << CHOICE_BITS | choice
            cuda.syncwarp()
            side = to_int32(side + MISSING_LEFT)
    is_best = best_gain == segment_max(best_gain, node.segment)
    return segment_min(where(is_best, best_choice, NO_CHOICE), node.segment)
