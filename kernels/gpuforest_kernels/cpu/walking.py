"""Walk rows through fitted trees.

Rows go down a tree in groups, a level at a time, so that each one's wait for its node hides behind the others'. Where
there are enough rows to repay it, each tree is first copied into a *compact* form whose steps take half the work.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64

from ..arithmetic import LANES, reinterpret, same_type, where
from ..compilation import Function, cpu_kernel, inline
from ..lanes import chosen_first, count_lanes, lane_bits, lane_numbers, load, permute, prefetch, store
from ..layout import Array, Results, Trees, left_child
from ..leaves import add_shares, next_node
from ..sets import next_node_by_set

WALKERS = 128  # rows in a group: their values stay in the first-level cache
STRIDE = 4  # levels that a group descends before the rows that have arrived drop out

# A compact node has a threshold of the rows' own type, and a link: its left child, above the bits of its column.
# A leaf is its own left child, and no value is above its threshold.
COMPACT = {
    np.dtype(np.float32): np.dtype([("threshold", np.float32), ("link", np.uint32)], align=True),
    np.dtype(np.float64): np.dtype([("threshold", np.float64), ("link", np.uint64)], align=True),
}


class Rows(NamedTuple):
    """For the compact form, rows that have missing values are followed by a copy in which those are infinite.

    NaN is above no threshold. So a split that sends missing values left reads the row, and any other reads the copy.
    """

    values: Array  # row after row
    width: int
    copy_start: int  # within a row; 0 if there is no copy
    column_bits: int
    takes_sets: Array  # if any column does, there is no compact form


class Group(NamedTuple):
    """Room for WALKERS rows, all uint32."""

    voters: Array  # each one's row, counted from the group's first
    leaves: Array  # by that number
    walkers: Array  # those that are still on their way
    starts: Array  # where their values start
    nodes: Array  # the nodes that they are at
    before: Array  # and where they were a step earlier


@inline
def _compact(nodes: Array, rows: Rows, compact: Array) -> None:
    greatest = np.finfo(rows.values.dtype).max
    for number in range(nodes.size):
        node, to = nodes[number], compact[number]
        is_split, left = node.child > 0, left_child(node.child)
        near = same_type(where(node.value < greatest, node.value, greatest), greatest)
        bits = reinterpret(near)
        below = reinterpret(same_type(bits + where(bits < 0, 1, -1), bits))
        to.threshold = where(is_split, where(near > node.value, below, near), same_type(np.inf, near))
        column = node.feature + where(node.child == left, 0, rows.copy_start)
        to.link = where(is_split, left << rows.column_bits | column, number << rows.column_bits)


@inline
def _compact_step(compact: Array, number: int, values: Array, start: int, rows: Rows) -> int:
    node, bits = compact[number], uint64(rows.column_bits & 63)
    column = node.link & ((uint64(1) << bits) - uint64(1))
    return (node.link >> bits) + uint64(values[start + column] > node.threshold)


@inline
def _plain_step(nodes: Array, number: int, values: Array, start: int, rows: Rows) -> int:
    node = nodes[number]
    column = uint32(where(node.child > 0, node.feature, 0))
    value = values[uint64(start + column)]
    child = next_node(value, node.value, node.child)
    if rows.takes_sets.size:
        child = where(rows.takes_sets[column], next_node_by_set(value, node.value, node.child), child)
    return where(node.child > 0, child, number)


def _descent(step: Function) -> Function:
    @inline
    def descend(nodes: Array, values: Array, rows: Rows, group: Group, n_walkers: int) -> None:
        while n_walkers:
            for _ in range(STRIDE // 2):
                for source, target in (group.nodes, group.before), (group.before, group.nodes):
                    for index in range(n_walkers):
                        target[index] = step(nodes, source[index], values, group.starts[index], rows)
                        prefetch(nodes, target[index])
            for index in range(n_walkers):
                group.leaves[group.walkers[index]] = group.nodes[index]
            n_left = 0
            for first in range(0, n_walkers, LANES):
                walkers, starts, reached = (
                    load(group.walkers, first),
                    load(group.starts, first),
                    load(group.nodes, first),
                )
                moving = lane_bits((reached != load(group.before, first)) & (lane_numbers() < n_walkers - first))
                store(group.walkers, n_left, permute(walkers, chosen_first(moving)))
                store(group.starts, n_left, permute(starts, chosen_first(moving)))
                store(group.nodes, n_left, permute(reached, chosen_first(moving)))
                n_left += count_lanes(moving)
            n_walkers = n_left

    return descend


_descend_compact, _descend_plain = _descent(_compact_step), _descent(_plain_step)


@cpu_kernel
def walk(trees: Trees, chosen: tuple, rows: Rows, results: Results, group: Group, compact: Any) -> None:
    """`compact` is room for one tree in that form, or else empty."""
    (counts, votes, leaves), n_rows = results, rows.values.size // rows.width
    for tree in range(chosen[0], chosen[1]):
        nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        if compact.size:
            _compact(nodes, rows, compact)
        for first in range(0, n_rows, WALKERS):
            n_voters = 0
            for row in range(min(WALKERS, n_rows - first)):
                at = uint64(n_voters)
                group.voters[at], group.walkers[at], group.starts[at], group.nodes[at] = row, row, row * rows.width, 0
                n_voters += counts.size == 0 or counts[tree - chosen[0], first + row] == 0
            if compact.size:
                _descend_compact(compact, rows.values[first * rows.width :], rows, group, n_voters)
            else:
                _descend_plain(nodes, rows.values[first * rows.width :], rows, group, n_voters)

            for index in range(n_voters):
                row, leaf = first + group.voters[index], nodes[group.leaves[group.voters[index]]]
                if leaves.size:
                    leaves[tree - chosen[0], row] = group.leaves[group.voters[index]]
                elif votes.shape[1] == 1:
                    votes[uint64(row), 0] += leaf.value
                else:
                    add_shares(trees, tree, leaf.value, leaf.feature, votes, row)
