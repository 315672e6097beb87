"""Partial dependence, read off the trees with no pass over the data."""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.statistics import add_dependence
from gpuforest_kernels.layout import Array

from ..data.matching import match_columns
from ..data.tables import EVERY, read_table
from ..model.forest import Forest
from ..model.level_means import append_means
from ..model.statistics import node_statistics


def partial_dependence(forest: Forest, grid: Array, features: Array, cpu: Backend) -> Array:
    """Outputs x points: a regression's mean prediction with `features` set to each row of `grid`.

    The other features are averaged out by the training weight on each side of their splits.
    """
    rows = np.full((len(grid), forest.n_columns), np.nan)
    chosen = tuple(forest.columns[column] for column in features) if forest.columns else ()
    rows[:, features] = match_columns(read_table(np.asarray(grid)), chosen).block(EVERY)
    points = np.ascontiguousarray(append_means(forest.means, rows)), np.array(forest.takes_sets)
    columns = np.where(np.isin(forest.sources, features), np.arange(forest.n_features), -1)

    def dependence_of(tree: int) -> Array:
        result = np.zeros((forest.n_outputs, len(grid)))
        add_dependence(forest.tree_nodes(tree), node_statistics(forest, tree, means=True), columns, points, result)
        return result

    return sum(cpu.map(dependence_of, range(forest.n_trees))) / forest.n_trees
