"""What a fitted forest does not store, derived on demand: the statistics of its splits, and the paths through them."""

import math

import numpy as np

from gpuforest_kernels.host.statistics import Statistics, Targets, statistics_of, tree_of, write_ancestry
from gpuforest_kernels.layout import Array, Trees

from .forest import Forest


def one_tree(forest: Forest, tree: int) -> Trees:
    """Views of one tree's part of each array."""
    views = tree_of(forest.trees, tree)
    return Trees(views.node_starts - views.node_starts[0], views.share_starts - views.share_starts[0], *views[2:])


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
