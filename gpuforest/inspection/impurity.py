"""Impurity importances, derived from a fitted forest on demand."""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from ..model.statistics import node_statistics, one_tree, scale_of_targets


def impurity_importances(forest: Forest, cpu: Backend) -> Array:
    """Each feature's share of the impurity that a tree removes, averaged over the trees. Zeros if none removes any."""

    def shares_in(tree: int) -> Array:
        alone = one_tree(forest, tree)
        decreases = node_statistics(forest, tree, target_scale=scale_of_targets(forest, alone)).decreases
        features = np.where(alone.nodes["child"] > 0, alone.nodes["feature"], 0)  # a leaf adds 0 to the first
        return _normalised(np.bincount(forest.sources[features], decreases, forest.n_columns))

    return _normalised(sum(cpu.map(shares_in, range(forest.n_trees))))


def _normalised(values: Array) -> Array:
    return values / (values.sum() or 1.0)
