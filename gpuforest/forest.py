"""The fitted model: a few flat host arrays, with no object per tree or node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import NODE, Array, Trees, many_classes

FORMAT = 1  # of the pickled state


@dataclass(eq=False, repr=False)
class Forest:
    """See `gpuforest_kernels.layout` for the arrays of `trees`."""

    trees: Trees
    n_features: int
    criterion: int
    classes: tuple[Array, ...]  # per output, as places in `classes_`: those that had any weight. () for regression
    n_outputs: int = 1
    _copies: dict[str, Trees] = field(default_factory=dict, init=False)

    @property
    def n_trees(self) -> int:
        return len(self.trees.node_starts) - 1

    @property
    def n_nodes(self) -> int:
        return len(self.trees.nodes)

    @property
    def n_classes(self) -> int:
        """Over all outputs. 0 for regression."""
        return sum(map(len, self.classes))

    @property
    def has_shares(self) -> bool:
        """Whether a leaf votes with a class or a list of shares, rather than with its one value."""
        return self.n_outputs > 1 or many_classes(self.n_classes)

    @property
    def n_votes(self) -> int:
        return (self.n_classes or self.n_outputs) if self.has_shares else 1

    def tree_nodes(self, tree: int) -> Array:
        return self.trees.nodes[self.trees.node_starts[tree] : self.trees.node_starts[tree + 1]]

    def on(self, backend: Backend, keep: bool = True) -> Trees:
        """What a back end needs to walk the trees. A GPU's copy is kept between predictions, and never saved."""
        if backend.name == "cpu":
            return self.trees
        trees = self._copies.get(backend.name)
        if trees is None:
            trees = Trees(*map(backend.upload, self.trees._replace(leaf_weights=np.empty(0), leaf_errors=np.empty(0))))
        if keep:
            self._copies[backend.name] = trees
        return trees

    def __repr__(self) -> str:
        return f"<Forest of {self.n_trees:,} trees and {self.n_nodes:,} nodes>"

    def __getstate__(self) -> dict[str, Any]:
        facts = {
            "n_features": self.n_features,
            "criterion": self.criterion,
            "classes": self.classes,
            "n_outputs": self.n_outputs,
        }
        return {"format": FORMAT, **facts, **self.trees._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"This model has format {state['format']}, from a newer gpuforest. Upgrade to open it.")
        trees = Trees(*(state[name] for name in Trees._fields))
        self.trees, self._copies = trees._replace(nodes=trees.nodes.view(NODE)), {}
        self.n_features, self.criterion, self.classes = state["n_features"], state["criterion"], state["classes"]
        self.n_outputs = state["n_outputs"]


def join(batches: Iterable[Trees], n_trees: int, backend: Backend) -> Trees:
    """Copy batches of trees to the host as they arrive, end to end.

    Room is reserved from the size of the trees so far, with a margin. Memory that is never written costs nothing, so
    the model is in memory once, and is nearly always written once.
    """
    starts = np.zeros((2, n_trees + 1), np.int64)
    arrays: dict[int, Array] = {}
    lengths, n_done = [0] * len(Trees._fields[2:]), 0
    for batch in batches:
        first, n_done = n_done, n_done + len(batch.node_starts) - 1
        for joined, own in zip(starts, batch[:2], strict=True):
            joined[first : n_done + 1] = joined[first] + backend.download(own)
        for index, part in enumerate(batch[2:]):
            start, stop = lengths[index], lengths[index] + len(part)
            if index not in arrays or stop > len(arrays[index]):
                room = np.empty(stop + 5 * stop * (n_trees - n_done) // (4 * n_done), part.dtype)
                room[:start] = arrays.get(index, room)[:start]
                arrays[index] = room
            backend.download(part, arrays[index][start:stop])
            lengths[index] = stop
    return Trees(starts[0].copy(), starts[1].copy(), *(arrays[index][:length] for index, length in enumerate(lengths)))
