"""Grow the whole subtree of a small node in one warp, with a lane for each row.

Each node of the subtree owns a segment of the lanes, and the nodes of a level are split side by side. A lane scores
the boundary at its own row's rank.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from ...compiler.arithmetic import to_float64, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, Rows, Rules, Samples
from ...rules.children import child_bounds, child_scale, empty_tally, missing_goes_left, tally_reducer, tally_row
from ...rules.criteria import NO_GAIN
from ...rules.draws import child_key, feature_at
from ...rules.fixed_point import Frame, distance, frame_of, write_amounts
from ...rules.sets import draw_guide, guide_pair, level_key, rewritten, set_member, takes_sets
from ...rules.splits import (
    CHOICE_BITS,
    MISSING_LEFT,
    Span,
    boundary_of,
    features_wanted,
    limits_of,
    may_split,
    random_choice,
    sorting_rank,
    trend_of,
)
from ..gpu import WARP
from ..toolchain import BLOCK_THREADS
from ..warp import (
    Segment,
    ballot,
    count_before,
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

_over_segment = tally_reducer(segment_sum, segment_min, segment_max)


class Table(NamedTuple):
    bins: Array
    lookups: Lookups
    varying: Array  # the features that vary in the nodes of the level above
    pairs: Array  # room for the amounts of several outputs, as in `Drawn`
    stretch: int


class Node(NamedTuple):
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
def _next_varying(table: Table, node: Node, place: int, row: int, is_looking: bool) -> tuple:
    """Move each node that is looking on to its next feature that varies. Return (place, feature or -1, my rank)."""
    feature, rank, is_found = to_int32(-1), to_int32(0), False
    while ballot(is_looking):
        if is_looking:
            place, feature = next_feature(node.key, place, table.bins.shape[1], table.varying, node.first_word)
            is_looking = feature >= 0
            if is_looking:
                rank = to_int32(table.bins[uint32(row), uint32(feature)])
        is_found |= ballot((rank != from_lane(rank, node.segment.start)) & is_looking) & node.segment.members != 0
        is_looking &= not is_found
    return place, feature, rank


@inline
def _draw_choice(rules: Rules, table: Table, node: Node, feature: int, rank: int, has_missing: bool) -> int:
    greatest = segment_max(to_int32(sorting_rank(rank, table.lookups.missing, MISSING_LEFT)), node.segment)
    span, is_set = (
        Span(segment_min(rank, node.segment), greatest, has_missing),
        takes_sets(rules, table.lookups.takes_sets, feature),
    )
    return random_choice(table.lookups.levels, node.key, feature, span, is_set) if feature >= 0 else to_int32(0)


@inline
def _reorder(rules: Rules, table: Table, rows: Rows, key: int, feature: int, rank: int) -> int:
    """My rank, rewritten if the feature takes sets. A level's place is the number of rows that come before it."""
    is_level = takes_sets(rules, table.lookups.takes_sets, feature) and rank != table.lookups.missing
    if not rules.has_sets or not ballot(is_level):
        return to_int32(rank)
    first, keys = warp_in_block() * WARP, cuda.shared.array(BLOCK_THREADS, int64)
    rows.ranks[first + my_lane()], weight, amount, place = rank, 0, 0, 0
    cuda.syncwarp()
    guide = draw_guide(rules, rows, key, feature) if is_level else 0
    for row in range(rows.start, rows.stop if is_level else 0):
        if rows.ranks[uint64(row)] == rank:
            pair = guide_pair(rules, rows, guide, row)
            weight, amount = weight + pair[0], amount + pair[1]
    keys[first + my_lane()] = level_key(rank, weight, amount)
    cuda.syncwarp()
    for row in range(rows.start, rows.stop):
        place += keys[uint64(row)] < keys[first + my_lane()]
    cuda.syncwarp()
    return rewritten(rules, key, feature, rank, place) if is_level else to_int32(rank)


@inline
def _find_split(rules: Rules, table: Table, node: Node, row: int, rows: Rows) -> int:
    """The node's best choice, tagged with its feature's place in the node's order, or NO_CHOICE."""
    missing, own = to_int32(table.lookups.missing), uint32(warp_in_block() * WARP + my_lane())
    best_gain, best_choice, place, n_wanted = NO_GAIN, NO_CHOICE, to_int32(-1), node.n_wanted
    while ballot(n_wanted > 0):
        place, feature, rank = _next_varying(table, node, place, row, n_wanted > 0)
        rank = _reorder(rules, table, rows, node.key, feature, rank)
        n_wanted = to_int32(n_wanted - 1 if feature >= 0 else 0)
        missing_lanes, side = ballot((feature >= 0) & (rank == missing)), to_int32(0)
        has_missing = missing_lanes & node.segment.members != 0
        drawn = _draw_choice(rules, table, node, feature, rank, has_missing) if rules.is_random else to_int32(0)
        while side <= MISSING_LEFT * (missing_lanes != 0):
            rows.ranks[own] = boundary = to_int32(sorting_rank(rank, missing, side))
            choice, is_tried = to_int32(side + rank), side == 0 or has_missing
            if rules.is_random:
                boundary, choice, is_tried = to_int32(boundary_of(drawn)), drawn, side == drawn & MISSING_LEFT
            cuda.syncwarp()
            if feature >= 0 and is_tried:
                trend = trend_of(rules, table.lookups.constraints, feature)
                limits = limits_of(rules, node.weight, node.scale, trend, node.bounds, node.frame)
                gain = exact_gain(rules, rows, limits, boundary)
                if gain > best_gain:
                    best_gain, best_choice = gain, int64(place) << CHOICE_BITS | choice
            cuda.syncwarp()
            side = to_int32(side + MISSING_LEFT)
    is_best = best_gain == segment_max(best_gain, node.segment)
    return segment_min(where(is_best, best_choice, NO_CHOICE), node.segment)


