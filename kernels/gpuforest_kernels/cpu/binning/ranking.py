"""Replace values with their ranks.

A value's rank is the number of *cuts*, the middles between its column's levels, that lie below it. A *guide* divides
the column's range into equal buckets, and knows the first cut in each. So most values are compared with one vector.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from ...compiler.arithmetic import LANES, maximum, minimum, to_float64, where
from ...compiler.compilation import inline, strided_cpu_kernel
from ...compiler.lanes import count_lanes, lane_bits, load
from ...layout import MAX_LEVELS, Array, Levels
from ...rules.levels import as_ranked, middle

# Columns are ranked together while their guides fit this many entries, which stay in the second-level cache.
GUIDE_ENTRIES = MAX_LEVELS + LANES + 1
TILE_ROWS = 256  # that serve all of those columns before the next are read
TAIL = 256  # one in this many levels at each end lies outside the guide's range, so that no outlier stretches it

GUIDE = np.dtype([("start", np.int64), ("n_cuts", np.int64), ("origin", np.float64), ("scale", np.float64)])


class Guides(NamedTuple):
    columns: Array  # GUIDE
    cuts: Array  # each column's from its start, and then infinities
    firsts: Array  # likewise: for each bucket and one more, the number of cuts before it


def make_guides(n_columns: int) -> Guides:
    return Guides(np.empty(n_columns, GUIDE), np.empty(GUIDE_ENTRIES), np.empty(GUIDE_ENTRIES, np.uint16))


@inline
def _bucket(value: float, origin: float, scale: float, last: int) -> int:
    """It never falls as the value rises. NaN is in the first."""
    return int64(minimum(maximum((value - origin) * scale, 0.0), to_float64(last)))


@inline
def _write_guide(levels: Array, guides: Guides, column: int, start: int) -> None:
    guide, n_cuts = guides.columns[column], max(levels.size - 1, 0)
    guide.start, guide.n_cuts = start, n_cuts
    guide.origin, guide.scale = 0.0, 0.0
    if n_cuts:
        guide.origin = levels[n_cuts // TAIL]
        guide.scale = minimum(n_cuts / (levels[n_cuts - n_cuts // TAIL] - guide.origin), 1e300)
    cuts, firsts = guides.cuts[start:], guides.firsts[start:]
    for index in range(n_cuts + LANES):
        cuts[index], firsts[index] = np.inf, 0
    for index in range(n_cuts):
        cuts[index] = middle(levels[index], levels[index + 1])
        firsts[uint64(_bucket(cuts[index], guide.origin, guide.scale, n_cuts) + 1)] = index + 1
    before = 0
    for index in range(n_cuts + 2):
        firsts[index] = before = max(before, firsts[index])


@inline
def _rank(cuts: Array, first: int, stop: int, value: float) -> int:
    """The number of cuts below a value, given that it is from `first` to `stop`."""
    while stop - first > LANES:
        half = (first + stop) >> 1
        is_above = value > cuts[uint64(half)]
        first, stop = where(is_above, half + 1, first), where(is_above, stop, half)
    return first + count_lanes(lane_bits(load(cuts, first) < value))


@strided_cpu_kernel
def write_ranks(block: Array, levels: Levels, first_column: int, missing: int, bins: Array, guides: Guides) -> None:
    n_rows, n_columns = block.shape
    starts = levels.starts[first_column:]
    last = 0
    while last < n_columns:
        first, n_entries = last, 0
        while last < n_columns and n_entries + starts[last + 1] - starts[last] + LANES <= GUIDE_ENTRIES:
            _write_guide(levels.values[starts[last] : starts[last + 1]], guides, last, n_entries)
            n_entries, last = n_entries + starts[last + 1] - starts[last] + LANES, last + 1

        for tile in range(0, n_rows, TILE_ROWS):
            for column in range(first, last):
                guide = guides.columns[column]
                cuts, firsts = guides.cuts[guide.start :], guides.firsts[guide.start :]
                origin, scale, n_cuts = guide.origin, guide.scale, guide.n_cuts
                traits = levels.traits[first_column + column]
                for row in range(tile, min(tile + TILE_ROWS, n_rows)):
                    value = as_ranked(block[uint64(row), uint64(column)], traits)
                    bucket = uint64(_bucket(value, origin, scale, n_cuts))
                    rank = _rank(cuts, int64(firsts[bucket]), int64(firsts[bucket + uint64(1)]), value)
                    bins[uint64(row), uint64(column)] = where(value == value, rank, missing)
