"""Find the levels of columns."""

import numpy as np
from numba import uint64

from ...compiler.arithmetic import bit_length, reinterpret
from ...compiler.compilation import cpu_kernel, strided_cpu_kernel
from ...layout import MAX_LEVELS, Array
from ...rules.draws import GOLDEN
from ...rules.levels import GRADES, grades, is_distinct, is_kept, raise_floors

TILE_ROWS = 1024  # that serve every column before the next are read
MEMORY_BITS = 12  # a column remembers one recent value for each hash of this many bits


def distinct_enough(block: Array) -> Array:
    """Columns x rows: every value of each column, with most repeats left out. The rest sorts far sooner."""
    if len(block) <= TILE_ROWS:
        return block.T.copy()
    values = np.empty(block.shape[::-1], block.dtype)
    values[:, 0], n_slots = block[0], 2 ** min(MEMORY_BITS, (len(block) >> 4).bit_length())
    memory = np.repeat(values[:, :1].view(f"i{block.itemsize}"), n_slots, axis=1)
    return np.ascontiguousarray(values[:, : _append_unseen(block, memory, values, np.ones(len(values), np.int64))])


@strided_cpu_kernel
def _append_unseen(block: Array, memory: Array, values: Array, lengths: Array) -> int:
    """From the second row on. Shorter columns are padded with their first value to the length that is returned."""
    n_rows, n_columns = block.shape
    shift = uint64(64 - bit_length(memory.shape[1] - 1))
    longest = 1
    for tile in range(1, n_rows, TILE_ROWS):
        for column in range(n_columns):
            distinct, seen, length = values[column], memory[column], lengths[column]
            for row in range(tile, min(tile + TILE_ROWS, n_rows)):
                distinct[uint64(length)] = value = block[uint64(row), column]
                slot = uint64(reinterpret(value)) * uint64(GOLDEN) >> shift
                length, seen[slot] = length + (seen[slot] != reinterpret(value)), reinterpret(value)
            lengths[column], longest = length, max(longest, length)
    for column in range(n_columns):
        for position in range(lengths[column], longest):
            values[column, position] = values[column, 0]
    return longest


def mark_levels(values: Array, floors: Array) -> Array:
    marks, counts = np.empty(values.shape, np.bool_), np.empty(len(values), np.int64)
    _mark_distinct(values, marks, counts)
    for column in np.flatnonzero((counts > MAX_LEVELS) | (floors[:, 0] > 0)).tolist():
        chosen, room = slice(column, column + 1), np.empty((2, values.shape[1]), np.uint8)
        _keep_by_grade(values[chosen], floors[chosen], np.zeros((1, 2, GRADES), np.int32), room, marks[column])
    return marks


@cpu_kernel
def _mark_distinct(values: Array, marks: Array, counts: Array) -> None:
    for column in range(len(values)):
        n_distinct = 0
        for position in range(values.shape[1]):
            marks[column, position] = is_new = is_distinct(values, column, position)
            n_distinct += is_new
        counts[column] = n_distinct


@cpu_kernel
def _keep_by_grade(values: Array, floors: Array, tallies: Array, graded: Array, marks: Array) -> None:
    """For one column. `graded` is room for two grades for each row."""
    for position in range(marks.size):
        graded[0, position], graded[1, position] = grades(values, 0, position)
        tallies[0, 0, graded[0, position]] += marks[position]
        tallies[0, 1, graded[1, position]] += marks[position]
    raise_floors(tallies, floors, 0)
    column_floors = floors[0, 0], floors[0, 1]
    for position in range(marks.size):
        marks[position] &= is_kept((graded[0, position], graded[1, position]), column_floors)
