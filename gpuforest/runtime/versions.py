"""All that depends on scikit-learn's version, which is mostly the private side of its trees.

Private names are imported on use, so a release that changes them can cost the export and nothing else.
"""

import functools
import re
from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestRegressor

from gpuforest_kernels.layout import Array

SCIKIT_LEARN = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2]))
NEWEST_TESTED = (1, 10)
SPLITS_ON_LEVELS = SCIKIT_LEARN >= (1, 10)
MOST_LEVELS = 256  # a node has a bit for each

LEAF, UNDEFINED = -1, -2  # a leaf's children; and its feature and threshold
NUMBERS = -1  # the count of levels of a column that has none

# A node as any release could hold it. `left_cat_bitset` has a bit for each level, in sorted order, that goes left.
NODE = np.dtype(
    [
        ("left_child", np.intp),
        ("right_child", np.intp),
        ("feature", np.intp),
        ("threshold", np.float64),
        ("left_cat_bitset", "<u4", MOST_LEVELS // 32),
        ("impurity", np.float64),
        ("n_node_samples", np.intp),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
    ]
)

Levels = dict[int, Array]  # sorted, by column


def wants_sparse_arrays() -> bool:
    """Rather than sparse matrices, which are all that releases without this setting give."""
    return sklearn.get_config().get("sparse_interface") == "sparray"


def set_tree(stock: Any, nodes: Array, values: Array, depth: int, class_counts: Array, levels: Levels) -> None:
    """Give its `tree_` to an estimator that knows its number of features. It then takes categories as their codes."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    stored = np.zeros(len(nodes), NODE_DTYPE)
    for name in set(NODE_DTYPE.names) - {"split_kind"}:
        stored[name] = nodes[name]
    shape = [stock.n_features_in_, class_counts, len(class_counts)]
    if SPLITS_ON_LEVELS:
        from sklearn.tree._utils import SPLIT_CATEGORICAL_BITSET, SPLIT_LEAF, SPLIT_NUMERIC

        mark_categories(stock, levels)
        shape.append(_count_levels(stock, levels))
        kinds = [nodes["left_child"] == LEAF, np.isin(nodes["feature"], list(levels))]
        stored["split_kind"] = np.select(kinds, [SPLIT_LEAF, SPLIT_CATEGORICAL_BITSET], SPLIT_NUMERIC)
    stock.tree_ = Tree(*shape)
    stock.tree_.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": stored, "values": values})


def _count_levels(stock: Any, levels: Levels) -> Array:
    return np.array([len(levels[at]) if at in levels else NUMBERS for at in range(stock.n_features_in_)], np.intp)


def mark_categories(stock: Any, levels: Levels) -> None:
    """Tell a tree or a forest which of its columns are categories."""
    if SPLITS_ON_LEVELS:
        counts = _count_levels(stock, levels)
        stock.is_categorical_ = stock.categorical_features = counts != NUMBERS if levels else None
        stock._categorical_counts = counts if levels else None
        stock._categorical_encoder = stock._preprocessor = None


def encode_categories(stock: Any, levels: Levels) -> None:
    """Let a marked tree or forest take categories as their values."""
    if not levels:
        return
    row = np.zeros((1, stock.n_features_in_))
    row[:, list(levels)] = np.nan
    stock._preprocess_X(row, reset=True)
    stock._categorical_counts = _count_levels(stock, levels)
    encoder, preprocessor = stock._categorical_encoder, stock._preprocessor
    for place, values in enumerate(levels.values()):
        if len(values):  # and otherwise NaN stays its only category
            encoder.categories_[place] = values
            del encoder._missing_indices[place]
    if (names := getattr(stock, "feature_names_in_", None)) is not None:  # a fit on a frame would need pandas
        preprocessor.feature_names_in_ = names
        encoder.feature_names_in_ = names[stock.is_categorical_]


@functools.cache
def why_no_export() -> str | None:
    """An untested release must first show that it predicts rightly from what `set_tree` writes."""
    if SCIKIT_LEARN <= NEWEST_TESTED:
        return None
    try:
        _try_export()
    except Exception as error:
        beyond = f"{NEWEST_TESTED[0]}.{NEWEST_TESTED[1] + 1}"
        return (
            f"scikit-learn {sklearn.__version__} stores its trees in a way that this gpuforest does not know "
            f"({type(error).__name__}: {error}). Upgrade gpuforest, install 'scikit-learn<{beyond}', or use "
            "to_treelite()."
        )
    return None


def _try_export() -> None:
    """One tree, which sends numbers up to 0.5 to node 1, and the level "b" or a missing one to node 3."""
    nodes = np.zeros(5, NODE)
    nodes["left_child"] = 1, LEAF, 3, LEAF, LEAF
    nodes["right_child"] = 2, LEAF, 4, LEAF, LEAF
    nodes["feature"] = 0, UNDEFINED, 1, UNDEFINED, UNDEFINED
    nodes["threshold"][0] = 0.5
    nodes["left_cat_bitset"][2, 0] = 0b10
    nodes["missing_go_to_left"][2] = True
    levels = {1: np.array(["a", "b"], object)}

    forest = RandomForestRegressor(1)
    forest.estimators_ = [forest.estimator]
    for stock in forest, forest.estimator:
        stock.n_features_in_, stock.n_outputs_ = 2, 1
    set_tree(forest.estimator, nodes, np.arange(5.0).reshape(5, 1, 1), 2, np.ones(1, np.intp), levels)
    mark_categories(forest, levels)
    encode_categories(forest, levels)
    if forest.predict(np.array([[0.5, "a"], [1, "a"], [1, "b"], [1, None]], object)).tolist() != [1, 4, 3, 3]:
        raise ValueError("a trial tree predicts wrongly")
