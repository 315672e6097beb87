"""Partial dependence, read off the trees with no pass over the data."""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.statistics import add_dependence
from gpuforest_kernels.layout import Array

from ..data.categories import level_codes
from ..model.forest import Forest
from ..model.statistics import node_statistics


def partial_dependence(forest: Forest, grid: Array, features: Array, cpu: Backend) -> Array:
    """Outputs x points: a regression's mean prediction with `features` set to each row of `grid`.

    The other features are averaged out by the training weight on each side of their splits.
    """
    grid, columns = np.array(grid, object), np.full(forest.n_features, -1)
    for values, feature in zip(grid.T, features if forest.columns else (), strict=False):
        if (levels := forest.columns[feature][1]) is not None:
            codes = level_codes(levels.tolist())
            values[:] = [codes.get(value, np.nan) for value in values]
    points = np.array(grid, np.float64, order="C"), np.array(forest.takes_sets)
    columns[features] = np.arange(len(features))

    def dependence_of(tree: int) -> Array:
        result = np.zeros((forest.n_outputs, len(grid)))
        add_dependence(forest.tree_nodes(tree), node_statistics(forest, tree, means=True), columns, points, result)
        return result

    return sum(cpu.map(dependence_of, range(forest.n_trees))) / forest.n_trees
