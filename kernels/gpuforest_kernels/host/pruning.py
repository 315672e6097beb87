"""Choose the splits of one tree that stay, and rewrite it without the rest.

`splits` has a flag for each node: whether it stays a split, should its ancestors all stay. Each rule clears some.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numba import int64

from ..compiler.compilation import allocating_cpu_kernel, cpu_kernel, inline
from ..layout import Array, Trees, left_child
from .statistics import Statistics, Targets, statistics_of, summarise_branch, tree_of


class Limits(NamedTuple):
    least_decrease: float
    most_leaves: int  # 0 for any number
    alpha: float
    scale: float  # of the targets while splits are ranked, if their squares would vanish. Otherwise 1


@allocating_cpu_kernel
def keep_best_first(nodes: Array, decreases: Array, max_leaves: int, splits: Array) -> None:
    """Grow from the root, always by the split with the greatest decrease, up to `max_leaves` leaves."""
    frontier, n_leaves = [(-decreases[0], int64(0))], 1
    while frontier:
        node = heapq.heappop(frontier)[1]
        if splits[node] and n_leaves < max_leaves:
            n_leaves += 1
            for child in range(left_child(nodes[node].child), left_child(nodes[node].child) + 2):
                heapq.heappush(frontier, (-decreases[child], child))
        else:
            splits[node] = False


@inline
def _sum_branch(nodes: Array, decreases: Array, node: int, gains: Array, sizes: Array) -> None:
    """The sum of the decreases of a branch's splits, and their number, from those of its two children."""
    left = left_child(nodes[node].child)
    gains[node] = decreases[node] + gains[left] + gains[left + 1]
    sizes[node] = 1 + sizes[left] + sizes[left + 1]


@allocating_cpu_kernel
def keep_worth_their_cost(nodes: Array, decreases: Array, alpha: float, splits: Array) -> None:
    """Minimal cost-complexity pruning: from the leaves up, drop each branch that gains at most `alpha` per split."""
    gains, sizes = np.zeros(nodes.size), np.zeros(nodes.size)
    for node in range(nodes.size - 1, -1, -1):
        if splits[node]:
            _sum_branch(nodes, decreases, node, gains, sizes)
            if gains[node] / sizes[node] <= alpha:
                splits[node], gains[node], sizes[node] = False, 0.0, 0.0


@allocating_cpu_kernel
def cut_weakest_links(nodes: Array, parents: Array, decreases: Array, alphas: Array, losses: Array) -> int:
    """Drop the branch that gains least per split, until none is left. Return the number of steps.

    Each step writes that gain per split to `alphas`, and the whole gain to `losses`. A cut can only strengthen the
    branches above it, so their entries in the heap are left too low, and mended when they come up.
    """
    gains, sizes = np.zeros(nodes.size), np.zeros(nodes.size)
    links = [(0.0, int64(0)) for _ in range(0)]
    for node in range(nodes.size - 1, -1, -1):
        if nodes[node].child > 0:
            _sum_branch(nodes, decreases, node, gains, sizes)
            heapq.heappush(links, (gains[node] / sizes[node], node))
    n_steps = 0
    while sizes[0]:
        alpha, node = heapq.heappop(links)
        above = node
        while above >= 0 and sizes[above]:
            above = parents[above]
        if above >= 0:  # it went with a larger branch
            continue
        if gains[node] / sizes[node] > alpha:
            heapq.heappush(links, (gains[node] / sizes[node], node))
            continue
        alphas[n_steps], losses[n_steps] = alpha, gains[node]
        n_steps += 1
        gains[node] = sizes[node] = 0.0
        while node:
            node = parents[node]
            _sum_branch(nodes, decreases, node, gains, sizes)
    return n_steps


@inline
def _write_means(means: Array, targets: Targets, out: Trees, node: int, first_share: int) -> int:
    """Store a leaf's means in the form that `layout` gives for its kind. Return where its shares end."""
    leaf, end = out.nodes[node], first_share
    if not targets.has_shares:
        leaf.value, leaf.feature = 0.0 if targets.n_classes == 1 else means[means.size - 1], 0
        return end
    for channel in range(means.size):
        if targets.n_outputs > 1 or means[channel] > 0:
            out.share_classes[end], out.shares[end] = channel, means[channel]
            end += 1
    if end == first_share + 1:
        leaf.value, leaf.feature = 1.0, out.share_classes[first_share]
        return first_share
    leaf.value, leaf.feature = end - first_share, ~first_share
    return end


