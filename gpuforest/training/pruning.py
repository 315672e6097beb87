"""Edit grown trees: prune them, or clip their leaves so that predictions are monotonic."""

from dataclasses import replace

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host import pruning
from gpuforest_kernels.layout import Array, Trees, empty_trees, first_leaf, used_lengths

from ..model.forest import Forest, join
from ..model.statistics import node_statistics, scale_of_targets, targets_of
from ..runtime.blocks import slices

# A decrease within this ratio of a limit counts as equal to it. So an alpha from `pruning_path` cuts its own branch,
# however the sums were rounded.
ROUNDING = 1 + 1e-10
# Targets that are this many times smaller than 1 have differences whose squares may vanish.
TINY_TARGETS = 1e100
# Small trees are pruned several to a call, so that Python's share stays small.
NODES_PER_TASK = 20_000


def prune(
    forest: Forest,
    cpu: Backend,
    min_impurity_decrease: float = 0.0,
    max_leaf_nodes: int | None = None,
    ccp_alpha: float = 0.0,
) -> Forest:
    """Apply the three limits in this order, each with its meaning in scikit-learn."""
    if not min_impurity_decrease and max_leaf_nodes is None and not ccp_alpha:
        return forest
    targets, starts = targets_of(forest), forest.trees.node_starts
    most_leaves = min(int(max_leaf_nodes or 0), forest.n_nodes)
    scale = scale_of_targets(forest, forest.trees) if most_leaves else 1.0
    scale = scale if scale > TINY_TARGETS else 1.0
    limits = pruning.Limits(float(min_impurity_decrease) / ROUNDING, most_leaves, float(ccp_alpha) * ROUNDING, scale)

    def pruned(some: slice) -> Trees:
        n_trees, n_leaves = some.stop - some.start, first_leaf(starts, some.stop) - first_leaf(starts, some.start)
        # A pure leaf has no share of its own, but may bring one to the leaf that absorbs it.
        n_shares = forest.trees.share_starts[some.stop] - forest.trees.share_starts[some.start] + n_leaves
        out = empty_trees(np, forest.n_classes, n_trees, n_leaves, n_shares * targets.has_shares)
        pruning.prune_trees(forest.trees, some.start, targets, limits, out)
        lengths = used_lengths(out, n_trees, out.node_starts[-1], out.share_starts[-1])
        return Trees(*(array[:length].copy() for array, length in zip(out, lengths, strict=True)))

    parts = slices(forest.n_trees, NODES_PER_TASK * forest.n_trees // forest.n_nodes)
    return replace(forest, trees=join(cpu.map(pruned, parts), forest.n_trees, cpu))


def pruning_path(forest: Forest, tree: int = 0) -> tuple[Array, Array]:
    """Each `ccp_alpha` at which a tree loses a branch, after a first 0, and the impurity of the leaves that remain."""
    nodes, statistics = forest.tree_nodes(tree), node_statistics(forest, tree)
    is_leaf = nodes["child"] < 0
    alphas, losses = np.zeros((2, np.count_nonzero(is_leaf)))
    losses[0] = np.average(statistics.impurities[is_leaf], weights=statistics.weights[is_leaf] / statistics.weights[0])
    length = 1 + pruning.cut_weakest_links(nodes, statistics.parents, statistics.decreases, alphas[1:], losses[1:])
    return np.maximum.accumulate(alphas[:length]), losses[:length].cumsum()


def enforce_monotonic(forest: Forest, constraints: Array) -> Forest:
    """Clip the leaves, so that their values rise with each feature marked +1, and fall with each marked -1.

    The value of a leaf of two classes is the share of the second. Prune first: clipped leaves give other decreases.
    """
    constraints = np.array(constraints, np.int8)
    if forest.has_shares:
        raise ValueError("Monotonic constraints need one output, with a numeric target or two classes.")
    if constraints.shape != (forest.n_features,):
        raise ValueError(f"Expected a constraint for each of {forest.n_features} features. Got {constraints.shape}.")
    if not constraints.any() or forest.n_classes == 1:
        return forest
    nodes = forest.trees.nodes.copy()
    clipped = replace(
        forest, trees=forest.trees._replace(nodes=nodes), unclipped_values=nodes["value"][nodes["child"] < 0]
    )
    for tree in range(forest.n_trees):
        means = node_statistics(forest, tree, means=True).means[:, -1].copy()
        pruning.clip_leaves(clipped.tree_nodes(tree), means, constraints, *np.empty((2, len(means))))
    return clipped
