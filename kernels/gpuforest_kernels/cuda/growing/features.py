"""Find what varies in each open node, draw its features, and gather their ranks into contiguous stretches."""

import math
from typing import Any, NamedTuple

from numba import cuda, int64, uint32, uint64

from ...compiler.arithmetic import LANES, Number, maximum, minimum, to_float64, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_at, lane_numbers, store_ranks
from ...layout import Array, Rules, Samples, allows, many_classes
from ...rules.draws import feature_at, order_length
from ...rules.fixed_point import Frame, distance, fixed_amount, fixed_weight, frame_of, place_in, write_amounts
from ..gpu import WARP
from ..warp import ballot, from_lane, my_lane, split_task, thread_task, warp_max, warp_min, warp_task
from .frontier import Finished, Frontier, finish_leaf, half_start, part_stop, place_of

# Loads that a thread issues before it waits for the first.
IN_FLIGHT = 8


class Drawn(NamedTuple):
    """The features of a level's medium and large nodes, and what their rows add to a side."""

    missing: int
    n_slots: int
    features: Array  # per node and slot
    ranks: Array  # uint16: for each slot in turn, a rank per position
    words: Array  # int64 per position: fixed weight | fixed amount or class << 32
    pairs: Array  # the same as int32. With several outputs, a stretch for each two channels follows
    stretch: int  # the number of positions, rounded up to whole warps
    candidates: Array  # per node and slot: the feature's best split, as a `candidate`
    merits: Array  # likewise, if any feature takes sets
    shifts: Array  # likewise: that of the feature's zoom if its best split would be refined, and otherwise 0
    n_windows: Array  # per node, where the slots hold windows and not features. Otherwise empty


@inline
def count_slots(drawn: Drawn, node: Any, number: int) -> int:
    """Those that a node fills."""
    return drawn.n_windows[uint64(number)] if drawn.n_windows.size else node.n_drawn


@inline
def stretch_start(drawn: Drawn, slot: int) -> int:
    return slot * drawn.stretch


@inline
def _note_target_range(frontier: Frontier, number: int, samples: Samples, outputs: Array, part: tuple) -> None:
    """With several outputs, that of the rows' distances from the node's first. `part` is (start, stop, that row)."""
    start, stop, first_row = part
    least, greatest = math.inf, -math.inf
    position = start + my_lane()
    while position < stop and outputs.size:
        least, greatest = 0.0, maximum(greatest, distance(outputs, samples.rows[uint64(position)], first_row))
        position += WARP
    while position < stop:
        target = to_float64(samples.targets[uint64(position)])
        least, greatest = minimum(least, target), maximum(greatest, target)
        position += WARP
    least, greatest = warp_min(least), warp_max(greatest)
    if my_lane() == 0:
        cuda.atomic.min(frontier.nodes["least"], number, to_float64(least))
        cuda.atomic.max(frontier.nodes["greatest"], number, to_float64(greatest))


def survey(
    n_tasks: int, frontier: Frontier, bins: Array, samples: Samples, outputs: Array, inherited: Array, varying: Array
) -> None:
    """A warp per chunk and 32 features, a lane for each, sets the bits of those that vary in the chunk's node.

    It stops as soon as all that vary in the parent are seen to, which takes a few rows unless one is constant. The
    first warp of each chunk also widens the node's range of targets.
    """
    if warp_task() >= n_tasks:
        return
    n_words = varying.size // frontier.nodes.size
    index, word = split_task(warp_task(), n_words)
    chunk = frontier.chunks[uint64(index)]
    node, half = frontier.nodes[chunk.node], half_start(samples.rows, frontier.depth)
    start, stop = half + chunk.start, half + part_stop(chunk, frontier.sizes.chunk, node)
    first_row = samples.rows[uint64(half + node.start)]
    if word == 0:
        _note_target_range(frontier, chunk.node, samples, outputs, (start, stop, first_row))

    feature = uint64(word * WARP + my_lane())
    is_unknown = is_allowed = allows(inherited, node.parent * n_words, word * WARP + my_lane())
    first_rank = bins[first_row, feature] if is_allowed else 0
    while start < stop and ballot(is_unknown):
        if is_unknown:
            difference = 0
            for step in range(IN_FLIGHT):
                difference |= bins[samples.rows[uint64(min(start + step, stop - 1))], feature] ^ first_rank
            is_unknown = difference == 0
        start += IN_FLIGHT
    found = ballot(is_allowed and not is_unknown)
    if my_lane() == 0 and found:
        cuda.atomic.or_(varying, uint64(chunk.node * n_words + word), uint32(found))


@inline
def next_feature(key: int, position: int, n_features: int, mask: Array, first_word: int) -> tuple[int, int]:
    """The next position after this one in a node's order whose feature is in the mask, and that feature or else -1."""
    position = to_int32(position)
    while position < to_int32(order_length(n_features) - 1):
        position = to_int32(position + 1)
        feature = to_int32(feature_at(key, position, n_features))
        if feature >= 0 and allows(mask, first_word, feature):
            return position, feature
    return position, to_int32(-1)


