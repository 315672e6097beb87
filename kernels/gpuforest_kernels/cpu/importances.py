"""Credit each feature with the impurity that its splits remove, from the statistics of the leaves alone."""

import math

from numba import int64

from ..compilation import cpu_kernel, inline
from ..layout import ENTROPY, Array, Trees, first_leaf, left_child, many_classes


@cpu_kernel
def write_depths(nodes: Array, depths: Array) -> None:
    """The depth of each node of one tree. Parents come before their children."""
    depths[0] = 0
    for number in range(nodes.size):
        if nodes[number].child > 0:
            left = left_child(nodes[number].child)
            depths[left] = depths[left + 1] = depths[number] + 1


@inline
def _read_leaf(trees: Trees, tree: int, number: int, n_classes: int, scale: float, means: Array) -> None:
    leaf = trees.nodes[trees.node_starts[tree] + number]
    for channel in range(means.size):
        means[channel] = 0.0
    if not many_classes(n_classes):
        means[0] = leaf.value * scale
        if n_classes:
            means[1] = 1 - leaf.value
    elif leaf.feature >= 0:
        means[leaf.feature] = 1.0
    else:
        first = trees.share_starts[tree] + ~leaf.feature
        for share in range(first, first + int64(leaf.value)):
            means[trees.share_classes[share]] = trees.shares[share]


@inline
def _merge(criterion: int, left: Array, right: Array, left_weight: float, right_weight: float) -> float:
    """Turn the left child's means into the parent's, and return the decrease in weighted impurity."""
    right_share, decrease = right_weight / (left_weight + right_weight), 0.0
    for channel in range(left.size):
        difference = right[channel] - left[channel]
        mean = left[channel] + difference * right_share
        if criterion != ENTROPY:
            decrease += left_weight * right_share * difference * difference
        elif mean > 0:
            for weight, share in (left_weight, left[channel]), (right_weight, right[channel]):
                decrease += weight * share * math.log2(share / mean) if share > 0 else 0.0
        left[channel] = mean
    return max(decrease, 0.0)


@cpu_kernel
def add_decreases(trees: Trees, tree: int, task: tuple, path: Array, means: Array, weights: Array, out: Array) -> None:
    """Add each split's decrease to its feature in `out`. `task` is (criterion, number of classes, scales).

    The scales, of weights and of targets, keep their products within the range of floats.

    The walk goes from leaf to leaf. `path` holds the splits above it, and `means` and `weights` are a stack of the
    finished subtrees that wait for their right sibling.
    """
    criterion, n_classes, (weight_scale, target_scale) = task
    nodes, leaf = trees.nodes[trees.node_starts[tree] :], first_leaf(trees.node_starts, tree)
    number = depth = n_waiting = 0
    while True:
        while nodes[number].child > 0:
            path[depth], number, depth = number, left_child(nodes[number].child), depth + 1
        _read_leaf(trees, tree, number, n_classes, target_scale, means[n_waiting])
        weights[n_waiting], leaf = trees.leaf_weights[leaf] * weight_scale, leaf + 1
        while depth and number & 1 == 0:  # a right child finishes its parent
            depth, n_waiting = depth - 1, n_waiting - 1
            number, right = path[depth], n_waiting + 1
            decrease = _merge(criterion, means[n_waiting], means[right], weights[n_waiting], weights[right])
            out[nodes[number].feature] += decrease
            weights[n_waiting] += weights[right]
        if depth == 0:
            return
        number, n_waiting = number + 1, n_waiting + 1
