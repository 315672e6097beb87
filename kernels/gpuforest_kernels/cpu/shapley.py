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

from ..compilation import cpu_kernel, inline
from ..layout import Array, Trees, left_child
from ..leaves import add_shares
from .detours import child_for


class Tree(NamedTuple):
    trees: Trees  # of one tree, with each leaf's vote as its value
    takes_sets: Array
    parents: Array
    weights: Array  # of each node
    points: Array  # of the quadrature rule, in (0, 1)
    point_weights: Array


class Path(NamedTuple):
    """Room for the state of each edge from the root down, by the depth of its lower end.

    Depth 0 stands for no edge, and has ones in `shares`, `inverses`, `follows` and `products`.
    """

    latest: Array  # per feature: the depth of its last edge so far. It starts and ends as zeros
    earlier: Array  # the depth of the edge before, on the same feature
    shares: Array  # z
    inverses: Array  # depths x points: 1 / f(t), where o is 1
    follows: Array  # depths x rows: o
    products: Array  # depths x points x rows
    sums: Array  # depths x channels x points x rows
    has_sum: Array  # depths x channels: deep branches hold few classes, and the others are skipped. It starts as False
    vote: Array  # 1 x channels: one leaf's. It starts and ends as zeros


@inline
def _descend(tree: Tree, node: int, depth: int, columns: Array, rows: tuple, path: Path) -> None:
    """Take the edge into `node`."""
    parent, n_rows = tree.parents[node], rows[1]
    split = tree.trees.nodes[parent]
    feature, threshold, child = split.feature, split.value, split.child
    earlier, part = path.latest[feature], tree.weights[node] / tree.weights[parent]
    path.earlier[depth], path.latest[feature], path.shares[depth] = earlier, depth, path.shares[earlier] * part

    values, followed, follows = columns[feature, rows[0] :], path.follows[earlier], path.follows[depth]
    is_set = tree.takes_sets.size > 0 and tree.takes_sets[feature]
    for row in range(n_rows):
        follows[row] = followed[row] * (child_for(values[row], threshold, child, is_set) == node)

    for point, t in enumerate(tree.points):
        undo, without = path.inverses[earlier, point], path.shares[depth] * (1 - t)
        if_staying, if_leaving, path.inverses[depth, point] = (without + t) * undo, without * undo, 1 / (without + t)
        above, products = path.products[depth - 1, point], path.products[depth, point]
        for row in range(n_rows):
            factor = if_leaving if followed[row] else part
            products[row] = above[row] * (if_staying if follows[row] else factor)


@inline
def _start_sums(tree: Tree, node: int, depth: int, n_rows: int, path: Path) -> None:
    """At a leaf."""
    leaf, vote = tree.trees.nodes[node], path.vote
    add_shares(tree.trees, 0, leaf.value, leaf.feature, vote, 0)
    for channel in range(vote.shape[1]):
        value, vote[0, channel] = vote[0, channel], 0.0
        path.has_sum[depth, channel] = value != 0
        for point in range(tree.points.size if value else 0):
            products, sums = path.products[depth, point], path.sums[depth, channel, point]
            for row in range(n_rows):
                sums[row] = value * products[row]


@inline
def _pass_up(tree: Tree, depth: int, channel: int, n_rows: int, path: Path, credits: Array) -> None:
    """Credit an edge with one channel's sum, and add that to the sum of the edge above."""
    earlier, is_first = path.earlier[depth], not path.has_sum[depth - 1, channel]
    followed, follows = path.follows[earlier], path.follows[depth]
    old_share, share = path.shares[earlier], path.shares[depth]
    for point, t in enumerate(tree.points):
        weight, before = tree.point_weights[point], (1 - old_share) * path.inverses[earlier, point]
        if_staying = weight * ((1 - share) * path.inverses[depth, point] - before)
        if_leaving = weight * (-1 / (1 - t) - before)
        sums, above = path.sums[depth, channel, point], path.sums[depth - 1, channel, point]
        for row in range(n_rows):
            change = followed[row] * if_leaving
            credits[row] += sums[row] * (if_staying if follows[row] else change)
        for row in range(n_rows):
            above[row] = sums[row] if is_first else sums[row] + above[row]
    path.has_sum[depth, channel], path.has_sum[depth - 1, channel] = False, True


@inline
def _ascend(tree: Tree, node: int, depth: int, rows: tuple, path: Path, out: Array) -> None:
    """Go back over the edge into `node`, once all below it is summed."""
    feature = tree.trees.nodes[tree.parents[node]].feature
    path.latest[feature] = path.earlier[depth]
    for channel in range(out.shape[1]):
        if path.has_sum[depth, channel]:
            _pass_up(tree, depth, channel, rows[1], path, out[feature, channel, rows[0] :])


@inline
def _visit_nodes(tree: Tree, columns: Array, rows: tuple, path: Path, out: Array) -> None:
    """Depth first. `rows` is (the first, how many)."""
    nodes, node, depth = tree.trees.nodes, int64(1), int64(1)
    while depth:
        _descend(tree, node, depth, columns, rows, path)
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
def add_shapley_values(tree: Tree, columns: Array, path: Path, out: Array) -> None:
    """`columns` is features x rows, and `out` is features x channels x rows. The tree has at least one split."""
    n_rows, step = columns.shape[1], path.follows.shape[1]
    for first in range(0, n_rows, step):
        _visit_nodes(tree, columns, (first, min(step, n_rows - first)), path, out)
