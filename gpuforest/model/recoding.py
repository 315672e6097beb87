"""Rewrite a forest for more classes, levels or means than it was grown with. Each tree still votes as it did."""

from dataclasses import replace

import numpy as np

from gpuforest_kernels.layout import SET_LEVELS, Array, Trees

from .forest import Forest
from .level_means import Means, count_means, features_of_means


def with_classes(forest: Forest, classes: tuple[Array, ...]) -> Forest:
    """For each output, `classes` ascend and include the forest's."""
    wider = replace(forest, classes=classes)
    if wider.n_classes == forest.n_classes:
        return wider
    firsts = np.cumsum([0, *map(len, classes)])
    per_output = zip(classes, forest.classes, firsts, strict=False)
    places = np.concatenate([first + now.searchsorted(before) for now, before, first in per_output]).astype(np.int32)
    trees = forest.trees._replace(nodes=forest.trees.nodes.copy())
    is_leaf = trees.nodes["child"] < 0
    if forest.n_outputs > 1:
        trees = _with_more_channels(trees, places, wider.n_classes)
    elif forest.has_shares:
        is_pure = is_leaf & (trees.nodes["feature"] >= 0)
        trees.nodes["feature"][is_pure] = places[trees.nodes["feature"][is_pure]]
        trees = trees._replace(share_classes=places[trees.share_classes])
    elif wider.has_shares:
        trees = _with_shares(trees, places)
    else:  # its one class is now one of two
        trees.nodes["value"][is_leaf] = places[0]
    return replace(wider, trees=trees, unclipped_values=np.empty(0))


def _with_more_channels(trees: Trees, places: Array, n_channels: int) -> Trees:
    """Each leaf has a share for every channel. The nodes are changed in place."""
    nodes, n_before = trees.nodes, len(places)
    is_leaf = nodes["child"] < 0
    nodes["feature"][is_leaf] = ~(~nodes["feature"][is_leaf] // n_before * n_channels)
    nodes["value"][is_leaf] = n_channels
    shares = np.zeros((len(trees.shares) // n_before, n_channels))
    shares[:, places] = trees.shares.reshape(-1, n_before)
    return trees._replace(
        share_starts=trees.share_starts // n_before * n_channels,
        share_classes=np.tile(np.arange(n_channels, dtype=np.int32), len(shares)),
        shares=shares.ravel(),
    )


def _with_shares(trees: Trees, places: Array) -> Trees:
    """Each leaf has the second class's share as its value. The nodes are changed in place."""
    nodes = trees.nodes
    leaves = np.flatnonzero(nodes["child"] < 0)
    seconds = nodes["value"][leaves]
    is_mixed = (seconds > 0) & (seconds < 1)
    mixed = leaves[is_mixed]
    share_starts = 2 * mixed.searchsorted(trees.node_starts).astype(np.int64)
    firsts = 2 * np.arange(len(mixed)) - share_starts[:-1].repeat(np.diff(share_starts) // 2)
    nodes["feature"][leaves] = places[(seconds == 1).astype(np.intp)]
    nodes["feature"][mixed] = ~firsts
    nodes["value"][leaves] = 1 + is_mixed
    shares = np.column_stack([1 - seconds[is_mixed], seconds[is_mixed]]).ravel()
    return trees._replace(share_starts=share_starts, share_classes=np.tile(places, len(mixed)), shares=shares)


def with_levels(forest: Forest, column: int, levels: Array) -> Forest:
    """`levels` include the column's, in any order. To the trees, the others are missing, as unseen levels are.

    The column must have means, or take sets both before and after.
    """
    known = {level: code for code, level in enumerate(np.asarray(forest.columns[column][1]).tolist())}
    before = np.array([known.get(level, -1) for level in levels.tolist()], np.intp)  # each level's code so far
    if np.array_equal(before, range(len(known))):
        return forest
    columns = (*forest.columns[:column], ("category", levels), *forest.columns[column + 1 :])
    takes_sets = len(levels) <= SET_LEVELS
    trees = _with_moved_sets(forest.trees, column, before) if takes_sets else forest.trees
    means = dict(forest.means)
    if column in means:
        pool = means[column].shape[2] - 2
        slots = np.where(before < 0, pool + 1, np.minimum(before, pool))
        means[column] = means[column].take([*slots, pool, pool + 1], axis=2)
        if takes_sets:
            means[column][0, :, :-1] = np.arange(len(levels) + 1)
    return replace(forest, trees=trees, columns=columns, means=means)


def with_sets_of_codes(forest: Forest, present: dict[int, Array]) -> Forest:
    """Trees are grown on ranks, which are a column's codes only if all its levels have rows. These had some."""
    trees = forest.trees
    for column, codes in present.items():
        ranks = np.full(SET_LEVELS, -1)
        ranks[codes] = np.arange(len(codes))
        trees = _with_moved_sets(trees, column, ranks)
    return replace(forest, trees=trees)


def _with_moved_sets(trees: Trees, column: int, before: Array) -> Trees:
    """`before` has the bit that each one is taken from, or -1."""
    nodes = trees.nodes.copy()
    is_asked = (nodes["child"] > 0) & (nodes["feature"] == column)
    sets = nodes["value"][is_asked].view(np.uint64)
    moved = np.zeros_like(sets)
    for code in np.flatnonzero(before >= 0).tolist():
        moved |= (sets >> int(before[code]) & 1) << code
    nodes["value"][is_asked] = moved.view(np.float64)
    return trees._replace(nodes=nodes)


def place_of(feature: Array, lookup: Array) -> int | None:
    """The number of a mean among its column's."""
    return next((at for at, other in enumerate(lookup[1:]) if np.array_equal(feature, other)), None)


def with_means(forest: Forest, means: Means) -> Forest:
    """`means` include the forest's."""
    n_columns = forest.n_columns
    features = features_of_means(means, n_columns)
    places = list(range(n_columns))
    for column, lookup in forest.means.items():
        places += [features[column][place_of(feature, means[column]) or 0] for feature in lookup[1:]]
    trees = forest.trees
    if places != list(range(forest.n_features)):
        trees = trees._replace(nodes=trees.nodes.copy())
        is_split = trees.nodes["child"] > 0
        trees.nodes["feature"][is_split] = np.take(places, trees.nodes["feature"][is_split])
    return replace(forest, trees=trees, means=means, n_features=n_columns + count_means(means))
