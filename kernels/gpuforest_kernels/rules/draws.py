"""Every random choice is a hash of a seed and a counter, so none depends on the order in which work is done."""

from numba import int64, uint64

from ..compiler.arithmetic import Number, bit_length, to_float64, to_int32, where
from ..compiler.compilation import inline
from ..layout import Sampling

GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: its multiples spread evenly


@inline
def mix(number: int) -> int:
    """SplitMix64's finaliser, after which every bit depends on every bit of `number`."""
    bits = uint64(number)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))


@inline
def _hash(seed: int, counter: int) -> int:
    return mix(uint64(seed) + uint64(counter) * uint64(GOLDEN))


@inline
def _fraction(bits: int) -> float:
    return (bits & (2**53 - 1)) * 2.0**-53


@inline
def draw_ticket(sampling: Sampling, n_rows: int, seed: int, draw: int) -> int:
    """Each row holds as many tickets as it has odds, and the tickets are numbered in the order of the rows."""
    n_tickets = sampling.odds[uint64(n_rows - 1)] if sampling.odds.size else n_rows
    return int64(_fraction(_hash(seed, draw)) * n_tickets)


@inline
def seek_holder(sampling: Sampling, ticket: int, row: int, n_skipped: int) -> int:
    """A step in the search for a ticket's row: skip this many, unless one of them holds it."""
    return row + where(sampling.odds[uint64(row + n_skipped - 1)] <= ticket, n_skipped, 0)


@inline
def drawn_row(sampling: Sampling, n_rows: int, seed: int, draw: int) -> int:
    """The row that a tree's bootstrap takes at its draw number `draw`."""
    ticket = draw_ticket(sampling, n_rows, seed, draw)
    if sampling.odds.size == 0:
        return ticket
    row, remaining = 0, n_rows
    while remaining > 1:
        row, remaining = seek_holder(sampling, ticket, row, remaining >> 1), remaining - (remaining >> 1)
    return row


@inline
def row_at(sampling: Sampling, position: int) -> int:
    """Rows are listed in their own order, or by class where there are many."""
    return int64(sampling.order[uint64(position)]) if sampling.order.size else position


@inline
def root_key(seed: int) -> int:
    return _hash(seed, -1)


@inline
def child_key(key: int, is_right: bool) -> int:
    return _hash(key, 1 + is_right)


@inline
def random_cut(key: int, feature: int) -> tuple[float, bool]:
    """For a node's random split on a feature: how far along its range to cut, and whether missing values go left."""
    bits = _hash(key, 3 + feature)
    return _fraction(bits), bits < 0


@inline
def random_step(key: int) -> int:
    """Sixteen random bits, for where a node's random cut lies between two levels."""
    return _hash(key, 0) & 0xFFFF


@inline
def random_position(key: int, feature: int, level: int) -> int:
    """Random bits for a level of a categorical feature in a node."""
    return _hash(_hash(key, 3 + feature), level)


@inline
def order_length(n_features: int) -> int:
    """The number of positions in a node's order of features: a power of two, with some positions left empty."""
    return 1 << max(bit_length(n_features - 1), 4)


@inline
def feature_at(key: int, position: Number, n_features: int) -> Number:
    """The feature at a position in the node's order, or -1 for an empty position.

    The order is a keyed permutation, so any position can be looked up alone. Each step below permutes the positions.
    The last, a rotation, makes every feature exactly as likely as any other at each position.
    """
    mask = order_length(n_features) - 1
    half = (bit_length(mask) + 1) >> 1
    for shift in range(0, 48, 6):  # with fewer rounds, some pairs of features come up more often than others
        position = to_int32(((position + to_int32(key >> shift)) * to_int32((key >> (shift + 3)) | 1)) & mask)
        position = to_int32(position ^ (position >> half))
    rotated = position + to_int32((((key >> 32) & 0xFFFFFFFF) * n_features) >> 32)
    return where(position < n_features, where(rotated < n_features, rotated, rotated - n_features), -1)


@inline
def dither(row: Number, step: int) -> Number:
    """A fraction in [0, 1) that belongs to a row. Added before rounding down, it makes the rounding unbiased."""
    return to_float64((row * step) & (2**22 - 1)) * 2.0**-22
