"""Grow trees one after another, each depth first, on one thread."""

from typing import Any, NamedTuple

from numba import uint64

from ..arithmetic import reinterpret
from ..children import Tally, child_bounds, child_scale, gap_of, missing_goes_left, threshold, write_split
from ..compilation import cpu_kernel, inline
from ..draws import child_key, root_key
from ..fixed_point import root_scale
from ..lanes import is_raised
from ..layout import SQUARES, Array, Rules, Sampling, TrainingSet, Trees, first_leaf
from ..leaves import Address, Leaf, leaf_writer
from ..sets import takes_sets
from ..splits import UNBOUNDED, trend_of
from .features import admit, forget_constants, kept_start
from .partition import partition, tally_split
from .sampling import list_samples
from .searching import Split, find_split
from .sets import read_set
from .values import Source, unpack
from .workspace import Node, Table, Workspace


@inline
def _alone(value: Any, team_size: int) -> Any:
    return value


_write_leaf = leaf_writer(_alone, _alone)


class Job(NamedTuple):
    table: Table
    training: TrainingSet
    sampling: Sampling
    seeds: Array
    masks: Array


def is_plain(rules: Rules) -> bool:
    return rules.criterion == SQUARES and not (
        rules.n_channels or rules.is_random or rules.is_monotonic or rules.has_sets
    )


@cpu_kernel
def grow_plain_trees(job: Job, rules: Rules, space: Workspace, trees: Trees) -> None:
    """For rules that are plain. With the other branches compiled away, it takes a tenth less time."""
    limits = rules.max_features, rules.max_depth, rules.min_samples_split, rules.min_samples_leaf
    weights = rules.min_weight_leaf, rules.min_weight_split
    _grow(job, Rules(SQUARES, rules.n_classes, 0, 0, 0, 0, *(limits + weights)), space, trees)


@cpu_kernel
def grow_trees(job: Job, rules: Rules, space: Workspace, trees: Trees) -> None:
    _grow(job, rules, space, trees)


@inline
def _grow(job: Job, rules: Rules, space: Workspace, trees: Trees) -> None:
    table, training, sampling, seeds, masks = job
    for tree in range(seeds.size):
        weights = (
            sampling.weights[min(tree, len(sampling.weights) - 1)] if sampling.weights.size else space.leaf.weights[:0]
        )
        source = Source(space.bag, weights, training.targets, training.outputs, rules.n_classes > 0)
        n_samples = list_samples(sampling, source, seeds[tree], space.counts, space.halt)
        admit(space.features, masks[tree])
        root = Node(
            0, n_samples, 0, 0, root_key(seeds[tree]), 0, root_scale(sampling.total_weight), UNBOUNDED[0], UNBOUNDED[1]
        )
        _push(space.stack, 0, root)

        first_node, first_share = trees.node_starts[tree], trees.share_starts[tree]
        leaf, share = first_leaf(trees.node_starts, tree), first_share
        n_pending, n_splits, n_constant = 1, 0, 0
        while n_pending and not is_raised(space.halt):
            n_pending -= 1
            node = _pop(space.stack, n_pending)
            forget_constants(space.features, n_constant, node.n_constant)
            split = find_split(table, training, rules, source, space, node)
            n_rows, n_constant = node.stop - node.start, split.n_constant
            if split.feature < 0:
                unpack(source, node.start, node.stop, space.leaf)
                at = Address(first_node + node.number, leaf, share, first_share)
                share += _write_leaf(rules, Leaf(space.leaf, training.outputs, 0, n_rows, 0, 1), trees, at)
                leaf += 1
                continue

            ranks, first = space.features.ranks, kept_start(space.features, n_rows)
            tally = tally_split(rules, ranks, first, n_rows, space.sums.pairs, (table.missing, split.choice))
            test, missing_left = (table.missing, split.choice), missing_goes_left(split.choice, tally, n_rows)
            if takes_sets(rules, training.takes_sets, split.feature):
                value = reinterpret(read_set(ranks, first, n_rows, test, missing_left))
            else:
                value = threshold(training.levels, split.feature, gap_of(rules, split.choice, tally))
            write_split(trees.nodes[uint64(first_node + node.number)], split.feature, value, missing_left, n_splits)
            partition(space.bag, space.spare, node.start, node.stop, ranks, first, test)

            trend = trend_of(rules, training.constraints, split.feature)
            _push(space.stack, n_pending, _child(node, split, tally, trend, n_splits, True))
            _push(space.stack, n_pending + 1, _child(node, split, tally, trend, n_splits, False))
            n_pending, n_splits = n_pending + 2, n_splits + 1

        trees.node_starts[tree + 1], trees.share_starts[tree + 1] = first_node + 2 * n_splits + 1, share


@inline
def _child(parent: Node, split: Split, tally: Tally, trend: int, split_number: int, is_right: bool) -> Node:
    middle = parent.start + tally.left_rows
    start, stop = (middle, parent.stop) if is_right else (parent.start, middle)
    key, scale = child_key(parent.key, is_right), child_scale(parent.scale, tally, is_right, stop - start)
    lower, upper = child_bounds((parent.lower, parent.upper), trend, tally, split.frame, is_right)
    return Node(
        start, stop, parent.depth + 1, 2 * split_number + 1 + is_right, key, split.n_constant, scale, lower, upper
    )


@inline
def _push(stack: Array, index: int, node: Node) -> None:
    to = stack[uint64(index)]
    to.start, to.stop, to.depth, to.number, to.key, to.n_constant, to.scale, to.lower, to.upper = node


@inline
def _pop(stack: Array, index: int) -> Node:
    at = stack[uint64(index)]
    return Node(at.start, at.stop, at.depth, at.number, at.key, at.n_constant, at.scale, at.lower, at.upper)
