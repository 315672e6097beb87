"""Walk a block of rows through fitted trees, one tree at a time."""

import numpy as np
from numba import uint32, uint64

from ..arithmetic import LANES
from ..compilation import cpu_kernel, inline
from ..lanes import lane_numbers, store
from ..layout import Array, Model, Results, Trees
from ..leaves import add_shares
from .memory import load_indices, touch
from .node_lanes import load_nodes
from .sketches import Sketch, can_sketch, write_sketch
from .walkers import ARRIVALS, Walkers, enlist, relay, step, step_by_sketch

STRIDE = 3  # steps between looks at which walkers have arrived
# Sketching a tree pays if it has at most this many nodes for each row, and reading it ahead at up to this many.
SKETCHED_PER_ROW, READ_PER_ROW = 5, 32
NODES_PER_LINE = 4


@inline
def add_vote(trees: Trees, tree: int, value: float, feature: int, votes: Array, row: int) -> None:
    """That of a leaf, given by its node's fields."""
    if votes.shape[1] == 1:
        votes[uint64(row), 0] += value
    else:
        add_shares(trees, tree, value, feature, votes, row)


@inline
def _add_votes(trees: Trees, tree: int, nodes: Array, walkers: Walkers, n_arrived: int, votes: Array) -> None:
    """All leaves are read first. While a store's address waits for a leaf, the loads that follow it wait too."""
    store(walkers.leaves, n_arrived, lane_numbers() & 0)
    for first in range(0, n_arrived, LANES):
        values, features, _ = load_nodes(nodes, load_indices(walkers.leaves, first))
        store(walkers.votes, first, values)
        store(walkers.leaves, first, features)
    for index in range(n_arrived):
        add_vote(trees, tree, walkers.votes[index], walkers.leaves[index], votes, uint32(walkers.arrived[index]))


@inline
def _read_ahead(nodes: Array, takes_sets: Array, n_voters: int, sketch: Sketch) -> bool:
    """Return whether the tree has been sketched."""
    if nodes.size <= SKETCHED_PER_ROW * n_voters and can_sketch(nodes, sketch) and not takes_sets.size:
        write_sketch(nodes, sketch)
        return True
    for number in range(0, nodes.size if nodes.size <= READ_PER_ROW * n_voters else 0, NODES_PER_LINE):
        touch(nodes, number)
    return False


@cpu_kernel
def walk(model: Model, chosen: tuple, block: tuple, results: Results, walkers: Walkers, sketch: Sketch) -> None:
    """`block` is its values, row after row, and its shape."""
    trees, (values, shape) = model.trees, block
    for tree in range(chosen[0], chosen[1]):
        nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        n_left = n_voters = enlist(results.counts, tree - chosen[0], shape[0], walkers)
        is_sketched, n_started = _read_ahead(nodes, model.takes_sets, n_voters, sketch), 0
        while n_left:
            n_arrived = 0
            while n_arrived < min(n_left, ARRIVALS):
                n_started, n_arrived = relay(walkers, shape, n_voters, n_started, n_arrived)
                for _ in range(STRIDE):
                    if is_sketched:
                        step_by_sketch(nodes, sketch, values, walkers)
                    else:
                        step(nodes, values, model.takes_sets, walkers)
            if results.leaves.size:
                for index in range(n_arrived):
                    row, number = uint32(walkers.arrived[index]), walkers.leaves[index] >> 1
                    results.leaves[uint64(tree - chosen[0]), row] = number
            else:
                _add_votes(trees, tree, nodes, walkers, n_arrived, results.votes)
            n_left -= n_arrived


@cpu_kernel
def has_infinity(values: Array) -> bool:
    found = False
    for index in range(values.size):
        found |= abs(values[index]) == np.inf
    return found