def draw_features(
    n_nodes: int, frontier: Frontier, finished: Finished, varying: Array, n_features: int, drawn: Drawn
) -> None:
    """A thread per node lists its features, or finishes it as a leaf if it has nothing to split."""
    number = thread_task()
    if number >= n_nodes:
        return
    node = frontier.nodes[number]
    position, n_drawn = -1, 0
    while node.least < node.greatest and n_drawn < drawn.n_slots:
        position, feature = next_feature(node.key, position, n_features, varying, number * (varying.size // n_nodes))
        if feature < 0:
            break
        drawn.features[number * drawn.n_slots + n_drawn] = feature
        n_drawn += 1
    node.n_drawn = n_drawn
    if n_drawn == 0:
        finish_leaf(finished, place_of(node), frontier.depth)


@inline
def fixed_pair(rules: Rules, row: int, weight: Any, target: Any, scale: float, frame: Frame) -> tuple[int, int]:
    fixed = fixed_weight(to_float64(weight), scale, row)
    if many_classes(rules.n_classes):
        return fixed, to_int32(target)
    return fixed, fixed_amount(fixed, place_in(frame, target), row)


def note_rows(n_chunks: int, frontier: Frontier, samples: Samples, rows: Array) -> None:
    """A thread per chunk writes the row in its middle."""
    if thread_task() < n_chunks:
        chunk = frontier.chunks[thread_task()]
        middle = (chunk.start + part_stop(chunk, frontier.sizes.chunk, frontier.nodes[chunk.node])) >> 1
        rows[thread_task()] = samples.rows[half_start(samples.rows, frontier.depth) + middle]


@inline
def _gather_eight(bins: Array, feature: int, my_row: int) -> Number:
    """The ranks of the eight rows that my quarter of the warp holds. Zeros if the feature is -1."""
    ranks = lane_numbers()
    for step in range(LANES):
        row = uint32(from_lane(my_row, (my_lane() & ~(LANES - 1)) + step))
        ranks = where(lane_numbers() == step, bins[row, uint32(feature)] if feature >= 0 else 0, ranks)
    return ranks


def gather(
    n_chunks: int, rules: Rules, frontier: Frontier, order: Array, bins: Array, samples: Samples, drawn: Drawn
) -> None:
    """A warp per chunk, in the given `order` if there is one. This is a level's only scattered pass over the table.

    It takes 32 aligned positions and eight slots at a time. A lane reads one slot of eight rows, so that each of the
    warp's loads touches only four rows of the table, and the lane's ranks make one 16-byte store.
    """
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[uint64(order[warp_task()] if order.size else warp_task())]
    node, first_slot = frontier.nodes[chunk.node], chunk.node * drawn.n_slots
    n_drawn, half = node.n_drawn, uint32(half_start(samples.rows, frontier.depth))
    scale, frame = node.scale, frame_of(rules, node.least, node.greatest)
    start, stop = chunk.start, uint32(part_stop(chunk, frontier.sizes.chunk, node) if n_drawn else 0)
    first = uint32(start & ~(WARP - 1))
    while first < stop:
        position = uint32(first + my_lane())
        at = uint32(half + min(max(position, start), uint32(stop - 1)))
        row, weight, target = to_int32(samples.rows[at]), samples.weights[at], samples.targets[at]

        eight, slot = uint32(position & ~(LANES - 1)), uint32(my_lane() & (LANES - 1))
        while uint32(slot & ~(LANES - 1)) < n_drawn:
            feature = to_int32(drawn.features[uint64(first_slot + slot)] if slot < n_drawn else -1)
            ranks = _gather_eight(bins, feature, row)
            if slot < n_drawn and start <= eight and uint32(eight + LANES) <= stop:
                store_ranks(drawn.ranks, stretch_start(drawn, slot) + eight, ranks)
            elif slot < n_drawn:
                for step in range(LANES):
                    if start <= uint32(eight + step) < stop:
                        drawn.ranks[uint64(stretch_start(drawn, slot) + eight + step)] = lane_at(ranks, step)
            slot = uint32(slot + LANES)

        if start <= position < stop:
            fixed, second = fixed_pair(rules, int64(row), weight, target, scale, frame)
            drawn.words[position] = int64(second) << 32 | uint32(fixed)
        first = uint32(first + WARP)


def fix_outputs(n_chunks: int, rules: Rules, frontier: Frontier, rows: Array, outputs: Array, drawn: Drawn) -> None:
    """With several outputs, a warp per chunk then writes its rows' amounts."""
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[warp_task()]
    node, half = frontier.nodes[chunk.node], half_start(rows, frontier.depth)
    facts = rows[half + node.start], node.greatest
    for position in range(
        chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node) if node.n_drawn else 0, WARP
    ):
        weight, at = drawn.pairs[2 * position], (position, drawn.stretch)
        write_amounts(rules, outputs, facts, int64(rows[half + position]), weight, drawn.pairs, at)
