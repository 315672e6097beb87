"""Put a node's features in their random order, leaving out those that cannot split it.

Each pending node has a *mask* in its slot on the stack, with a bit for every feature that the tree has and that is not
known to be constant there.
"""

from typing import NamedTuple

from numba import uint32, uint64

from ...compiler import lanes
from ...compiler.arithmetic import LANES, Number, maximum, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array
from ...rules.draws import feature_at, order_length
from .rank_lanes import WINDOW, load_bytes, pick_ranks
from .workspace import Bins, Features, OpenNode


class Queue(NamedTuple):
    """`Features.queue` holds the usable features among the first `n_read` positions of the node's order."""

    n_read: int
    length: int


@inline
def admit(features: Features, mask: Array) -> None:
    """Start a tree with the features in its mask."""
    for word in range(mask.size):
        features.masks[word] = mask[word]


@inline
def pass_mask_on(features: Features, slot: int) -> None:
    """Of a node's two children, one takes its slot on the stack with its mask, and the other gets a copy."""
    for word in range(slot * features.mask_words, (slot + 1) * features.mask_words, LANES):
        lanes.store(features.masks, word + features.mask_words, lanes.load(features.masks, word))


@inline
def _strike(features: Features, slot: int, first_feature: int, bits: int) -> None:
    features.masks[uint64(slot * features.mask_words + (first_feature >> 5))] &= ~(bits << (first_feature & 31))


@inline
def note_constants(features: Features, slot: int, first: int, bits: int) -> None:
    """Those of queue[first:] whose lanes are set in `bits`."""
    while bits:
        _strike(features, slot, features.queue[uint64(first + lanes.lowest_lane(bits))], 1)
        bits &= bits - 1


@inline
def _enqueue(features: Features, slot: int, some: Number, length: int) -> int:
    words, first = maximum(some, 0) >> 5, slot * features.mask_words
    if features.mask_words == LANES:
        masks = lanes.permute(lanes.load(features.masks, first), words)
    else:
        masks = lanes.gather(features.masks, words, first)
    usable = lanes.lane_bits((some >= 0) & ((masks >> (some & 31)) & 1 != 0))
    lanes.store(features.queue, length, lanes.permute(some, lanes.chosen_first(usable)))
    return length + lanes.count_lanes(usable)


@inline
def extend_queue(table: Bins, features: Features, node: OpenNode, queue: Queue, wanted: int) -> Queue:
    """Read on in the node's order until the queue is this long, or the order ends."""
    n_read, length = queue
    while length < wanted and n_read < order_length(table.n_features):
        # The hash is a long chain, so two take little longer than one.
        first = feature_at(node.key, lanes.lane_numbers() + n_read, table.n_features)
        second = feature_at(node.key, lanes.lane_numbers() + (n_read + LANES), table.n_features)
        length = _enqueue(features, node.slot, second, _enqueue(features, node.slot, first, length))
        n_read += 2 * LANES
    return Queue(n_read, length)


@inline
def survey(table: Bins, rows: Array, features: Features, node: OpenNode, queue: Queue, head: int) -> Queue:
    """Find all of a node's constant features in one pass over its rows, and drop them from queue[head:]."""
    changes, first = features.changes, uint32(rows[uint64(node.start)]) * table.row_bytes
    for at in range(0, table.row_bytes, WINDOW):
        lanes.store(changes, at, load_bytes(changes, at) & 0)
    for position in range(node.start + 1, node.stop):
        start = uint32(rows[uint64(position)]) * table.row_bytes
        for at in range(0, table.row_bytes, WINDOW):
            change = load_bytes(table.data, start + at) ^ load_bytes(table.data, first + at)
            lanes.store(changes, at, load_bytes(changes, at) | change)
    offsets = lanes.lane_numbers() * table.rank_bytes
    for feature in range(0, table.n_features, LANES):
        changed_bits = pick_ranks(changes, feature * table.rank_bytes, WINDOW, offsets, table.rank_bytes)
        _strike(features, node.slot, feature, lanes.lane_bits(to_int32(changed_bits) == 0))

    length = head
    for at in range(head, queue.length, LANES):
        some = where(lanes.lane_numbers() < queue.length - at, lanes.load(features.queue, at), -1)
        length = _enqueue(features, node.slot, some, length)
    return Queue(queue.n_read, length)
