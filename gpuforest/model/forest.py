"""The fitted model: a few flat host arrays, with no object per tree or node."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import NODE, SET_LEVELS, Array, Model, Trees, many_classes

from .leaves import winning_classes
from .level_means import Means, count_means, source_columns
from .migration import migrate

FORMAT = 2  # of the model file, and of the pickled state
FACTS = (
    *("n_features", "criterion", "classes", "n_outputs", "tree_weights", "unclipped_values"),
    *("columns", "ordered", "means", "fine_columns", "is_rounded"),
)
_STARTS = "node_starts", "share_starts"


def takes_sets(columns: tuple[tuple[str, Array | None], ...], ordered: tuple[int, ...], n_features: int) -> Array:
    """Per feature, whether it is split on sets of levels. Empty if none is."""
    flags = np.zeros(n_features if columns else 0, np.bool_)
    flags[: len(columns)] = [levels is not None and len(levels) <= SET_LEVELS for _, levels in columns]
    flags[list(ordered)] = False
    return flags if flags.any() else flags[:0]


@dataclass(eq=False, repr=False)
class Forest:
    """See `gpuforest_kernels.layout` for the arrays of `trees`."""

    trees: Trees
    n_features: int  # the columns, then their `means`
    criterion: int
    classes: tuple[Array, ...]  # per output, as places in `classes_`: those that had any weight. () for regression
    n_outputs: int = 1
    tree_weights: Array | None = None  # if given, each tree casts its whole weight for one class
    # Per column, (kind, levels), or () if all are plain numbers. The kind is "number", "boolean", "date", "datetime",
    # "time", "duration" or "category". Only a category has levels: its values, most frequent first unless it is
    # `ordered`. The trees see a level's place among them, which is its *code*.
    columns: tuple[tuple[str, Array | None], ...] = ()
    ordered: tuple[int, ...] = ()  # the categories whose levels have an order of their own
    means: Means = field(default_factory=dict)
    fine_columns: tuple[int, ...] = ()  # those that have structure finer than float32
    is_rounded: bool = True  # whether the others were binned as float32
    # Under monotonic constraints: the leaves' means before they were clipped, in the order of the nodes.
    unclipped_values: Array = field(default_factory=lambda: np.empty(0))
    _copies: dict[str, Model] = field(default_factory=dict, init=False)

    @property
    def n_trees(self) -> int:
        return len(self.trees.node_starts) - 1

    @property
    def n_nodes(self) -> int:
        return len(self.trees.nodes)

    @cached_property
    def n_classes(self) -> int:
        """Over all outputs. 0 for regression."""
        return sum(map(len, self.classes))

    @cached_property
    def has_shares(self) -> bool:
        """Whether a leaf votes with a class or a list of shares, rather than with its one value."""
        return self.n_outputs > 1 or many_classes(self.n_classes)

    @property
    def n_votes(self) -> int:
        return (self.n_classes or self.n_outputs) if self.has_shares else 1

    @property
    def n_columns(self) -> int:
        return self.n_features - count_means(self.means)

    @cached_property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        return source_columns(self.means, self.n_columns)

    @cached_property
    def takes_sets(self) -> Array:
        return takes_sets(self.columns, self.ordered, self.n_features)

    def tree_nodes(self, tree: int) -> Array:
        return self.trees.nodes[self.trees.node_starts[tree] : self.trees.node_starts[tree + 1]]

    @property
    def total_weight(self) -> float:
        """Of the trees' votes, added in their order as the votes are."""
        return float(self.n_trees if self.tree_weights is None else self.tree_weights.cumsum()[-1])

    def unclipped(self) -> "Forest":
        """The forest that describes the training rows, whose impurities clipping would change."""
        if not len(self.unclipped_values):
            return self
        nodes = self.trees.nodes.copy()
        nodes["value"][nodes["child"] < 0] = self.unclipped_values
        return replace(self, trees=self.trees._replace(nodes=nodes), unclipped_values=np.empty(0))

    def winners(self) -> Array:
        """For each leaf among the nodes, the class with the greatest share; the first of equals."""
        return winning_classes(self.trees, self.has_shares)

    def voting_trees(self) -> Trees:
        """The trees with each leaf's vote as its value, and nothing that a walk does not need."""
        trees = self.trees._replace(leaf_weights=np.empty(0), leaf_errors=np.empty(0))
        if self.tree_weights is None:
            return trees
        nodes, winners = trees.nodes.copy(), self.winners()
        is_leaf = nodes["child"] < 0
        weights = np.repeat(self.tree_weights, np.diff(trees.node_starts))
        np.copyto(nodes["value"], weights if self.has_shares else weights * winners, where=is_leaf)
        np.copyto(nodes["feature"], winners, where=is_leaf & self.has_shares)
        return trees._replace(nodes=nodes)

    def on(self, backend: Backend, keep: bool = True) -> Model:
        """What a back end needs to walk the trees. A GPU's copy is kept between predictions, and never saved."""
        model = self._copies.get(backend.name)
        if model is None:
            model = backend.load_model(self.voting_trees(), self.takes_sets)
        if keep:
            self._copies[backend.name] = model
        return model

    def __repr__(self) -> str:
        return f"<Forest of {self.n_trees:,} trees and {self.n_nodes:,} nodes>"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, **{name: getattr(self, name) for name in FACTS}, **self.trees._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"This model has format {state['format']}, from a newer gpuforest. Upgrade to open it.")
        trees = Trees(*(state[name] for name in Trees._fields))
        self.trees, self._copies = trees._replace(nodes=trees.nodes.view(NODE)), {}
        facts = migrate(state, state["format"], self.trees.nodes)
        self.__dict__.update({name: facts[name] for name in FACTS})


def join(batches: Iterable[Trees], n_trees: int, backend: Backend) -> Trees:
    """Copy batches of trees to the host as they arrive, end to end.

    Room is reserved from the size of the trees so far, with a margin. Memory that is never written costs nothing, so
    the model is in memory once, and is nearly always written once.
    """
    starts = {name: np.zeros(n_trees + 1, np.int64) for name in _STARTS}
    buffers = {name: _Buffer() for name in Trees._fields if name not in _STARTS}
    n_done = 0
    for batch in batches:
        first, n_done = n_done, n_done + len(batch.node_starts) - 1
        for name, joined in starts.items():
            joined[first : n_done + 1] = joined[first] + backend.download(getattr(batch, name))
        for name, buffer in buffers.items():
            buffer.append(getattr(batch, name), 1.25 * (n_trees - n_done) / n_done, backend)
    return Trees(**starts, **{name: buffer.room[: buffer.length] for name, buffer in buffers.items()})


class _Buffer:
    room: Array = None
    length = 0

    def append(self, part: Array, margin: float, backend: Backend) -> None:
        """If it must grow, it leaves room for `margin` times as much again."""
        start, self.length = self.length, self.length + len(part)
        if self.room is None or self.length > len(self.room):
            filled, self.room = self.room, np.empty(self.length + int(self.length * margin), part.dtype)
            if start:
                self.room[:start] = filled[:start]
        backend.download(part, self.room[start : self.length])
