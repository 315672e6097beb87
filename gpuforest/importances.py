"""Impurity importances, derived from a fitted forest on demand."""

import math

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Trees

from .forest import Forest
from .statistics import node_statistics, one_tree


def impurity_importances(forest: Forest, cpu: Backend) -> Array:
    """Each feature's share of the impurity that a tree removes, averaged over the trees. Zeros if none removes any."""

    def shares_in(tree: int) -> Array:
        own = one_tree(forest, tree)
        scale = 1.0 if forest.n_classes else _target_scale(own)
        decreases = node_statistics(forest, tree, target_scale=scale).decreases
        features = np.where(own.nodes["child"] > 0, own.nodes["feature"], 0)  # a leaf adds 0 to the first
        return _normalised(np.bincount(features, decreases, forest.n_features))

    return _normalised(sum(cpu.map(shares_in, range(forest.n_trees))))


def _target_scale(tree: Trees) -> float:
    """A power of two that brings a regression's leaves near 1, so that their squares neither overflow nor vanish."""
    means = tree.shares if len(tree.shares) else tree.nodes["value"][tree.nodes["child"] < 0]
    return 2.0 ** -max(math.frexp(np.abs(means).max())[1], -1000)


def _normalised(values: Array) -> Array:
    return values / (values.sum() or 1.0)
