"""A forest's trees as one TreeEnsembleRegressor of ONNX, which compares and adds in float64 and gives float32.

It serves classifiers too: each class is a target, and a leaf lists only the classes that it has.

The operator has no sets, so a split on one becomes a *chain* of comparisons, with a link for each run of codes. For
the set {0, 1, 4}, whose members go to child A and all else to B:

    code <= 1.5 -> A,  else  code <= 3.5 -> B,  else  code <= 4.5 -> A,  else B

The links share the two children. ONNX Runtime allows that if no node is the "else" of two others. The most frequent
levels have the first codes, so most rows leave a chain early. Tests for equality would need a link for each member, and
ONNX Runtime rewrites those as it loads them.
"""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import SET_LEVELS, Array, left_child

from ..model.forest import Forest
from .leaf_votes import Votes, VoteShape, leaf_votes
from .onnx_graph import ML, Graph
from .sklearn_export import ExportError

# Protocol Buffers' limit for a message, less a margin for the names, the labels and the operators after the trees.
MAX_BYTES = 2**31 - 2**24
MODES = np.array([b"BRANCH_LEQ", b"LEAF"], object)
MODE_BYTES = np.array([2 + len(mode) for mode in MODES])
# With a tag and a byte for each integer, and 8 bytes for each float. Half of the nodes are leaves.
LEAST_NODE_BYTES, LEAST_VOTE_BYTES = 6 * 2 + 8 + int(MODE_BYTES.mean()), 3 * 2 + 8

NODE = np.dtype(
    [
        ("nodes_featureids", np.int32),
        ("nodes_truenodeids", np.int32),
        ("nodes_falsenodeids", np.int32),
        ("nodes_missing_value_tracks_true", np.int8),
        ("nodes_values_as_tensor", np.float64),
    ]
)


class Tree(NamedTuple):
    number: int
    nodes: Array  # NODE: ours, under their own numbers, and then each chain's links but its first
    votes: Votes

    @property
    def is_leaf(self) -> Array:
        return self.nodes["nodes_truenodeids"] == 0

    def numbers(self) -> dict[str, Array]:
        """Its part of each of the operator's attributes, but for the modes."""
        return {name: self.nodes[name] for name in NODE.names or ()} | {
            "nodes_treeids": np.broadcast_to(self.number, len(self.nodes)),
            "nodes_nodeids": np.arange(len(self.nodes), dtype=np.int32),
            "target_treeids": np.broadcast_to(self.number, len(self.votes.nodes)),
            "target_nodeids": self.votes.nodes,
            "target_ids": self.votes.places,
            "target_weights_as_tensor": self.votes.values,
        }

    def n_bytes(self) -> int:
        return sum(map(_written_bytes, self.numbers().values())) + int(MODE_BYTES.take(self.is_leaf).sum())


def add_trees(graph: Graph, forest: Forest, shape: VoteShape, features: str, places: Array) -> str:
    """Rows x (outputs x classes): the mean votes. `places` says where each feature is among the `features`."""
    trees = _convert_trees(forest, shape, places, room=MAX_BYTES - graph.n_bytes())
    if not forest.classes:
        _check_range(trees, shape)
    votes = graph.add("TreeEnsembleRegressor", features, domain=ML, n_targets=shape.size, aggregate_function="AVERAGE")
    graph.add_list("nodes_modes", (MODES.take(tree.is_leaf) for tree in trees))
    numbers = [tree.numbers() for tree in trees]
    for name in numbers[0]:
        graph.add_list(name, (of_tree[name] for of_tree in numbers))
    return votes


