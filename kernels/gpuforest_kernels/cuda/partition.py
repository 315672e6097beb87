"""Apply each medium or large node's best split to its rows, and open its children."""

from typing import Any

from numba import int64, uint64

from ..arithmetic import to_int32, where
from ..compilation import inline
from ..draws import child_key
from ..fixed_point import child_scale
from ..layout import Rules, Samples
from ..splits import Tally, empty_tally, goes_left, merge_tallies, missing_goes_left, tally_row
from .features import Drawn, stretch_start
from .frontier import (
    Finished,
    Frontier,
    child_place,
    finish_leaf,
    finish_split,
    half_start,
    open_node,
    part_stop,
    place_of,
)
from .gpu import WARP
from .histograms import choice_of
from .warp import ballot, count_before, count_bits, my_lane, sum_before, warp_max, warp_min, warp_sum, warp_task


@inline
def _best_split(drawn: Drawn, number: int, n_drawn: int) -> tuple[int, int]:
    """The slot with the greatest gain (the first of equals, or -1 if none has a split), and its choice."""
    best, slot = -1, my_lane()
    while slot < n_drawn:
        best = max(best, drawn.candidates[number, slot] & ~0xFFFFFFFF | (0xFFFFFFFF - slot))
        slot += WARP
    best = warp_max(best)
    if best < 0:
        return -1, 0
    return choice_of(best), choice_of(drawn.candidates[number, choice_of(best)])


@inline
def _over_warp(tally: Tally) -> Tally:
    return Tally(
        warp_sum(tally.left_rows),
        warp_sum(tally.left_weight),
        warp_max(tally.low),
        warp_min(tally.high),
        to_int32(ballot(tally.has_missing != 0) != 0),
    )


@inline
def _tally_of(chunk: Any) -> Tally:
    return Tally(chunk.left_rows, chunk.left_weight, chunk.low, chunk.high, chunk.has_missing)


def tally_chunks(n_chunks: int, frontier: Frontier, drawn: Drawn) -> None:
    """A warp per chunk picks its node's best split, and tallies the chunk's rows under it."""
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[warp_task()]
    node = frontier.nodes[chunk.node]
    slot, choice = _best_split(drawn, int64(chunk.node), int64(node.n_drawn))
    if slot < 0:
        return
    tally, weight = empty_tally(0), to_int32(0)
    position, stop = chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node)
    while position < stop:
        rank, fixed = (
            drawn.ranks[uint64(stretch_start(drawn, slot) + position)],
            to_int32(drawn.words[uint64(position)]),
        )
        tally, weight = tally_row(tally, rank, fixed, drawn.missing, choice), to_int32(weight + fixed)
        position += WARP
    tally, weight = _over_warp(tally), warp_sum(weight)
    if my_lane() == 0:
        chunk.left_rows, chunk.left_weight, chunk.low, chunk.high, chunk.has_missing = tally
        chunk.weight = weight
        if chunk.start == node.start:
            node.slot, node.choice = slot, choice


def branch(n_nodes: int, rules: Rules, frontier: Frontier, drawn: Drawn, finished: Finished, below: Frontier) -> None:
    """A warp per node adds up its chunks' tallies, finishes it, and opens its children on the level below."""
    number = warp_task()
    if number >= n_nodes or frontier.nodes[number].n_drawn == 0:
        return
    node = frontier.nodes[number]
    place = place_of(node)
    if node.slot < 0:
        if my_lane() == 0:
            finish_leaf(finished, place, frontier.depth)
        return

    tally, weight, n_lefts = empty_tally(0), to_int32(0), 0
    first, step = 0, frontier.sizes.chunk
    while place.start + first * step < place.stop:
        index, own = uint64(node.first_chunk + first + my_lane()), empty_tally(0)
        exists = place.start + (first + my_lane()) * step < place.stop
        if exists:
            own, weight = _tally_of(frontier.chunks[index]), to_int32(weight + frontier.chunks[index].weight)
        before, total = sum_before(own.left_rows)
        if exists:
            frontier.chunks[index].lefts_before = n_lefts + before
        tally, n_lefts, first = merge_tallies(tally, own), n_lefts + total, first + WARP
    tally, weight = _over_warp(tally), warp_sum(weight)

    middle = place.start + n_lefts
    if my_lane() == 0:
        node.middle = middle
        missing_left = missing_goes_left(node.choice, tally, place.stop - place.start)
        finish_split(finished, place, drawn.features[number, node.slot], tally, missing_left)
    for side in range(2):
        child = child_place(place, middle, side == 1)
        own_weight = where(side == 1, weight - tally.left_weight, tally.left_weight)
        scale = child_scale(node.scale, own_weight, child.stop - child.start)
        open_node(rules, below, finished, child, (number, child_key(node.key, side == 1), scale))


def partition(n_chunks: int, frontier: Frontier, drawn: Drawn, samples: Samples) -> None:
    """A warp per chunk copies its samples, in order, to their sides in the other half."""
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[warp_task()]
    node = frontier.nodes[chunk.node]
    if node.slot < 0:
        return
    source, target = half_start(samples.rows, frontier.depth), half_start(samples.rows, frontier.depth + 1)
    first, stop = int64(chunk.start), part_stop(chunk, frontier.sizes.chunk, node)
    left = target + node.start + chunk.lefts_before
    right = target + node.middle + (first - node.start - chunk.lefts_before)
    stretch, choice = stretch_start(drawn, node.slot), node.choice
    while first < stop:
        position, exists = min(first + my_lane(), stop - 1), first + my_lane() < stop
        at = uint64(source + position)
        row, weight, value = samples.rows[at], samples.weights[at], samples.targets[at]
        is_left = goes_left(drawn.ranks[uint64(stretch + position)], drawn.missing, choice)
        lefts = ballot(is_left & exists)
        at = uint64(where(is_left, left + count_before(lefts), right + my_lane() - count_before(lefts)))
        if exists:
            samples.rows[at], samples.weights[at], samples.targets[at] = row, weight, value
        left, right, first = left + count_bits(lefts), right + WARP - count_bits(lefts), first + WARP
