"""Apply each medium or large node's best split to its rows, and open its children."""

from typing import Any

from numba import cuda, int64, uint32, uint64

from ...compiler.arithmetic import to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, Rules, Samples
from ...rules.children import Tally, child_bounds, child_scale, empty_tally, merge_tallies, tally_reducer, tally_row
from ...rules.draws import child_key
from ...rules.fixed_point import frame_of
from ...rules.splits import goes_left, trend_of
from ..gpu import WARP
from ..warp import (
    WARPS,
    ballot,
    count_before,
    count_bits,
    my_lane,
    sum_before,
    warp_in_block,
    warp_max,
    warp_min,
    warp_sum,
    warp_task,
)
from .features import Drawn, stretch_start
from .frontier import (
    Finished,
    Frontier,
    Origin,
    child_place,
    count_rows,
    finish_leaf,
    finish_split,
    half_start,
    open_node,
    part_stop,
    place_of,
)
from .refining import refined_choice
from .scoring import best_slot

TILE_STEPS = 4  # rows of a tile for each lane
TILE = TILE_STEPS * WARP
SHARED_SAMPLES = WARPS * TILE


_over_warp = tally_reducer(warp_sum, warp_min, warp_max)


@inline
def _tally_of(chunk: Any) -> Tally:
    weights, amounts = (chunk.left_weight, chunk.right_weight), (chunk.left_amount, chunk.right_amount)
    low, high = chunk.low, chunk.high
    return Tally(chunk.left_rows, weights[0], weights[1], amounts[0], amounts[1], low, high, chunk.n_missing)


def tally_chunks(n_chunks: int, rules: Rules, frontier: Frontier, drawn: Drawn, windows: Drawn) -> None:
    """A warp per chunk picks its node's best split, and tallies the chunk's rows under it."""
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[warp_task()]
    node = frontier.nodes[chunk.node]
    slot = best_slot(drawn, int64(chunk.node), int64(node.n_drawn))
    if slot < 0:
        return
    choice = refined_choice(windows, int64(chunk.node), drawn.candidates[uint64(chunk.node * drawn.n_slots + slot)])
    tally = empty_tally(0)
    position, stop = chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node)
    while position < stop:
        rank, word = drawn.ranks[uint64(stretch_start(drawn, slot) + position)], drawn.words[uint64(position)]
        tally = tally_row(tally, rank, (to_int32(word), to_int32(word >> 32)), drawn.missing, choice)
        position += WARP
    tally = _over_warp(rules, tally, 0)
    if my_lane() == 0:
        chunk.left_rows, chunk.left_weight, chunk.right_weight, chunk.left_amount, chunk.right_amount = tally[:5]
        chunk.low, chunk.high, chunk.n_missing = tally[5:]
        if chunk.start == node.start:
            node.slot, node.choice = slot, choice


@inline
def _add_up_chunks(rules: Rules, frontier: Frontier, node: Any) -> Tally:
    """And tell each chunk how many rows go left before it."""
    tally, n_lefts = empty_tally(0), 0
    first, step = 0, frontier.sizes.chunk
    while node.start + first * step < node.stop:
        index, chunk_tally = uint64(node.first_chunk + first + my_lane()), empty_tally(0)
        exists = node.start + (first + my_lane()) * step < node.stop
        if exists:
            chunk_tally = _tally_of(frontier.chunks[index])
        before, total = sum_before(chunk_tally.left_rows)
        if exists:
            frontier.chunks[index].lefts_before = n_lefts + before
        tally, n_lefts = merge_tallies(tally, chunk_tally), n_lefts + total
        first += WARP
    return _over_warp(rules, tally, 0)


