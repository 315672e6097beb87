"""Grow the whole subtree of a small node in one warp, with a lane for each row.

Each node of the subtree owns a segment of the lanes, and the nodes of a level are split side by side. A lane scores
the boundary at its own row's rank.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from ..arithmetic import to_int32, where
from ..compilation import inline
from ..criteria import NO_GAIN
from ..draws import child_key, feature_at
from ..fixed_point import child_scale
from ..layout import Array, Rules, Samples
from ..splits import (
    CHOICE_BITS,
    MISSING_LEFT,
    Tally,
    empty_tally,
    exact_gain,
    features_wanted,
    may_split,
    missing_goes_left,
    sorting_rank,
    tally_row,
)
from .features import fixed_pair, next_feature
from .frontier import (
    Finished,
    Frontier,
    child_place,
    count_rows,
    finish_leaf,
    finish_split,
    half_start,
    new_place,
    place_of,
)
from .gpu import WARP
from .toolchain import BLOCK_THREADS, registers
from .warp import (
    ballot,
    count_before,
    count_bits,
    from_lane,
    my_lane,
    segment_max,
    segment_min,
    segment_sum,
    warp_in_block,
    warp_task,
)

SHARED_PAIRS = 2 * BLOCK_THREADS
NO_CHOICE = 2**62


class Table(NamedTuple):
    """The bins, and the features that vary in the parents of the small nodes."""

    bins: Array
    missing: int
    varying: Array
    first_word: int


class Segment(NamedTuple):
    """A lane's node: its lanes, as a range and as bits."""

    start: int
    stop: int
    members: int


@inline
def _next_varying(table: Table, segment: Segment, key: int, place: int, row: int, is_looking: bool) -> tuple:
    """Move each node that is looking on to the next feature that varies in it. Return (place, my rank, is found)."""
    rank, is_found = to_int32(0), False
    while ballot(is_looking):
        if is_looking:
            place, feature = next_feature(key, place, table.bins.shape[1], table.varying, table.first_word)
            is_looking = feature >= 0
            if is_looking:
                rank = to_int32(table.bins[uint64(row), uint64(feature)])
        is_found |= ballot((rank != from_lane(rank, segment.start)) & is_looking) & segment.members != 0
        is_looking &= not is_found
    return place, rank, is_found


@inline
def _find_split(rules: Rules, table: Table, segment: Segment, node: tuple, row: int, ranks: Array, pairs: Array) -> int:
    """The node's best choice, tagged with its feature's place in the node's order, or NO_CHOICE.

    `node` is (key, how many features it wants, its weight and amount).
    """
    key, n_wanted, totals = node
    first = warp_in_block() * WARP
    best_gain, best_choice, place = NO_GAIN, NO_CHOICE, to_int32(-1)
    while ballot(n_wanted > 0):
        place, rank, is_found = _next_varying(table, segment, key, place, row, n_wanted > 0)
        n_wanted = to_int32(n_wanted - 1 if is_found else 0)
        missing_lanes, side = ballot(is_found & (rank == table.missing)), 0
        while side <= MISSING_LEFT * (missing_lanes != 0):
            boundary = to_int32(sorting_rank(rank, table.missing, side))
            ranks[uint64(first + my_lane())] = boundary
            cuda.syncwarp()
            if is_found and (side == 0 or missing_lanes & segment.members):
                gain = exact_gain(rules, ranks, pairs, first + segment.start, first + segment.stop, totals, boundary)
                if gain > best_gain:
                    best_gain, best_choice = gain, int64(place) << CHOICE_BITS | side + rank
            cuda.syncwarp()
            side += MISSING_LEFT
    is_best = best_gain == segment_max(best_gain, segment.start, segment.stop)
    return segment_min(where(is_best, best_choice, NO_CHOICE), segment.start, segment.stop)


@inline
def _over_segment(tally: Tally, segment: Segment) -> Tally:
    return Tally(
        to_int32(count_bits(ballot(tally.left_rows != 0) & segment.members)),
        segment_sum(tally.left_weight, segment.start, segment.stop),
        segment_max(tally.low, segment.start, segment.stop),
        segment_min(tally.high, segment.start, segment.stop),
        to_int32(ballot(tally.has_missing != 0) & segment.members != 0),
    )


