"""Go through the histograms of eight features from the left, and keep the best candidate of each."""

from typing import NamedTuple

from numba import uint64

from ...compiler.arithmetic import LANES, Number, maximum, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_numbers, load, load_pairs, store
from ...layout import Rules, has_shares, many_classes
from ...rules.criteria import NO_GAIN, ZERO, Limits, channel_term, limit_leaf_size, split_gain
from ...rules.splits import MISSING_LEFT
from .cells import Grid
from .workspace import Sums


class Left(NamedTuple):
    """The sums on the left of a boundary. Those of the channels are in `Sums.lefts`."""

    weight: Number
    amount: Number
    rows: Number


@inline
def _take_in(rules: Rules, sums: Sums, grid: Grid, left: Left, cell: int) -> Left:
    (weight, amount, rows), first = left, cell * grid.step
    if not many_classes(rules.n_classes):
        cell_weight, cell_amount = load_pairs(sums.pair_sums, first)
        weight, amount = weight + cell_weight, amount + cell_amount
    for index in range(0, grid.n_channels * LANES, LANES):
        cell_sum = load(sums.channel_sums, first + index)
        store(sums.lefts, index, load(sums.lefts, index) + cell_sum)
        if many_classes(rules.n_classes):
            weight = weight + cell_sum
    if rules.min_samples_leaf > 1:
        rows = rows + load(sums.channel_sums, first + grid.n_channels * LANES)
    return Left(weight, amount, rows)


@inline
def _gain(rules: Rules, sums: Sums, grid: Grid, left: Left, limits: Limits, amount: int) -> Number:
    if not has_shares(rules):
        term = channel_term(rules, left.amount, to_int32(amount), left.weight, limits)
        return split_gain(rules, term, left.weight, limits)
    terms = spread(ZERO, left.weight)
    for channel in range(grid.n_channels):
        left_sum, total = load(sums.lefts, channel * LANES), sums.totals[uint64(channel)]
        terms = terms + channel_term(rules, left_sum, total, left.weight, limits)
    return split_gain(rules, terms, left.weight, limits)


@inline
def score(rules: Rules, sums: Sums, grid: Grid, limits: Limits, n_rows: int, amount: int) -> tuple[Number, Number]:
    """Each lane's greatest gain, and the first cell and side that have it."""
    zeros = spread(to_int32(0), lane_numbers())
    gains, winners = spread(NO_GAIN, zeros), zeros
    for side in range(0, MISSING_LEFT * grid.has_missing + 1, MISSING_LEFT):
        left = Left(zeros, zeros, zeros)
        for channel in range(grid.n_channels):
            store(sums.lefts, channel * LANES, zeros)
        if side:
            left = _take_in(rules, sums, grid, left, grid.n_cells)
        candidate = zeros + side
        for cell in range(grid.n_cells - 1 + grid.has_missing):  # the last can only part numbers from missing values
            left = _take_in(rules, sums, grid, left, cell)
            gain = _gain(rules, sums, grid, left, limits, amount)
            if rules.min_samples_leaf > 1:
                gain = limit_leaf_size(rules, gain, left.rows, n_rows)
            gains, winners = maximum(gain, gains), where(gain > gains, candidate, winners)
            candidate = candidate + 1
    return gains, winners
