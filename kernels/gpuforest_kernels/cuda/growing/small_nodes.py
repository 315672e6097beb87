"""Grow the whole subtree of a small node in one warp, with a lane for each row.

Each node of the subtree owns a segment of the lanes, and the nodes of a level are split side by side.
"""

from typing import NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from ...compiler.arithmetic import to_float64, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, NodeRows, Rules, Samples
from ...rules import children, splits
from ...rules.children import Tally
from ...rules.draws import child_key, feature_at
from ...rules.fixed_point import Frame, distance, frame_of, write_amounts
from ...rules.sets import (
    set_member,
    takes_sets,
)
from ...rules.splits import CHOICE_BITS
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
from .features import fixed_pair
from .frontier import (
    Finished,
    Frontier,
    Place,
    child_place,
    count_rows,
    finish_leaf,
    finish_split,
    half_start,
    new_place,
    place_of,
)
from .small_search import NO_CHOICE, Search, SmallTable, find_split, reorder_levels

SHARED_PAIRS = 2 * BLOCK_THREADS

_over_segment = children.tally_reducer(segment_sum, segment_min, segment_max)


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

    tagged: int  # see `find_split`
    pair: tuple[int, int]  # my sample's fixed weight, and its amount or class
    frame: Frame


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
        tagged = find_split(rules, table, search, row, _rows(table, subtree, segment, total_amount))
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
    rank, _ = reorder_levels(rules, table, _rows(table, subtree, segment, 0), segment, node.key, feature, rank)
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
