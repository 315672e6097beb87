"""What a fitted forest does not store, derived on demand: the statistics of its splits, and the paths through them."""

import math

import numpy as np
from scipy import sparse
from sklearn import get_config

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.statistics import (
    Statistics,
    Targets,
    add_dependence,
    statistics_of,
    tree_of,
    write_ancestry,
    write_paths,
)
from gpuforest_kernels.layout import Array, Trees

from .forest import Forest


def one_tree(forest: Forest, tree: int) -> Trees:
    """Views of one tree's part of each array."""
    own = tree_of(forest.trees, tree)
    return Trees(own.node_starts - own.node_starts[0], own.share_starts - own.share_starts[0], *own[2:])


def targets_of(forest: Forest, scale: float = 1.0) -> Targets:
    return Targets(int(forest.criterion), forest.n_classes, int(forest.n_outputs), bool(forest.has_shares), scale)


def scale_of_targets(forest: Forest, trees: Trees) -> float:
    """A power of two that brings a regression's leaves near 1, so that their squares neither overflow nor vanish."""
    if forest.n_classes:
        return 1.0
    means = trees.shares if len(trees.shares) else trees.nodes["value"][trees.nodes["child"] < 0]
    return 2.0 ** -max(math.frexp(np.abs(means).max())[1], -1000)


def ancestry(forest: Forest, tree: int) -> tuple[Array, Array]:
    """The parent and the depth of each node of one tree."""
    nodes = forest.tree_nodes(tree)
    parents, depths = np.empty((2, len(nodes)), np.int32)
    write_ancestry(nodes, parents, depths)
    return parents, depths


def node_statistics(forest: Forest, tree: int, means: bool = False, target_scale: float = 1.0) -> Statistics:
    """The statistics of each node of one tree.

    With `means`, the result's are nodes x channels. Otherwise they are working space, with two rows for each depth.
    `target_scale` gives the means and decreases of a regression on scaled targets, and makes the impurities useless.
    """
    return statistics_of(tree_of(forest.trees, tree), targets_of(forest, target_scale), means)


def decision_path(forest: Forest, leaves: Array) -> tuple[sparse.csr_matrix | sparse.csr_array, Array]:
    """A rows x nodes matrix that marks the nodes on the way to `leaves`, and the column where each tree starts.

    `leaves` is rows x trees, and numbers the nodes within each tree.
    """
    starts = forest.trees.node_starts
    parents, lengths = [], np.empty(leaves.shape, np.int64)
    for tree in range(forest.n_trees):
        own_parents, depths = ancestry(forest, tree)
        parents.append(own_parents)
        lengths[:, tree] = depths[leaves[:, tree]] + 1
    ends = lengths.cumsum().reshape(leaves.shape)
    row_starts = np.append(0, ends[:, -1])
    index_type = np.int32 if max(row_starts[-1], forest.n_nodes) < 2**31 else np.int64
    paths = np.empty(row_starts[-1], index_type)
    for tree in range(forest.n_trees):
        write_paths(parents[tree], starts[tree], leaves[:, tree].astype(np.int64), ends[:, tree].copy(), paths)
    csr = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    arrays = np.ones(len(paths), np.intp), paths, row_starts.astype(index_type)
    return csr(arrays, shape=(len(leaves), forest.n_nodes)), starts.copy()


def partial_dependence(forest: Forest, grid: Array, features: Array, cpu: Backend) -> Array:
    """Outputs x points: a regression's mean prediction with `features` set to each row of `grid`.

    The other features are averaged out by the training weight on each side of their splits.
    """
    grid, columns = np.array(grid, object), np.full(forest.n_features, -1)
    for values, feature in zip(grid.T, features if forest.columns else (), strict=False):
        if (levels := forest.columns[feature][1]) is not None:
            places = {level: place for place, level in enumerate(levels.tolist())}
            values[:] = [places.get(value, np.nan) for value in values]
    points = np.array(grid, np.float64, order="C"), np.array(forest.takes_sets)
    columns[features] = np.arange(len(features))

    def dependence_of(tree: int) -> Array:
        result = np.zeros((forest.n_outputs, len(grid)))
        add_dependence(forest.tree_nodes(tree), node_statistics(forest, tree, means=True), columns, points, result)
        return result

    return sum(cpu.map(dependence_of, range(forest.n_trees))) / forest.n_trees
