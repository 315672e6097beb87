"""Count a node's rows into the histograms of eight features at once.

A cell is a vector, with a lane for each feature. There are two kinds of sum:

- *pairs* of a weight and an amount, which one 64-bit addition serves. Many classes have none;
- single *channels*: one for each class in the node or each output, and lastly the number of rows, if leaves have a
  least size. A cell's channels lie side by side.
"""

from numba import uint32, uint64

from ...compiler.arithmetic import LANES, Number, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_numbers, store, store_pairs
from ...layout import Array, Rules, has_shares, many_classes
from ...rules.splits import goes_left
from .cells import Grid, write_cells
from .features import Group, ranks_of
from .workspace import COUNTED_ROWS, Sums


@inline
def _add(histogram: Array, first: int, cells: Array, row: int, n_lanes: int, value: int) -> None:
    """Add a row's value to its cell in each of the first lanes."""
    for lane in range(LANES):  # a constant count is unrolled
        histogram[uint64(first + lane) + uint32(cells[uint64(row * LANES + lane)])] += value
        if lane + 1 == n_lanes:
            return


@inline
def _count_left_sides(sums: Sums, group: Group, drawn: Number, n_lanes: int) -> None:
    """Of a random split's two cells only the first is scored, and its pairs add up sooner in registers."""
    weights = amounts = drawn ^ drawn
    for row in range(group.n_rows):
        is_left = goes_left(ranks_of(group, row), group.missing, drawn)
        weights = weights + where(is_left, sums.pairs[uint64(2 * row)], 0)
        amounts = amounts + where(is_left, sums.pairs[uint64(2 * row + 1)], 0)
    store_pairs(sums.pair_sums, 0, where(lane_numbers() < n_lanes, weights, 0), amounts)  # no weight, no split


@inline
def clear(rules: Rules, sums: Sums, grid: Grid) -> None:
    by_class, zeros = many_classes(rules.n_classes), spread(to_int32(0), lane_numbers())
    size = (grid.n_cells + grid.has_missing) * grid.step
    for index in range(0, 0 if by_class else 2 * size, LANES):
        store(sums.pair_sums, index, zeros)
    for index in range(0, size if grid.n_channels or rules.min_samples_leaf > 1 else 0, LANES):
        store(sums.channel_sums, index, zeros)


@inline
def count(rules: Rules, sums: Sums, group: Group, grid: Grid, n_lanes: int) -> None:
    """Fill the histograms of the first lanes."""
    if rules.is_random and not has_shares(rules) and rules.min_samples_leaf == 1:
        _count_left_sides(sums, group, grid.drawn, n_lanes)
        return
    clear(rules, sums, grid)
    by_class = many_classes(rules.n_classes)
    for start in range(0, group.n_rows, COUNTED_ROWS):
        stop = min(start + COUNTED_ROWS, group.n_rows)
        write_cells(rules, group, grid, start, stop, sums.cells)
        for row in range(start, stop):
            at = row - start
            if by_class:
                channel, weight = sums.channels[uint64(row)], sums.pairs[uint64(2 * row)]
                _add(sums.channel_sums, channel * LANES, sums.cells, at, n_lanes, weight)
            else:
                _add(sums.word_sums, 0, sums.cells, at, n_lanes, sums.words[uint64(row)])
            for channel in range(rules.n_channels):
                amount = sums.pairs[uint64(2 * ((1 + (channel >> 1)) * sums.stretch + row) + (channel & 1))]
                _add(sums.channel_sums, channel * LANES, sums.cells, at, n_lanes, amount)
            if rules.min_samples_leaf > 1:
                _add(sums.channel_sums, grid.n_channels * LANES, sums.cells, at, n_lanes, 1)
