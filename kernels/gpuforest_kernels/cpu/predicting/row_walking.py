"""Walk too few rows to keep the walkers of `walking` busy. Each goes down many trees at once instead."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import typeof, uint32, uint64

from ...compiler.arithmetic import where
from ...compiler.compilation import cpu_kernel, inline
from ...compiler.memory import stack_array
from ...layout import Array, Model
from ...rules.routing import branchless_child_for
from .walking import add_vote

FEW_ROWS = 16
TREES_ABREAST = 128


@inline
def _descend(model: Model, starts: Array, values: Array, numbers: Array, lists: tuple) -> None:
    """Write the row's leaf in each tree that starts at one of `starts`. Those still on their way are listed in turn."""
    (moving, still_moving), n_moving = lists, starts.size
    for tree in range(n_moving):
        numbers[tree], moving[tree] = 0, tree
    while n_moving:
        n_still = 0
        for turn in range(n_moving):
            tree = moving[turn]
            node = model.trees.nodes[uint64(starts[tree] + numbers[tree])]
            feature = uint32(where(node.child < 0, 0, node.feature))
            child = branchless_child_for(values[feature], node.value, node.child, model.takes_sets, feature)
            numbers[tree] = max(numbers[tree], child)  # a leaf's child is negative
            still_moving[uint64(n_still)], n_still = tree, n_still + (node.child > 0)
        moving, still_moving, n_moving = still_moving, moving, n_still


@cpu_kernel
def _walk(model: Model, total_weight: float, block: Array, votes: Array) -> bool:
    """Average the trees' votes. Return False, with the work undone, at a value that is infinite."""
    numbers = stack_array(TREES_ABREAST, uint32)
    lists = stack_array(TREES_ABREAST, uint32), stack_array(TREES_ABREAST, uint32)
    starts = model.trees.node_starts[:-1]
    for row in range(len(block)):
        for column in range(block.shape[1]):
            if abs(block[row, column]) == np.inf:
                return False
        for first in range(0, starts.size, TREES_ABREAST):
            _descend(model, starts[first : first + TREES_ABREAST], block[row], numbers, lists)
            for tree in range(first, min(first + TREES_ABREAST, starts.size)):
                leaf = model.trees.nodes[uint64(starts[tree] + numbers[tree - first])]
                add_vote(model.trees, tree, leaf.value, leaf.feature, votes, row)
        for column in range(votes.shape[1]):
            votes[row, column] /= total_weight
    return True


def bind_walk(model: Model, total_weight: float) -> Callable[[Array, Array], bool]:
    """`_walk` for one model, with no search for the types of its arguments. Both are 2-D float64 in C's order."""
    matrix = typeof(np.empty((1, 1)))
    return partial(_walk.compile((typeof(model), typeof(total_weight), matrix, matrix)), model, total_weight)
