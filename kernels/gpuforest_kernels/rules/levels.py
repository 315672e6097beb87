"""Which of a column's values become its levels. A value's rank is that of the nearest level.

A column with few enough distinct values keeps them all. Any other keeps two kinds:

- a *sample* of its distinct values, chosen by their hash, which follows their density;
- the least value in each occupied *bucket* of floats that agree in their leading bits, so that far tails and both
  sides of a wide gap keep levels of their own, however few rows they hold.

Each value has a grade of both kinds, and is kept if either grade reaches the column's *floor* of that kind. Floors are
as low as the quotas allow. More rows can only raise them, so what is kept from each part of a column includes all that
the whole column keeps, and parts merge to the same levels in any order.
"""

import math

from numba import int64, uint64

from ..compiler.arithmetic import bit_length, reinterpret, to_float32, to_float64, where
from ..compiler.compilation import inline
from ..layout import MAX_LEVELS, ROUNDED, Array
from .draws import mix

GRADES = 65
BUCKET_QUOTA = 8191  # above the 4,096 signs and exponents, so a bucket never spans two powers of two
SAMPLE_QUOTA = MAX_LEVELS - BUCKET_QUOTA
SPARE_BITS = 29  # that a float64 has beyond a float32
LEAST_FLOAT32 = 2.0**-149  # which is also the step between those below EVENLY_SPACED
EVENLY_SPACED = 2.0**-125


@inline
def is_distinct(values: Array, column: int, position: int) -> bool:
    """Whether a value of a sorted column is a number, and the first of its run."""
    value = values[uint64(column), uint64(position)]
    return (value == value) & (position == 0 or value != values[uint64(column), uint64(position - 1)])


@inline
def grades(values: Array, column: int, position: int) -> tuple[int, int]:
    """The sample grade and bucket grade of a distinct value. Adding zero turns -0.0 into 0.0."""
    bits = reinterpret(to_float64(values[uint64(column), uint64(position)]) + 0.0)
    before = reinterpret(to_float64(values[uint64(column), uint64(position - 1)]) + 0.0) if position > 0 else ~bits
    return 64 - bit_length(mix(bits)), bit_length(bits ^ before)


@inline
def raise_floors(tallies: Array, floors: Array, column: int) -> None:
    """Raise a column's floors until both quotas hold. `tallies[column, kind, grade]` counts its distinct values."""
    n_distinct = 0
    for grade in range(GRADES):
        n_distinct += tallies[column, 0, grade]
    if n_distinct <= MAX_LEVELS and floors[column, 0] == 0:
        return
    for kind in range(2):
        floor, n_kept = GRADES, 0
        quota = BUCKET_QUOTA if kind else SAMPLE_QUOTA
        while floor > floors[column, kind] and n_kept + tallies[column, kind, floor - 1] <= quota:
            floor -= 1
            n_kept += tallies[column, kind, floor]
        floors[column, kind] = floor


@inline
def is_kept(value_grades: tuple, floors: tuple) -> bool:
    return (value_grades[0] >= floors[0]) | (value_grades[1] >= floors[1])


@inline
def as_ranked(value: float, traits: int) -> float:
    return where(traits & ROUNDED != 0, to_float64(to_float32(value)), to_float64(value))


@inline
def between(low: float, high: float, fraction: float) -> float:
    """A finite value with low <= value < high, this far from one to the other where floats allow."""
    value = low * (1 - fraction) + high * fraction
    return where((low <= value) & (value < high), value, low)


@inline
def middle(low: float, high: float) -> float:
    return between(low, high, 0.5)


@inline
def float32_threshold(threshold: float) -> float:
    """The last float64 whose float32 is at most `threshold`. A value and its rounding lie on the same side of it.

    That is the tie above the last such float32, or the float64 before the tie if it rounds up, to an even one.
    """
    if abs(threshold) < EVENLY_SPACED:
        steps = int64(math.floor(threshold / LEAST_FLOAT32))
        tie = reinterpret((steps + 0.5) * LEAST_FLOAT32)
    else:
        steps = (reinterpret(threshold) + where(threshold < 0, (1 << SPARE_BITS) - 1, 0)) >> SPARE_BITS
        tie = (steps << SPARE_BITS) + where(threshold < 0, -1, 1) * (1 << SPARE_BITS - 1)
    return reinterpret(tie - where(tie < 0, -1, 1) * (steps & 1))
