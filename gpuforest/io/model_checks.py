"""Check what a model file says beside its trees, since the kernels trust every index and shape."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuforest_kernels.host.id3 import LEAF
from gpuforest_kernels.layout import MAX_ROWS, Array

from ..data.schema import Schema
from ..model.criteria import find_criterion
from ..model.forest import Forest
from ..model.level_means import FOLDS
from ..model.training_record import TrainingRecord, is_mixed

KINDS = "number", "boolean", "date", "datetime", "time", "duration", "category"
# Nothing in a file need grow with its columns, so only a limit keeps a small one from claiming gigabytes of results.
MAX_COLUMNS = 2**24
_OTHER_SHAPE = "the rows or columns are not those of the training data"


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def within(integers: Array, stop: int) -> bool:
    return integers.size == 0 or (int(integers.min()) >= 0 and int(integers.max()) < stop)


def _is_integer(value: Any, least: int, greatest: int = 2**31 - 1) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and least <= int(value) <= greatest


def _is_vector(value: Any, dtype: Any = None, length: int | None = None) -> bool:
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        return False
    return (dtype is None or np.issubdtype(value.dtype, dtype)) and length in (None, len(value))


def _ascends(value: Any, dtype: Any, least: int, length: int | None = None) -> bool:
    return _is_vector(value, dtype, length) and len(value) > 0 and value[0] >= least and (value[1:] > value[:-1]).all()


def _are_levels(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, Hashable) for value in values)


def check_shape(forest: Forest) -> None:
    """All of a forest that its trees are checked against."""
    require(_is_integer(forest.n_features, 1) and _is_integer(forest.n_outputs, 1), "the model's shape is not valid")
    require(forest.n_features <= MAX_COLUMNS, f"it claims {forest.n_features:,} columns, more than any fit takes")
    classes = forest.classes
    require(isinstance(classes, tuple) and len(classes) in (0, forest.n_outputs), "the classes do not fit the outputs")
    require(_is_integer(forest.criterion, 0), "the criterion is unknown")
    find_criterion(forest.criterion, bool(classes))
    require(all(_ascends(output, np.integer, 0) for output in classes), "the classes are not in order")


def check_columns(forest: Forest) -> None:
    columns, means = forest.columns, forest.means
    require(isinstance(means, dict) and all(map(_are_means, means.values())), "the levels' means are not valid")
    require(forest.n_columns > 0 and isinstance(forest.is_rounded, bool), "the model's shape is not valid")
    for indices in tuple(means), forest.ordered, forest.fine_columns:
        require(_are_columns(indices, forest.n_columns), "a column is unknown")
    require(isinstance(columns, tuple) and len(columns) in (0, forest.n_columns), "the columns do not fit the trees")
    for kind, levels in columns:
        require(kind in KINDS and (kind == "category") == (levels is not None), "a column is of an unknown kind")
        require(levels is None or (_is_vector(levels) and _are_levels(levels.tolist())), "some levels are not valid")
    sizes = {at: len(levels) for at, (_, levels) in enumerate(columns) if levels is not None}
    require(all(at in sizes for at in (*forest.ordered, *means)), "a column of numbers is treated as a category")
    require(all(lookup.shape[2] <= sizes[at] + 2 for at, lookup in means.items()), "the means do not fit the levels")


def _are_means(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != np.float32 or value.ndim != 3:
        return False
    return len(value) > 0 and value.shape[1] == FOLDS + 1 and value.shape[2] >= 2 and bool(np.isfinite(value[1:]).all())


def check_trees_model(model: Any, is_classifier: bool) -> None:
    forest, weights = model.forest_, model.forest_.tree_weights
    _check_names(model)
    n_leaves = len(forest.trees.leaf_weights) if len(forest.unclipped_values) and not forest.has_shares else 0
    require(_is_vector(forest.unclipped_values, np.float64, n_leaves), "the unclipped values do not fit the leaves")
    require(model.n_features_in_ == forest.n_columns, "the columns do not fit the trees")
    require(_is_integer(model.n_outputs_, forest.n_outputs, forest.n_outputs), "the outputs do not fit the trees")
    require(is_classifier == bool(forest.classes), "the trees are for another task")
    require(forest.n_trees == 1 or hasattr(model, "n_estimators"), "a single tree has several")
    if weights is not None:
        is_valid = is_classifier and forest.n_outputs == 1 and _is_vector(weights, np.float64, forest.n_trees)
        require(is_valid and ((weights > 0) & (weights < np.inf)).all(), "the trees' weights are not valid")
    if is_classifier:
        labels = model.classes_ if forest.n_outputs > 1 else [model.classes_]
        require(len(labels) == forest.n_outputs and all(map(_is_vector, labels)), "the labels do not fit the outputs")
        counts = [len(output) for output in labels]
        require(all(map(within, forest.classes, counts)), "a class has no label")
        require(np.ravel(model.n_classes_).tolist() == counts, "the labels are miscounted")
    _check_history(model._history_, forest)


def _check_names(model: Any) -> None:
    require(_is_integer(model.n_features_in_, 1), "the model's shape is not valid")
    if hasattr(model, "feature_names_in_"):
        require(_is_vector(model.feature_names_in_, None, model.n_features_in_), "the names do not fit the columns")
    if hasattr(model, "_schema_"):
        _check_schema(model._schema_, model.n_features_in_)


def _check_schema(schema: Schema, n_columns: int) -> None:
    labels, zones = schema["labels"], schema["zones"]
    require(labels is None or (isinstance(labels, tuple) and len(labels) == n_columns), "the names do not fit")
    require(labels is None or _are_labels(labels), "the names are not valid")
    require(isinstance(zones, dict) and all(isinstance(zone, str) for zone in zones.values()), "a zone is not valid")
    for indices in tuple(zones), schema["empty"], schema["recurring"]:
        require(_are_columns(indices, n_columns), "a column is unknown")


def _are_labels(labels: tuple[Any, ...]) -> bool:
    return all(_are_labels(label) if isinstance(label, tuple) else isinstance(label, Hashable) for label in labels)


def _are_columns(indices: Any, n_columns: int) -> bool:
    return isinstance(indices, tuple) and all(_is_integer(index, 0, n_columns - 1) for index in indices)


def _check_history(history: TrainingRecord, forest: Forest) -> None:
    """A kernel replays the draws from it."""
    require(_is_vector(history["seeds"], np.int64, forest.n_trees), "the seeds do not fit the trees")
    _check_origin(history)
    if not is_mixed(history):
        require(history["fingerprint"][1] == forest.n_features, _OTHER_SHAPE)
        return
    origins, numbers = history["origins"], history["origin_of"]
    is_valid = isinstance(origins, list) and _is_vector(numbers, np.int64, forest.n_trees)
    require(is_valid and within(numbers, len(origins)), "a tree comes from an unknown fit")
    for origin in origins:
        _check_origin(origin)


def _check_origin(history: TrainingRecord) -> None:
    n_rows = history["n_rows"]
    kept = history["kept"]
    odds = history["odds"]
    require(_is_integer(n_rows, 1, MAX_ROWS) and _is_integer(history["n_draws"], 0, MAX_ROWS), "too many rows")
    require(kept is None or _ascends(kept, np.integer, 0, n_rows), "the kept rows are not valid")
    require(_is_integer(history["n_given"], n_rows, MAX_ROWS), "the rows are miscounted")
    require(kept is None or kept[-1] < history["n_given"], "the kept rows are not among the rows")
    require(_is_vector(odds, np.int64, 0) or _ascends(odds, np.int64, 1, n_rows), "the rows' odds are not valid")
    require(isinstance(history["fingerprint"], tuple), "the fingerprint is not valid")
    require(history["fingerprint"][:3:2] == (n_rows, history["n_draws"]), _OTHER_SHAPE)
    checksums = history["levels"], history["bins"], history["targets"]
    require(all(isinstance(checksum, int | None) for checksum in checksums), "a checksum is amiss")


def check_training_rows(rows: dict[str, Any], forest: Forest, n_rows: int) -> None:
    """Those that a quantile forest keeps."""
    leaves = rows["leaves"]
    targets = rows["targets"]
    weights = rows["weights"]
    is_valid = leaves.dtype in (np.uint8, np.uint16, np.uint32) and leaves.shape == (forest.n_trees, n_rows)
    require(is_valid and all(map(within, leaves, np.diff(forest.trees.node_starts))), "a row is in an unknown leaf")
    is_valid = targets.dtype == np.float64 and targets.shape == (n_rows, forest.n_outputs)
    require(is_valid and np.isfinite(targets).all(), "the training targets are not valid")
    if weights is not None:
        is_valid = _is_vector(weights, np.float64, n_rows) and ((weights > 0) & (weights < np.inf)).all()
        require(is_valid, "the training weights are not valid")


def check_id3(model: Any) -> None:
    _check_names(model)
    kinds = model.kinds_
    require(isinstance(kinds, list) and len(kinds) == len(model.categories_), "the kinds do not fit the columns")
    for kind, levels in zip(kinds, model.categories_, strict=True):
        require(kind in KINDS and (kind == "category") == (levels is not None), "a column is unknown")
    nodes = model.nodes_
    counts = model.counts_
    categories = model.categories_
    require(len(categories) == model.n_features_in_, "the columns do not fit the tree")
    require(all(levels is None or _are_levels(levels) for levels in categories), "a column's levels are not valid")
    require(_is_vector(model.classes_) and len(model.classes_), "the labels are not valid")
    require(counts.dtype == np.float64 and counts.shape == (len(nodes), len(model.classes_)), "the counts do not fit")
    splits = np.flatnonzero(nodes["column"] != LEAF)
    require(within(nodes["column"][splits], len(categories)), "a split is on an unknown column")
    # Breadth first, the children of each split follow those of the one before.
    sizes, firsts = nodes["n_children"][splits].astype(np.int64), nodes["first_child"][splits]
    is_tiled = (sizes > 0).all() and (firsts == 1 + sizes.cumsum() - sizes).all() and 1 + sizes.sum() == len(nodes)
    require(is_tiled and (firsts > splits).all(), "the nodes do not form a tree")