@inline
def _move(sample: tuple, to_lane: int, room: Array) -> Any:
    """Send my sample to another lane, and return the one that is sent to me."""
    first = warp_in_block() * WARP
    room[uint64(first + to_lane)] = my_lane()
    cuda.syncwarp()
    source = room[uint64(first + my_lane())]
    cuda.syncwarp()
    return from_lane(sample[0], source), from_lane(sample[1], source), from_lane(sample[2], source)


@registers(80)
def grow_small(
    n_nodes: int, rules: Rules, frontier: Frontier, table: Table, samples: Samples, finished: Finished
) -> None:
    """A warp per small node finishes every node below it, and leaves its samples in the order of the leaves."""
    number = warp_task()
    if number >= n_nodes:
        return
    ranks, pairs = cuda.shared.array(BLOCK_THREADS, int32), cuda.shared.array(SHARED_PAIRS, int32, alignment=8)
    root, lane = frontier.small[uint64(number)], my_lane()
    table = Table(table.bins, table.missing, table.varying, root.parent * ((table.bins.shape[1] + 31) >> 5))
    place, key, scale, depth = place_of(root), root.key, root.scale, frontier.depth
    origin = place.start
    is_open = has_row = origin + lane < place.stop
    at = uint64(half_start(samples.rows, depth) + where(has_row, origin + lane, origin))
    row, weight, target = to_int32(samples.rows[at]), samples.weights[at], samples.targets[at]
    if not has_row:
        place = new_place(origin + lane, origin + lane + 1, 0, 0)

    while True:
        start, stop = uint32(place.start - origin), uint32(place.stop - origin)
        segment = Segment(start, stop, uint32((1 << stop) - (1 << start)))
        is_mixed = ballot(target != from_lane(target, start)) & segment.members != 0
        may_try = is_open and is_mixed and may_split(rules, count_rows(place), depth)
        fixed, node_weight, tagged = to_int32(0), to_int32(0), NO_CHOICE
        if ballot(may_try):
            least, greatest = segment_min(target, start, stop), segment_max(target, start, stop)
            fixed, second = fixed_pair(rules, int64(row), weight, target, scale, least, greatest)
            own = uint64(2 * (warp_in_block() * WARP + lane))
            pairs[own], pairs[own + 1] = fixed, second
            node_weight = segment_sum(fixed, start, stop)
            n_wanted = to_int32(features_wanted(rules, count_rows(place)) if may_try else 0)
            node = key, n_wanted, (node_weight, segment_sum(second, start, stop))
            tagged = _find_split(rules, table, segment, node, row, ranks, pairs)

        if is_open and tagged == NO_CHOICE and lane == start:
            finish_leaf(finished, place, frontier.depth)
        is_open = tagged != NO_CHOICE
        if not ballot(is_open):
            break

        feature, choice, tally = 0, tagged & ((1 << CHOICE_BITS) - 1), empty_tally(0)
        if is_open:
            feature = feature_at(key, tagged >> CHOICE_BITS, table.bins.shape[1])
            tally = tally_row(tally, table.bins[uint64(row), uint64(feature)], fixed, table.missing, choice)
        is_left, lefts = tally.left_rows != 0, ballot(tally.left_rows != 0) & segment.members
        tally = _over_segment(tally, segment)
        to_lane = where(is_left, start + count_before(lefts), lane + tally.left_rows - count_before(lefts))
        row, weight, target = _move((row, weight, target), to_lane, ranks)

        if is_open:
            if lane == start:
                finish_split(finished, place, feature, tally, missing_goes_left(choice, tally, count_rows(place)))
            is_right = lane >= start + tally.left_rows
            place, key = child_place(place, place.start + tally.left_rows, is_right), child_key(key, is_right)
            own_weight = where(is_right, node_weight - tally.left_weight, tally.left_weight)
            scale = child_scale(scale, own_weight, count_rows(place))
        depth += 1

    if has_row:
        samples.rows[at], samples.weights[at], samples.targets[at] = row, weight, target