def branch(
    n_nodes: int,
    rules: Rules,
    frontier: Frontier,
    constraints: Array,
    drawn: Drawn,
    finished: Finished,
    below: Frontier,
) -> None:
    """A warp per node finishes it, and opens its children on the level below."""
    number = warp_task()
    if number >= n_nodes or frontier.nodes[number].n_drawn == 0:
        return
    node = frontier.nodes[number]
    place = place_of(node)
    if node.slot < 0:
        if my_lane() == 0:
            finish_leaf(finished, place, frontier.depth)
        return

    tally, feature = _add_up_chunks(rules, frontier, node), drawn.features[number * drawn.n_slots + node.slot]
    middle, trend = place.start + tally.left_rows, trend_of(rules, constraints, feature)
    if my_lane() == 0:
        node.middle = middle
        finish_split(rules, finished, place, node.key, feature, node.choice, tally)
    for side in range(2):
        is_right, child = side == 1, child_place(place, middle, side == 1)
        key, scale = child_key(node.key, is_right), child_scale(node.scale, tally, is_right, count_rows(child))
        frame = frame_of(rules, node.least, node.greatest)
        bounds = child_bounds((node.lower, node.upper), trend, tally, frame, is_right)
        open_node(rules, below, finished, child, Origin(number, key, scale, bounds))


@inline
def _copy(source: Samples, at: int, target: Samples, to: int) -> None:
    at, to = uint32(at), uint32(to)
    target.rows[to], target.weights[to], target.targets[to] = source.rows[at], source.weights[at], source.targets[at]


@inline
def _write_run(tile: Samples, first: int, n_rows: int, samples: Samples, to: int) -> int:
    """Copy a run from the tile in stores that start on sector boundaries, and return where it ends."""
    index = to_int32(my_lane() - (to & 7))
    while index < to_int32(n_rows):
        if index >= 0:
            _copy(tile, first + index, samples, to + index)
        index = to_int32(index + WARP)
    return uint32(to + n_rows)


def partition(n_chunks: int, frontier: Frontier, drawn: Drawn, samples: Samples) -> None:
    """A warp per chunk copies its samples, in order, to their sides in the other half.

    It parts a tile of them in shared memory first, since memory takes long runs much faster than short ones.
    """
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[uint64(warp_task())]
    node = frontier.nodes[chunk.node]
    if node.slot < 0:
        return
    source, target = half_start(samples.rows, frontier.depth), half_start(samples.rows, frontier.depth + 1)
    first, stop = chunk.start, part_stop(chunk, frontier.sizes.chunk, node)
    left = uint32(target + node.start + chunk.lefts_before)
    right = uint32(target + node.middle + (first - node.start - chunk.lefts_before))
    stretch, choice = stretch_start(drawn, node.slot), node.choice
    tile_start = warp_in_block() * TILE
    tile = Samples(
        cuda.shared.array(SHARED_SAMPLES, uint32),
        cuda.shared.array(SHARED_SAMPLES, samples.weights.dtype),
        cuda.shared.array(SHARED_SAMPLES, samples.targets.dtype),
    )
    lefts = cuda.local.array(TILE_STEPS, uint32)
    while first < stop:
        n_rows, n_left = min(uint32(stop - first), uint32(TILE)), uint32(0)
        for step in range(TILE_STEPS):
            index = uint32(step * WARP + my_lane())
            rank = drawn.ranks[uint64(stretch + first + min(index, uint32(n_rows - 1)))]
            lefts[step] = goes_left(rank, to_int32(drawn.missing), choice) & (index < n_rows)
        for step in range(TILE_STEPS):
            lefts[step] = ballot(lefts[step] != 0)
            n_left = uint32(n_left + count_bits(lefts[step]))

        n_before = uint32(0)
        for step in range(TILE_STEPS):
            index, before = uint32(step * WARP + my_lane()), uint32(n_before + count_before(lefts[step]))
            to = where(lefts[step] >> my_lane() & 1 != 0, before, n_left + index - before)
            _copy(samples, source + first + min(index, uint32(n_rows - 1)), tile, tile_start + to)
            n_before = uint32(n_before + count_bits(lefts[step]))
        cuda.syncwarp()
        left = _write_run(tile, tile_start, n_left, samples, left)
        right = _write_run(tile, tile_start + n_left, n_rows - n_left, samples, right)
        cuda.syncwarp()
        first = uint32(first + TILE)
