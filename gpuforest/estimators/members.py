"""A forest's `estimators_` as a list that can be sliced, joined, changed and assigned.

Its items are exported copies. Each is traced back to the tree that it was made from, and that is what a forest takes.
"""

from collections.abc import Iterable, MutableSequence
from dataclasses import replace
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import is_classifier

from ..io.sklearn_export import ExportError, Members
from ..io.tree_checksum import tree_checksum
from ..model.fitted import output_classes
from ..model.merging import Grown, merge
from ..runtime.devices import HOST
from .base import OPTIONAL, BaseTrees
from .tasks import class_attributes

# What a forest takes over from the model that its first tree comes from.
_INHERITED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "max_features_",
    "_schema_",
    "device_",
    "device_reason_",
)


class Source(NamedTuple):
    """A fitted model as it was. It has a twin of the `Forest`, whose exported trees would otherwise never be freed."""

    grown: Grown
    attributes: dict[str, Any]

    @property
    def identity(self) -> tuple[int, int]:
        return id(self.grown.forest.trees), id(self.grown.history)


class Origin(NamedTuple):
    source: Source
    tree: int
    checksum: int  # of the export


class Unexported(NamedTuple):
    """A tree that is exported when it is first read."""

    source: Source
    tree: int
    exports: Members


_origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()  # by exported tree


def _source_of(model: Any) -> Source:
    grown = Grown(replace(model.forest_), model._history_, output_classes(model))
    return Source(grown, {name: vars(model)[name] for name in _INHERITED if name in vars(model)})


class TreeList(MutableSequence):
    """A copy or a pickle of it is a plain list, and so is a slice unless its trees cannot be exported."""

    def __init__(self, items: list[Any], owner: Any = None) -> None:
        self._items = items
        self._owner = owner  # which a change is written to, unless it has been given other trees since
        self._forest = getattr(owner, "forest_", None)

    @classmethod
    def of(cls, model: Any) -> Self:
        exports, source = Members(model), _source_of(model)
        return cls([Unexported(source, tree, exports) for tree in range(len(exports))], model)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return _exported(self._items[index])
        try:
            return list(map(_exported, self._items[index]))
        except ExportError:
            return TreeList(self._items[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        items = self._items.copy()
        items[index] = _items_of(value) if isinstance(index, slice) else value
        if self._owner is not None and self._owner.forest_ is self._forest:
            assign_trees(self._owner, TreeList(items))
            self._forest = self._owner.forest_
        self._items = items

    def __delitem__(self, index: Any) -> None:
        kept = list(range(len(self)))
        del kept[index]
        self[:] = TreeList([self._items[at] for at in kept])

    def insert(self, index: int, value: Any) -> None:
        self[index:index] = [value]

    def extend(self, values: Iterable[Any]) -> None:
        self[len(self) :] = values

    def clear(self) -> None:
        self[:] = []

    def reverse(self) -> None:
        self[:] = TreeList(self._items[::-1])

    def __add__(self, other: Iterable[Any]) -> "TreeList":
        return TreeList(self._items + _items_of(other))

    def __radd__(self, other: Iterable[Any]) -> "TreeList":
        return TreeList(_items_of(other) + self._items)

    def __reduce__(self) -> tuple:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} scikit-learn trees, made on first use>"


def _items_of(trees: Iterable[Any]) -> list[Any]:
    return trees._items if isinstance(trees, TreeList) else list(trees)


def _exported(item: Any) -> Any:
    if not isinstance(item, Unexported):
        return item
    tree = item.exports[item.tree]
    if tree not in _origins:
        _origins[tree] = Origin(item.source, item.tree, tree_checksum([tree.tree_]))
    return tree


def _trace(item: Any) -> tuple[Source, int]:
    if isinstance(item, Unexported):
        return item.source, item.tree
    if isinstance(item, BaseTrees) and hasattr(item, "forest_") and not hasattr(item, "n_estimators"):
        return _source_of(item), 0
    mend = "To use other trees, assign them to the estimators_ of to_sklearn()."
    origin = _origins.get(item) if hasattr(item, "tree_") else None
    if origin is None:
        raise TypeError(
            "estimators_ takes the trees of gpuforest's forests, not copies of them, and its fitted single trees. "
            f"This {type(item).__name__} is neither. {mend}"
        )
    if origin.checksum != tree_checksum([item.tree_]):
        raise ValueError(f"A tree was edited after it was exported, and the forest would ignore that. {mend}")
    return origin.source, origin.tree


def assign_trees(model: Any, trees: Iterable[Any]) -> None:
    """Make these the model's trees. Its out-of-bag figures described others, and go. A refusal changes nothing."""
    traced = list(map(_trace, _items_of(trees)))
    if not traced:
        raise ValueError("estimators_ needs at least one tree. To start afresh, use sklearn.base.clone.")
    distinct = {source.identity: source for source, _ in traced}
    numbers = {identity: number for number, identity in enumerate(distinct)}
    sources = list(distinct.values())
    _require_same_columns(model, sources)
    picks = [(numbers[source.identity], tree) for source, tree in traced]
    forest, history, labels = merge([source.grown for source in sources], picks, HOST)
    if bool(labels) != is_classifier(model):
        raise ValueError(f"A {type(model).__name__} cannot take trees that were fitted for the other task.")
    kept = {name: value for name, value in vars(model).items() if name not in (*OPTIONAL, *_INHERITED)}
    model.__dict__ = kept | sources[0].attributes | class_attributes(labels) | {"forest_": forest, "_history_": history}


def _require_same_columns(model: Any, sources: list[Source]) -> None:
    described = [vars(model), *(source.attributes for source in sources)]
    names = [attributes["feature_names_in_"] for attributes in described if "feature_names_in_" in attributes]
    if not all(np.array_equal(other, names[0]) for other in names):
        raise ValueError("These trees were fitted on other columns, or in another order. Fit them on the same ones.")
