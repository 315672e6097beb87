"""Turn fitted estimators into scikit-learn's own."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn import ensemble, tree
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import Array

from ..inspection.dependence import partial_dependence
from ..model.criteria import CRITERIA
from ..model.forest import Forest
from ..model.statistics import node_statistics
from ..runtime import versions
from ..runtime.devices import cpu_backend
from .sklearn_nodes import make_nodes, make_values, sorted_levels

Class = TypeVar("Class", bound=type)

_NAMESAKES = {
    family + task: getattr(module, family + task)
    for module, families in [(ensemble, ("RandomForest", "ExtraTrees")), (tree, ("DecisionTree", "ExtraTree"))]
    for family in families
    for task in ("Classifier", "Regressor")
}
_SHARED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)

# forestci and rfpimp rebuild a tree's bag from its `random_state`. No seed gives ours, so they get this in an error.
NO_SEED = "no seed gives this tree's rows, which are in the gpuforest model's estimators_samples_"

# The trees exported so far, by their number. They are never pickled or cloned, and they go when their forest does.
_exported: WeakKeyDictionary[Forest, dict[int, Any]] = WeakKeyDictionary()
_fine_splits: WeakKeyDictionary[Forest, list[int]] = WeakKeyDictionary()


class ExportError(ValueError, AttributeError):
    """scikit-learn cannot express this model. As an AttributeError, it makes `hasattr(model, "tree_")` False."""


def register(cls: Class) -> Class:
    """Make a class a virtual subclass of its namesake, for the libraries that recognise models by `isinstance`."""
    _namesake(cls).register(cls)
    return cls


def export(estimator: Any) -> Any:
    """The fitted scikit-learn estimator of the same name, with the same predictions."""
    forest, namesake = _exportable_forest(estimator), _namesake(type(estimator))
    stock, levels = namesake(), sorted_levels(forest)
    stock.set_params(**_parameters(estimator, stock.get_params()))
    for name in _SHARED_ATTRIBUTES:
        if hasattr(estimator, name):
            setattr(stock, name, copy.deepcopy(getattr(estimator, name)))
    if issubclass(namesake, tree.BaseDecisionTree):
        _give_tree(stock, estimator, 0, levels)
    else:
        stock.n_estimators, stock.estimator_ = forest.n_trees, stock.estimator
        stock.estimators_ = [_member(estimator, index, levels) for index in range(forest.n_trees)]
        versions.mark_categories(stock, levels)
    versions.encode_categories(stock, levels)
    return stock


def export_tree(estimator: Any, index: int) -> Any:
    """One tree as a fitted scikit-learn estimator, with our node numbers.

    As in scikit-learn, a forest's member knows no feature names, and its classes are places in the forest's.
    """
    forest, namesake = _exportable_forest(estimator), _namesake(type(estimator))
    index = range(forest.n_trees)[index]
    if issubclass(namesake, tree.BaseDecisionTree):
        return export(estimator)
    levels = sorted_levels(forest)
    member = _member(estimator, index, levels)
    versions.encode_categories(member, levels)
    return member


def _member(estimator: Any, index: int, levels: versions.Levels) -> Any:
    forest, stock = estimator.forest_, _namesake(type(estimator))()
    member = stock.estimator.set_params(**_parameters(estimator, set(stock.estimator_params) - {"random_state"}))
    member.random_state = NO_SEED
    member.n_features_in_, member.n_outputs_ = forest.n_columns, forest.n_outputs
    if forest.classes:
        counts = _class_counts(estimator)
        classes = [np.arange(count, dtype=np.float64) for count in counts]
        member.classes_, member.n_classes_ = (classes, counts) if forest.n_outputs > 1 else (classes[0], counts[0])
    _give_tree(member, estimator, index, levels)
    return member


def _namesake(cls: type) -> Any:
    for base in cls.__mro__:
        if base.__name__ in _NAMESAKES:
            return _NAMESAKES[base.__name__]
    raise ExportError(f"scikit-learn has no estimator like {cls.__name__}. It has {', '.join(_NAMESAKES)}.")


def _fitted_forest(estimator: Any) -> Forest:
    check_is_fitted(estimator, "forest_")
    return estimator.forest_


def _exportable_forest(estimator: Any) -> Forest:
    forest = _fitted_forest(estimator)
    if reason := versions.why_no_export():
        raise ExportError(reason)
    if forest.tree_weights is not None:
        raise ExportError(
            "scikit-learn's forests average their trees' probabilities, and would not predict as hard or weighted "
            "voting does. Use to_treelite(), or fit the model with voting='soft'."
        )
    names = getattr(estimator, "feature_names_in_", range(forest.n_columns))
    for name, (kind, levels) in zip(names, forest.columns, strict=False):
        if reason := _why_no_column(kind, levels):
            raise ExportError(
                f"Column {name!r} holds {reason}. Use to_treelite(), or fit the model on columns that you have encoded."
            )
    if fine := _split_fine_columns(forest):
        listed = ", ".join(repr(names[at]) for at in fine)
        raise ExportError(
            f"scikit-learn's trees read X as float32, which merges values of column {listed} that this model tells "
            "apart. Use to_treelite(), or subtract any large offset from that column before the fit."
        )
    return forest


def _why_no_column(kind: str, levels: Array | None) -> str | None:
    if levels is None:
        return None if kind in ("number", "boolean") else f"{kind}s, and scikit-learn's trees take no times"
    if not versions.SPLITS_ON_LEVELS:
        return "categories, on which scikit-learn's trees can split only from its version 1.10"
    if len(levels) > versions.MOST_LEVELS:
        return f"{len(levels):,} categories, and a set in scikit-learn's trees has at most {versions.MOST_LEVELS}"
    return None


def _split_fine_columns(forest: Forest) -> list[int]:
    if forest not in _fine_splits:
        splits = forest.trees.nodes[forest.trees.nodes["child"] > 0] if forest.fine_columns else forest.trees.nodes[:0]
        _fine_splits[forest] = np.intersect1d(forest.fine_columns, splits["feature"]).astype(int).tolist()
    return _fine_splits[forest]


def _parameters(estimator: Any, names: Any) -> dict[str, Any]:
    """Copies of those of the estimator's parameters that are among `names`."""
    shared = {name: value for name, value in estimator.get_params(deep=False).items() if name in names}
    if criterion := CRITERIA.get(shared.get("criterion", "")):
        shared["criterion"] = criterion.exported_as or shared["criterion"]
    return copy.deepcopy(shared)


