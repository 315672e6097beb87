"""Grow trees one after another, each depth first, on one thread."""

from typing import Any, NamedTuple

from numba import uint64

from ..arithmetic import spread, where
from ..compilation import cpu_kernel, inline
from ..criteria import NO_GAIN
from ..draws import child_key, root_key
from ..fixed_point import child_scale, root_scale
from ..lanes import lane_max, lane_min, lane_numbers
from ..layout import SMALL_ROWS, Array, Rules, Sampling, TrainingSet, Trees, first_leaf, many_classes
from ..leaves import leaf_writer
from ..splits import CHOICE_BITS, features_wanted, may_split, missing_goes_left, write_split
from .features import admit, extend_queue, forget_constants, gather, note_constant, rank_range, stretch_start
from .histograms import assign_channels, score_by_histogram
from .partition import partition, tally_split
from .sampling import list_samples
from .small_nodes import inspect, score_exactly
from .values import Source, fix_point, target_range, unpack
from .workspace import Table, Workspace


class Node(NamedTuple):
    """A node while it is grown. Its samples are start:stop of the workspace's."""

    start: int
    stop: int
    depth: int
    number: int  # its place among the tree's nodes
    key: int
    n_constant: int
    scale: float


@inline
def _alone(value: Any, team_size: int) -> Any:
    return value


_write_leaf = leaf_writer(_alone, _alone)


@cpu_kernel
def grow_trees(
    table: Table,
    training: TrainingSet,
    sampling: Sampling,
    rules: Rules,
    seeds: Array,
    masks: Array,
    space: Workspace,
    trees: Trees,
) -> None:
    source = Source(space.bag, sampling.weights, training.targets, rules.n_classes > 0)
    for tree in range(seeds.size):
        n_samples = list_samples(sampling, training.targets, rules.n_classes > 0, seeds[tree], space.counts, space.bag)
        admit(space.features, masks[tree])
        _push(space.stack, 0, Node(0, n_samples, 0, 0, root_key(seeds[tree]), 0, root_scale(sampling.total_weight)))

        first_node, first_share = trees.node_starts[tree], trees.share_starts[tree]
        leaf, share = first_leaf(trees.node_starts, tree), first_share
        n_pending, n_splits, n_constant = 1, 0, 0
        while n_pending:
            n_pending -= 1
            node = _pop(space.stack, n_pending)
            n_constant = forget_constants(space.features, n_constant, node.n_constant)
            feature, choice, weight, n_constant = _find_split(table, rules, source, space, node)
            if feature < 0:
                at = first_node + node.number, leaf, share, first_share
                unpack(source, node.start, node.stop, space.leaf)
                share += _write_leaf(rules, space.leaf, 0, node.stop - node.start, (0, 1), trees, at)
                leaf += 1
                continue

            n_rows = node.stop - node.start
            ranks, first = (
                space.features.ranks,
                stretch_start(space.features, space.features.stretches.size - 1, n_rows),
            )
            tally = tally_split(ranks, first, n_rows, space.sums.pairs, table.missing, choice)
            missing_left = missing_goes_left(choice, tally, n_rows)
            split = trees.nodes[uint64(first_node + node.number)]
            write_split(split, training.levels, feature, (tally.low, tally.high), missing_left, n_splits)

            start, middle, stop = node.start, node.start + tally.left_rows, node.stop
            partition(space.bag, space.spare, start, stop, ranks, first, (table.missing, choice))
            right = _child(node, True, middle, stop, weight - tally.left_weight, n_splits, n_constant)
            _push(space.stack, n_pending, right)
            _push(
                space.stack, n_pending + 1, _child(node, False, start, middle, tally.left_weight, n_splits, n_constant)
            )
            n_pending, n_splits = n_pending + 2, n_splits + 1

        trees.node_starts[tree + 1], trees.share_starts[tree + 1] = first_node + 2 * n_splits + 1, share


@inline
def _child(parent: Node, is_right: bool, start: int, stop: int, weight: int, split: int, n_constant: int) -> Node:
    key, scale = child_key(parent.key, is_right), child_scale(parent.scale, weight, stop - start)
    return Node(start, stop, parent.depth + 1, 2 * split + 1 + is_right, key, n_constant, scale)


@inline
def _push(stack: Array, index: int, node: Node) -> None:
    to = stack[uint64(index)]
    to.start, to.stop, to.depth, to.number, to.key, to.n_constant, to.scale = node


@inline
def _pop(stack: Array, index: int) -> Node:
    at = stack[uint64(index)]
    return Node(at.start, at.stop, at.depth, at.number, at.key, at.n_constant, at.scale)


@inline
def _find_split(table: Table, rules: Rules, source: Source, space: Workspace, node: Node) -> tuple[int, int, int, int]:
    """The best feature (-1 for a leaf), its choice, the node's weight, and how many features are now known constant.

    Features are drawn, gathered and scored in rounds, until enough of them have varied. A choice carries its feature's
    slot as a tag, so that the least among equal gains is that of the feature drawn first.
    """
    features, sums, n_rows, n_constant = space.features, space.sums, node.stop - node.start, node.n_constant
    if not may_split(rules, n_rows, node.depth):
        return -1, 0, 0, n_constant
    least_target, greatest_target = target_range(source, node.start, node.stop)
    if least_target == greatest_target:
        return -1, 0, 0, n_constant

    weight, amount = fix_point(rules, source, node, least_target, greatest_target, sums.pairs)
    n_channels = assign_channels(sums, n_rows) if many_classes(rules.n_classes) and n_rows > SMALL_ROWS else 2
    best_gain, best_feature, best_choice, kept = NO_GAIN, -1, 0, features.stretches.size - 1
    n_wanted, head, place, length = features_wanted(rules, n_rows), 0, 0, 0
    while n_wanted:
        place, length = extend_queue(features, node.key, place, length, head + min(n_wanted, kept))
        n_slots = min(n_wanted, kept, length - head)
        if n_slots == 0:
            break
        gather(table, space.bag.rows, node.start, node.stop, features, head, n_slots)

        best = spread(NO_GAIN, lane_numbers()), lane_numbers()
        for slot in range(n_slots):
            first, tag = stretch_start(features, slot, n_rows), slot << CHOICE_BITS
            if n_rows <= SMALL_ROWS:
                varies, has_missing = inspect(features.ranks, first, n_rows, table.missing)
                if varies:
                    facts = n_rows, weight, amount, tag
                    best = score_exactly(rules, sums, features.ranks, first, facts, (table.missing, has_missing), best)
            else:
                least, greatest, has_missing = rank_range(features.ranks, first, n_rows, table.missing)
                varies = least < greatest or has_missing
                if varies:
                    facts, span = (n_rows, weight, n_channels, tag), (table.missing, least, greatest, has_missing)
                    best = score_by_histogram(rules, sums, features.ranks, first, facts, span, best)
            if varies:
                n_wanted -= 1
            else:
                n_constant = note_constant(features, n_constant, features.queue[uint64(head + slot)])

        gain = lane_max(best[0])
        if gain > best_gain:
            tagged = lane_min(where(best[0] == gain, best[1], kept << CHOICE_BITS))
            slot = tagged >> CHOICE_BITS
            best_gain, best_feature, best_choice = gain, features.queue[head + slot], tagged - (slot << CHOICE_BITS)
            features.stretches[slot], features.stretches[kept] = features.stretches[kept], features.stretches[slot]
        head += n_slots
    return best_feature, best_choice, weight, n_constant
