"""Derive the statistics of a tree's splits from those of its leaves. Each `tree` here is a `Trees` of one tree."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from ..compiler.compilation import allocating_cpu_kernel, allocating_step, cpu_kernel, inline
from ..layout import ENTROPY, POISSON, Array, Trees, first_leaf, left_child
from ..rules.routing import child_for, is_set_column


class Targets(NamedTuple):
    """How to read a tree's leaves."""

    criterion: int
    n_classes: int  # over all outputs. 0 for regression
    n_outputs: int
    has_shares: bool
    scale: float  # multiplies the means of a regression


class Statistics(NamedTuple):
    """One entry for each node of a tree, but for `means`."""

    parents: Array  # int32: -1 for the root
    depths: Array  # int32
    rows: Array  # int64: the distinct in-bag rows
    weights: Array  # float64
    impurities: Array  # float64: the mean over the outputs
    decreases: Array  # float64: the impurity that a split removes, times its share of the tree's weight. 0 for a leaf
    means: Array  # float64, slots x channels: each output's mean, or each class's share
    slots: Array  # int32: the node's row of `means`. Nodes may share one if neither is the other's sibling or ancestor


@allocating_step
def tree_of(trees: Trees, tree: int) -> Trees:
    """Views of one tree's part of each array. Its starts stay those in the whole."""
    nodes, shares = trees.node_starts[tree : tree + 2], trees.share_starts[tree : tree + 2]
    first, stop = first_leaf(trees.node_starts, tree), first_leaf(trees.node_starts, tree + 1)
    return Trees(
        nodes,
        shares,
        trees.nodes[nodes[0] : nodes[1]],
        trees.leaf_weights[first:stop],
        trees.leaf_errors[first:stop],
        trees.share_classes[shares[0] : shares[1]],
        trees.shares[shares[0] : shares[1]],
    )


@cpu_kernel
def write_ancestry(nodes: Array, parents: Array, depths: Array) -> None:
    """Each node's parent and depth. Parents come before their children."""
    parents[0], depths[0] = -1, 0
    for node in range(nodes.size):
        if nodes[node].child > 0:
            left = left_child(nodes[node].child)
            parents[left] = parents[left + 1] = node
            depths[left] = depths[left + 1] = depths[node] + 1


@inline
def _read_means(tree: Trees, node: int, targets: Targets, means: Array) -> None:
    leaf = tree.nodes[node]
    for channel in range(means.size):
        means[channel] = 0.0
    if not targets.has_shares:
        means[means.size - 1] = leaf.value * targets.scale
        if targets.n_classes:
            means[0] = 1 - leaf.value
    elif leaf.feature >= 0:
        means[leaf.feature] = 1.0
    else:
        for share in range(~leaf.feature, ~leaf.feature + int64(leaf.value)):
            means[tree.share_classes[share]] = tree.shares[share] * targets.scale


@inline
def _log_term(criterion: int, mean: float, reference: float) -> float:
    """mean x log(mean / reference), in bits for entropy."""
    if mean <= 0 or reference <= 0 or mean == reference:
        return 0.0
    return mean * (math.log2(mean / reference) if criterion == ENTROPY else math.log(mean / reference))


@inline
def _class_impurity(targets: Targets, shares: Array) -> float:
    total = 0.0
    for share in shares:
        total += -_log_term(ENTROPY, share, 1.0) if targets.criterion == ENTROPY else share * (1 - share)
    return total / targets.n_outputs


@inline
def _read_leaf(tree: Trees, node: int, leaf: int, targets: Targets, out: Statistics) -> None:
    means = out.means[out.slots[node]]
    _read_means(tree, node, targets, means)
    out.rows[node], out.weights[node] = -tree.nodes[node].child, tree.leaf_weights[leaf]
    out.decreases[node] = 0.0
    out.impurities[node] = _class_impurity(targets, means) if targets.n_classes else tree.leaf_errors[leaf]


