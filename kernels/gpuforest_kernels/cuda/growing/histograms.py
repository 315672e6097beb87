"""Count one feature's rows into histogram cells. A warp does this alone, and each of its lanes then owns eight cells.

A warp has two *planes* of int32 cells in shared memory. The first counts weights and the second amounts. Among many
classes the rows are sorted by class, and one class after another passes through the first plane, so the room that a
warp needs does not grow with their number.

Positions are cast back to uint32 at every step. Left to Numba they would take 64 bits, and twice the registers.
"""

from typing import NamedTuple

from numba import cuda, int64, uint32, uint64

from ...compiler.arithmetic import LANES, Number, maximum, minimum, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import first_lane, lane_numbers, load, running_sum, store
from ...layout import CELLS, Array, Rules, many_classes
from ...rules import splits
from ...rules.sets import takes_sets
from ...rules.splits import MISSING_LEFT, NO_RANK, Span, Zoom
from ..gpu import WARP
from ..warp import WARPS, ballot, count_bits, from_lane, my_lane, sum_before, warp_in_block, warp_max, warp_min
from .features import Drawn, stretch_start
from .frontier import Lookups

# One gap after every 32 cells puts the cells that the lanes read together in different banks.
MISSING_INDEX = CELLS + CELLS // 32
PLANE = 9 * WARP  # the cells, the gaps and the missing values' cell, rounded up to whole passes of a warp
SHARED_CELLS = WARPS * 2 * PLANE


class Task(NamedTuple):
    """What a warp counts: one slot of a node, over the positions start:stop."""

    number: int  # the node's
    key: int
    n_rows: int  # in the whole node
    slot: int
    start: int
    stop: int


class Feature(NamedTuple):
    """A warp's view of one drawn feature over the positions start:stop."""

    drawn: Drawn
    stretch: int
    start: int
    stop: int
    zoom: Zoom
    choice: int  # its random choice, or -1 if every choice is tried


@inline
def view(rules: Rules, lookups: Lookups, drawn: Drawn, task: Task, span: Span) -> Feature:
    number, key, n_rows, slot, start, stop = task
    feature = drawn.features[uint64(number * drawn.n_slots + slot)] if rules.is_random or rules.has_sets else 0
    is_set = takes_sets(rules, lookups.takes_sets, feature)
    zoom, choice = splits.zoom_on(rules, span, n_rows, is_set), to_int32(-1)
    if rules.is_random:  # two cells would do, but the lanes' atomic additions would then wait for each other
        choice = splits.random_choice(lookups.levels, key, feature, span, is_set)
        zoom = splits.zoom_around(span, choice, zoom.shift + (zoom.shift > 0))
    return Feature(drawn, stretch_start(drawn, slot), uint32(start), uint32(stop), zoom, choice)


@inline
def measure(drawn: Drawn, slot: int, start: int, stop: int) -> Span:
    least, greatest, top = to_int32(NO_RANK), to_int32(0), to_int32(0)
    stretch = stretch_start(drawn, slot)
    position = uint32(start + my_lane())
    missing = to_int32(drawn.missing)
    while position < uint32(stop):
        for step in range(0, 4 * WARP, WARP):  # four loads in flight
            rank = to_int32(drawn.ranks[uint64(stretch + min(uint32(position + step), uint32(stop - 1)))])
            least, top = minimum(least, rank), maximum(top, rank)
            greatest = maximum(greatest, to_int32(splits.sorting_rank(rank, missing, MISSING_LEFT)))
        position = uint32(position + 4 * WARP)
    return Span(warp_min(least), warp_max(greatest), ballot(top == missing) != 0)


@inline
def cell_at(plane: int, index: int) -> int:
    """Where the warp's own plane has this index, in the block's shared cells."""
    return uint32((2 * warp_in_block() + plane) * PLANE + index)


