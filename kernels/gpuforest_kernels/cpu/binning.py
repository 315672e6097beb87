"""Find the levels of columns."""

import numpy as np
from numba import uint64

from ..arithmetic import bit_length, reinterpret
from ..compilation import cpu_kernel
from ..draws import GOLDEN
from ..layout import MAX_LEVELS, Array
from ..levels import grades, is_distinct, is_kept, raise_floors

TILE_ROWS = 1024  # that serve every column before the next are read
MEMORY_BITS = 12  # a column remembers one recent value for each hash of this many bits


def distinct_enough(block: Array) -> Array:
    """Columns x rows: every value of each column, with most repeats left out. The rest sorts far sooner."""
    values, n_slots = (
        np.empty(block.shape[::-1], block.dtype),
        2 ** min(MEMORY_BITS, max(len(block) >> 4, 1).bit_length()),
    )
    values[:, 0] = block[0]
    memory = np.repeat(values[:, :1].view(f"i{block.itemsize}"), n_slots, axis=1)
    return np.ascontiguousarray(values[:, : _append_unseen(block, memory, values, np.ones(len(values), np.int64))])


@cpu_kernel
def _append_unseen(block: Array, memory: Array, values: Array, lengths: Array) -> int:
    """From the second row on. Shorter columns are padded with their first value to the length that is returned."""
    (n_rows, n_columns), shift, longest = block.shape, uint64(64 - bit_length(memory.shape[1] - 1)), 1
    for tile in range(1, n_rows, TILE_ROWS):
        for column in range(n_columns):
            own, seen, length = values[column], memory[column], lengths[column]
            for row in range(tile, min(tile + TILE_ROWS, n_rows)):
                own[uint64(length)] = value = block[uint64(row), column]
                slot = uint64(reinterpret(value)) * uint64(GOLDEN) >> shift
                length, seen[slot] = length + (seen[slot] != reinterpret(value)), reinterpret(value)
            lengths[column], longest = length, max(longest, length)
    for column in range(n_columns):
        for position in range(lengths[column], longest):
            values[column, position] = values[column, 0]
    return longest


@cpu_kernel
def mark_levels(values: Array, floors: Array, tallies: Array, graded: Array, marks: Array) -> None:
    """`graded` is room for two grades for each row."""
    n_columns, n_rows = values.shape
    for column in range(n_columns):
        n_distinct = 0
        for position in range(n_rows):
            marks[column, position] = is_distinct(values, column, position)
            n_distinct += marks[column, position]
        if n_distinct <= MAX_LEVELS and floors[column, 0] == 0:
            continue
        for position in range(n_rows):
            graded[0, position], graded[1, position] = grades(values, column, position)
            tallies[column, 0, graded[0, position]] += marks[column, position]
            tallies[column, 1, graded[1, position]] += marks[column, position]
        raise_floors(tallies, floors, column)
        own_floors = floors[column, 0], floors[column, 1]
        for position in range(n_rows):
            marks[column, position] &= is_kept((graded[0, position], graded[1, position]), own_floors)