@cpu_kernel
def write_pruned(tree: Trees, splits: Array, targets: Targets, statistics: Statistics, path: Array, out: Trees) -> None:
    """Copy `tree` to `out` in depth-first order, with a leaf for each branch whose root is not among `splits`.

    `path` has room for the new number of a node at each depth. Nodes share slots, so each new leaf's means are
    derived afresh from its branch.
    """
    old = old_leaf = n_leaves = n_shares = path[0] = int64(0)
    n_nodes = 1
    while True:
        depth = statistics.depths[old]
        new = path[depth]
        if splits[old]:
            split, left = tree.nodes[old], left_child(tree.nodes[old].child)
            out.nodes[new].value, out.nodes[new].feature = split.value, split.feature
            out.nodes[new].child = n_nodes + split.child - left
            old = left
            path[depth + 1] = n_nodes
            n_nodes += 2
            continue
        old_leaf = summarise_branch(tree, old, old_leaf, targets, statistics.weights[0], statistics)
        n_shares = _write_means(statistics.means[statistics.slots[old]], targets, out, new, n_shares)
        out.nodes[new].child, out.leaf_weights[n_leaves] = -statistics.rows[old], statistics.weights[old]
        if not targets.n_classes:
            out.leaf_errors[n_leaves] = statistics.impurities[old]
        n_leaves += 1
        while old and old & 1 == 0:  # climb to the nearest left child, whose sibling comes next
            old = statistics.parents[old]
        if old == 0:
            out.node_starts[1], out.share_starts[1] = out.node_starts[0] + n_nodes, out.share_starts[0] + n_shares
            return
        old += 1
        path[statistics.depths[old]] += 1


@allocating_cpu_kernel
def prune_trees(trees: Trees, first: int, targets: Targets, limits: Limits, out: Trees) -> None:
    """As many trees as `out` has starts for, from `first` on."""
    for index in range(out.node_starts.size - 1):
        tree = tree_of(trees, first + index)
        nodes, statistics = tree.nodes, statistics_of(tree, targets, np.bool_(False))
        splits, decreases = np.empty(nodes.size, np.bool_), statistics.decreases
        for node in range(nodes.size):
            splits[node] = nodes[node].child > 0 and decreases[node] >= limits.least_decrease
        if limits.most_leaves:
            scaled = Targets(targets.criterion, targets.n_classes, targets.n_outputs, targets.has_shares, limits.scale)
            ranked = statistics if limits.scale == 1 else statistics_of(tree, scaled, np.bool_(False))
            keep_best_first(nodes, ranked.decreases, limits.most_leaves, splits)
        if limits.alpha:
            keep_worth_their_cost(nodes, decreases, limits.alpha, splits)
        out.node_starts[index + 1], out.share_starts[index + 1] = out.nodes.size, out.shares.size  # all that is left
        write_pruned(tree, splits, targets, statistics, np.empty(nodes.size, np.int64), tree_of(out, index))


@cpu_kernel
def clip_leaves(nodes: Array, means: Array, constraints: Array, lows: Array, highs: Array) -> None:
    """Pass bounds down the tree, and clip its leaves to them. A constrained split parts its range between its sides."""
    lows[0], highs[0] = -np.inf, np.inf
    for number in range(nodes.size):
        node, low, high = nodes[number], lows[number], highs[number]
        if node.child < 0:
            node.value = min(max(node.value, low), high)
            continue
        left = left_child(node.child)
        lows[left] = lows[left + 1] = low
        highs[left] = highs[left + 1] = high
        if constraints[node.feature]:
            lower, upper = (left, left + 1) if constraints[node.feature] > 0 else (left + 1, left)
            highs[lower] = lows[upper] = min(max((means[left] + means[left + 1]) / 2, low), high)