@inline
def _rows(ranks: Array, pairs: Array, table: Table, origin: int, segment: Segment, amount: int) -> Rows:
    """The warp's first lane holds the sample at position `origin`."""
    first = warp_in_block() * WARP
    start, stop = first + segment.start, first + segment.stop
    return Rows(ranks, pairs, start, stop, amount, table.pairs, int64(origin) - first, table.stretch)


@inline
def _move(sample: tuple, to_lane: int, room: Array) -> Any:
    """Send my sample to another lane, and return the one that is sent to me."""
    first = warp_in_block() * WARP
    room[uint64(first + to_lane)] = my_lane()
    cuda.syncwarp()
    source = room[uint64(first + my_lane())]
    cuda.syncwarp()
    return from_lane(sample[0], source), from_lane(sample[1], source), from_lane(sample[2], source)


def grow_small(
    n_nodes: int, rules: Rules, frontier: Frontier, table: Table, samples: Samples, finished: Finished
) -> None:
    """A warp per small node finishes every node below it, and leaves its samples in the order of the leaves."""
    if warp_task() >= n_nodes:
        return
    ranks, pairs = cuda.shared.array(BLOCK_THREADS, int32), cuda.shared.array(SHARED_PAIRS, int32, alignment=8)
    root, lane, first, outputs = (
        frontier.small[uint64(warp_task())],
        my_lane(),
        warp_in_block() * WARP,
        table.lookups.outputs,
    )
    place, key, scale, bounds, depth = place_of(root), root.key, root.scale, (root.lower, root.upper), frontier.depth
    origin, first_word = place.start, root.parent * ((table.bins.shape[1] + 31) >> 5)
    is_open = has_row = origin + lane < place.stop
    at = uint32(half_start(samples.rows, depth) + where(has_row, origin + lane, origin))
    row, weight, target = to_int32(samples.rows[at]), samples.weights[at], samples.targets[at]
    if not has_row:
        place = new_place(origin + lane, origin + lane + 1, 0, 0)

    while True:
        start, stop = uint32(place.start - origin), uint32(place.stop - origin)
        segment, first_row = Segment(start, stop, uint32((1 << stop) - (1 << start))), from_lane(row, start)
        value = distance(outputs, row, first_row) if rules.n_channels else target
        is_mixed = ballot(value != from_lane(value, start)) & segment.members != 0
        may_try = is_open and is_mixed and may_split(rules, count_rows(place), depth, scale)
        pair, frame, tagged = (to_int32(0), to_int32(0)), Frame(0.0, 1.0), NO_CHOICE
        if ballot(may_try):
            frame = frame_of(rules, to_float64(segment_min(target, segment)), to_float64(segment_max(target, segment)))
            pair = fixed_pair(rules, int64(row), weight, target, scale, frame)
            pairs[uint32(2 * (first + lane))], pairs[uint32(2 * (first + lane) + 1)] = pair
            if rules.n_channels:
                facts = first_row, segment_max(value, segment)
                if may_try:
                    write_amounts(
                        rules, outputs, facts, int64(row), pair[0], table.pairs, (origin + lane, table.stretch)
                    )
            n_wanted = to_int32(features_wanted(rules, count_rows(place)) if may_try else 0)
            node = Node(segment, key, first_word, n_wanted, segment_sum(pair[0], segment), scale, bounds, frame)
            rows = _rows(ranks, pairs, table, origin, segment, segment_sum(pair[1], segment))
            tagged = _find_split(rules, table, node, row, rows)

        if is_open and tagged == NO_CHOICE and lane == start:
            finish_leaf(finished, place, frontier.depth)
        is_open = tagged != NO_CHOICE
        if not ballot(is_open):
            break

        feature, choice, rank, missing = -1, tagged & ((1 << CHOICE_BITS) - 1), 0, table.lookups.missing
        if is_open:
            feature = feature_at(key, tagged >> CHOICE_BITS, table.bins.shape[1])
            rank = table.bins[uint32(row), uint32(feature)]
        rank = _reorder(rules, table, _rows(ranks, pairs, table, origin, segment, 0), key, feature, rank)
        tally = tally_row(empty_tally(0), rank, pair, missing, choice) if is_open else empty_tally(0)
        is_left, lefts = tally.left_rows != 0, ballot(tally.left_rows != 0) & segment.members
        tally = _over_segment(rules, tally, segment)
        if rules.has_sets:
            member = set_member(rank, missing, choice, missing_goes_left(choice, tally, count_rows(place)))
            members = segment_or(member, segment)
            if takes_sets(rules, table.lookups.takes_sets, feature) and lane == start:
                finished.sets[uint64(place.start + tally.left_rows)] = members
        to_lane = where(is_left, start + count_before(lefts), lane + tally.left_rows - count_before(lefts))
        row, weight, target = _move((row, weight, target), to_lane, ranks)

        if is_open:
            if lane == start:
                finish_split(rules, finished, place, feature, choice, tally)
            is_right, trend = lane >= start + tally.left_rows, trend_of(rules, table.lookups.constraints, feature)
            place, key = child_place(place, place.start + tally.left_rows, is_right), child_key(key, is_right)
            scale = child_scale(scale, tally, is_right, count_rows(place))
            bounds = child_bounds(bounds, trend, tally, frame, is_right)
        depth += 1

    if has_row:
        samples.rows[at], samples.weights[at], samples.targets[at] = row, weight, target
