"""Score the features of medium and large nodes. A warp takes one feature, and each of its lanes eight cells.

A warp has two *planes* of int32 cells in shared memory. The first counts weights and the second amounts. Among many
classes the rows are sorted by class, and one class after another passes through the first plane, so the room that a
warp needs does not grow with their number.
"""

from typing import NamedTuple

from numba import cuda, int32, int64, uint64

from ..arithmetic import LANES, Number, maximum, minimum, reinterpret, spread, to_int32, where
from ..compilation import inline
from ..criteria import ZERO, channel_term, limit_leaf_size, split_gain
from ..lanes import first_lane, lane_max, lane_min, lane_numbers, load, running_sum, store
from ..layout import CELLS, Array, Rules, many_classes
from ..splits import MISSING_LEFT, NO_RANK, cell_boundary, cell_of, cell_shift, sorting_rank
from .features import Drawn, stretch_start
from .frontier import Frontier, part_stop
from .gpu import WARP
from .warp import (
    WARPS,
    ballot,
    count_bits,
    from_lane,
    my_lane,
    split_task,
    sum_before,
    warp_in_block,
    warp_max,
    warp_min,
    warp_task,
)

# One gap after every 32 cells puts the cells that the lanes read together in different banks.
MISSING_INDEX = CELLS + CELLS // 32
PLANE = MISSING_INDEX + 1
SHARED_CELLS = WARPS * 2 * PLANE
# The planes of a large node's histogram. The channels come last.
WEIGHTS, ROWS, CHANNELS = 0, 1, 2


class Large(NamedTuple):
    """Per large node and slot, starting as zeros."""

    ranges: Array  # three values that can only grow: NO_RANK - least, greatest, has_missing
    histograms: Array  # planes


class Stored(NamedTuple):
    """Where one of those histograms is."""

    cells: Array
    first: int


class Feature(NamedTuple):
    """A warp's view of one feature over some rows."""

    ranks: Array  # from the slot's position 0 on
    words: Array
    start: int
    stop: int
    missing: int
    least: int
    shift: int


@inline
def candidate(gain: float, choice: int) -> int:
    """An integer that is greater for the better split, and negative for none."""
    return int64(reinterpret(gain)) << 32 | (0xFFFFFFFF - choice)


@inline
def choice_of(candidate: int) -> int:
    return 0xFFFFFFFF - (candidate & 0xFFFFFFFF)


@inline
def _rank_range(ranks: Array, start: int, stop: int, missing: int) -> tuple[int, int, bool]:
    least, greatest, has_missing = to_int32(NO_RANK), to_int32(0), False
    position = start + my_lane()
    while position < stop:
        rank = ranks[uint64(position)]
        least = minimum(least, to_int32(rank))
        greatest = maximum(greatest, to_int32(sorting_rank(rank, missing, MISSING_LEFT)))
        has_missing |= rank == missing
        position += WARP
    return int64(warp_min(least)), int64(warp_max(greatest)), ballot(has_missing) != 0


@inline
def _large_range(large: Large, histogram: int, slot: int) -> tuple[int, int, bool]:
    stored = large.ranges[uint64(histogram), uint64(slot)]
    return NO_RANK - stored[0], int64(stored[1]), stored[2] != 0


@inline
def _clear(planes: Array) -> None:
    for index in range(my_lane(), 2 * PLANE, WARP):
        planes[uint64(index)] = 0
    cuda.syncwarp()


@inline
def _read(feature: Feature, position: int) -> tuple[int, int]:
    """A row's rank and word. Past the end, the word is zero."""
    if position < feature.stop:
        return to_int32(feature.ranks[uint64(position)]), feature.words[uint64(position)]
    return to_int32(0), 0


@inline
def _add(planes: Array, plane: int, feature: Feature, rank: int, value: int) -> None:
    if to_int32(value) != 0:
        cell = cell_of(rank, feature.missing, feature.least, feature.shift)
        cuda.atomic.add(planes, uint64(plane * PLANE + cell + (cell >> 5)), to_int32(value))


@inline
def _count_weights(rules: Rules, planes: Array, feature: Feature) -> None:
    """And the amounts, if there are any. Each lane has four loads in flight."""
    position = feature.start + my_lane()
    while position < feature.stop:
        first, second = _read(feature, position), _read(feature, position + WARP)
        third, fourth = _read(feature, position + 2 * WARP), _read(feature, position + 3 * WARP)
        for rank, word in first, second, third, fourth:
            _add(planes, 0, feature, rank, word)
            if not many_classes(rules.n_classes):
                _add(planes, 1, feature, rank, word >> 32)
        position += 4 * WARP


