"""Put the ranks of a group into the cells of a histogram, and read a cell back as a choice."""

from typing import NamedTuple

from ...compiler.arithmetic import LANES, Number, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_bits, lane_max, load, store
from ...layout import SMALL_ROWS, Array, Rules
from ...rules.splits import MISSING_LEFT, Span, Zoom, cell_boundary, goes_left, zoomed
from .features import Group, ranks_of
from .rank_lanes import load_repeated, load_square


class Grid(NamedTuple):
    """The cells of a group. There are three kinds:

    - under random rules, one for each side of the `drawn` choice;
    - in a small node whose ranks lie far apart, `by_position`: a row's cell is the number of rows that rank below it;
    - and otherwise those of the `zoom`.
    """

    span: Span
    zoom: Zoom
    drawn: Number
    by_position: bool
    n_cells: int  # missing values take one more
    has_missing: bool
    n_channels: int  # of classes or outputs
    step: int  # from one cell of a histogram to the next


@inline
def lay_grid(
    rules: Rules, n_rows: int, n_channels: int, span: Span, is_scored: Number, zoom: Zoom, drawn: Number
) -> Grid:
    step = ((n_channels + (rules.min_samples_leaf > 1)) | 1) * LANES  # if odd, a channel spreads over the whole cache
    if rules.is_random:
        return Grid(span, zoom, drawn, False, 2, False, n_channels, step)
    n_cells = lane_max(where(is_scored, zoomed(span.greatest, zoom), 0)) + 1
    # Finding the positions costs about as much as scoring this many more cells.
    by_position = (n_rows <= SMALL_ROWS) & (n_cells > n_rows + (n_rows * n_rows >> 5) + 2)
    has_missing = lane_bits(is_scored & span.has_missing) != 0
    return Grid(span, zoom, drawn, by_position, where(by_position, n_rows, n_cells), has_missing, n_channels, step)


@inline
def _write_positions(group: Group, row: int, step: int, cells: Array) -> None:
    """Of the eight rows from `row` on."""
    ranks = load_square(group.ranks, group.first + row * LANES)
    positions = (ranks ^ ranks) + group.n_rows
    for other in range(group.n_rows):
        positions = where(load_repeated(group.ranks, group.first + other * LANES) >= ranks, positions - 1, positions)
    store(cells, row * LANES, to_int32(positions) * step)


@inline
def write_cells(rules: Rules, group: Group, grid: Grid, start: int, stop: int, cells: Array) -> None:
    """For each of the rows start:stop, write a vector of its cells, as where they start in a histogram."""
    step = grid.step
    if rules.is_random:
        for row in range(start, stop):
            is_left = goes_left(ranks_of(group, row), group.missing, grid.drawn)
            store(cells, (row - start) * LANES, where(is_left, 0, step))
    elif grid.by_position:
        for row in range(0, stop, LANES):
            _write_positions(group, row, step, cells)
    else:
        for row in range(start, stop):
            store(cells, (row - start) * LANES, zoomed(ranks_of(group, row), grid.zoom) * step)
    for row in range(start, stop if grid.has_missing else start):
        at = (row - start) * LANES
        store(cells, at, where(ranks_of(group, row) == group.missing, grid.n_cells * step, load(cells, at)))


@inline
def choices_of(rules: Rules, group: Group, grid: Grid, winners: Number, cells: Array) -> Number:
    """`winners` has a cell and a side in each lane, packed like a choice. A small node's `cells` are still in hand."""
    if rules.is_random:
        return grid.drawn
    cell, side = winners & (MISSING_LEFT - 1), winners & MISSING_LEFT
    boundary = cell_boundary(cell, grid.zoom, grid.span)
    for row in range(group.n_rows if grid.by_position else 0):
        boundary = where(load(cells, row * LANES) == cell * grid.step, ranks_of(group, row), boundary)
    return boundary + side
