"""Score a feature in a node of more than SMALL_ROWS rows: count into cells, sum from the left, take every gain."""

from numba import int64, uint32, uint64

from ..arithmetic import LANES, Number, spread, to_int32, where
from ..compilation import inline
from ..criteria import NO_GAIN, ZERO, Limits, channel_term, limit_leaf_size, split_gain
from ..lanes import first_lane, lane_numbers, load, load_pairs, running_sum, store, store_pairs
from ..layout import CELLS, Rules, count_stretches, has_shares, many_classes
from ..splits import MISSING_LEFT, Zoom, cell_boundary, cell_of, sides, zoom_around, zoom_on
from .workspace import COUNTED_ROWS, PLANE, Column, Sums

TWO_CELLS = 16  # the shift that leaves one cell for each side of a random split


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
def _count(rules: Rules, sums: Sums, column: Column, zoom: Zoom) -> None:
    """Each stretch of words is counted into the plane of its number, but many classes choose their own planes."""
    by_class = many_classes(rules.n_classes)
    words = sums.class_words if by_class else sums.words
    for start in range(0, column.n_rows, COUNTED_ROWS):
        n_counted = min(column.n_rows - start, COUNTED_ROWS)
        for row in range(0, n_counted, LANES):
            cells = cell_of(load(column.ranks, column.first + start + row), column.missing, zoom)
            store(sums.cells, row, cells + load(sums.class_planes, start + row) if by_class else cells)
        for plane in range(count_stretches(rules)):
            first = plane * sums.stretch + start
            for row in range(0, n_counted, LANES):
                for lane in range(LANES):
                    cell = uint64(plane * PLANE) + uint32(sums.cells[uint64(row + lane)])
                    sums.histogram_words[cell] += words[uint64(first + row + lane)]


@inline
def _count_rows(sums: Sums, column: Column, zoom: Zoom, plane: int) -> None:
    for index in range(column.first, column.first + column.n_rows):
        sums.histogram_words[uint64(plane * PLANE + cell_of(column.ranks[uint64(index)], column.missing, zoom))] += 1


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
def score_by_histogram(rules: Rules, sums: Sums, column: Column, limits: Limits, n_channels: int, best: tuple) -> tuple:
    """Return `best`, each lane's (gain, choice), with this feature's candidates taken into account."""
    span, by_class, n_channels = column.span, many_classes(rules.n_classes), n_channels + rules.n_channels
    zoom = zoom_around(span, column.drawn, TWO_CELLS) if rules.is_random else zoom_on(span)
    n_cells, rows_plane = cell_of(span.greatest, -1, zoom) + 1, (n_channels + 1) >> 1

    _count(rules, sums, column, zoom)
    if rules.min_samples_leaf > 1:
        _count_rows(sums, column, zoom, rows_plane)
    for plane in range(rows_plane + (rules.min_samples_leaf > 1)):  # among many classes, the first is still empty
        _accumulate(sums, plane, n_cells, by_class and 0 < plane < rows_plane)

    (gains, choices), (first_side, last_side) = best, sides(column.drawn, column.span.has_missing)
    for side in range(first_side, last_side + 1, MISSING_LEFT):
        for cell in range(0, n_cells, LANES):
            left_weight = _left(sums, 0, cell, side)
            terms = spread(ZERO, left_weight)
            for channel in range(2 if has_shares(rules) else 1, n_channels):
                left, total = _left(sums, channel, cell, side), sums.totals[uint64(channel)]
                terms = terms + channel_term(rules, left, total, left_weight, limits)
            gain = split_gain(rules, terms, left_weight, limits)
            if rules.min_samples_leaf > 1:
                gain = limit_leaf_size(rules, gain, _left(sums, 2 * rows_plane, cell, side), column.n_rows)
            choice = cell_boundary(lane_numbers() + cell, zoom, span) + side
            if rules.is_random:
                gain = where(choice == column.drawn, gain, NO_GAIN)
            gains, choices = where(gain > gains, gain, gains), where(gain > gains, choice + column.tag, choices)
    return gains, choices