def _class_counts(estimator: Any) -> Array:
    """For each output, with the classes that had no weight. 1 for regression, as in scikit-learn."""
    forest = estimator.forest_
    return np.array(estimator.n_classes_ if forest.classes else [1] * forest.n_outputs, np.intp, ndmin=1)


def _give_tree(stock: Any, estimator: Any, index: int, levels: versions.Levels) -> None:
    forest, counts = estimator.forest_, _class_counts(estimator)
    statistics = node_statistics(forest, index, means=True)
    nodes, values = make_nodes(forest, index, statistics), make_values(forest, statistics, counts)
    stock.max_features_ = estimator.max_features_
    versions.set_tree(stock, nodes, values, int(statistics.depths.max()), counts, levels)


def _cached_tree(estimator: Any, index: int) -> Any:
    made = _exported.setdefault(_exportable_forest(estimator), {})
    return made[index] if index in made else made.setdefault(index, export_tree(estimator, index))


class Members(Sequence):
    """A forest's trees as scikit-learn's, each made on first use. A slice, a copy or a pickle of it is a list.

    `dir` and the display in a notebook read every attribute, and a list would make them export the whole forest.
    A refusal waits for the first tree too, since shap takes a forest without `estimators_` for an unfitted one.
    """

    def __init__(self, estimator: Any) -> None:
        self._numbers = range(_fitted_forest(estimator).n_trees)
        self._estimator = copy.copy(estimator)  # a later fit leaves these trees as they are

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in self._numbers[index]]
        return _cached_tree(self._estimator, self._numbers[index])

    def __reduce__(self) -> tuple:
        return list, (self[:],)

    def __repr__(self) -> str:
        return f"<{len(self):,} scikit-learn trees, made on first use>"


class _Export:
    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts as this one does, and shares nothing with it.

        Raises `ExportError` if scikit-learn cannot express the model.
        """
        return export(self)

    @property
    def is_categorical_(self) -> Array | None:
        """For each column, whether it is a category. None if none is."""
        flags = np.array([levels is not None for _, levels in _fitted_forest(self).columns])
        return flags if flags.any() else None

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Array:
        """`partial_dependence` calls this on registered regressors. It needs no export, and so is never refused."""
        return partial_dependence(_fitted_forest(self), grid, target_features, cpu_backend(vars(self).get("n_jobs")))


class ForestExport(_Export):
    """What scikit-learn's forests show of their trees."""

    @property
    def estimators_(self) -> Members:
        """The trees, as fitted scikit-learn estimators. They are copies: to edit them changes no prediction."""
        return Members(self)

    @property
    def estimator(self) -> Any:
        """An unfitted scikit-learn tree of the kind in `estimators_`."""
        return _namesake(type(self))().estimator

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that those trees take from the forest."""
        return _namesake(type(self))().estimator_params

    @property
    def estimator_(self) -> Any:
        _fitted_forest(self)
        return self.estimator

    def __len__(self) -> int:
        return _fitted_forest(self).n_trees

    def __bool__(self) -> bool:
        """True, fitted or not. Python would otherwise ask `__len__`."""
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class TreeExport(_Export):
    """What scikit-learn's single trees show of their nodes."""

    @property
    def tree_(self) -> Any:
        """The nodes, as a scikit-learn `Tree`. It is a copy: to edit it changes no prediction."""
        return _cached_tree(self, 0).tree_
