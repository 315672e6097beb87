"""Grow and walk an ID3 tree, whose splits have any number of branches.

The rows are sorted once by each column. A node owns the same stretch of every such order, and its split parts them
all without reordering any branch, so each level is one run of rows, and the missing values are the last run.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler.compilation import cpu_kernel, inline
from ..layout import MAX_LEVELS, Array, Levels
from ..rules.criteria import information
from ..rules.fixed_point import fixed_weight, root_scale
from ..rules.levels import middle

# The branch that leads to a node is the code of a level, or one of these.
BELOW, ABOVE, MISSING = 0, 1, MAX_LEVELS
LEAF = -1
# Gains closer than this many nats are equal within float32's rounding. The first column, and least threshold, wins.
TIE = 2.0**-22

# Nodes are numbered breadth first. A split's children lie side by side, in ascending order of `branch`. `threshold` is
# NaN unless the node splits a numeric column, `gain` is in bits, and `start` and `stop` bound the node's stretch.
ID3_NODE = np.dtype(
    [(name, np.float64) for name in ("threshold", "gain")]
    + [(name, np.int32) for name in ("column", "branch", "first_child", "n_children", "depth", "start", "stop")],
    align=True,
)


class Rows(NamedTuple):
    """The training rows. Growing changes only `orders`."""

    ranks: Array  # columns x rows
    orders: Array  # uint32, columns x rows: the rows by ascending rank, within each node's stretch
    missing: int  # the rank of a missing value, above all others
    levels: Levels
    categorical: Array  # a flag per column
    labels: Array  # uint32
    weights: Array  # float64, all positive


class Workspace(NamedTuple):
    fixed: Array  # int32 per row: its weight on the current node's scale
    children: Array  # uint32 per row: which of the node's children it goes to
    parted: Array  # uint32 per row
    cursors: Array  # uint32 per row: where each child's next row goes
    totals: Array  # int32 per class: its weight in the node,
    rest: Array  # in the rows that have no branch yet,
    left: Array  # and in the branch that is being scored


def make_workspace(n_rows: int, n_classes: int) -> Workspace:
    return Workspace(np.empty(n_rows, np.int32), *np.empty((3, n_rows), np.uint32), *np.empty((3, n_classes), np.int32))


@inline
def _weigh(rows: Rows, work: Workspace, stretch: Array) -> tuple[int, bool]:
    """Fill in `fixed` and `totals`. Returns the node's weight, and whether it holds more than one class."""
    real_weight = 0.0
    for row in stretch:
        real_weight += rows.weights[row]
    scale, weight = root_scale(real_weight), 0
    work.totals[:] = 0
    for row in stretch:
        work.fixed[row] = fixed_weight(rows.weights[row], scale, row)
        work.totals[rows.labels[row]] += work.fixed[row]
        weight += work.fixed[row]
    return weight, work.totals[rows.labels[stretch[0]]] < weight


@inline
def _two_way_gain(work: Workspace, left_weight: int, weight: int) -> float:
    """The gain, in nats times weight, of parting `left` from `rest`, which includes it."""
    gain = 0.0
    for label in range(work.rest.size):
        if work.rest[label]:
            gain += information(work.left[label], work.rest[label], left_weight, weight)
    return gain


@inline
def _score_column(rows: Rows, work: Workspace, column: int, stretch: Array, weight: int) -> tuple[float, int]:
    """The gain of a column that varies in the node, and how many rows lie below its best threshold, if it has one.

    By the chain rule, the gain of many branches is the sum of the gains of taking them off the rest one by one.
    """
    ranks, tie = rows.ranks[column], TIE * weight
    for label in range(work.rest.size):
        work.rest[label], work.left[label] = work.totals[label], 0
    gain, threshold_gain = 0.0, -math.inf
    n_below, left_weight = 0, 0
    for position in range(stretch.size - 1, 0, -1):
        row = stretch[position]
        work.left[rows.labels[row]] += work.fixed[row]
        left_weight += work.fixed[row]
        if ranks[row] == ranks[stretch[position - 1]]:
            continue
        step = _two_way_gain(work, left_weight, weight)
        if rows.categorical[column] or ranks[row] == rows.missing:
            for label in range(work.rest.size):
                work.rest[label], work.left[label] = work.rest[label] - work.left[label], 0
            gain += step
            weight, left_weight = weight - left_weight, 0
        elif step >= threshold_gain - tie:
            threshold_gain, n_below = max(step, threshold_gain), position
    return max(gain + max(threshold_gain, 0.0), 0.0), n_below


