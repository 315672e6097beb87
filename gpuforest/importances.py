"""Impurity importances, derived from a fitted forest on demand."""

import math

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.importances import add_decreases, write_depths
from gpuforest_kernels.layout import Array, many_classes

from .forest import Forest


def impurity_importances(forest: Forest, cpu: Backend) -> Array:
    """Each feature's share of the impurity that a tree removes, averaged over the trees. Zeros if none removes any."""
    n_classes = forest.n_classes
    n_means = n_classes if many_classes(n_classes) else 2
    weight_scale = _scale(forest.trees.leaf_weights)

    def shares_in(tree: int) -> Array:
        nodes = forest.tree_nodes(tree)
        depths, decreases = np.empty(len(nodes), np.int32), np.zeros(forest.n_features)
        write_depths(nodes, depths)
        height = int(depths.max()) + 1
        stacks = np.empty(height, np.int64), np.empty((height, n_means)), np.empty(height)
        target_scale = 1.0 if n_classes else _scale(nodes["value"][nodes["child"] < 0])
        add_decreases(
            forest.trees, tree, (forest.criterion, n_classes, (weight_scale, target_scale)), *stacks, decreases
        )
        return _normalised(decreases)

    return _normalised(sum(cpu.map(shares_in, range(forest.n_trees))))


def _scale(values: Array) -> float:
    """A power of two that brings the values near 1."""
    return 2.0 ** -max(math.frexp(np.abs(values).max())[1], -1000)


def _normalised(values: Array) -> Array:
    return values / (values.sum() or 1.0)
