"""Exact path-dependent Shapley values of one tree, by quadrature, for many rows in step.

On the path to a leaf, let z be the share of the training weight that follows a feature's splits, and o be 1 if the row
follows them all, or else 0. Give the feature the factor f(t) = z (1 - t) + o t. The leaf then adds to the feature

    the leaf's value x the integral over [0, 1] of (the product of all features' factors) x (o - z) / f(t).

The integrand is a polynomial, of a degree below the number of features on the path, so a Gauss-Legendre rule of half
as many points is exact. Products are passed down the tree, and their sums over leaves are passed up. Each edge credits
its feature with the sum below it, times the change that the edge makes to (o - z) / f(t). So a node costs one step per
point. All factors lie in (0, 1], and nothing is lost to cancellation on deep trees.
"""

from typing import NamedTuple

from numba import int64

from ..compiler.arithmetic import LANES, Number, spread, where
from ..compiler.compilation import cpu_kernel, inline
from ..compiler.lanes import lane_sum, load, store
from ..layout import Array, Trees, left_child
from ..rules.leaves import add_shares
from ..rules.routing import child_for, is_set_column

# A row's *course* at an edge: it left the feature's splits at an earlier one, leaves them here, or follows them still.
# Each is the start of a vector in `Path.by_course`.
GONE, LEAVING, STAYING = range(0, 3 * LANES, LANES)


class Tree(NamedTuple):
    trees: Trees  # of one tree, with each leaf's vote as its value
    takes_sets: Array
    sources: Array  # the column that each feature comes from. A column's features count as one
    parents: Array
    weights: Array  # of each node
    points: Array  # eight of the quadrature rule's, in (0, 1)
    point_weights: Array


class Path(NamedTuple):
    """Room for the state of each edge from the root down, by the depth of its lower end. A vector has a point per lane.

    Depth 0 stands for no edge. There all rows are STAYING, and `shares`, `inverses` and `products` have ones.
    """

    latest: Array  # per column: the depth of its last edge so far. It starts and ends as zeros
    earlier: Array  # the depth of the edge before, on the same feature
    shares: Array  # z
    inverses: Array  # a vector per depth: 1 / f(t), where o is 1
    courses: Array  # depths x rows
    by_course: Array  # three vectors for the edge in hand
    products: Array  # depths x a vector per row
    sums: Array  # depths x channels x a vector per row
    has_sum: Array  # depths x channels: deep branches hold few classes, and the others are skipped. It starts as False
    vote: Array  # 1 x channels: one leaf's. It starts and ends as zeros


@inline
def _set_by_course(path: Path, if_gone: float, if_leaving: Number, if_staying: Number) -> None:
    store(path.by_course, GONE, spread(if_gone, if_leaving))
    store(path.by_course, LEAVING, if_leaving)
    store(path.by_course, STAYING, if_staying)


@inline
def _descend(tree: Tree, node: int, depth: int, features: Array, rows: tuple, path: Path) -> None:
    """Take the edge into `node`."""
    parent, n_rows = tree.parents[node], rows[1]
    split = tree.trees.nodes[parent]
    feature, threshold, child = split.feature, split.value, split.child
    column = tree.sources[feature]
    earlier, part = path.latest[column], tree.weights[node] / tree.weights[parent]
    path.earlier[depth], path.latest[column] = earlier, depth
    path.shares[depth] = path.shares[earlier] * part

    values = features[feature, rows[0] :]
    before, courses = path.courses[earlier], path.courses[depth]
    is_set = is_set_column(tree.takes_sets, feature)
    for row in range(n_rows):
        course = where(child_for(values[row], threshold, child, is_set) == node, STAYING, LEAVING)
        courses[row] = where(before[row] == STAYING, course, GONE)

    t, undo = load(tree.points, 0), load(path.inverses, earlier * LANES)
    without = (1.0 - t) * path.shares[depth]
    store(path.inverses, depth * LANES, 1.0 / (without + t))
    _set_by_course(path, part, without * undo, (without + t) * undo)
    above, products = path.products[depth - 1], path.products[depth]
    for row in range(n_rows):
        store(products, row * LANES, load(above, row * LANES) * load(path.by_course, courses[row]))


@inline
def _start_sums(tree: Tree, node: int, depth: int, n_rows: int, path: Path) -> None:
    """At a leaf."""
    leaf, vote = tree.trees.nodes[node], path.vote
    add_shares(tree.trees, 0, leaf.value, leaf.feature, vote, 0)
    for channel in range(vote.shape[1]):
        value, vote[0, channel] = vote[0, channel], 0.0
        path.has_sum[depth, channel] = value != 0
        products, sums = path.products[depth], path.sums[depth, channel]
        for row in range(n_rows if value else 0):
            store(sums, row * LANES, load(products, row * LANES) * value)


@inline
def _weigh_changes(tree: Tree, depth: int, path: Path) -> None:
    """Note the change that an edge makes to (o - z) / f(t), times the weight of each point."""
    earlier = path.earlier[depth]
    t, weights = load(tree.points, 0), load(tree.point_weights, 0)
    before = load(path.inverses, earlier * LANES) * (1 - path.shares[earlier])
    staying = load(path.inverses, depth * LANES) * (1 - path.shares[depth])
    _set_by_course(path, 0.0, weights * (1.0 / (t - 1.0) - before), weights * (staying - before))


@inline
def _pass_up(depth: int, channel: int, n_rows: int, path: Path, credits: Array) -> None:
    """Credit an edge with one channel's sum, and add that to the sum of the edge above."""
    courses, is_first = path.courses[depth], not path.has_sum[depth - 1, channel]
    sums, above = path.sums[depth, channel], path.sums[depth - 1, channel]
    for row in range(n_rows):
        below = load(sums, row * LANES)
        credits[row] += lane_sum(below * load(path.by_course, courses[row]))
        store(above, row * LANES, below if is_first else below + load(above, row * LANES))
    path.has_sum[depth, channel], path.has_sum[depth - 1, channel] = False, True


@inline
def _ascend(tree: Tree, node: int, depth: int, rows: tuple, path: Path, out: Array) -> None:
    """Go back over the edge into `node`, once all below it is summed."""
    column = tree.sources[tree.trees.nodes[tree.parents[node]].feature]
    path.latest[column] = path.earlier[depth]
    _weigh_changes(tree, depth, path)
    for channel in range(out.shape[1]):
        if path.has_sum[depth, channel]:
            _pass_up(depth, channel, rows[1], path, out[column, channel, rows[0] :])


@inline
def _visit_nodes(tree: Tree, features: Array, rows: tuple, path: Path, out: Array) -> None:
    """Depth first. `rows` is (the first, how many)."""
    nodes = tree.trees.nodes
    node, depth = int64(1), int64(1)
    while depth:
        _descend(tree, node, depth, features, rows, path)
        if nodes[node].child > 0:
            node, depth = left_child(nodes[node].child), depth + 1
            continue
        _start_sums(tree, node, depth, rows[1], path)
        while depth:
            _ascend(tree, node, depth, rows, path, out)
            if node & 1:  # a left child, whose sibling is next
                node += 1
                break
            node, depth = tree.parents[node], depth - 1


@cpu_kernel
def add_shapley_values(tree: Tree, features: Array, path: Path, out: Array) -> None:
    """`features` is features x rows, and `out` is columns x channels x rows. The tree has at least one split."""
    n_rows, step = features.shape[1], path.courses.shape[1]
    for first in range(0, n_rows, step):
        _visit_nodes(tree, features, (first, min(step, n_rows - first)), path, out)
