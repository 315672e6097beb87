"""The memory in which one thread grows trees. It is allocated once, and only the part that is used is ever touched."""

from typing import NamedTuple

import numpy as np

from ..arithmetic import LANES
from ..layout import CELLS, SET_LEVELS, Array, Rules, Samples, TrainingSet, count_stretches, many_classes
from ..splits import Span

# A histogram holds pairs of int32 sums, so that one 64-bit addition serves a weight and its amount. A *plane* is a
# pair for each cell, then for missing values, then padding. Among many classes, each plane serves two of them.
PLANE = CELLS + LANES
# Rows whose cells are worked out, eight at a time, before they are counted one by one.
COUNTED_ROWS = 256
# Features whose ranks are gathered in one pass over a node's rows. More would outgrow the cache.
MAX_SLOTS = 32
# Rows whose bins are requested ahead of their use: enough to cover the latency of main memory.
LOOKAHEAD = 32


class Node(NamedTuple):
    """A node that is being grown, or waits to be. Its samples are start:stop of the bag."""

    start: int
    stop: int
    depth: int
    number: int  # its place among the tree's nodes
    key: int
    n_constant: int  # how many of the workspace's constants are known to be so in its parent
    scale: float
    lower: float  # the bounds on its value, under monotonic rules
    upper: float


PENDING = np.dtype(list(Node.__annotations__.items()))


class Column(NamedTuple):
    """One drawn feature in a node."""

    ranks: Array
    first: int  # where its stretch of those starts
    n_rows: int
    missing: int
    span: Span
    drawn: int  # its random choice, or -1 if every choice is tried
    tag: int


class Table(NamedTuple):
    """The bins as bytes. Two are read at a time and then masked, so one compiled grower serves both widths."""

    data: Array
    row_bytes: int
    rank_bytes: int
    n_rows: int
    n_features: int
    missing: int


class Bag(NamedTuple):
    """A tree's in-bag rows, all int32. Other weights and targets stay where they are, and are looked up by row."""

    rows: Array
    counts: Array  # of draws, or 1 without the bootstrap
    labels: Array  # for classification


class Features(NamedTuple):
    """Which features a node may still draw, and the ranks of those that it has drawn."""

    usable: Array  # 1 at feature + 1 unless the tree lacks it, or it is known to be constant
    constants: Array  # the features known to be constant, those found nearest the root first
    queue: Array  # the usable features in the node's order, as far as it has been read
    ranks: Array  # a stretch for each slot, and one more that keeps the ranks of the best feature so far
    stretches: Array  # the stretch of each slot, and lastly that of the best feature


class Sums(NamedTuple):
    """What a node's rows add to a side, and the totals of that."""

    pairs: Array  # per row: its fixed weight, and its fixed amount or class. Several outputs follow in stretches
    words: Array  # the same, as int64
    stretch: int
    class_words: Array  # per row, among many classes: its weight, in its class's half of a pair
    class_planes: Array  # and where its class's plane starts
    cells: Array  # the cells or sorting ranks of the few rows in hand
    histogram: Array  # planes of pairs, all zero between uses
    histogram_words: Array  # the same, as int64
    lefts: Array  # per channel and cell: the sum up to that cell. Channel 0 is the weight
    missing: Array  # per channel: the sum over missing values
    totals: Array  # per channel: the sum over the node
    levels: tuple[Array, ...]  # for a categorical feature: two sums per level, zero between uses, and two lists


class Workspace(NamedTuple):
    counts: Array  # per row of the table: how often the bootstrap drew it
    bag: Bag
    spare: Bag  # for the right side of the node that is being parted
    leaf: Samples  # those of the leaf that is being written
    stack: Array
    features: Features
    sums: Sums
    halt: Array  # one byte, which is set if the trees are no longer wanted


def table_of(training: TrainingSet) -> Table:
    bins = training.bins
    return Table(bins.base, bins.strides[0], bins.itemsize, len(bins), bins.shape[1], training.missing)


def allocate(table: Table, rules: Rules, max_samples: int, halt: Array) -> Workspace:
    padded = max_samples + 2 * LOOKAHEAD
    n_slots = min(rules.max_features, MAX_SLOTS)
    class_rows = padded if many_classes(rules.n_classes) else 0
    n_planes = (
        2 + (rules.n_classes + rules.n_channels + 1) // 2
    )  # the weights', the channels', and one to count rows in
    words, histogram = np.zeros(count_stretches(rules) * padded, np.int64), np.zeros(n_planes * PLANE, np.int64)
    return Workspace(
        np.zeros(table.n_rows, np.int32),
        Bag(*np.zeros((3, padded), np.int32)),
        Bag(*np.zeros((3, padded), np.int32)),
        Samples(np.empty(padded, np.uint32), np.empty(padded), np.empty(padded)),
        np.empty(min(max_samples, rules.max_depth) + 2, PENDING),
        Features(
            np.zeros(table.n_features + 1, np.uint8),
            np.empty(table.n_features, np.int32),
            np.empty(table.n_features + LANES, np.int32),
            np.empty((n_slots + 1) * padded, np.uint16),
            np.arange(n_slots + 1),
        ),
        Sums(
            words.view(np.int32),
            words,
            padded,
            np.empty(class_rows, np.int64),
            np.empty(class_rows, np.int32),
            np.empty(COUNTED_ROWS, np.int32),
            histogram.view(np.int32),
            histogram,
            np.empty(2 * n_planes * CELLS, np.int32),
            np.empty(2 * n_planes, np.int32),
            np.empty(2 * n_planes, np.int32),
            tuple(np.zeros((4, SET_LEVELS + 1), np.int64)),
        ),
        halt,
    )
