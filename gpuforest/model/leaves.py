"""Read leaves as whole arrays. See `gpuforest_kernels.layout` for how a node holds one."""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array, Trees


class MixedLeaves(NamedTuple):
    """The leaves that have a list of shares."""

    nodes: Array
    firsts: Array  # of their shares, among those of all the trees
    counts: Array  # float64, as they are stored

    def list_shares(self) -> tuple[Array, Array]:
        """For each of their shares: its node, and its place among those of all the trees."""
        counts = self.counts.astype(np.int64)
        entries = (self.firsts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())
        return self.nodes.repeat(counts), entries


def mixed_leaves(nodes: Array, node_starts: Array, share_starts: Array) -> MixedLeaves:
    mixed = np.flatnonzero(nodes["feature"] < 0)
    leaves = nodes.take(mixed)
    tree_shares = share_starts[:-1].repeat(np.diff(mixed.searchsorted(node_starts)))
    return MixedLeaves(mixed, tree_shares + ~leaves["feature"], leaves["value"])


def winning_classes(trees: Trees, has_shares: bool) -> Array:
    """For each leaf among the nodes, the class with the greatest share; the first of equals."""
    if not has_shares:
        return (trees.nodes["value"] > 0.5).astype(np.int32)
    mixed = mixed_leaves(trees.nodes, trees.node_starts, trees.share_starts)
    starts = np.sort(mixed.firsts)
    greatest = np.repeat(np.maximum.reduceat(trees.shares, starts), np.diff(starts, append=len(trees.shares)))
    leaders = np.flatnonzero(trees.shares == greatest)
    winners = trees.nodes["feature"].copy()
    winners[mixed.nodes] = trees.share_classes[leaders[leaders.searchsorted(mixed.firsts)]]
    return winners


def dense_shares(trees: Trees, tree: int, n_votes: int) -> Array:
    """Leaves x classes or channels, for one tree whose leaves have shares."""
    nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
    leaves = nodes[nodes["child"] < 0]
    shares = np.zeros((len(leaves), n_votes))
    is_pure = leaves["feature"] >= 0
    shares[is_pure, leaves["feature"][is_pure]] = leaves["value"][is_pure]
    mixed = mixed_leaves(leaves, np.array([0, len(leaves)]), trees.share_starts[tree : tree + 2])
    owners, entries = mixed.list_shares()
    shares[owners, trees.share_classes[entries]] = trees.shares[entries]
    return shares
