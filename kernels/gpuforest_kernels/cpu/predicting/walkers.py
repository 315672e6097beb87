"""A pool of *walkers*, eight to a vector, each of which takes one row down a tree.

A step is mostly a wait for memory, so all read their nodes before any reads its value. One that has reached a leaf
takes up the next row, so every lane stays busy however uneven the tree is.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from ...compiler.arithmetic import LANES, Number, minimum, to_float32, to_float64, where
from ...compiler.compilation import inline
from ...compiler.lanes import chosen_first, chosen_in_turn, count_lanes, gather, lane_bits, load, permute, store
from ...compiler.memory import aligned, load_indices
from ...layout import Array
from ...rules.routing import next_node, next_node_by_set
from .node_lanes import load_nodes
from .sketches import SKETCHED_LEVELS, Sketch, load_sketched

WALKERS = 64  # their rows stay in the first-level cache
ARRIVALS = 1024  # leaves that are noted before their votes are added


class Walkers(NamedTuple):
    """The first eight have an entry for each walker."""

    rows: Array
    starts: Array  # of those rows in the block
    offsets: Array  # of the nodes that they are at
    children: Array  # of those nodes
    cells: Array  # where the value to compare lies in the block
    by_set: Array  # not zero at a split on a set
    rounded: Array  # a sketch's thresholds
    thresholds: Array
    votes: Array  # the values of the leaves below
    arrived: Array  # rows that have reached a leaf
    leaves: Array  # and the offsets of those leaves
    voters: Array  # the rows that the tree votes on, followed by the number of rows, which stands for none


def make_walkers(n_rows: int) -> Walkers:
    n_noted = ARRIVALS + WALKERS + LANES
    *integers, rounded = aligned(7 * WALKERS, np.int32).reshape(-1, WALKERS)
    floats, (arrived, leaves) = aligned(WALKERS + n_noted, np.float64), np.empty((2, n_noted), np.int32)
    voters = np.empty(n_rows + WALKERS, np.int32)
    return Walkers._make(
        [*integers, rounded.view(np.float32), floats[:WALKERS], floats[WALKERS:], arrived, leaves, voters]
    )


@inline
def enlist(counts: Array, index: int, n_rows: int, walkers: Walkers) -> int:
    """List the rows that a tree votes on and return their number. The walkers are left idle, as if at a leaf."""
    n_voters = 0 if counts.size else n_rows
    for row in range(n_rows if counts.size else 0):
        walkers.voters[uint64(n_voters)] = row
        n_voters += counts[index, row] == 0
    for row in range(n_rows if index == 0 and not counts.size else 0):
        walkers.voters[row] = row
    for walker in range(WALKERS):
        walkers.voters[uint64(n_voters + walker)] = n_rows
        walkers.rows[walker], walkers.children[walker] = n_rows, -1
    return n_voters


@inline
def relay(walkers: Walkers, shape: tuple, n_voters: int, n_started: int, n_arrived: int) -> tuple[int, int]:
    """Note the walkers that are at a leaf, and start them on the next voters. Return the two counts."""
    for first in range(0, walkers.rows.size, LANES):
        rows, offsets = load(walkers.rows, first), load(walkers.offsets, first)
        at_leaf = load(walkers.children, first) < 0
        arrived = lane_bits(at_leaf & (rows < shape[0]))
        store(walkers.arrived, n_arrived, permute(rows, chosen_first(arrived)))
        store(walkers.leaves, n_arrived, permute(offsets, chosen_first(arrived)))
        rows = where(at_leaf, permute(load(walkers.voters, n_started), chosen_in_turn(lane_bits(at_leaf))), rows)
        store(walkers.rows, first, rows)
        store(walkers.starts, first, minimum(rows, shape[0] - 1) * shape[1])
        store(walkers.offsets, first, where(at_leaf, 0, offsets))
        n_started = min(n_started + count_lanes(lane_bits(at_leaf)), n_voters)
        n_arrived += count_lanes(arrived)
    return n_started, n_arrived


@inline
def _aim(walkers: Walkers, first: int, features: Number, children: Number) -> None:
    store(walkers.children, first, children)
    store(walkers.cells, first, load(walkers.starts, first) + features)


@inline
def _advance(walkers: Walkers, first: int, row_values: Number, thresholds: Number, has_sets: bool) -> None:
    """One at a leaf stays. Its offset is halved and doubled, or LLVM would use a masked store, which is slow on AMD."""
    children = load(walkers.children, first)
    following = next_node(row_values, thresholds, children)
    if has_sets:
        is_set = load(walkers.by_set, first) != 0
        following = where(is_set, next_node_by_set(row_values, thresholds, children), following)
    store(walkers.offsets, first, where(children < 0, load(walkers.offsets, first) >> 1, following) << 1)


@inline
def step(nodes: Array, takes_sets: Array, values: Array, has_sets: bool, walkers: Walkers) -> None:
    for first in range(0, walkers.rows.size, LANES):
        thresholds, features, children = load_nodes(nodes, load_indices(walkers.offsets, first))
        features = where(children < 0, 0, features)
        store(walkers.thresholds, first, thresholds)
        _aim(walkers, first, features, children)
        if has_sets:
            store(walkers.by_set, first, gather(takes_sets, features, 0))
    for first in range(0, walkers.rows.size, LANES):
        row_values = to_float64(gather(values, load_indices(walkers.cells, first), 0))
        _advance(walkers, first, row_values, load(walkers.thresholds, first), has_sets)


@inline
def step_by_sketch(nodes: Array, sketch: Sketch, values: Array, has_sets: bool, walkers: Walkers) -> None:
    """The nodes themselves settle the few comparisons that the sketch cannot."""
    for first in range(0, walkers.rows.size, LANES):
        rounded, features, children, by_set = load_sketched(sketch, load_indices(walkers.offsets, first))
        store(walkers.rounded, first, rounded)
        _aim(walkers, first, features, children)
        if has_sets:
            store(walkers.by_set, first, by_set)
    for first in range(0, walkers.rows.size, LANES):
        row_values, rounded = gather(values, load_indices(walkers.cells, first), 0), load(walkers.rounded, first)
        is_open = to_float32(row_values) == rounded
        if has_sets:
            is_open = where(load(walkers.by_set, first) != 0, to_float32(row_values) >= SKETCHED_LEVELS, is_open)
        if lane_bits(is_open):
            thresholds = load_nodes(nodes, load(walkers.offsets, first))[0]
            _advance(walkers, first, to_float64(row_values), thresholds, has_sets)
        else:
            _advance(walkers, first, to_float32(row_values), rounded, has_sets)