def _convert_trees(forest: Forest, shape: VoteShape, places: Array, room: int) -> list[Tree]:
    """The size is known, or found too great, before any of it is written."""
    n_votes = max(forest.n_nodes // 2, len(forest.trees.shares) if forest.tree_weights is None else 0)
    is_hopeless = LEAST_NODE_BYTES * forest.n_nodes + LEAST_VOTE_BYTES * n_votes > room
    trees, n_bytes = [], 0
    for number, votes in enumerate(leaf_votes(forest, shape)):
        trees.append(Tree(number, _convert_nodes(forest, forest.tree_nodes(number), places), votes))
        n_bytes += trees[-1].n_bytes()
        if is_hopeless or n_bytes > room:
            raise _too_large(forest, n_bytes / len(trees), room)
    return trees


def _too_large(forest: Forest, tree_bytes: float, room: int) -> ExportError:
    return ExportError(
        f"An ONNX model holds at most 2 GB, and these {forest.n_nodes:,} nodes would take about "
        f"{tree_bytes * forest.n_trees / 2**30:.1f} GB. About {max(int(room / tree_bytes), 0):,} such trees would fit. "
        "Lower n_estimators, or grow smaller trees with min_samples_leaf or max_leaf_nodes, or use to_treelite()."
    )


def _written_bytes(values: Array) -> int:
    """An integer takes a tag, and a byte for each seven bits."""
    if values.dtype == np.float64:
        return values.nbytes
    n_bits = int(values.max(initial=0)).bit_length()
    return 2 * len(values) + sum(int(np.count_nonzero(values >= 1 << bits)) for bits in range(7, n_bits, 7))


def _check_range(trees: list[Tree], shape: VoteShape) -> None:
    greatest, limits = np.zeros(shape.size), np.finfo(np.float32)
    for tree in trees:
        np.maximum.at(greatest, tree.votes.places, np.abs(tree.votes.values))
    if (beyond := greatest[(greatest > limits.max) | ((greatest > 0) & (greatest < limits.tiny))]).size:
        raise ExportError(
            f"ONNX predicts in float32, which cannot hold targets of the size of {beyond[0]:.3g}. "
            "Rescale y before the fit, or use to_treelite()."
        )


def _convert_nodes(forest: Forest, ours: Array, places: Array) -> Array:
    is_split, left = ours["child"] > 0, left_child(ours["child"])
    features = np.where(is_split, ours["feature"], 0)
    nodes = np.empty(len(ours), NODE)
    nodes["nodes_featureids"] = np.where(is_split, places[features], 0)
    nodes["nodes_truenodeids"] = np.where(is_split, left, 0)
    nodes["nodes_falsenodeids"] = np.where(is_split, left + 1, 0)
    nodes["nodes_missing_value_tracks_true"] = is_split & (ours["child"] == left)
    nodes["nodes_values_as_tensor"] = np.where(is_split, ours["value"], 0)
    if not forest.takes_sets.size:
        return nodes
    return _with_chains(nodes, ours, np.flatnonzero(is_split & forest.takes_sets[features]))


def _with_chains(nodes: Array, ours: Array, splits: Array) -> Array:
    """The first link of each of the `splits` takes its place."""
    members = ours["value"][splits].view(np.uint64)
    run_ends = np.where(members == 0, np.uint64(1), members ^ (members >> 1))  # an empty set still needs a link
    is_end = np.unpackbits(run_ends.astype("<u8").view(np.uint8), bitorder="little").view(np.bool_)
    chains, codes = np.divmod(np.flatnonzero(is_end), SET_LEVELS)
    is_first = np.diff(chains, prepend=-1) > 0
    is_last = np.roll(is_first, -1)
    numbers = np.where(is_first, splits[chains], len(nodes) + (~is_first).cumsum() - 1)
    follower = ours["child"][splits][chains]
    sibling = 2 * left_child(follower) + 1 - follower
    is_empty = members[chains] == 0
    to_sibling = is_empty | (members[chains] >> codes.astype(np.uint64) & 1 > 0)

    links = nodes[splits[chains]]
    links["nodes_values_as_tensor"] = np.where(is_empty, -0.5, codes + 0.5)
    links["nodes_truenodeids"] = np.where(to_sibling, sibling, follower)
    links["nodes_falsenodeids"] = np.where(is_last, follower, np.roll(numbers, -1))
    links["nodes_missing_value_tracks_true"] = ~to_sibling
    nodes[splits] = links[is_first]
    return np.concatenate([nodes, links[~is_first]])