@inline
def _count_rows(planes: Array, feature: Feature) -> None:
    position = feature.start + my_lane()
    while position < feature.stop:
        _add(planes, 0, feature, feature.ranks[uint64(position)], 1)
        position += WARP


@inline
def _count_class(planes: Array, feature: Feature, start: int) -> tuple[int, int]:
    """Count the weights of the class that begins at `start`. Return the class, and where the next one begins."""
    label, n_counted = feature.words[uint64(start)] >> 32, WARP
    while n_counted == WARP:
        rank, word = _read(feature, start + my_lane())
        belongs = word != 0 and word >> 32 == label
        _add(planes, 0, feature, rank, where(belongs, word, 0))
        n_counted = count_bits(ballot(belongs))
        start += n_counted
    return label, start


@inline
def _flush(planes: Array, plane: int, stored: Stored, to_plane: int) -> None:
    """Add a plane to a large node's histogram, and clear it."""
    cuda.syncwarp()
    for index in range(my_lane(), PLANE, WARP):
        at = uint64(plane * PLANE + index)
        if planes[at] != 0:
            cuda.atomic.add(stored.cells, uint64(stored.first + to_plane * PLANE + index), planes[at])
            planes[at] = 0
    cuda.syncwarp()


@inline
def _fetch(planes: Array, plane: int, stored: Stored, from_plane: int) -> None:
    for index in range(my_lane(), PLANE, WARP):
        planes[uint64(plane * PLANE + index)] = stored.cells[uint64(stored.first + from_plane * PLANE + index)]


@inline
def _accumulate(planes: Array, plane: int, side: int) -> tuple[Number, int]:
    """The sums to the left of this lane's eight boundaries, and the node's total. The plane is cleared."""
    cuda.syncwarp()
    first, zeros = plane * PLANE + LANES * my_lane() + (my_lane() >> 2), spread(to_int32(0), lane_numbers())
    lefts, own_total = running_sum(load(planes, first), zeros)
    store(planes, first, zeros)
    missing = to_int32(0)
    if my_lane() == 0:
        missing, planes[plane * PLANE + MISSING_INDEX] = planes[plane * PLANE + MISSING_INDEX], 0
    missing = from_lane(missing, 0)
    before, total = sum_before(first_lane(own_total))
    cuda.syncwarp()
    return lefts + (before + where(side == 0, 0, missing)), to_int32(total + missing)


def measure_stripes(n_tasks: int, frontier: Frontier, drawn: Drawn, large: Large) -> None:
    """A warp per stripe and slot widens the range of its node's ranks."""
    index, slot = split_task(warp_task(), drawn.features.shape[1])
    if warp_task() >= n_tasks or slot >= frontier.nodes[frontier.stripes[index].node].n_drawn:
        return
    stripe = frontier.stripes[index]
    node = frontier.nodes[stripe.node]
    ranks, stop = drawn.ranks[stretch_start(drawn, slot) :], part_stop(stripe, frontier.sizes.stripe, node)
    least, greatest, has_missing = _rank_range(ranks, int64(stripe.start), stop, drawn.missing)
    if my_lane() < 3:
        value = where(my_lane() == 0, NO_RANK - least, where(my_lane() == 1, greatest, int64(has_missing)))
        cuda.atomic.max(large.ranges, (node.histogram, slot, my_lane()), to_int32(value))


def count_stripes(n_tasks: int, rules: Rules, frontier: Frontier, drawn: Drawn, large: Large) -> None:
    """A warp per stripe and slot adds its rows to its node's histogram."""
    index, slot = split_task(warp_task(), drawn.features.shape[1])
    if warp_task() >= n_tasks or slot >= frontier.nodes[frontier.stripes[index].node].n_drawn:
        return
    stripe, planes = frontier.stripes[index], cuda.shared.array(SHARED_CELLS, int32)[warp_in_block() * 2 * PLANE :]
    _clear(planes)
    node = frontier.nodes[stripe.node]
    least, greatest, _ = _large_range(large, node.histogram, slot)
    start, stop = int64(stripe.start), part_stop(stripe, frontier.sizes.stripe, node)
    ranks = drawn.ranks[stretch_start(drawn, slot) :]
    stored = _stored(large, rules, node.histogram, slot)
    feature = Feature(ranks, drawn.words, start, stop, drawn.missing, least, cell_shift(least, greatest))

    _count_weights(rules, planes, feature)
    _flush(planes, 0, stored, WEIGHTS)
    if many_classes(rules.n_classes):
        while start < stop:
            label, start = _count_class(planes, feature, start)
            _flush(planes, 0, stored, CHANNELS + label)
    else:
        _flush(planes, 1, stored, CHANNELS)
    if rules.min_samples_leaf > 1:
        _count_rows(planes, feature)
        _flush(planes, 0, stored, ROWS)


