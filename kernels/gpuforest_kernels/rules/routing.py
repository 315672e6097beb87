"""Which child of a split a value goes to."""

from numba import int64, uint32

from ..compiler.arithmetic import bit_at, reinterpret, to_int32, where
from ..compiler.compilation import inline
from ..layout import SET_LEVELS, Array, left_child


@inline
def next_node(value: float, threshold: float, child: int) -> int:
    """The child of a split that a value goes to."""
    return where(value == value, left_child(child) + where(value > threshold, 1, 0), child)


@inline
def next_node_by_set(value: float, members: float, child: int) -> int:
    """The child of a split on a set that a level's number, or NaN, goes to."""
    is_level = (value >= 0) & (value < SET_LEVELS)
    is_member = is_level & (bit_at(reinterpret(members), to_int32(where(is_level, value, 0.0))) != 0)
    return where(is_member, 2 * left_child(child) + 1 - child, child)


@inline
def child_for(value: float, threshold: float, child: int, is_set: bool) -> int:
    """The child of either kind of split that a value goes to."""
    return int64(next_node_by_set(value, threshold, child) if is_set else next_node(value, threshold, child))


@inline
def is_set_column(takes_sets: Array, feature: int) -> bool:
    """`takes_sets` has a flag per column, or is empty if no column takes sets."""
    return takes_sets.size > 0 and takes_sets[uint32(feature)] != 0


@inline
def branchless_child_for(value: float, threshold: float, child: int, takes_sets: Array, feature: int) -> int:
    """As `child_for`, for walks that overlap. A mispredicted kind of split would stall them all."""
    following = next_node(value, threshold, child)
    if takes_sets.size:
        following = where(is_set_column(takes_sets, feature), next_node_by_set(value, threshold, child), following)
    return following
