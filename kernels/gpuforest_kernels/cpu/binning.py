"""Find levels in sorted columns, and rank values among them."""

from numba import uint64

from ..compilation import cpu_kernel
from ..layout import MAX_LEVELS, Array, Levels
from ..levels import grades, is_distinct, is_level, narrow, nearest_rank, raise_floors

# Searches that advance in step, so that each one's wait for memory hides behind the others'.
SEARCHES = 64


@cpu_kernel
def mark_levels(values: Array, floors: Array, tallies: Array, marks: Array) -> None:
    n_columns, n_rows = values.shape
    for column in range(n_columns):
        n_distinct = 0
        for position in range(n_rows):
            marks[column, position] = is_distinct(values, column, position)
            n_distinct += marks[column, position]
        if n_distinct <= MAX_LEVELS and floors[column, 0] == 0:
            continue
        for position in range(n_rows):
            if marks[column, position]:
                sample_grade, bucket_grade = grades(values, column, position)
                tallies[column, 0, uint64(sample_grade)] += 1
                tallies[column, 1, uint64(bucket_grade)] += 1
        raise_floors(tallies, floors, column)
        for position in range(n_rows):
            marks[column, position] = is_level(values, floors, column, position)


@cpu_kernel
def write_ranks(values: Array, levels: Levels, first_column: int, missing: int, bins: Array, found: Array) -> None:
    """Bin `values`, which is columns x rows. `found` is room for SEARCHES positions."""
    n_columns, n_rows = values.shape
    for column in range(n_columns):
        feature = uint64(first_column + column)
        first, stop = levels.starts[feature], levels.starts[feature + 1]
        for start in range(0, n_rows, SEARCHES):
            some = values[column, start : start + SEARCHES]
            for search in range(some.size):
                found[search] = first
            remaining = stop - first
            while remaining > 1:
                half = remaining >> 1
                for search in range(some.size):
                    found[search] = narrow(levels.values, found[search], half, some[search])
                remaining -= half
            for search in range(some.size):
                rank = nearest_rank(levels.values, first, stop - 1, found[search], some[search], missing)
                bins[uint64(start + search), column] = rank