@inline
def _choose_split(rows: Rows, work: Workspace, node: Any, weight: int) -> None:
    """Fill in the node's column, gain and threshold, unless no column varies in it."""
    best, n_below = -math.inf, 0
    for column in range(len(rows.ranks)):
        stretch = rows.orders[column, node.start : node.stop]
        if rows.ranks[column, stretch[0]] != rows.ranks[column, stretch[-1]]:
            gain, position = _score_column(rows, work, column, stretch, weight)
            if gain > best + TIE * weight:
                best, n_below = gain, position
                node.column, node.gain = column, gain / weight / math.log(2)
    if n_below:
        low, high = rows.orders[node.column, node.start + n_below - 1], rows.orders[node.column, node.start + n_below]
        node.threshold = middle(_value(rows, node.column, low), _value(rows, node.column, high))
    elif node.column != LEAF and not rows.categorical[node.column]:
        node.threshold = math.inf  # one number, and missing values


@inline
def _value(rows: Rows, column: int, row: int) -> float:
    rank = rows.ranks[column, row]
    return math.nan if rank == rows.missing else rows.levels.values[rows.levels.starts[column] + rank]


@inline
def _branch(node: Any, value: float) -> int:
    if math.isnan(value):
        return MISSING
    if math.isnan(node.threshold):
        return int(value)
    return BELOW if value <= node.threshold else ABOVE


@inline
def _start_leaf(node: Any, branch: int, depth: int, start: int) -> None:
    node.column, node.threshold, node.gain = LEAF, math.nan, 0.0
    node.first_child, node.n_children = 0, 0
    node.branch, node.depth, node.start = branch, depth, start


@inline
def _add_children(rows: Rows, work: Workspace, nodes: Array, node: Any) -> None:
    for position in range(node.start, node.stop):
        row = rows.orders[node.column, position]
        branch, end = _branch(node, _value(rows, node.column, row)), node.first_child + node.n_children
        if node.n_children == 0 or branch != nodes[end - 1].branch:
            _start_leaf(nodes[end], branch, node.depth + 1, position)
            node.n_children += 1
        nodes[node.first_child + node.n_children - 1].stop = position + 1
        work.children[row] = node.n_children - 1


@inline
def _partition(order: Array, work: Workspace, nodes: Array, node: Any) -> None:
    for child in range(node.n_children):
        work.cursors[child] = nodes[node.first_child + child].start
    for row in order[node.start : node.stop]:
        work.parted[work.cursors[work.children[row]]] = row
        work.cursors[work.children[row]] += 1
    for position in range(node.start, node.stop):
        order[position] = work.parted[position]


@cpu_kernel
def grow_id3(rows: Rows, work: Workspace, max_depth: int, min_samples_split: int, nodes: Array) -> int:
    """Fill in `nodes`, which has room for two per row, and return how many there are."""
    _start_leaf(nodes[0], 0, 0, 0)
    nodes[0].stop = rows.labels.size
    number, n_nodes = 0, 1
    while number < n_nodes:
        node, number = nodes[number], number + 1
        if node.depth < max_depth and node.stop - node.start >= min_samples_split:
            weight, is_mixed = _weigh(rows, work, rows.orders[0, node.start : node.stop])
            if is_mixed:
                _choose_split(rows, work, node, weight)
        if node.column != LEAF:
            node.first_child = n_nodes
            _add_children(rows, work, nodes, node)
            n_nodes += node.n_children
            for column in range(len(rows.orders)):
                _partition(rows.orders[column], work, nodes, node)
    return n_nodes


@cpu_kernel
def count_id3_classes(rows: Rows, nodes: Array, counts: Array) -> None:
    """Add each class's weight in each grown node to `counts`."""
    for number in range(nodes.size):
        for row in rows.orders[0, nodes[number].start : nodes[number].stop]:
            counts[number, rows.labels[row]] += rows.weights[row]


@cpu_kernel
def walk_id3(nodes: Array, values: Array, ends: Array) -> None:
    """Find where each row of `values` ends: at a leaf, or at a split that has no branch for it."""
    for row in range(len(values)):
        number = 0
        while nodes[number].column != LEAF:
            node = nodes[number]
            branch = _branch(node, values[row, node.column])
            child, remaining = node.first_child, node.n_children
            while remaining > 1:
                half = remaining >> 1
                child += half if nodes[child + half].branch <= branch else 0
                remaining -= half
            if nodes[child].branch != branch:
                break
            number = child
        ends[row] = number
