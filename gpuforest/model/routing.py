"""Where splits send the levels of a categorical column, whichever of the column's features they test."""

from collections.abc import Iterator

import numpy as np

from gpuforest_kernels.layout import Array, left_child

from .forest import Forest
from .level_means import features_of_means, look_up
from .statistics import ancestry


def children_of(forest: Forest, split: np.void, codes: Array) -> Array:
    """The child that each level goes to. NaN stands for a missing value."""
    return children_on(forest, int(split["feature"]), split, codes)


def children_on(forest: Forest, feature: int, split: Array, codes: Array) -> Array:
    """Likewise for a column of splits that all test this feature: splits x levels."""
    follower = split["child"]
    left, column = left_child(follower), int(forest.sources[feature])
    if forest.takes_sets.size and forest.takes_sets[feature]:
        is_member = split["value"].view(np.uint64) >> np.nan_to_num(codes).astype(np.uint64) & 1
        return np.where(is_member & ~np.isnan(codes), 2 * left + 1 - follower, follower)
    values = codes
    if column in forest.means:
        index = [column, *features_of_means(forest.means, forest.n_columns)[column]].index(feature)
        (values,) = look_up(forest.means[column][index][None], codes)
    return np.where(np.isnan(values), follower, left + (values > split["value"]))


def follow_levels(forest: Forest, tree: int, column: int, codes: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each of a tree's splits on a column, with those of the `codes` that can reach it and the children they go to."""
    nodes = forest.tree_nodes(tree)
    parents, depths = ancestry(forest, tree)
    is_asked = (nodes["child"] > 0) & (forest.sources[nodes["feature"].clip(0, forest.n_features - 1)] == column)
    # For each node: the nearest one at or above it whose parent asked about the column, or else the root.
    entries = np.where(is_asked[parents], np.arange(len(nodes)), parents)
    entries[0] = 0
    for _ in range(int(depths.max()).bit_length()):
        entries = entries[entries]
    arriving = {0: codes}
    for number in np.flatnonzero(is_asked).tolist():
        reaching = arriving[entries[number]]
        children, left = children_of(forest, nodes[number], reaching), left_child(int(nodes["child"][number]))
        arriving[left], arriving[left + 1] = reaching[children == left], reaching[children != left]
        yield number, reaching, children
