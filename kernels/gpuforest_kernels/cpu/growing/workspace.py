"""The memory in which one thread grows trees. It is allocated once, and only the part that is used is ever touched."""

from typing import NamedTuple

import numpy as np

from ...compiler.arithmetic import LANES
from ...compiler.memory import aligned
from ...layout import CELLS, SET_LEVELS, Array, Rules, Samples, TrainingSet, count_stretches, many_classes
from ...rules.splits import Cut

# Rows whose cells are worked out, a vector each, before they are counted one by one.
COUNTED_ROWS = 64
# Groups of features whose ranks are gathered in one pass over a node's rows. More would outgrow the cache.
MAX_GROUPS = 4
# Splits whose thresholds are looked up together, so that each one's wait for memory hides behind the others'.
WAITING_GAPS = 64
# Rows of the bins are read a vector at a time, so the last is followed by this many bytes.
TABLE_PADDING = 64


class OpenNode(NamedTuple):
    """A node that is being grown, or waits to be. Its samples are start:stop of the bag."""

    start: int
    stop: int
    depth: int
    number: int  # its index among the tree's nodes
    slot: int  # and on the stack
    key: int
    scale: float
    lower: float  # the bounds on its value, under monotonic rules
    upper: float


PENDING, CUT = (np.dtype(list(kind.__annotations__.items())) for kind in (OpenNode, Cut))
GAP = np.dtype([("node", np.int64), ("low", np.int32), ("high", np.int32), ("step", np.int64)])


class Bins(NamedTuple):
    """The bins as bytes, so that one compiled grower serves ranks of both widths."""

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

    masks: Array  # see `queue`
    mask_words: int
    queue: Array
    changes: Array  # for each byte of a row: the bits in which the node's rows differ
    ranks: Array  # a stretch for each group: a vector per row, with a feature in each lane
    rank_bytes: Array  # the same memory, as bytes
    extremes: Array  # two vectors for each group: its least ranks and its greatest
    best: Array  # per row: its rank of the best feature so far


class Ordering(NamedTuple):
    """For putting the levels of a categorical feature in order."""

    weights: Array  # per level, and zero between uses
    amounts: Array  # likewise
    present: Array  # the levels that the node has
    keys: Array  # of those
    ranks: Array  # per lane and level: its rewritten rank


class Sums(NamedTuple):
    """What a node's rows add to a side, and the histograms of that. See `histograms` for their layout."""

    pairs: Array  # per row: its fixed weight, and its fixed amount or class. Several outputs follow in stretches
    words: Array  # the same memory, as int64
    targets: Array  # and as float64, for the targets before they are fixed
    stretch: int
    channels: Array  # per row, among many classes: its class's number among those in the node
    totals: Array  # per channel: the sum over the node
    cells: Array  # a vector for each of the few rows in hand
    pair_sums: Array
    word_sums: Array  # the same memory, as int64
    channel_sums: Array
    lefts: Array  # a vector per channel: its sums up to the cell in hand


class Workspace(NamedTuple):
    """`counts`, `spare` and `leaf` borrow the memory of the ranks and the pairs, at times when those are not needed."""

    counts: Array  # per row of the table: how often the bootstrap drew it
    bag: Bag
    spare: Bag  # for the right side of the node that is being parted
    leaf: Samples  # those of the leaf that is being written
    stack: Array
    gaps: Array  # of the latest splits, whose thresholds are still to be written
    cuts: Array | None  # the random ones of a group
    ordering: Ordering | None
    features: Features
    sums: Sums
    halt: Array  # one byte, which is set if the trees are no longer wanted


def table_of(training: TrainingSet) -> Bins:
    bins = training.bins
    return Bins(bins.base, bins.strides[0], bins.itemsize, len(bins), bins.shape[1], training.missing)


def allocate(table: Bins, rules: Rules, max_samples: int, halt: Array, is_plain: bool) -> Workspace:
    """A plain one has no room for random cuts or sets, which spares its kernel the time to compile their steps."""
    stretch = max_samples + 4 * LANES
    n_pending = min(max_samples, rules.max_depth) + 2
    n_groups = min(-(-rules.max_features // LANES), MAX_GROUPS)
    ranks = aligned(max(n_groups * stretch, table.n_rows // 4 + 1) * LANES, np.uint16)
    words = aligned(count_stretches(rules) * stretch, np.int64)
    return Workspace(
        counts=ranks.view(np.int32)[: table.n_rows],  # before the root is searched
        bag=Bag(*np.zeros((3, stretch), np.int32)),
        spare=Bag(*ranks.view(np.int32)[: 3 * stretch].reshape(3, stretch)),  # once a node's split is chosen
        leaf=Samples(words.view(np.uint32), *ranks.view(np.float64)[: 2 * stretch].reshape(2, stretch)),
        stack=np.empty(n_pending, PENDING),
        gaps=np.empty(WAITING_GAPS, GAP),
        cuts=None if is_plain else np.empty(LANES, CUT),
        ordering=None if is_plain else _ordering(),
        features=_features(table, ranks, stretch, n_groups, n_pending),
        sums=_sums(rules, words, stretch, max_samples),
        halt=halt,
    )


def _ordering() -> Ordering:
    weights, amounts, present, keys = np.zeros((4, SET_LEVELS + 1), np.int64)
    return Ordering(weights, amounts, present, keys, ranks=np.zeros(LANES * SET_LEVELS, np.int32))


def _features(table: Bins, ranks: Array, stretch: int, n_groups: int, n_pending: int) -> Features:
    mask_words = -(-table.n_features // 256) * LANES
    return Features(
        masks=aligned(n_pending * mask_words, np.int32),
        mask_words=mask_words,
        queue=np.empty(table.n_features + 2 * LANES, np.int32),
        changes=aligned(table.row_bytes + TABLE_PADDING, np.uint8),
        ranks=ranks,
        rank_bytes=ranks.view(np.uint8),
        extremes=aligned(n_groups * 2 * LANES, np.uint16),
        best=aligned(stretch, np.uint16),
    )


def _sums(rules: Rules, words: Array, stretch: int, max_samples: int) -> Sums:
    n_channels = min(rules.n_classes, max_samples) + rules.n_channels + 2
    word_sums = aligned((CELLS + 1) * LANES * (rules.n_channels + 2), np.int64)
    return Sums(
        pairs=words.view(np.int32),
        words=words,
        targets=words.view(np.float64),
        stretch=stretch,
        channels=np.zeros(stretch if many_classes(rules.n_classes) else 0, np.int32),
        totals=np.zeros(n_channels + 2 * LANES, np.int32),
        cells=aligned(COUNTED_ROWS * LANES, np.int32),
        pair_sums=word_sums.view(np.int32),
        word_sums=word_sums,
        channel_sums=aligned((CELLS + 1) * LANES * n_channels, np.int32),
        lefts=aligned(LANES * n_channels, np.int32),
    )
