"""Quantiles that obey `monotonic_cst`.

Pooled targets cannot: a leaf's rows keep their values when its mean is clipped. So each leaf gets a value for each
level, those values are put in order within each tree, and a prediction is their mean over the trees. A leaf's value is
its clipped mean, plus the mean over its rows of Meinshausen's quantile of the out-of-bag residuals near them.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, left_child

from ..model.forest import Forest
from ..model.statistics import ancestry
from ..model.training_record import TrainingRecord
from ..runtime.progress import Progress
from .leaf_index import leaf_means, mean_over_trees, means_at
from .quantiles import index_of, out_of_bag_leaves, quantiles_at, with_targets


class _LeafQuantiles(NamedTuple):
    levels: Array
    trees: list[Array]  # nodes x levels


# For the levels that were last asked for. They are never pickled or saved.
_latest: WeakKeyDictionary[Forest, _LeafQuantiles] = WeakKeyDictionary()


def monotonic_quantiles_at(
    forest: Forest, history: TrainingRecord, training: dict[str, Any], leaves: Array, levels: Array, cpu: Backend
) -> Array:
    """As `quantiles_at`, for one output."""
    known = _latest.get(forest)
    if known is None or not np.array_equal(known.levels, levels):
        known = _latest[forest] = _LeafQuantiles(levels, _leaf_quantiles(forest, history, training, levels, cpu))
    return mean_over_trees(known.trees, leaves)[:, None]


def _leaf_quantiles(
    forest: Forest, history: TrainingRecord, training: dict[str, Any], levels: Array, cpu: Backend
) -> list[Array]:
    index, leaves = index_of(forest, history, training, cpu), out_of_bag_leaves(history, training, cpu)
    is_never_out = (leaves < 0).all(axis=1)
    leaves[is_never_out] = training["leaves"].T[is_never_out]
    residuals = training["targets"] - means_at(forest, leaves)
    offsets = quantiles_at(with_targets(index.members, residuals), leaves, levels, cpu, Progress(False, "cpu"))[:, 0]

    def of_tree(tree: int) -> Array:
        reached, means = training["leaves"][tree].astype(np.intp), leaf_means(forest, tree)
        n_nodes = len(means)
        sums = np.stack([np.bincount(reached, level, n_nodes) for level in offsets.T], axis=1)
        values = means + sums / np.maximum(np.bincount(reached, None, n_nodes), 1)[:, None]
        return _put_in_order(forest, tree, values, training["trends"])

    return list(cpu.map(of_tree, range(forest.n_trees)))


def _put_in_order(forest: Forest, tree: int, values: Array, trends: Array) -> Array:
    """Clip the leaves so that at each constrained split, none on the lower side exceeds any on the upper.

    The two sides meet halfway between the greatest of the one and the least of the other. So values that are in order
    stay as they are, and a level's values stay below those of a higher level.
    """
    nodes, depths = forest.tree_nodes(tree), ancestry(forest, tree)[1]
    splits = np.flatnonzero(nodes["child"] > 0)
    by_depth = [splits[depths[splits] == depth] for depth in range(depths.max())]
    lefts = left_child(nodes["child"])

    least, greatest = values.copy(), values.copy()
    for parents in reversed(by_depth):
        left = lefts[parents]
        least[parents] = np.minimum(least[left], least[left + 1])
        greatest[parents] = np.maximum(greatest[left], greatest[left + 1])

    floors, ceilings = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
    for parents in by_depth:
        for children in lefts[parents], lefts[parents] + 1:
            floors[children], ceilings[children] = floors[parents], ceilings[parents]
        constrained = parents[trends[nodes["feature"][parents]] != 0]
        is_rising = trends[nodes["feature"][constrained]] > 0
        lower, upper = lefts[constrained] + ~is_rising, lefts[constrained] + is_rising
        between = (greatest[lower] + least[upper]) / 2
        ceilings[lower] = floors[upper] = between.clip(floors[constrained], ceilings[constrained])
    return values.clip(floors, ceilings)
