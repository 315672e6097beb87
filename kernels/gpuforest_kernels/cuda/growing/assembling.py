"""Write a batch's finished nodes as fitted trees, in their canonical order.

Leaves are numbered by where their rows start, which is from left to right. A depth-first walk meets a split after as
many others as there are leaves to its left plus left turns above it, so no pass over the levels is needed.
"""

from typing import Any, NamedTuple

from numba import int64, uint64

from ...compiler.compilation import inline
from ...layout import Array, Levels, Rules, Samples, Trees, first_leaf, has_shares
from ...rules.children import Gap, threshold, write_split
from ...rules.leaves import Address, Leaf, count_shares, leaf_writer
from ...rules.routing import is_set_column
from ...rules.sets import stored_set
from ..gpu import WARP
from ..warp import my_lane, thread_task, warp_max, warp_sum, warp_task
from .frontier import Finished, half_start

# A leaf of more rows than this is written by a warp, and any other by a thread.
THREAD_ROWS = 64


class Leaves(NamedTuple):
    starts: Array  # each leaf's first position, then the number of positions
    numbers: Array  # by position: the leaf that starts there
    first_shares: Array  # where leaves have shares: each leaf's first share, then the number of shares


@inline
def _team_max(value: Any, team_size: int) -> Any:
    return warp_max(value) if team_size > 1 else value


@inline
def _team_sum(value: Any, team_size: int) -> Any:
    return warp_sum(value) if team_size > 1 else value


_write_leaf = leaf_writer(_team_max, _team_sum)


@inline
def _rows_of(leaves: Leaves, leaf: int, finished: Finished, samples: Samples) -> tuple[int, int]:
    half = half_start(samples.rows, finished.halves[leaves.starts[leaf]] - 1)
    return half + leaves.starts[leaf], half + leaves.starts[leaf + 1]


@inline
def _tree_of(trees: Trees, leaf: int) -> int:
    tree, remaining = 0, trees.node_starts.size - 1
    while remaining > 1:
        half = remaining >> 1
        tree += half if first_leaf(trees.node_starts, tree + half) <= leaf else 0
        remaining -= half
    return tree


@inline
def _split_number(trees: Trees, tree: int, leaves: Leaves, start: int, left_turns: int) -> int:
    return leaves.numbers[uint64(start)] - first_leaf(trees.node_starts, tree) + left_turns


@inline
def _node_index(trees: Trees, tree: int, leaves: Leaves, start: int, record: Any) -> int:
    """A left child starts where its parent does. A root passes for the left child of split -1."""
    is_right = int64(start != record.parent_start)
    parent = _split_number(trees, tree, leaves, record.parent_start, record.left_turns - 1 + is_right)
    return trees.node_starts[tree] + max(2 * parent + 1 + is_right, 0)


def count_leaf_shares(
    n_leaves: int, rules: Rules, leaves: Leaves, finished: Finished, samples: Samples, counts: Array
) -> None:
    """A thread per leaf."""
    if thread_task() < n_leaves:
        start, stop = _rows_of(leaves, thread_task(), finished, samples)
        counts[thread_task()] = count_shares(rules, samples.targets, start, stop)


def write_splits(
    n_leaves: int, leaves: Leaves, finished: Finished, levels: Levels, takes_sets: Array, trees: Trees
) -> None:
    """A thread per leaf writes the split between it and the leaf before, unless it is its tree's first."""
    leaf = thread_task()
    tree = _tree_of(trees, leaf)
    if leaf < n_leaves and leaf > first_leaf(trees.node_starts, tree):
        split = finished.splits[leaves.starts[leaf]]
        node = trees.nodes[_node_index(trees, tree, leaves, split.start, split)]
        number = _split_number(trees, tree, leaves, split.start, split.left_turns)
        if is_set_column(takes_sets, split.feature):
            members = finished.sets[leaves.starts[leaf]]
            value = stored_set(levels, split.feature, members, split.absent_left != split.missing_left)
        else:
            value = threshold(levels, split.feature, Gap(split.low, split.high, split.step))
        write_split(node, split.feature, value, split.missing_left != 0, number)


def write_leaves(
    n_tasks: int,
    rules: Rules,
    leaves: Leaves,
    finished: Finished,
    samples: Samples,
    outputs: Array,
    trees: Trees,
    long: Array,
) -> None:
    """A warp for each of the `long` leaves, if any are listed. Otherwise a thread for each leaf that is not long."""
    task, team = (warp_task(), (my_lane(), WARP)) if long.size else (thread_task(), (0, 1))
    if task >= n_tasks:
        return
    leaf = long[task] if long.size else task
    start, stop = _rows_of(leaves, leaf, finished, samples)
    if long.size or stop - start <= THREAD_ROWS:
        tree, position = _tree_of(trees, leaf), leaves.starts[leaf]
        node = _node_index(trees, tree, leaves, position, finished.leaves[position])
        share = leaves.first_shares[leaf] if has_shares(rules) else 0
        at = Address(node, leaf, share, trees.share_starts[tree])
        _write_leaf(rules, Leaf(samples, outputs, start, stop, team[0], team[1]), trees, at)
