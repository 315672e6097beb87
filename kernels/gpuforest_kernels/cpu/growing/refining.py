"""Count the two windows of a node's best split in the first lanes of a group. See `rules.refining`."""

from numba import int64, uint64

from ...compiler import lanes
from ...compiler.arithmetic import LANES, Number, maximum, minimum, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_at, lane_numbers, lane_sum, load, load_pairs, store
from ...layout import Array, Rules, has_shares
from ...rules.refining import WINDOWS, clamped, window_of
from ...rules.splits import MISSING_LEFT, NO_RANK, Span, goes_left, sorting_rank, zoomed
from .cells import Grid
from .features import Group
from .histograms import clear
from .values import Totals
from .workspace import Sums


@inline
def left_weight_of(best: Array, sums: Sums, n_rows: int, missing: int, choice: int) -> int:
    """The pairs beyond the rows are zeros."""
    weights = spread(to_int32(0), lane_numbers())
    for row in range(0, n_rows, LANES):
        weights = weights + where(goes_left(load(best, row), missing, choice), load_pairs(sums.pairs, row)[0], 0)
    return int64(lane_sum(weights))


@inline
def sifts_rows(rules: Rules) -> bool:
    """Whether `sift_windows` counts them. It can where a pair is all that a row adds to a cell."""
    return not has_shares(rules) and rules.min_samples_leaf == 1


@inline
def open_windows(rules: Rules, best: Array, group: Group, choice: int, shift: int) -> Span:
    """Return the span of their ranks, which are written to the group if `count` needs them. Spare lanes repeat one."""
    windows = window_of(choice, shift, minimum(lane_numbers(), WINDOWS - 1), group.missing)
    for row in range(0 if sifts_rows(rules) else group.n_rows):
        ranks = clamped(to_int32(best[uint64(row)]), group.missing, choice, windows)
        store(group.ranks, group.first + row * LANES, ranks)
    least, greatest = spread(to_int32(NO_RANK), lane_numbers()), spread(to_int32(-1), lane_numbers())
    for row in range(0, group.n_rows, LANES):
        ranks = load(best, row) if row + LANES <= group.n_rows else lanes.load_within(best, row, group.n_rows)
        ranks = sorting_rank(ranks, group.missing, choice & MISSING_LEFT)
        least, greatest = minimum(least, ranks), maximum(greatest, ranks)
    least, greatest = _within(lanes.lane_min(least), windows), _within(lanes.lane_max(greatest), windows)
    return Span(least, greatest, lane_numbers() < 0)


@inline
def _within(rank: int, span: Span) -> Number:
    return minimum(maximum(span.least, rank), span.greatest)


@inline
def _add_word(sums: Sums, grid: Grid, rank: int, word: int) -> None:
    cells = zoomed(_within(rank, grid.span), grid.zoom) * grid.step
    for window in range(WINDOWS):
        sums.word_sums[uint64(lane_at(cells, window) + window)] += word


@inline
def sift_windows(rules: Rules, sums: Sums, best: Array, group: Group, grid: Grid, choice: int, totals: Totals) -> None:
    """As `count`. Nearly all rows lie below or above both windows, and those add up sooner in registers."""
    clear(rules, sums, grid)
    low, high = lane_at(grid.span.least, 0), lane_at(grid.span.greatest, WINDOWS - 1)
    weights = amounts = spread(to_int32(0), lane_numbers())
    above = totals.amount << 32 | totals.weight
    for row in range(0, group.n_rows, LANES):
        ranks = sorting_rank(load(best, row), group.missing, choice & MISSING_LEFT)
        weight, amount = load_pairs(sums.pairs, row)
        weights, amounts = weights + where(ranks <= low, weight, 0), amounts + where(ranks <= low, amount, 0)
        inside = lanes.lane_bits((ranks > low) & (ranks < high))
        while inside:
            lane, inside = lanes.lowest_lane(inside), inside & (inside - 1)
            word = sums.words[uint64(row + lane)]
            _add_word(sums, grid, lane_at(ranks, lane), word)
            above -= word
    below = int64(lane_sum(amounts)) << 32 | int64(lane_sum(weights))
    _add_word(sums, grid, low, below)
    _add_word(sums, grid, high, above - below)
