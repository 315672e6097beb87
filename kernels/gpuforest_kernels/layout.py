"""The arrays and records that pass between the driver and a back end."""

from typing import Any, NamedTuple

import numpy as np

from .compiler.compilation import Array, inline

# A node's weights are scaled to add up to 2**30 and may each round up by one, and their sum must fit an int32.
MAX_ROWS = 2**30 - 1
# Over all outputs. A histogram has a vector for each in every cell, and is addressed in 32 bits.
MAX_CHANNELS = 10**6
# Ranks take at most two bytes, and the greatest value is kept for a missing one.
MAX_LEVELS = 2**16 - 1
# A node of at most this many rows (a warp's worth) tries every boundary between its rows, with no histogram.
SMALL_ROWS = 32
# A categorical column of at most this many levels is split on a set of them, held in one word.
SET_LEVELS = 64
# The cells of a larger node's histogram. Missing values are counted in one more.
CELLS = 256
# A *coarse* node has fewer: the next power of two above its rows over ROWS_PER_CELL, and at least FEWEST_CELLS.
ROWS_PER_CELL, FEWEST_CELLS = 8, 16

# The traits of a column's levels. Its values count as the float32 that they round to; each of them is a level.
ROUNDED, COMPLETE = 1, 2

# Gini impurity is the squared error of one-hot targets, so the two share a criterion.
SQUARES, ENTROPY, POISSON, CHI2 = range(4)

# One node of a fitted tree. Its root comes first, and each split's two children lie side by side, in the order in
# which a depth-first walk meets the splits.
#
#                               value             feature                        child
#   split                       the threshold     the column                     the child that missing values follow
#   split on a set of levels    64 bits: the set  the column                     the child that all others follow
#   leaf, regression            the mean target   0                              -rows
#   leaf, two classes           class 1's share   0                              -rows
#   leaf, more classes, pure    1                 the class                      -rows
#   leaf, more classes, mixed   how many shares   ~(index of its first share)    -rows
#   leaf, several outputs       how many shares   ~(index of its first share)    -rows
#
# A column that *takes sets* holds the numbers of its levels. Those whose bits are set go to the sibling of `child`.
# With several outputs, a leaf has a share for every *channel*: each output, or each class of each output in turn.
NODE = np.dtype([("value", np.float64), ("feature", np.int32), ("child", np.int32)], align=True)


class Trees(NamedTuple):
    """Fitted trees, end to end. Indices inside a tree count from that tree's own start."""

    node_starts: Array  # int64: each tree's first node, then the number of nodes
    share_starts: Array  # int64: likewise for shares
    nodes: Array  # NODE
    leaf_weights: Array  # float64, one per leaf, from left to right
    leaf_errors: Array  # float64, one per leaf: its impurity, as a mean over the outputs. Empty for classes
    share_classes: Array  # int32: the classes of each mixed leaf, or its channels, ascending
    shares: Array  # float64: each one's part of the leaf's weight


class Levels(NamedTuple):
    """The values that ranks stand for."""

    values: Array  # float64: each column's in ascending order, end to end, and one more as padding
    starts: Array  # int64: each column's first level, then the number of levels
    traits: Array  # uint8 per column: ROUNDED and COMPLETE


class TrainingSet(NamedTuple):
    """A binned table and its targets."""

    bins: Array  # uint8 or uint16, rows x columns: each value's rank among its column's levels
    missing: int  # the rank that stands for a missing value
    levels: Levels
    targets: Array  # float32 or float64: the target, or the class's number. Zeros with several outputs
    outputs: Array  # float64, rows x channels, with several outputs: their targets, or their classes one-hot
    constraints: Array  # int8 per feature, for monotonic rules: 1 if the value must rise with it, -1 if it must fall
    takes_sets: Array  # bool per feature, if any does


class Sampling(NamedTuple):
    """How a tree's seed becomes a weight for each row."""

    n_draws: int  # 0 without the bootstrap
    odds: Array  # int64: the running sum of each row's odds of being drawn. Empty for equal odds
    weights: Array  # float64 without the bootstrap: a row of weights for all trees, or for each. No row if equal
    total_weight: float  # no less than the sum of a tree's weights
    order: Array  # uint32: the rows sorted by class, where there are more than two classes. Otherwise empty


