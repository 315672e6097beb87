"""Find levels in sorted columns, and rank values among them."""

from numba import cuda, int32, uint64

from ..compiler.arithmetic import where
from ..layout import Array, Levels
from ..rules.levels import GRADES, as_ranked, grades, is_distinct, is_kept, middle, raise_floors
from .gpu import WARP
from .warp import WARPS, my_lane, split_task, thread_task, warp_in_block, warp_task

GRADED_ROWS = 4096  # of one column, by one warp
# Columns that are ranked together: their levels stay in the cache, and their ranks fill a 32-byte sector of a row.
RANKED_COLUMNS = 16
SHARED_TALLIES = WARPS * 2 * GRADES


def tally_grades(n_tasks: int, values: Array, tallies: Array) -> None:
    """A warp per column and GRADED_ROWS rows counts their distinct values by grade."""
    if warp_task() >= n_tasks:
        return
    column, part = split_task(warp_task(), (values.shape[1] + GRADED_ROWS - 1) // GRADED_ROWS)
    warp_tallies = cuda.shared.array(SHARED_TALLIES, int32)[warp_in_block() * 2 * GRADES :]
    for index in range(my_lane(), 2 * GRADES, WARP):
        warp_tallies[index] = 0
    cuda.syncwarp()
    for position in range(part * GRADED_ROWS + my_lane(), min((part + 1) * GRADED_ROWS, values.shape[1]), WARP):
        if is_distinct(values, column, position):
            sample_grade, bucket_grade = grades(values, column, position)
            cuda.atomic.add(warp_tallies, sample_grade, 1)
            cuda.atomic.add(warp_tallies, GRADES + bucket_grade, 1)
    cuda.syncwarp()
    for index in range(my_lane(), 2 * GRADES, WARP):
        if warp_tallies[index]:
            cuda.atomic.add(tallies, (column, index // GRADES, index % GRADES), warp_tallies[index])


def set_floors(n_columns: int, tallies: Array, floors: Array) -> None:
    """A thread per column."""
    if thread_task() < n_columns:
        raise_floors(tallies, floors, thread_task())


def mark_levels(n_values: int, values: Array, floors: Array, marks: Array) -> None:
    """A thread per value."""
    if thread_task() < n_values:
        column, position = split_task(thread_task(), values.shape[1])
        column_floors = floors[column, 0], floors[column, 1]
        is_new = is_distinct(values, column, position)
        marks[column, position] = is_new and is_kept(grades(values, column, position), column_floors)


def write_ranks(n_tasks: int, block: Array, levels: Levels, first_column: int, missing: int, bins: Array) -> None:
    """A thread per value. `bins` is the block's own part of the table."""
    group, within = split_task(thread_task(), block.shape[0] * RANKED_COLUMNS)
    row, column = split_task(within, RANKED_COLUMNS)
    column += group * RANKED_COLUMNS
    if thread_task() >= n_tasks or column >= block.shape[1]:
        return
    first, stop = levels.starts[first_column + column], levels.starts[first_column + column + 1]
    value = as_ranked(block[uint64(row), uint64(column)], levels.traits[first_column + column])
    below, remaining = first, stop - first
    while remaining > 1:
        half = remaining >> 1
        below, remaining = where(levels.values[uint64(below + half)] <= value, below + half, below), remaining - half
    above = max(min(below + 1, stop - 1), below)  # a column that is all missing has no levels
    nearest = where(value > middle(levels.values[uint64(below)], levels.values[uint64(above)]), above, below)
    bins[uint64(row), uint64(column)] = where(value == value, nearest - first, missing)
