"""One tree's nodes and values as scikit-learn lays them out, with our node numbers."""

from weakref import WeakKeyDictionary

import numpy as np

from gpuforest_kernels.host.statistics import Statistics
from gpuforest_kernels.layout import Array, left_child

from ..model.forest import Forest
from ..model.routing import children_on
from ..model.statistics import node_statistics
from ..runtime.versions import LEAF, MOST_LEVELS, NODE, UNDEFINED, Levels

_unclipped_forests: WeakKeyDictionary[Forest, Forest] = WeakKeyDictionary()


def sorted_levels(forest: Forest) -> Levels:
    """scikit-learn's code for a level is its place among these."""
    return {column: np.sort(levels) for column, (_, levels) in enumerate(forest.columns) if levels is not None}


def make_nodes(forest: Forest, tree: int, statistics: Statistics) -> Array:
    ours = forest.tree_nodes(tree)
    is_split, left = ours["child"] > 0, left_child(ours["child"])
    nodes = np.zeros(len(ours), NODE)
    nodes["left_child"] = np.where(is_split, left, LEAF)
    nodes["right_child"] = np.where(is_split, left + 1, LEAF)
    nodes["feature"] = np.where(is_split, ours["feature"], UNDEFINED)
    nodes["threshold"] = np.where(is_split, _round_down(ours["value"]), UNDEFINED)
    nodes["missing_go_to_left"] = is_split & (ours["child"] == left)
    unclipped = node_statistics(_unclipped(forest), tree) if len(forest.unclipped_values) else statistics
    nodes["impurity"] = unclipped.impurities
    nodes["n_node_samples"] = statistics.rows
    nodes["weighted_n_node_samples"] = statistics.weights
    if forest.columns:
        _write_sets(forest, ours, nodes)
    return nodes


def _write_sets(forest: Forest, ours: Array, nodes: Array) -> None:
    """Whether it tests a set, an order or a mean, a split on a category becomes the set of levels that go left."""
    for feature in np.unique(ours["feature"][ours["child"] > 0]).tolist():
        column = forest.sources[feature]
        if (levels := forest.columns[column][1]) is None:
            continue
        numbers = np.flatnonzero((ours["child"] > 0) & (ours["feature"] == feature))
        splits, codes = ours[numbers, None], np.append(levels.argsort(), np.nan)
        goes_left = children_on(forest, feature, splits, codes) == left_child(splits["child"])
        bits = np.pad(goes_left[:, :-1], [(0, 0), (0, MOST_LEVELS - len(levels))])
        nodes["left_cat_bitset"][numbers] = np.packbits(bits, axis=1, bitorder="little").view("<u4")
        nodes["missing_go_to_left"][numbers] = goes_left[:, -1]
        nodes["feature"][numbers] = column
        nodes["threshold"][numbers] = -np.inf  # as scikit-learn has it


def make_values(forest: Forest, statistics: Statistics, class_counts: Array) -> Array:
    """Nodes x outputs x classes."""
    places = forest.classes or ([0],) * forest.n_outputs
    outputs = np.repeat(range(forest.n_outputs), list(map(len, places)))
    values = np.zeros((len(statistics.rows), forest.n_outputs, class_counts.max()))
    values[:, outputs, np.concatenate(places)] = statistics.means
    return values


def _unclipped(forest: Forest) -> Forest:
    if forest not in _unclipped_forests:
        _unclipped_forests[forest] = forest.unclipped()
    return _unclipped_forests[forest]


def _round_down(thresholds: Array) -> Array:
    """The greatest float32 at or below each threshold. Every float32 is on the same side of the two."""
    with np.errstate(all="ignore"):  # the bits of a set may be those of any float
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