class Rules(NamedTuple):
    """What makes a split allowed, and one split better than another."""

    criterion: int
    n_classes: int  # 0 for regression, and with several outputs
    n_channels: int  # 0 with one output
    is_random: int  # whether a feature has one candidate split, drawn at random
    is_monotonic: int
    has_sets: int
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    coarse_rows: int  # nodes of fewer rows than this are coarse
    magnifies_ends: int  # see `splits.Zoom`
    refined_rows: int  # a node of more rows than this refines its split, as `rules.refining` describes,
    refined_ends: float  # if the cut is within this share of the feature's span from an end,
    faint_excess: float  # and the split's excess is at most this share of the node's weight
    min_weight_leaf: float
    min_weight_split: float  # lighter nodes need not split, since pruning would undo it


class Samples(NamedTuple):
    """In-bag rows, each once. A node owns a stretch of them, which its split parts without reordering either side."""

    rows: Array  # uint32
    weights: Array  # float32 or float64
    targets: Array  # float32 or float64


class NodeRows(NamedTuple):
    """A node's rows are start:stop of these."""

    ranks: Array  # sorting ranks
    pairs: Array  # two entries per row: its fixed weight, then its fixed amount or, among many classes, its class
    start: int
    stop: int
    amount: int  # the sum of their amounts
    channels: Array  # with several outputs: the pairs of `write_amounts`
    offset: int  # of the rows in those
    stretch: int


class Model(NamedTuple):
    """What a walk needs."""

    trees: Trees
    takes_sets: Array  # bool per column, if any does


class Results(NamedTuple):
    """Of a walk through trees. Either `votes` or `leaves` is empty, as is `counts` unless voting out of bag."""

    counts: Array  # trees x rows
    votes: Array
    leaves: Array  # trees x rows


def sampling_of(sampling: Sampling, trees: slice) -> Sampling:
    return sampling._replace(weights=sampling.weights[trees]) if len(sampling.weights) > 1 else sampling


def empty_trees(xp: Any, n_classes: int, n_trees: int, n_leaves: int, n_shares: int) -> Trees:
    """Room for trees with this many leaves and shares in all."""
    return Trees(
        xp.zeros(n_trees + 1, np.int64),
        xp.zeros(n_trees + 1, np.int64),
        xp.empty(2 * n_leaves - n_trees, NODE),
        xp.empty(n_leaves, np.float64),
        xp.empty(n_leaves if n_classes == 0 else 0, np.float64),
        xp.empty(n_shares, np.int32),
        xp.empty(n_shares, np.float64),
    )


def used_lengths(trees: Trees, n_trees: int, n_nodes: int, n_shares: int) -> tuple[int, ...]:
    """How much of each array of `trees` is filled by this many trees, nodes and shares."""
    n_leaves = (n_nodes + n_trees) // 2
    return n_trees + 1, n_trees + 1, n_nodes, n_leaves, n_leaves if trees.leaf_errors.size else 0, n_shares, n_shares


@inline
def many_classes(n_classes: int) -> bool:
    """Whether each class has a sum of its own. Two classes need only one, like regression on targets of 0 and 1."""
    return n_classes > 2


@inline
def has_shares(rules: Rules) -> bool:
    return many_classes(rules.n_classes) or rules.n_channels > 0


@inline
def count_stretches(rules: Rules) -> int:
    """Pairs of fixed numbers per row: its weight and amount, then with several outputs its channels, two by two."""
    return 1 + ((rules.n_channels + 1) >> 1)


@inline
def left_child(child: int) -> int:
    """The left one of a split's children, given either. The root is node 0, so left children are odd."""
    return (child - 1) | 1


@inline
def first_leaf(node_starts: Array, tree: int) -> int:
    """Where a tree's entries start in the arrays of leaves. Each tree has one more leaf than it has splits."""
    return (node_starts[tree] + tree) >> 1


@inline
def allows(mask: Array, start: int, feature: int) -> bool:
    """Whether a feature's bit is set in the mask of 32-bit words that begins at `start`."""
    return (mask[np.uint64(start + (feature >> 5))] >> (feature & 31)) & 1 != 0