@inline
def stored_cells(n_classes: int) -> int:
    """The size of a large node's histogram of one feature."""
    return PLANE * (CHANNELS + (n_classes if many_classes(n_classes) else 1))


@inline
def _stored(large: Large, rules: Rules, histogram: int, slot: int) -> Stored:
    return Stored(large.histograms, (histogram * large.ranges.shape[1] + slot) * stored_cells(rules.n_classes))


@inline
def _gains(rules: Rules, planes: Array, feature: Feature, stored: Stored, is_large: bool, side: int) -> Number:
    """The gains at this lane's boundaries. A large node's planes are fetched, and a medium node's counted here."""
    if is_large:
        _fetch(planes, 0, stored, WEIGHTS)
    else:
        _count_weights(rules, planes, feature)
    left_weight, weight = _accumulate(planes, 0, side)

    terms, position = spread(ZERO, left_weight), feature.start
    plane = 0 if many_classes(rules.n_classes) else 1
    while position < feature.stop:
        channel, end = 0, feature.stop
        if many_classes(rules.n_classes) and is_large:
            channel, end = feature.words[uint64(position)] >> 32, _class_end(feature, position)
        elif many_classes(rules.n_classes):
            channel, end = _count_class(planes, feature, position)
        if is_large:
            _fetch(planes, plane, stored, CHANNELS + channel)
        left, total = _accumulate(planes, plane, side)
        terms, position = terms + channel_term(rules, left, total, left_weight, weight), end
    gains = split_gain(rules, terms, left_weight, weight)

    if rules.min_samples_leaf > 1:
        if is_large:
            _fetch(planes, 0, stored, ROWS)
        else:
            _count_rows(planes, feature)
        left_rows, n_rows = _accumulate(planes, 0, side)
        gains = limit_leaf_size(rules, gains, left_rows, n_rows)
    return gains


@inline
def _class_end(feature: Feature, start: int) -> int:
    """Where the class at `start` ends. Each round of the search looks at 32 places at once."""
    label, step = feature.words[uint64(start)] >> 32, feature.stop - start
    while step > 1:
        step = (step + WARP - 1) >> 5
        word = _read(feature, start + step * my_lane())[1]
        start += step * (count_bits(ballot(word != 0 and word >> 32 == label)) - 1)
    return start + 1


def score_features(n_tasks: int, rules: Rules, frontier: Frontier, drawn: Drawn, large: Large) -> None:
    """A warp per node and slot writes the feature's best candidate."""
    number, slot = split_task(warp_task(), drawn.features.shape[1])
    if warp_task() >= n_tasks or slot >= frontier.nodes[number].n_drawn:
        return
    node, planes = frontier.nodes[number], cuda.shared.array(SHARED_CELLS, int32)[warp_in_block() * 2 * PLANE :]
    _clear(planes)
    ranks, start, stop = drawn.ranks[stretch_start(drawn, slot) :], int64(node.start), int64(node.stop)
    is_large, stored = node.histogram >= 0, _stored(large, rules, node.histogram, slot)
    if is_large:
        least, greatest, has_missing = _large_range(large, node.histogram, slot)
    else:
        least, greatest, has_missing = _rank_range(ranks, start, stop, drawn.missing)
    feature = Feature(ranks, drawn.words, start, stop, drawn.missing, least, cell_shift(least, greatest))

    best, side = -1, 0
    while side <= MISSING_LEFT * has_missing:
        gains = _gains(rules, planes, feature, stored, is_large, side)
        gain = lane_max(gains)
        cell = LANES * my_lane() + lane_min(where(gains == gain, lane_numbers(), LANES))
        best = max(best, candidate(gain, cell_boundary(cell, least, greatest, feature.shift) + side))
        side += MISSING_LEFT
    best = warp_max(best)
    if my_lane() == 0:
        drawn.candidates[number, slot] = best