@inline
def _merge_children(node: int, left: int, targets: Targets, total_weight: float, out: Statistics) -> None:
    """A split's impurity is that within its children plus that between their means, which is what it removes."""
    right, criterion = left + 1, targets.criterion
    weight = out.weights[left] + out.weights[right]
    left_part, right_part = out.weights[left] / weight, out.weights[right] / weight
    between = 0.0
    for channel in range(out.means.shape[1]):
        left_mean, right_mean = out.means[out.slots[left], channel], out.means[out.slots[right], channel]
        difference = right_mean - left_mean
        # Starting from the heavier child, a light one with a huge mean costs no precision.
        mean = left_mean + difference * right_part if right_part < 0.5 else right_mean - difference * left_part
        out.means[out.slots[node], channel] = mean
        if criterion in (ENTROPY, POISSON):
            between += left_part * _log_term(criterion, left_mean, mean)
            between += right_part * _log_term(criterion, right_mean, mean)
        else:
            between += left_part * right_part * difference * difference
    between = max(between, 0.0) / targets.n_outputs
    out.rows[node], out.weights[node] = out.rows[left] + out.rows[right], weight
    out.impurities[node] = left_part * out.impurities[left] + right_part * out.impurities[right] + between
    out.decreases[node] = weight / total_weight * between


@inline
def summarise_branch(tree: Trees, root: int, leaf: int, targets: Targets, total_weight: float, out: Statistics) -> int:
    """Fill in `root` and the nodes below it, children first. `leaf` numbers its first leaf; the next is returned."""
    node = int64(root)
    while True:
        while tree.nodes[node].child > 0:
            node = left_child(tree.nodes[node].child)
        _read_leaf(tree, node, leaf, targets, out)
        leaf += 1
        while node != root and node & 1 == 0:  # a right child finishes its parent
            _merge_children(out.parents[node], node - 1, targets, total_weight, out)
            node = out.parents[node]
        if node == root:
            return leaf
        node += 1


@cpu_kernel
def summarise_tree(tree: Trees, targets: Targets, total_weight: float, out: Statistics) -> None:
    summarise_branch(tree, int64(0), int64(0), targets, total_weight, out)


@allocating_cpu_kernel
def statistics_of(tree: Trees, targets: Targets, all_means: bool) -> Statistics:
    """With `all_means`, each node has a slot of its own. Otherwise there are two for each depth."""
    size = tree.nodes.size
    parents, depths, slots = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    write_ancestry(tree.nodes, parents, depths)
    n_slots, total_weight = 0, 0.0
    for node in range(size):
        slots[node] = node if all_means else 2 * depths[node] + (node & 1)
        n_slots = max(n_slots, slots[node] + 1)
    for weight in tree.leaf_weights:
        total_weight += weight
    means = np.empty((n_slots, targets.n_classes or targets.n_outputs))
    rows, weights, impurities, decreases = np.empty(size, np.int64), np.empty(size), np.empty(size), np.empty(size)
    statistics = Statistics(parents, depths, rows, weights, impurities, decreases, means, slots)
    summarise_tree(tree, targets, total_weight, statistics)
    return statistics


@cpu_kernel
def write_paths(parents: Array, first_node: int, leaves: Array, ends: Array, paths: Array) -> None:
    """Write the nodes from the root to each of `leaves`, plus `first_node`, into the stretches that stop at `ends`."""
    for row in range(leaves.size):
        node, position = int64(leaves[row]), ends[row]
        while node >= 0:
            position -= 1
            paths[position], node = first_node + node, parents[node]


@allocating_cpu_kernel
def add_dependence(nodes: Array, statistics: Statistics, columns: Array, points: tuple, out: Array) -> None:
    """Add the tree's partial dependence at each point of a grid to `out`, which is channels x points.

    `points` is (the grid, whether each feature takes sets). `columns` gives each feature's column of the grid, or -1.
    A split on such a feature is followed both ways, in proportion to the training weight on each side.
    """
    grid, takes_sets = points
    weights, pending = statistics.weights, [(int64(0), 1.0)]
    for point in range(len(grid)):
        pending.clear()
        pending.append((int64(0), 1.0))
        while pending:
            number, part = pending.pop()
            node = nodes[number]
            if node.child < 0:
                for channel in range(len(out)):
                    out[channel, point] += part * statistics.means[number, channel]
            elif columns[node.feature] >= 0:
                value = grid[point, columns[node.feature]]
                is_set = is_set_column(takes_sets, node.feature)
                pending.append((child_for(value, node.value, node.child, is_set), part))
            else:
                for child in range(left_child(node.child), left_child(node.child) + 2):
                    pending.append((child, part * (weights[child] / weights[number])))
