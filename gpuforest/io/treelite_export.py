"""A fitted forest as a Treelite model. Nodes keep their numbers, and each tree is written as whole arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest_kernels.layout import SET_LEVELS, Array, left_child

from ..model.forest import Forest
from ..model.level_means import look_up
from ..model.routing import children_of, follow_levels
from ..model.statistics import node_statistics
from .leaf_votes import Votes, VoteShape, leaf_votes, vote_shape

# Treelite's codes for the kinds of node, and for comparisons.
LEAF, NUMERICAL, CATEGORICAL = range(3)
NO_COMPARISON, AT_MOST = 0, 3
GREATEST = np.finfo(np.float64).max  # stands in for an infinite threshold, which Treelite cannot write as JSON


def to_treelite(forest: Forest, class_counts: list[int]) -> Any:
    """`class_counts` has each output's number of labels, and is empty for regression."""
    shape = vote_shape(forest, class_counts)
    model = _stumps(forest, shape)
    for tree, votes in enumerate(leaf_votes(forest, shape)):
        nodes, statistics = forest.tree_nodes(tree), node_statistics(forest, tree)
        fields = _split_fields(forest, tree) | _leaf_fields(nodes, votes, shape)
        present = np.ones(len(nodes), np.uint8)
        fields.update(data_count=statistics.rows.astype(np.uint64), data_count_present=present)
        fields.update(sum_hess=statistics.weights, sum_hess_present=present)
        accessor = model.get_tree_accessor(tree)
        for name, values in fields.items():
            if len(values):  # Treelite takes no empty array, and a stump's lists are empty already
                accessor.set_field(name, np.ascontiguousarray(values))
    return model


def _stumps(forest: Forest, shape: VoteShape) -> Any:
    """A model with the forest's header, in which each tree is one leaf. A leaf has outputs x classes values."""
    try:
        from treelite import model_builder
    except ImportError as error:
        raise ImportError("to_treelite() needs Treelite. Install it with `pip install treelite`.") from error

    (n_outputs, n_classes), n_trees = shape, forest.n_trees
    task = "kMultiClf" if n_classes > 1 else "kRegressor"
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(int(forest.n_columns), task, True, n_outputs, [n_classes] * n_outputs, shape),
        tree_annotation=model_builder.TreeAnnotation(
            n_trees, [-1 if n_outputs > 1 else 0] * n_trees, [-1 if n_classes > 1 else 0] * n_trees
        ),
        postprocessor=model_builder.PostProcessorFunc("identity_multiclass" if n_classes > 1 else "identity"),
        base_scores=[0.0] * (n_outputs * n_classes),
    )
    for _ in range(n_trees):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0 if shape == (1, 1) else [0.0] * (n_outputs * n_classes))
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _split_fields(forest: Forest, tree: int) -> dict[str, Array]:
    nodes = forest.tree_nodes(tree)
    is_split, left = nodes["child"] > 0, left_child(nodes["child"])
    default_left = is_split & (nodes["child"] == left)
    features = np.where(is_split, nodes["feature"], 0)
    is_set = is_split & (forest.takes_sets[features] if forest.takes_sets.size else False)
    members = np.unpackbits(nodes["value"][is_set].view(np.uint8), bitorder="little").reshape(-1, SET_LEVELS)
    owners, codes = members.nonzero()
    lists = [(np.flatnonzero(is_set)[owners], codes)]
    lists_right = is_set & default_left
    for number, listed, is_right, missing_left in _lists_of_means(forest, tree):
        default_left[number] = missing_left
        lists.append((np.full(len(listed), number), listed))
        is_set[number], lists_right[number] = True, is_right
    owners, codes = map(np.concatenate, zip(*lists, strict=True))
    sizes, is_number = np.bincount(owners, minlength=len(nodes)).astype(np.uint64), is_split & ~is_set
    return {
        "num_nodes": np.array([len(nodes)], np.int32),
        "has_categorical_split": np.array([is_set.any()], np.uint8),
        "node_type": np.select([is_set, is_number], [CATEGORICAL, NUMERICAL], LEAF).astype(np.int8),
        "cleft": np.where(is_split, left, -1),
        "cright": np.where(is_split, left + 1, -1),
        "split_index": np.where(is_split, forest.sources[features], -1).astype(np.int32),
        "default_left": default_left.view(np.uint8),
        "threshold": np.where(is_number, nodes["value"], 0).clip(max=GREATEST),
        "cmp": np.where(is_number, AT_MOST, NO_COMPARISON).astype(np.int8),
        "category_list_right_child": lists_right.view(np.uint8),
        "category_list": codes[owners.argsort(kind="stable")].astype(np.uint32),
        "category_list_begin": sizes.cumsum() - sizes,
        "category_list_end": sizes.cumsum(),
    }


def _lists_of_means(forest: Forest, tree: int) -> Iterator[tuple[int, Array, bool, bool]]:
    """For each split that needs one: its node, the shorter list of levels, whether those go right, and NaN left."""
    nodes = forest.tree_nodes(tree)
    for column in forest.means:
        codes = np.arange(len(np.asarray(forest.columns[column][1])), dtype=np.float64)
        seen_as = next(look_up(forest.means[column], codes))
        is_plain = np.array_equal(seen_as, codes.clip(max=seen_as.max()))  # so that a split on it holds for the codes
        for number, reaching, children in follow_levels(forest, tree, column, codes):
            if nodes["feature"][number] != column or not is_plain:
                left = left_child(nodes["child"][number])
                is_right = bool(2 * np.count_nonzero(children > left) < len(children))
                missing_left = children_of(forest, nodes[number], np.array([np.nan]))[0] == left
                yield number, reaching[children == left + is_right].astype(np.int64), is_right, missing_left


def _leaf_fields(nodes: Array, listed: Votes, shape: VoteShape) -> dict[str, Array]:
    is_leaf = nodes["child"] < 0
    votes = np.zeros((np.count_nonzero(is_leaf), shape.size))
    votes[is_leaf.cumsum()[listed.nodes] - 1, listed.places] = listed.values
    values = np.zeros(len(nodes))
    sizes = np.zeros(len(nodes), np.uint64)
    if votes.shape[1] == 1:
        values[is_leaf], votes = votes[:, 0], votes[:0]
    else:
        sizes[is_leaf] = votes.shape[1]
    ends = sizes.cumsum()
    return dict(leaf_value=values, leaf_vector=votes.ravel(), leaf_vector_begin=ends - sizes, leaf_vector_end=ends)
