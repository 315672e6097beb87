"""Draw a node's features, and gather their ranks from the table into contiguous stretches."""

from numba import uint64

from ..arithmetic import LANES, maximum, minimum, where
from ..compilation import inline
from ..draws import feature_at, order_length
from ..lanes import gather_ranks, lane_max, lane_min, lane_numbers, load, load_within, prefetch, store
from ..layout import Array, allows
from ..splits import Span
from .workspace import LOOKAHEAD, Features, Table

# Below this many rows, a node's bins are still in the cache from its parent's pass.
PREFETCH_ROWS = 128


@inline
def admit(features: Features, mask: Array) -> None:
    """Start a tree with the features in its mask."""
    for feature in range(features.constants.size):
        features.usable[feature + 1] = allows(mask, 0, feature)


@inline
def note_constant(features: Features, n_constant: int, feature: int) -> int:
    features.usable[uint64(feature + 1)] = 0
    features.constants[uint64(n_constant)] = feature
    return n_constant + 1


@inline
def forget_constants(features: Features, n_constant: int, n_inherited: int) -> None:
    """Forget what was found in another branch of the tree."""
    for index in range(n_inherited, n_constant):
        features.usable[uint64(features.constants[uint64(index)] + 1)] = 1


@inline
def extend_queue(features: Features, key: int, place: int, length: int, wanted: int) -> tuple[int, int]:
    """Read the node's order from `place` until the queue is long enough or the order ends. Return where both are."""
    n_features = features.constants.size
    while length < wanted and place < order_length(n_features):
        first = length
        store(features.queue, first, feature_at(key, lane_numbers() + place, n_features))
        for lane in range(LANES):
            feature = features.queue[uint64(first + lane)]
            features.queue[uint64(length)] = feature
            length += features.usable[uint64(feature + 1)]
        place += LANES
    return place, length


@inline
def stretch_start(features: Features, slot: int, n_rows: int) -> int:
    """Where a slot's ranks start. An odd number of cache lines apart, stretches do not evict each other."""
    return features.stretches[uint64(slot)] * ((n_rows + 31) & ~31 | 32)


@inline
def kept_start(features: Features, n_rows: int) -> int:
    """Where the ranks of the best feature start."""
    return stretch_start(features, features.stretches.size - 1, n_rows)


@inline
def gather(table: Table, rows: Array, start: int, stop: int, features: Features, head: int, n_slots: int) -> None:
    """Give the features from queue[head] on a slot each, in one pass over the rows. The last eight are padded."""
    n_rows, rank_mask = stop - start, (1 << 8 * table.rank_bytes) - 1
    for position in range(start, stop, LANES):
        if n_rows > PREFETCH_ROWS:
            for lane in range(LANES):
                ahead = rows[uint64(position + LOOKAHEAD + lane)] * table.row_bytes
                prefetch(table.data, ahead)
                prefetch(table.data, ahead + table.row_bytes - 1)
        some_rows = load_within(rows, position, stop)
        for slot in range(n_slots):
            offset = features.queue[uint64(head + slot)] * table.rank_bytes
            ranks = gather_ranks(table.data, some_rows, table.row_bytes, offset) & rank_mask
            store(features.ranks, stretch_start(features, slot, n_rows) + position - start, ranks)


@inline
def rank_span(ranks: Array, first: int, n_rows: int, missing: int) -> Span:
    """If all ranks are missing, they pass for one constant value."""
    leasts = greatests = load(ranks, first)
    for index in range(first + LANES, first + n_rows, LANES):
        leasts, greatests = minimum(leasts, load(ranks, index)), maximum(greatests, load(ranks, index))
    least, greatest = lane_min(leasts), lane_max(greatests)
    if greatest != missing or least == missing:
        return Span(least, greatest, False)
    greatests = leasts ^ leasts
    for index in range(first, first + n_rows, LANES):
        greatests = maximum(greatests, where(load(ranks, index) == missing, 0, load(ranks, index)))
    return Span(least, lane_max(greatests), True)
