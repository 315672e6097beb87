"""SHAP values: the exact, path-dependent Shapley values of the features in each prediction."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.compiler.arithmetic import LANES
from gpuforest_kernels.compiler.memory import aligned
from gpuforest_kernels.host.shapley import STAYING, Path, Tree, add_shapley_values
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..model.forest import Forest
from ..model.statistics import node_statistics, one_tree
from ..prediction.voting import class_shares
from ..runtime.blocks import in_turns, slices
from ..runtime.devices import HOST
from ..runtime.progress import Goal, Progress

# Rows that go over a tree in step: enough to spread the cost of each node, and few enough to stay in the cache.
ROWS_IN_STEP = 128
# The most sums on a path. Deep trees of many classes take fewer rows in step.
PATH_CELLS = 2**22
# A task is one tree, and at most this many rows and values.
TASK_ROWS, TASK_CELLS = 1024, 2**20


def expected_value(forest: Forest, classes: list[Array]) -> Any:
    """The mean prediction, with each leaf counted by its training weight."""
    voters, means = _voters(forest), np.zeros((1, forest.n_votes))
    for tree, weight in enumerate(_tree_weights(forest) if forest.n_classes != 1 else ()):  # a lone class's vote is 0
        means += weight * node_statistics(voters, tree).means[0, -forest.n_votes :]
    if not classes:
        return means[0] if forest.n_outputs > 1 else float(means[0, 0])
    shares = [output[0] for output in class_shares(means, forest, classes, HOST)]
    return shares if forest.n_outputs > 1 else shares[0]


def shap_values(forest: Forest, classes: list[Array], table: Table, cpu: Backend, progress: Progress) -> Any:
    """Rows x features, then x classes or outputs if there are several. A list of those for several sets of classes."""
    voters = _voters(forest)
    weights = _tree_weights(forest)
    n_rows, n_columns = table.shape[0], forest.n_columns
    values = np.zeros((n_rows, n_columns, forest.n_votes))

    def explain(rows: slice) -> Iterator[int]:
        block = table.backend.download(table.finite_block(rows))
        columns, sums = np.array(block.T, np.float64, order="C"), np.zeros((n_columns, forest.n_votes, len(block)))
        for tree, tree_values in enumerate(
            in_turns(partial(_tree_values, voters, columns), range(forest.n_trees), cpu)
        ):
            sums += weights[tree] * tree_values
            yield len(block) * (tree + 1) // forest.n_trees - len(block) * tree // forest.n_trees
        values[rows] = sums.transpose(2, 0, 1)

    parts = slices(n_rows, min(TASK_ROWS, TASK_CELLS // values[0].size))
    sum(progress.track((done for rows in parts for done in explain(rows)), Goal("explained", n_rows, "rows"), int))
    return _per_class(values, forest, classes) if classes else values if forest.n_outputs > 1 else values[:, :, 0]


def _voters(forest: Forest) -> Forest:
    """The forest whose leaves hold their votes, before the trees are weighed."""
    if forest.tree_weights is None:
        return forest
    votes = replace(forest, tree_weights=np.ones(forest.n_trees)).on(HOST).trees.nodes
    return replace(forest, trees=forest.trees._replace(nodes=votes), tree_weights=None)


def _tree_weights(forest: Forest) -> Array:
    return (np.ones(forest.n_trees) if forest.tree_weights is None else forest.tree_weights) / forest.total_weight


def _per_class(values: Array, forest: Forest, classes: list[Array]) -> Any:
    """Shares are an affine function of the votes, and a contribution passes through its linear part."""
    votes = values.reshape(-1, forest.n_votes)
    outputs = class_shares(votes, forest, classes, HOST)
    for shares, origin in zip(outputs, class_shares(np.zeros_like(votes[:1]), forest, classes, HOST), strict=True):
        shares -= origin
    outputs = [shares.reshape(*values.shape[:2], -1) for shares in outputs]
    return outputs if forest.n_outputs > 1 else outputs[0]


def _tree_values(forest: Forest, columns: Array, tree: int) -> Array:
    """Features x votes x rows."""
    alone, statistics = one_tree(forest, tree), node_statistics(forest, tree)
    values, depth = np.zeros((forest.n_columns, forest.n_votes, columns.shape[1])), int(statistics.depths.max())
    if depth:
        n_used = np.count_nonzero(np.bincount(alone.nodes["feature"][alone.nodes["child"] > 0]))
        path = _empty_path(values.shape, depth + 1)
        for points in _quadrature(-(-min(depth, int(n_used)) // (2 * LANES))):
            facts = Tree(alone, forest.takes_sets, forest.sources, statistics.parents, statistics.weights, *points)
            add_shapley_values(facts, columns, path, values)
    return values


@cache
def _quadrature(n_vectors: int) -> list[tuple[Array, Array]]:
    """Gauss and Legendre's points and weights on [0, 1], a vector at a time."""
    points, weights = np.polynomial.legendre.leggauss(n_vectors * LANES)
    return list(zip((points.reshape(-1, LANES) + 1) / 2, weights.reshape(-1, LANES) / 2, strict=True))


def _empty_path(shape: tuple[int, ...], n_depths: int) -> Path:
    n_features, n_votes, n_rows = shape
    step = slices(n_rows, min(ROWS_IN_STEP, PATH_CELLS // (n_depths * n_votes * LANES)))[-1]
    n_rows = step.stop - step.start
    vectors = aligned((n_votes + 1) * n_depths * n_rows * LANES, np.float64).reshape(-1, n_rows * LANES)
    vectors[0] = 1
    return Path(
        latest=np.zeros(n_features, np.int64),
        earlier=np.empty(n_depths, np.int64),
        shares=np.ones(n_depths),
        inverses=np.ones(n_depths * LANES),
        courses=np.full((n_depths, n_rows), STAYING),
        by_course=aligned(3 * LANES, np.float64),
        products=vectors[:n_depths],
        sums=vectors[n_depths:].reshape(n_depths, n_votes, -1),
        has_sum=np.zeros((n_depths, n_votes), np.bool_),
        vote=np.zeros((1, n_votes)),
    )
