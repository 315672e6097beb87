"""Walk rows through fitted trees.

A step is mostly a wait for memory, so many *walkers* advance together, eight to a vector. One that has reached a leaf
takes up the next row, so every lane stays busy however uneven the tree is.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from ..arithmetic import LANES, minimum, to_float64, where
from ..compilation import cpu_kernel, inline
from ..lanes import chosen_first, chosen_in_turn, count_lanes, gather, lane_bits, load, permute, store
from ..layout import Array, Model, Results, Trees
from ..leaves import add_shares, next_node
from ..sets import next_node_by_set
from .memory import touch
from .node_lanes import load_nodes
from .workspace import aligned

WALKERS = 64  # their rows stay in the first-level cache
STRIDE = 3  # steps between looks at which of them have arrived
ARRIVALS = 256  # leaves that are noted before their votes are added
# Reading a whole tree ahead pays if it has at most this many nodes for each row.
NODES_PER_ROW = 32
NODES_PER_LINE = 4


class Walkers(NamedTuple):
    """The first seven have an entry for each walker."""

    rows: Array
    starts: Array  # of those rows in the block
    places: Array  # of the nodes that they are at, as `load_nodes` takes them
    thresholds: Array  # of those nodes
    features: Array
    children: Array
    cells: Array  # where the value to compare lies in the block
    voters: Array  # the rows that the tree votes on, followed by the number of rows, which stands for none
    arrived: Array  # rows that have reached a leaf
    leaves: Array  # and the places of those leaves


def make_walkers(n_rows: int) -> Walkers:
    rows, starts, places, features, children, cells = aligned(6 * WALKERS, np.int32).reshape(-1, WALKERS)
    thresholds, voters = aligned(WALKERS, np.float64), np.empty(n_rows + WALKERS, np.int32)
    arrivals = np.empty((2, ARRIVALS + WALKERS + LANES), np.int32)
    return Walkers(rows, starts, places.view(np.uint32), thresholds, features, children, cells, voters, *arrivals)


@inline
def _step(nodes: Array, values: Array, takes_sets: Array, walkers: Walkers) -> None:
    """All read their nodes before any reads its value. A walker at a leaf stays there."""
    for first in range(0, walkers.rows.size, LANES):
        thresholds, features, children = load_nodes(nodes, walkers.places, first)
        store(walkers.thresholds, first, thresholds)
        store(walkers.children, first, children)
        features = where(children < 0, 0, features)
        store(walkers.features, first, features)
        store(walkers.cells, first, load(walkers.starts, first) + features)
    for first in range(0, walkers.rows.size, LANES):
        cells, children = load(walkers.cells, first), load(walkers.children, first)
        own, thresholds = to_float64(gather(values, cells, 0)), load(walkers.thresholds, first)
        following = next_node(own, thresholds, children)
        if takes_sets.size:
            by_set = gather(takes_sets, load(walkers.features, first), 0) != 0
            following = where(by_set, next_node_by_set(own, thresholds, children), following)
        # Halved and doubled, or LLVM would make this a masked store, which is slow on AMD's processors.
        store(walkers.places, first, where(children < 0, load(walkers.places, first) >> 1, following) << 1)


@inline
def _relay(walkers: Walkers, shape: tuple, n_voters: int, n_started: int, n_arrived: int) -> tuple[int, int]:
    """Note the walkers that are at a leaf, and start them on the next voters. Return the two counts."""
    for first in range(0, walkers.rows.size, LANES):
        at_leaf, rows, places = (
            load(walkers.children, first) < 0,
            load(walkers.rows, first),
            load(walkers.places, first),
        )
        arrived = lane_bits(at_leaf & (rows < shape[0]))
        store(walkers.arrived, n_arrived, permute(rows, chosen_first(arrived)))
        store(walkers.leaves, n_arrived, permute(places, chosen_first(arrived)))
        rows = where(at_leaf, permute(load(walkers.voters, n_started), chosen_in_turn(lane_bits(at_leaf))), rows)
        store(walkers.rows, first, rows)
        store(walkers.starts, first, minimum(rows, shape[0] - 1) * shape[1])
        store(walkers.places, first, where(at_leaf, 0, places))
        n_started = min(n_started + count_lanes(lane_bits(at_leaf)), n_voters)
        n_arrived += count_lanes(arrived)
    return n_started, n_arrived


@inline
def _enlist(counts: Array, index: int, n_rows: int, walkers: Walkers) -> int:
    """List the rows that a tree votes on and return their number. The walkers are left idle, as if at a leaf."""
    n_voters = 0 if counts.size else n_rows
    for row in range(n_rows if counts.size else 0):
        walkers.voters[uint64(n_voters)] = row
        n_voters += counts[index, row] == 0
    for row in range(n_rows if index == 0 and not counts.size else 0):
        walkers.voters[row] = row
    for walker in range(WALKERS):
        walkers.voters[uint64(n_voters + walker)], walkers.rows[walker], walkers.children[walker] = n_rows, n_rows, -1
    return n_voters


@inline
def add_vote(trees: Trees, tree: int, number: int, votes: Array, row: int) -> None:
    leaf = trees.nodes[uint64(trees.node_starts[uint64(tree)] + number)]
    if votes.shape[1] == 1:
        votes[uint64(row), 0] += leaf.value
    else:
        add_shares(trees, tree, leaf.value, leaf.feature, votes, row)


@cpu_kernel
def walk(model: Model, chosen: tuple, values: Array, shape: tuple, results: Results, walkers: Walkers) -> None:
    """`values` is a block of this shape, row after row."""
    trees = model.trees
    for tree in range(chosen[0], chosen[1]):
        nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        n_left = n_voters = _enlist(results.counts, tree - chosen[0], shape[0], walkers)
        for number in range(0, nodes.size if nodes.size <= NODES_PER_ROW * n_voters else 0, NODES_PER_LINE):
            touch(nodes, number)
        n_started, n_arrived = _relay(walkers, shape, n_voters, 0, 0)
        while n_left:
            while n_arrived < min(n_left, ARRIVALS):
                for _ in range(STRIDE):
                    _step(nodes, values, model.takes_sets, walkers)
                n_started, n_arrived = _relay(walkers, shape, n_voters, n_started, n_arrived)
            for index in range(n_arrived):
                row, number = uint32(walkers.arrived[index]), uint32(walkers.leaves[index]) >> 1
                if results.leaves.size:
                    results.leaves[uint64(tree - chosen[0]), row] = number
                else:
                    add_vote(trees, tree, number, results.votes, row)
            n_left, n_arrived = n_left - n_arrived, 0


@cpu_kernel
def has_infinity(values: Array) -> bool:
    found = False
    for index in range(values.size):
        found |= abs(values[index]) == np.inf
    return found
