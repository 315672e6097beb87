"""Score a feature in a node of more than SMALL_ROWS rows: count into cells, sum from the left, take every gain."""

from numba import int64, uint32, uint64

from ..arithmetic import LANES, Number, spread, to_int32, where
from ..compilation import inline
from ..criteria import ZERO, channel_term, limit_leaf_size, split_gain
from ..lanes import first_lane, lane_numbers, load, load_pairs, running_sum, store, store_pairs
from ..layout import CELLS, Array, Rules, many_classes
from ..splits import MISSING_LEFT, cell_boundary, cell_of, cell_shift
from .workspace import COUNTED_ROWS, PLANE, Sums


@inline
def assign_channels(sums: Sums, n_rows: int) -> int:
    """Give each class in the node a channel, from 2 on, and return where they end. Absent classes cost nothing."""
    channel, previous = 1, -1
    for row in range(n_rows):
        label = sums.pairs[2 * row + 1]
        channel += label != previous
        previous = label
        sums.class_words[row] = int64(sums.pairs[2 * row]) << (32 * (channel & 1))
        sums.class_planes[row] = (channel >> 1) * PLANE
    for row in range(n_rows, n_rows + LANES):
        sums.class_words[uint64(row)] = sums.class_planes[uint64(row)] = 0
    return channel + 1


@inline
def _count(sums: Sums, ranks: Array, first: int, n_rows: int, zoom: tuple, by_class: bool) -> None:
    missing, least, shift = zoom
    words = sums.class_words if by_class else sums.words
    for start in range(0, n_rows, COUNTED_ROWS):
        n_counted = min(n_rows - start, COUNTED_ROWS)
        for row in range(0, n_counted, LANES):
            cells = cell_of(load(ranks, first + start + row), missing, least, shift)
            store(sums.cells, row, cells + load(sums.class_planes, start + row) if by_class else cells)
        for row in range(0, n_counted, LANES):
            for lane in range(LANES):
                sums.histogram_words[uint32(sums.cells[uint64(row + lane)])] += words[uint64(start + row + lane)]


@inline
def _count_rows(sums: Sums, ranks: Array, first: int, n_rows: int, zoom: tuple, plane: int) -> None:
    missing, least, shift = zoom
    for index in range(first, first + n_rows):
        sums.histogram_words[uint64(plane * PLANE + cell_of(ranks[uint64(index)], missing, least, shift))] += 1


@inline
def _accumulate(sums: Sums, plane: int, n_cells: int, is_weight: bool) -> None:
    """Turn a plane into the running sums of its two channels, and clear it. A class's sums add to the weight's too."""
    zeros = even_total = odd_total = spread(to_int32(0), lane_numbers())
    even, odd = uint64(2 * plane), uint64(2 * plane + 1)
    for cell in range(0, n_cells, LANES):
        evens, odds = load_pairs(sums.histogram, plane * PLANE + cell)
        store_pairs(sums.histogram, plane * PLANE + cell, zeros, zeros)
        evens, even_total = running_sum(evens, even_total)
        odds, odd_total = running_sum(odds, odd_total)
        store(sums.lefts, even * CELLS + cell, evens)
        store(sums.lefts, odd * CELLS + cell, odds)
        if is_weight:
            store(sums.lefts, cell, load(sums.lefts, cell) + evens + odds)
    last = uint64(plane * PLANE + CELLS)
    sums.missing[even], sums.missing[odd] = sums.histogram[2 * last], sums.histogram[2 * last + 1]
    sums.histogram_words[last] = 0
    sums.totals[even] = first_lane(even_total) + sums.missing[even]
    sums.totals[odd] = first_lane(odd_total) + sums.missing[odd]
    if is_weight:
        sums.missing[0] += sums.missing[even] + sums.missing[odd]


@inline
def _left(sums: Sums, channel: int, cell: int, side: int) -> Number:
    return load(sums.lefts, channel * CELLS + cell) + where(side == 0, 0, sums.missing[uint64(channel)])


@inline
def score_by_histogram(
    rules: Rules, sums: Sums, ranks: Array, first: int, node: tuple, span: tuple, best: tuple
) -> tuple:
    """Return `best`, each lane's (gain, choice), with this feature's candidates taken into account.

    `node` is (rows, weight, end of the channels, the feature's tag), and `span` is the rank of a missing value followed
    by the feature's `rank_range`.
    """
    n_rows, weight, n_channels, tag = node
    missing, least, greatest, has_missing = span
    shift = cell_shift(least, greatest)
    zoom, n_cells = (missing, least, shift), ((greatest - least) >> shift) + 1
    rows_plane = (n_channels + 1) >> 1

    if many_classes(rules.n_classes):
        first_channel, sums.missing[0] = 2, 0
        _count(sums, ranks, first, n_rows, zoom, True)
        for cell in range(0, n_cells, LANES):
            store(sums.lefts, cell, spread(to_int32(0), lane_numbers()))
        for plane in range(1, rows_plane):
            _accumulate(sums, plane, n_cells, True)
    else:
        first_channel = 1
        _count(sums, ranks, first, n_rows, zoom, False)
        _accumulate(sums, 0, n_cells, False)
    if rules.min_samples_leaf > 1:
        _count_rows(sums, ranks, first, n_rows, zoom, rows_plane)
        _accumulate(sums, rows_plane, n_cells, False)

    gains, choices = best
    for side in range(0, MISSING_LEFT + has_missing, MISSING_LEFT):
        for cell in range(0, n_cells, LANES):
            left_weight = _left(sums, 0, cell, side)
            terms = spread(ZERO, left_weight)
            for channel in range(first_channel, n_channels):
                left, total = _left(sums, channel, cell, side), sums.totals[uint64(channel)]
                terms = terms + channel_term(rules, left, total, left_weight, weight)
            gain = split_gain(rules, terms, left_weight, weight)
            if rules.min_samples_leaf > 1:
                gain = limit_leaf_size(rules, gain, _left(sums, 2 * rows_plane, cell, side), n_rows)
            choice = cell_boundary(lane_numbers() + cell, least, greatest, shift) + (tag + side)
            gains, choices = where(gain > gains, gain, gains), where(gain > gains, choice, choices)
    return gains, choices
