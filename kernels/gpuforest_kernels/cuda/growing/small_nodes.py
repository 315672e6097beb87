"""Grow the whole subtree of a small node in one warp, with a lane for each row.

Each node of the subtree owns a segment of the lanes, and the nodes of a level are split side by side. A lane scores
the boundary at its own row's rank.
"""

from typing import NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from ...compiler.arithmetic import Number, to_float64, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, NodeRows, Rules, Samples
from ...rules import children, splits
from ...rules.children import Tally
from ...rules.criteria import NO_GAIN, ONE
from ...rules.draws import child_key, feature_at
from ...rules.fixed_point import Frame, distance, frame_of, write_amounts
from ...rules.sets import (
    Moments,
    add_row,
    draw_guide,
    guide_pair,
    level_key,
    level_spread,
    merit_of,
    rewritten,
    set_member,
    takes_sets,
)
from ...rules.splits import CHOICE_BITS, MISSING_LEFT, Span
from ..gpu import WARP
from ..toolchain import BLOCK_THREADS
from ..warp import (
    Segment,
    ballot,
    count_before,
    count_bits,
    from_lane,
    my_lane,
    segment_max,
    segment_min,
    segment_or,
    segment_sum,
    warp_in_block,
    warp_task,
)
from .exact import exact_gain
from .features import fixed_pair, next_feature
from .frontier import (
    Finished,
    Frontier,
    Lookups,
    Place,
    child_place,
    count_rows,
    finish_leaf,
    finish_split,
    half_start,
    new_place,
    place_of,
)

SHARED_PAIRS = 2 * BLOCK_THREADS
NO_CHOICE = 2**62

_over_segment = children.tally_reducer(segment_sum, segment_min, segment_max)


class SmallTable(NamedTuple):
    bins: Array
    lookups: Lookups
    varying: Array  # the features that vary in the nodes of the level above
    pairs: Array  # room for the amounts of several outputs, as in `Drawn`
    stretch: int


class Subtree(NamedTuple):
    """What a warp keeps through all levels."""

    ranks: Array  # in shared memory, per thread of the block
    pairs: Array  # likewise
    start: int  # the position of the sample in its first lane
    first_word: int  # of its ancestor's mask


class Sample(NamedTuple):
    row: int
    weight: float
    target: float


class LaneNode(NamedTuple):
    """The node that a lane's sample is in."""

    place: Place
    key: int
    scale: float
    bounds: tuple[float, float]


