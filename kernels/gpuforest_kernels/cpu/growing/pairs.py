"""Split a node of two rows. They are a third of a deep regression's splits, and need no gains."""

from numba import int64, uint32, uint64

from ...compiler.arithmetic import where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_numbers, store
from ...layout import POISSON, Array, Rules
from .queue import Queue, extend_queue
from .workspace import Bins, Features, OpenNode


@inline
def allows_any_split(rules: Rules) -> bool:
    is_special = rules.is_random or rules.is_monotonic
    return not is_special and rules.criterion != POISSON and rules.min_weight_leaf == 0


@inline
def split_pair(table: Bins, rows: Array, features: Features, node: OpenNode) -> tuple[int, int]:
    """The first feature in which the rows differ, or -1, and the choice that parts them."""
    head, queue = 0, Queue(0, 0)
    while True:
        queue = extend_queue(table, features, node, queue, head + 1)
        if head >= queue.length:
            return -1, 0
        feature = int64(features.queue[uint64(head)])
        first = _rank(table, rows[uint64(node.start)], feature)
        second = _rank(table, rows[uint64(node.start + 1)], feature)
        if first != second:
            store(features.best, 0, where(lane_numbers() == 0, first, second))
            return feature, min(first, second)
        head += 1


@inline
def _rank(table: Bins, row: int, feature: int) -> int:
    at = uint64(uint32(row) * table.row_bytes + feature * table.rank_bytes)
    return int64(table.data[at]) + (int64(table.data[at + uint64(1)]) << 8) * (table.rank_bytes - 1)
