"""The leaves' votes in the form that other runtimes take: their plain mean over the trees is the prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array, Trees

from ..model.forest import Forest
from ..model.leaves import mixed_leaves


class VoteShape(NamedTuple):
    """Of a row's prediction. An output with fewer classes than another is padded with zeros."""

    n_outputs: int
    n_classes: int  # 1 for regression

    @property
    def size(self) -> int:
        return self.n_outputs * self.n_classes


class Votes(NamedTuple):
    """Of one tree, in no order. A vote that is not listed is zero."""

    nodes: Array
    places: Array  # in a flattened `VoteShape`
    values: Array


def vote_shape(forest: Forest, class_counts: list[int]) -> VoteShape:
    """`class_counts` has each output's number of labels, and is empty for regression."""
    return VoteShape(forest.n_outputs, max(class_counts, default=1))


def leaf_votes(forest: Forest, shape: VoteShape) -> Iterator[Votes]:
    """Tree by tree."""
    voting, scale = forest.voting_trees(), forest.n_trees / forest.total_weight
    trained = [output * shape.n_classes + classes for output, classes in enumerate(forest.classes)]
    places = np.concatenate(trained) if trained else np.arange(shape.n_outputs)
    for tree in range(forest.n_trees):
        votes = _shares(voting, tree) if forest.has_shares else _values(forest, voting, tree)
        yield Votes(votes.nodes, places[votes.places], votes.values * scale)


def _values(forest: Forest, voting: Trees, tree: int) -> Votes:
    """Where a leaf holds one value: a mean, or the share of the second of two classes."""
    nodes = voting.nodes[voting.node_starts[tree] : voting.node_starts[tree + 1]]
    leaves = np.flatnonzero(nodes["child"] < 0)
    values = nodes["value"][leaves]
    if not forest.classes:
        return Votes(leaves, np.zeros_like(leaves), values)
    whole = 1.0 if forest.tree_weights is None else forest.tree_weights[tree]
    shares = np.stack([whole - values, values][: forest.n_classes], axis=1)
    owners, classes = shares.nonzero()
    return Votes(leaves[owners], classes, shares[owners, classes])


def _shares(voting: Trees, tree: int) -> Votes:
    nodes = voting.nodes[voting.node_starts[tree] : voting.node_starts[tree + 1]]
    pure = np.flatnonzero((nodes["child"] < 0) & (nodes["feature"] >= 0))
    mixed = mixed_leaves(nodes, np.array([0, len(nodes)]), voting.share_starts[tree : tree + 2])
    owners, entries = mixed.list_shares()
    return Votes(
        nodes=np.concatenate([pure, owners]),
        places=np.concatenate([nodes["feature"][pure], voting.share_classes[entries]]),
        values=np.concatenate([nodes["value"][pure], voting.shares[entries]]),
    )