class Found(NamedTuple):
    """What a search leaves for the stages after it."""

    tagged: int  # see `_find_split`
    pair: tuple[int, int]  # my sample's fixed weight, and its amount or class
    frame: Frame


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
def _reorder(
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
def _find_split(rules: Rules, table: SmallTable, node: Search, row: int, rows: NodeRows) -> int:
    """The node's best choice, tagged with its feature's position in the node's order, or NO_CHOICE."""
    missing, my_index = to_int32(table.lookups.missing), uint32(warp_in_block() * WARP + my_lane())
    best_gain, best_choice = NO_GAIN, NO_CHOICE
    position, n_wanted = to_int32(-1), node.n_wanted
    while ballot(n_wanted > 0):
        position, feature, rank = _next_varying(table, node, position, row, n_wanted > 0)
        rank, merit = _reorder(rules, table, rows, node.segment, node.key, feature, rank)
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


@inline
def _rows(table: SmallTable, subtree: Subtree, segment: Segment, amount: int) -> NodeRows:
    first = warp_in_block() * WARP
    start, stop = first + segment.start, first + segment.stop
    offset = int64(subtree.start) - first
    return NodeRows(subtree.ranks, subtree.pairs, start, stop, amount, table.pairs, offset, table.stretch)


@inline
def _segment_of(subtree: Subtree, place: Place) -> Segment:
    start, stop = uint32(place.start - subtree.start), uint32(place.stop - subtree.start)
    return Segment(start, stop, uint32((1 << stop) - (1 << start)))


@inline
def _best_split(
    rules: Rules, table: SmallTable, subtree: Subtree, node: LaneNode, sample: Sample, depth: int, is_open: bool
) -> Found:
    """Fix the samples' weights and amounts, and search the nodes that may split."""
    row, weight, target = sample
    segment, outputs = _segment_of(subtree, node.place), table.lookups.outputs
    first_row = from_lane(row, segment.start)
    value = distance(outputs, row, first_row) if rules.n_channels else target
    is_mixed = ballot(value != from_lane(value, segment.start)) & segment.members != 0
    may_try = is_open and is_mixed and splits.may_split(rules, count_rows(node.place), depth, node.scale)
    pair, frame = (to_int32(0), to_int32(0)), Frame(0.0, 1.0)
    tagged = NO_CHOICE
    if ballot(may_try):
        frame = frame_of(rules, to_float64(segment_min(target, segment)), to_float64(segment_max(target, segment)))
        pair = fixed_pair(rules, int64(row), weight, target, node.scale, frame)
        thread = warp_in_block() * WARP + my_lane()
        subtree.pairs[uint32(2 * thread)], subtree.pairs[uint32(2 * thread + 1)] = pair
        if rules.n_channels:
            facts, at = (first_row, segment_max(value, segment)), (subtree.start + my_lane(), table.stretch)
            if may_try:
                write_amounts(rules, outputs, facts, int64(row), pair[0], table.pairs, at)
        n_wanted = to_int32(splits.features_wanted(rules, count_rows(node.place)) if may_try else 0)
        total_weight, total_amount = segment_sum(pair[0], segment), segment_sum(pair[1], segment)
        search = Search(segment, node.key, subtree.first_word, n_wanted, total_weight, node.scale, node.bounds, frame)
        tagged = _find_split(rules, table, search, row, _rows(table, subtree, segment, total_amount))
    return Found(tagged, pair, frame)


@inline
def _move(sample: Sample, to_lane: int, sources: Array) -> Sample:
    """Send my sample to another lane, and return the one that is sent to me."""
    first = warp_in_block() * WARP
    sources[uint64(first + to_lane)] = my_lane()
    cuda.syncwarp()
    source = sources[uint64(first + my_lane())]
    cuda.syncwarp()
    return Sample(from_lane(sample.row, source), from_lane(sample.weight, source), from_lane(sample.target, source))


@inline
def _partition(
    rules: Rules, table: SmallTable, subtree: Subtree, node: LaneNode, sample: Sample, found: Found, finished: Finished
) -> tuple[Sample, int, Tally]:
    """Finish each split, and move its left side to its first lanes. Return (my new sample, the feature, the tally)."""
    segment, missing = _segment_of(subtree, node.place), table.lookups.missing
    is_split, choice = found.tagged != NO_CHOICE, found.tagged & ((1 << CHOICE_BITS) - 1)
    feature, rank = -1, 0
    if is_split:
        feature = feature_at(node.key, found.tagged >> CHOICE_BITS, table.bins.shape[1])
        rank = table.bins[uint32(sample.row), uint32(feature)]
    rank, _ = _reorder(rules, table, _rows(table, subtree, segment, 0), segment, node.key, feature, rank)
    empty = children.empty_tally(0)
    tally = children.tally_row(empty, rank, found.pair, missing, choice) if is_split else empty
    is_left, lefts = tally.left_rows != 0, ballot(tally.left_rows != 0) & segment.members
    tally = _over_segment(rules, tally, segment)
    if rules.has_sets:
        member = set_member(rank, missing, choice, children.absent_go_left(choice, tally, count_rows(node.place)))
        members = segment_or(member, segment)
        if takes_sets(rules, table.lookups.takes_sets, feature) and my_lane() == segment.start:
            finished.sets[uint64(node.place.start + tally.left_rows)] = members
    to_lane = where(is_left, segment.start + count_before(lefts), my_lane() + tally.left_rows - count_before(lefts))
    sample = _move(sample, to_lane, subtree.ranks)
    if is_split and my_lane() == segment.start:
        finish_split(rules, finished, node.place, node.key, feature, choice, tally)
    return sample, feature, tally


@inline
def _descend(subtree: Subtree, node: LaneNode, frame: Frame, tally: Tally, trend: int) -> LaneNode:
    """The child that my lane now belongs to."""
    is_right = my_lane() >= _segment_of(subtree, node.place).start + tally.left_rows
    place = child_place(node.place, node.place.start + tally.left_rows, is_right)
    scale = children.child_scale(node.scale, tally, is_right, count_rows(place))
    bounds = children.child_bounds(node.bounds, trend, tally, frame, is_right)
    return LaneNode(place, child_key(node.key, is_right), scale, bounds)


def grow_small(
    n_nodes: int, rules: Rules, frontier: Frontier, table: SmallTable, samples: Samples, finished: Finished
) -> None:
    """A warp per small node finishes every node below it, and leaves its samples in the order of the leaves."""
    if warp_task() >= n_nodes:
        return
    ranks, pairs = cuda.shared.array(BLOCK_THREADS, int32), cuda.shared.array(SHARED_PAIRS, int32, alignment=8)
    root = frontier.small[uint64(warp_task())]
    depth = to_int32(frontier.depth)  # with 64 bits, the kernel takes five more registers
    place = place_of(root)
    subtree = Subtree(ranks, pairs, place.start, root.parent * ((table.bins.shape[1] + 31) >> 5))
    position = subtree.start + my_lane()
    is_open = has_row = position < place.stop
    at = uint32(half_start(samples.rows, depth) + where(has_row, position, subtree.start))
    sample = Sample(to_int32(samples.rows[at]), samples.weights[at], samples.targets[at])
    if not has_row:
        place = new_place(position, position + 1, 0, 0)
    node = LaneNode(place, root.key, root.scale, (root.lower, root.upper))

    while True:
        found = _best_split(rules, table, subtree, node, sample, depth, is_open)
        if is_open and found.tagged == NO_CHOICE and my_lane() == _segment_of(subtree, node.place).start:
            finish_leaf(finished, node.place, frontier.depth)
        is_open = found.tagged != NO_CHOICE
        if not ballot(is_open):
            break
        sample, feature, tally = _partition(rules, table, subtree, node, sample, found, finished)
        if is_open:
            trend = splits.trend_of(rules, table.lookups.constraints, feature)
            node = _descend(subtree, node, found.frame, tally, trend)
        depth = to_int32(depth + 1)

    if has_row:
        samples.rows[at], samples.weights[at], samples.targets[at] = sample
