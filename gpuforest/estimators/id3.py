"""Quinlan's ID3 tree, with thresholds on numeric columns."""

import math
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.host import id3 as kernels
from gpuforest_kernels.layout import MAX_LEVELS, MAX_ROWS, Array

from ..data.categories import Category, learn_categories, with_categories
from ..data.matching import match_columns
from ..data.schema import check_columns, describe, match_fitted
from ..data.tables import Columns, Table, read_table
from ..data.targets import for_metrics, read_labels, read_weights
from ..io.model_file import storable
from ..runtime.blocks import slices
from ..runtime.devices import HOST
from ..training.binning import bin_table
from .base import Estimator
from .documentation import documented
from .parameters import check_values

UNSEEN = -1  # the code of a level that the training rows did not have

Categories = list[list[Any] | None]


class ID3Node(NamedTuple):
    """One node of a fitted `ID3Classifier`."""

    column: str | int | None  # its name, or its position if X had no names. None in a leaf
    gain: float  # in bits
    threshold: float | None  # None unless the column is numeric
    children: dict[Any, int]  # node numbers: by level, or by "<=" and ">", and by None for missing values
    counts: Array  # each class's training rows, or their weight, in the order of `classes_`


@documented
@storable
class ID3Classifier(ClassifierMixin, Estimator):
    """One tree, grown on the CPU by information gain, with a branch for each level of a categorical column.

    Columns of strings, booleans or categories are categorical, and numbers and times are split at a threshold.
    So is text that spells numbers, in a list or an array.
    Missing values get a branch of their own wherever training rows had them. A row for which a split has no branch,
    since no training row there had its level or lacked the value, stops and takes that node's class shares.

    A node splits until it is pure or no column varies in it, even for a gain of zero. Ties go to the first column.

    Attributes
    ----------
    categories_ : list
        Each column's levels in ascending order, or None for a numeric column.
    kinds_ : list
        Each column's kind: "category", "number", "date", "datetime", "time" or "duration".
    nodes_, counts_ : array
        The tree, breadth first, and each class's weight in each node. `node` and `to_text` read them.
    classes_, n_features_in_, feature_names_in_, feature_importances_
        As in scikit-learn.
    """

    categories_: Categories
    kinds_: list[str]
    classes_: Array
    nodes_: Array
    counts_: Array

    def __init__(self, *, max_depth: int | None = None, min_samples_split: float = 2) -> None:
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. X is a data frame, or an array of numbers, strings or both."""
        check_values(self, "max_depth", "min_samples_split")
        table = _read(X)
        codes, outputs = read_labels(y, table.shape[0], HOST)
        classes, labels = outputs[0], column_or_1d(codes, warn=np.ndim(for_metrics(y, are_labels=True)) > 1)
        weights = read_weights(sample_weight, table.shape[0], HOST)
        flags = [index for index, kind in enumerate(table.kinds) if kind == "boolean"]
        learnt = learn_categories(table, flags, None if weights is None else weights > 0)[1]
        schema = describe(table) | {"recurring": tuple(at for at, category in learnt.items() if category.recurs)}
        columns = _ascending_columns(table, learnt)
        categories = [None if levels is None else levels.tolist() for _, levels in columns]
        table = match_columns(table, columns, lenient=range(len(columns))).on(HOST)
        rows = _sort_rows(table, categories, labels, np.ones(len(labels)) if weights is None else weights)
        nodes, counts = self._grow(rows, len(classes))

        fitted = dict(nodes_=nodes, counts_=counts, classes_=classes, categories_=categories, _schema_=schema)
        return self._take(fitted | {"kinds_": [kind for kind, _ in columns]}, table)

    def _grow(self, rows: kernels.Rows, n_classes: int) -> tuple[Array, Array]:
        n_rows, fewest = len(rows.labels), self.min_samples_split
        fewest = min(int(fewest), n_rows + 1) if isinstance(fewest, Integral) else math.ceil(fewest * n_rows)
        max_depth = min(int(self.max_depth or MAX_ROWS), MAX_ROWS)
        nodes = np.zeros(2 * n_rows, kernels.ID3_NODE)
        n_nodes = kernels.grow_id3(rows, kernels.make_workspace(n_rows, n_classes), max_depth, fewest, nodes)
        nodes, counts = nodes[:n_nodes].copy(), np.zeros((n_nodes, n_classes))
        kernels.count_id3_classes(rows, nodes, counts)
        return nodes, counts

    def apply(self, X: Any) -> Array:
        """The number of the node where each row ends: a leaf, or a split that has no branch for it."""
        check_is_fitted(self, "nodes_")
        table = _read(X)
        check_columns(table, self)
        levels = (None if categories is None else np.array(categories, object) for categories in self.categories_)
        table = match_fitted(table, self, tuple(zip(self.kinds_, levels, strict=True)), UNSEEN).on(HOST)
        ends = np.empty(table.shape[0], np.intp)
        for rows in slices(len(ends), HOST.block_cells // table.shape[1]):
            values = np.asfortranarray(table.finite_block(rows), np.float64)
            kernels.walk_id3(self.nodes_, values, ends[rows])
        return ends

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the node where the row ends. Columns follow `classes_`."""
        ends = self.apply(X)
        counts = self.counts_[ends]
        return counts / counts.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose label is predicted."""
        return super().score(X, for_metrics(y, are_labels=True), sample_weight)

    def node(self, number: int = 0) -> ID3Node:
        """A node of the tree, with names and levels in place of codes. The root is node 0."""
        check_is_fitted(self, "nodes_")
        record, counts = self.nodes_[number], self.counts_[number].copy()
        column, first = int(record["column"]), int(record["first_child"])
        if column == kernels.LEAF:
            return ID3Node(None, 0.0, None, {}, counts)
        levels = self.categories_[column]
        labels = ("<=", ">") if levels is None else levels
        children = {
            None if branch == kernels.MISSING else labels[branch]: child
            for child, branch in enumerate(self.nodes_["branch"][first : first + record["n_children"]], first)
        }
        name = self.feature_names_in_[column] if hasattr(self, "feature_names_in_") else column
        return ID3Node(
            name, float(record["gain"]), float(record["threshold"]) if levels is None else None, children, counts
        )

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the entropy that the tree removes. Zeros if it removes none."""
        check_is_fitted(self, "nodes_")
        splits = self.nodes_["column"] != kernels.LEAF
        removed = self.nodes_["gain"][splits] * self.counts_[splits].sum(axis=1)
        return np.bincount(self.nodes_["column"][splits], removed, self.n_features_in_) / (removed.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _read(X: Any) -> Table:
    """Booleans are categories here, so they are read as objects where they would otherwise pass for numbers."""
    if issparse(X):
        raise TypeError("ID3Classifier takes no sparse matrix. Use X.toarray().")
    has_flags = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == np.bool_)
    return read_table(np.asanyarray(X, object) if has_flags else X)


