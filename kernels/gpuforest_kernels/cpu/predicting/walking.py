"""Walk a block of rows through fitted trees, one tree at a time."""

import functools
from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from ...compiler.arithmetic import LANES
from ...compiler.compilation import Function, cpu_kernel, inline
from ...compiler.lanes import lane_numbers, store
from ...compiler.memory import load_indices, touch
from ...layout import Array, Model, Results, Trees
from ...rules.leaves import add_shares
from .node_lanes import load_nodes
from .sketches import Sketch, can_sketch, write_sketch
from .walkers import ARRIVALS, Walkers, enlist, relay, step, step_by_sketch

STRIDE = 3  # steps between looks at which walkers have arrived
# Sketching a tree pays if it has at most this many nodes for each row, and reading it ahead at up to this many.
SKETCHED_PER_ROW, READ_PER_ROW = 5, 32
NODES_PER_LINE = 4


class Walk(NamedTuple):
    """A block of rows, and the memory in which they are walked."""

    values: Array  # row after row
    shape: tuple[int, int]
    walkers: Walkers
    sketch: Sketch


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
    if nodes.size <= SKETCHED_PER_ROW * n_voters and can_sketch(nodes, sketch):
        write_sketch(nodes, takes_sets, sketch)
        return True
    for number in range(0, nodes.size if nodes.size <= READ_PER_ROW * n_voters else 0, NODES_PER_LINE):
        touch(nodes, number)
    return False


@inline
def _walk_tree(model: Model, tree: int, index: int, job: Walk, results: Results, has_sets: bool) -> None:
    """`tree` counts within the forest, and `index` among the results."""
    trees, takes_sets = model
    values, shape, walkers, sketch = job
    nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
    n_left = n_voters = enlist(results.counts, index, shape[0], walkers)
    is_sketched, n_started = _read_ahead(nodes, takes_sets, n_voters, sketch), 0
    while n_left:
        n_arrived = 0
        while n_arrived < min(n_left, ARRIVALS):
            n_started, n_arrived = relay(walkers, shape, n_voters, n_started, n_arrived)
            for _ in range(STRIDE):
                if is_sketched:
                    step_by_sketch(nodes, sketch, values, has_sets, walkers)
                else:
                    step(nodes, takes_sets, values, has_sets, walkers)
        if results.leaves.size:
            for turn in range(n_arrived):
                results.leaves[uint64(index), uint32(walkers.arrived[turn])] = walkers.leaves[turn] >> 1
        else:
            _add_votes(trees, tree, nodes, walkers, n_arrived, results.votes)
        n_left -= n_arrived


@functools.cache
def walk_kernel(has_sets: bool) -> Function:
    def walk(model: Model, chosen: tuple, job: Walk, results: Results) -> None:
        for tree in range(chosen[0], chosen[1]):
            _walk_tree(model, tree, tree - chosen[0], job, results, has_sets)

    return cpu_kernel(walk)


@cpu_kernel
def has_infinity(values: Array) -> bool:
    found = False
    for index in range(values.size):
        found |= abs(values[index]) == np.inf
    return found
