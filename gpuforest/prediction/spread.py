"""The standard deviation of a regression: that of the training targets in a row's leaves, each tree counting alike.

By the law of total variance, its square is the variance of the leaves' means plus the mean of their variances.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import POISSON, Array

from ..data.tables import Table
from ..model.forest import Forest
from ..model.statistics import node_statistics
from ..runtime.blocks import slices
from .voting import average_votes


class Moments(NamedTuple):
    """Nodes x outputs, on the host."""

    means: Array
    variances: Array


_moments: WeakKeyDictionary[Forest, Moments] = WeakKeyDictionary()


def mean_and_deviation(forest: Forest, table: Table, backend: Backend) -> list[Array]:
    """Both rows x outputs. The sums are taken on the host, so that every device gets the same bits."""
    moments, model = _moments_of(forest), forest.on(backend)
    votes = average_votes(forest, table, backend)
    centres = backend.download(votes)

    def deviation(rows: slice) -> Array:
        leaves = backend.download(backend.find_leaves(model, range(forest.n_trees), table.finite_block(rows)))
        nodes = np.ascontiguousarray(leaves.T) + forest.trees.node_starts[:-1, None]
        squares = (moments.means[nodes] - centres[rows]) ** 2 + moments.variances[nodes]
        return np.sqrt(squares.cumsum(axis=0)[-1] / forest.n_trees)

    most = backend.block_cells // max(4 * forest.n_trees * forest.n_outputs, table.shape[1])
    deviations = backend.map(deviation, slices(table.shape[0], most, backend.n_threads))
    return [votes, backend.upload(np.concatenate(list(deviations)))]


def _moments_of(forest: Forest) -> Moments:
    if forest not in _moments:
        trees = [node_statistics(forest, tree, means=True) for tree in range(forest.n_trees)]
        means = np.concatenate([tree.means for tree in trees])
        impurities = np.concatenate([tree.impurities for tree in trees]).clip(0)[:, None]
        _moments[forest] = Moments(means, _variances(forest, means, impurities))
    return _moments[forest]


def _variances(forest: Forest, means: Array, impurities: Array) -> Array:
    """A leaf keeps one impurity. That is its variance for one output and squared error, and otherwise estimates it."""
    if forest.criterion == POISSON:
        return 2 * impurities * means  # as Pearson's statistic stands in for the deviance
    scales = means[forest.trees.nodes["child"] < 0].var(axis=0)
    return impurities * (scales / scales.mean() if scales.any() else np.ones(forest.n_outputs))