def _ascending_columns(table: Table, categories: dict[int, Category]) -> Columns:
    """With only the levels that some row has. Each gets a branch, so an order that was declared is of no use."""
    seen = {at: category._replace(levels=category.levels[category.counts > 0]) for at, category in categories.items()}
    columns = with_categories(table, seen).columns
    for index, (_, levels) in enumerate(columns):
        if levels is not None and len(levels) > MAX_LEVELS:
            raise ValueError(
                f"Column {table.name(index)!r} of X has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. "
                "Drop it if it identifies rows, or convert it if it holds numbers."
            )
    return tuple((kind, None if levels is None else np.sort(levels)) for kind, levels in columns)


def _sort_rows(table: Table, categories: Categories, labels: Array, weights: Array) -> kernels.Rows:
    """Bin the rows that have weight, and sort them by each column."""
    if not weights.all():
        kept = np.flatnonzero(weights)
        table = table.only(kept)
        labels = labels[kept]
        weights = weights[kept]
    training = bin_table(table, labels, MAX_LEVELS, HOST)
    ranks = np.ascontiguousarray(training.bins.T, np.uint16)
    orders = np.array([column.argsort(kind="stable").astype(np.uint32) for column in ranks])
    categorical = np.array([levels is not None for levels in categories])
    return kernels.Rows(
        ranks, orders, training.missing, training.levels, categorical, labels.astype(np.uint32), np.array(weights)
    )
