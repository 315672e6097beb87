"""Take a node's features in *groups* of eight, and gather each row's ranks of a group into one vector."""

from typing import NamedTuple

from numba import uint32, uint64

from ...compiler.arithmetic import LANES, Number, maximum, minimum, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_bits, load, load_within, store
from ...layout import Array
from ...rules.splits import NO_RANK, Span
from .rank_lanes import load_ranks, pick_lane, pick_ranks
from .workspace import Bins, Features

# Rows that serve every group before the next are read. Their bins stay in the cache meanwhile.
GATHERED_ROWS = 32


class Group(NamedTuple):
    """Up to eight drawn features in a node, one to a lane."""

    features: Number
    ranks: Array
    first: int  # where its stretch of those starts
    n_rows: int
    missing: int


@inline
def ranks_of(group: Group, row: int) -> Number:
    return load(group.ranks, group.first + row * LANES)


@inline
def group_at(table: Bins, features: Features, head: int, tail: int, number: int, n_rows: int) -> Group:
    """One of the groups of queue[head:tail]. Spare lanes repeat its first feature."""
    drawn = load_within(features.queue, head + number * LANES, tail)
    return Group(drawn, features.ranks, number * (n_rows + LANES) * LANES, n_rows, table.missing)


@inline
def gather_groups(table: Bins, rows: Array, start: int, n_rows: int, features: Features, head: int, tail: int) -> None:
    """Write the ranks of the features queue[head:tail], and their extremes, in one pass over the rows."""
    n_groups = (tail - head + LANES - 1) >> 3
    for first in range(0, n_rows, GATHERED_ROWS):
        stop = min(first + GATHERED_ROWS, n_rows)
        for number in range(n_groups):
            group, at = group_at(table, features, head, tail, number, n_rows), 2 * number * LANES
            offsets = group.features * table.rank_bytes
            least, greatest = load_ranks(features.extremes, at), load_ranks(features.extremes, at + LANES)
            if first == 0:
                least, greatest = least | NO_RANK, greatest & 0
            for row in range(first, stop):
                start_byte = uint32(rows[uint64(start + row)]) * table.row_bytes
                ranks = pick_ranks(table.data, start_byte, table.row_bytes, offsets, table.rank_bytes)
                store(group.ranks, group.first + row * LANES, ranks)
                least, greatest = minimum(least, ranks), maximum(greatest, ranks)
            store(features.extremes, at, least)
            store(features.extremes, at + LANES, greatest)


@inline
def span_of(features: Features, number: int, group: Group, is_rewritten: bool) -> Span:
    """In a lane whose ranks are all missing, so is the least."""
    least, greatest = load(features.extremes, 2 * number * LANES), load(features.extremes, (2 * number + 1) * LANES)
    has_missing = greatest == group.missing
    if is_rewritten or lane_bits(has_missing):
        least, greatest = spread(to_int32(NO_RANK), least), least ^ least
        for row in range(group.n_rows):
            ranks = ranks_of(group, row)
            least, greatest = minimum(least, ranks), maximum(greatest, where(ranks == group.missing, 0, ranks))
    return Span(least, greatest, has_missing)


@inline
def keep_lane(features: Features, group: Group, lane: int) -> None:
    """Copy one feature's ranks to `features.best`."""
    for row in range(0, group.n_rows, LANES):
        store(features.best, row, pick_lane(features.rank_bytes, 2 * (group.first + row * LANES), lane))