@inline
def clear(cells: Array) -> None:
    for step in range(2 * PLANE // WARP):
        cells[cell_at(0, step * WARP + my_lane())] = 0
    cuda.syncwarp()


@inline
def read(feature: Feature, position: int, pair: int = 0) -> tuple[int, int]:
    """A row's rank, and its word in the given stretch of pairs. Past the end, the word is zero."""
    at = min(uint32(position), uint32(feature.stop - 1))
    rank = to_int32(feature.drawn.ranks[uint64(feature.stretch + at)])
    word = feature.drawn.words[uint64(stretch_start(feature.drawn, pair) + at)]
    return rank, where(at == uint32(position), word, 0)


@inline
def _add(cells: Array, plane: int, feature: Feature, rank: int, value: int) -> None:
    cell = to_int32(splits.cell_of(rank, to_int32(feature.drawn.missing), feature.zoom))
    if to_int32(value) != 0:
        cuda.atomic.add(cells, cell_at(plane, cell + (cell >> 5)), to_int32(value))


@inline
def _add_word(rules: Rules, cells: Array, feature: Feature, row: tuple[int, int]) -> None:
    _add(cells, 0, feature, row[0], row[1])
    if not many_classes(rules.n_classes):
        _add(cells, 1, feature, row[0], row[1] >> 32)


@inline
def count_pairs(rules: Rules, cells: Array, feature: Feature, pair: int) -> None:
    """Count a stretch of pairs into the two planes: 0 is the weights and amounts. A lane has four loads in flight."""
    position = uint32(feature.start + my_lane())
    while position < feature.stop:
        first, second = read(feature, position, pair), read(feature, position + WARP, pair)
        third, fourth = read(feature, position + 2 * WARP, pair), read(feature, position + 3 * WARP, pair)
        _add_word(rules, cells, feature, first)
        _add_word(rules, cells, feature, second)
        _add_word(rules, cells, feature, third)
        _add_word(rules, cells, feature, fourth)
        position = uint32(position + 4 * WARP)


@inline
def count_rows(cells: Array, feature: Feature) -> None:
    position = uint32(feature.start + my_lane())
    while position < feature.stop:
        _add(cells, 0, feature, read(feature, position)[0], 1)
        position = uint32(position + WARP)


@inline
def class_at(feature: Feature, position: int) -> int:
    return to_int32(feature.drawn.words[uint32(position)] >> 32)


@inline
def _is_of_class(word: int, label: int) -> bool:
    return (to_int32(word) != 0) & (to_int32(word >> 32) == label)


@inline
def count_class(cells: Array, feature: Feature, start: int) -> int:
    """Count the weights of the class that begins at `start`, and return where the next one begins."""
    label, n_counted = class_at(feature, start), WARP
    while n_counted == WARP:
        rank, word = read(feature, start + my_lane())
        _add(cells, 0, feature, rank, where(_is_of_class(word, label), word, 0))
        n_counted = count_bits(ballot(_is_of_class(word, label)))
        start = uint32(start + n_counted)
    return start


@inline
def skip_class(feature: Feature, start: int) -> int:
    """Where the class at `start` ends. Each round of the search looks at 32 positions at once."""
    label, step = class_at(feature, start), uint32(feature.stop - start)
    while step > 1:
        step = uint32((step + WARP - 1) >> 5)
        n_within = count_bits(ballot(_is_of_class(read(feature, start + step * my_lane())[1], label)))
        start = uint32(start + step * (n_within - 1))
    return uint32(start + 1)


@inline
def accumulate(cells: Array, plane: int, side: int) -> tuple[Number, int]:
    """The sums to the left of this lane's eight boundaries, and the node's total. The plane is cleared."""
    cuda.syncwarp()
    first, zeros = int64(cell_at(plane, LANES * my_lane() + (my_lane() >> 2))), spread(to_int32(0), lane_numbers())
    lefts, lane_total = running_sum(load(cells, first), zeros)
    store(cells, first, zeros)
    missing = to_int32(0)
    if my_lane() == 0:
        missing, cells[cell_at(plane, MISSING_INDEX)] = cells[cell_at(plane, MISSING_INDEX)], 0
    missing = from_lane(missing, 0)
    before, total = sum_before(first_lane(lane_total))
    cuda.syncwarp()
    return lefts + (before + where(side == 0, 0, missing)), to_int32(total + missing)
