"""Grow one tree, depth first, on one thread."""

from typing import Any, NamedTuple

from numba import uint64

from ...compiler.compilation import inline
from ...compiler.memory import is_raised
from ...layout import Array, Levels, Rules, Sampling, TrainingSet, Trees, first_leaf
from ...rules.children import (
    Gap,
    Tally,
    absent_go_left,
    child_bounds,
    child_scale,
    gap_of,
    missing_goes_left,
    threshold,
    write_split,
)
from ...rules.criteria import NO_GAIN
from ...rules.draws import child_key, root_key
from ...rules.fixed_point import Frame, root_scale
from ...rules.leaves import Address, Leaf, leaf_writer, write_pure_leaf
from ...rules.sets import stored_set, takes_sets
from ...rules.splits import UNBOUNDED, may_split, trend_of
from .partition import partition
from .queue import admit, pass_mask_on
from .sampling import list_samples
from .searching import Split, find_split
from .sets import read_set
from .values import Source, Totals, count_draws_in, target_range, unpack
from .workspace import WAITING_GAPS, Bins, OpenNode, Workspace


@inline
def _alone(value: Any, team_size: int) -> Any:
    return value


_write_leaf = leaf_writer(_alone, _alone)


class Job(NamedTuple):
    table: Bins
    training: TrainingSet  # with no bins, and with no targets if there are labels
    labels: Array
    sampling: Sampling
    seeds: Array
    masks: Array


@inline
def grow(job: Job, rules: Rules, space: Workspace, trees: Trees, tree: int) -> None:
    table, training, labels, sampling, seeds, masks = job
    weights = space.leaf.weights[:0]
    if sampling.weights.size:
        weights = sampling.weights[min(tree, len(sampling.weights) - 1)]
    source = Source(space.bag, weights, training.targets, training.outputs, rules.n_classes > 0)
    n_samples = list_samples(sampling, source, labels, seeds[tree], space.counts, space.halt)
    admit(space.features, masks[tree])
    key, scale = root_key(seeds[tree]), root_scale(sampling.total_weight)
    _push(space.stack, OpenNode(0, n_samples, 0, 0, 0, key, scale, *UNBOUNDED))

    first_node, first_share = trees.node_starts[tree], trees.share_starts[tree]
    leaf, share = first_leaf(trees.node_starts, tree), first_share
    n_pending = 1
    n_splits, n_gaps = 0, 0
    while n_pending and not is_raised(space.halt):
        n_pending -= 1
        node = _pop(space.stack, n_pending)
        n_rows, targets = node.stop - node.start, target_range(rules, source, node.start, node.stop, space.sums)
        split, totals = Split(NO_GAIN, -1, 0, 0), Totals(Frame(0.0, 1.0), 0, 0, 0)
        if targets[0] < targets[1] and may_split(rules, n_rows, node.depth, node.scale):
            split, totals = find_split(table, training, rules, source, space, node, targets)
        if split.feature < 0:
            at = Address(first_node + node.number, leaf, share, first_share)
            leaf, share = leaf + 1, share + _finish_leaf(rules, source, space, node, targets, trees, at)
            continue

        tally = partition(rules, space, node, totals.weight, table.missing, split.choice)
        missing_left = missing_goes_left(split.choice, tally, n_rows)
        value = 0.0  # a threshold is written later
        if takes_sets(rules, training.takes_sets, split.feature):
            absent_left = absent_go_left(split.choice, tally, n_rows)
            members = read_set(space.features.best, n_rows, table.missing, split.choice, absent_left)
            value = stored_set(training.levels, split.feature, members, absent_left != missing_left)
        else:
            gap, n_gaps = space.gaps[uint64(n_gaps)], n_gaps + 1
            gap.node = first_node + node.number
            gap.low, gap.high, gap.step = gap_of(rules, node.key, split.choice, tally)
        write_split(trees.nodes[uint64(first_node + node.number)], split.feature, value, missing_left, n_splits)
        if n_gaps == WAITING_GAPS:
            _write_thresholds(training.levels, space.gaps, n_gaps, trees.nodes)
            n_gaps = 0

        trend = trend_of(rules, training.constraints, split.feature)
        _push(space.stack, _child(node, totals.frame, tally, trend, n_splits, True))
        _push(space.stack, _child(node, totals.frame, tally, trend, n_splits, False))
        pass_mask_on(space.features, node.slot)
        n_pending, n_splits = n_pending + 2, n_splits + 1

    _write_thresholds(training.levels, space.gaps, n_gaps, trees.nodes)
    trees.node_starts[tree + 1], trees.share_starts[tree + 1] = first_node + 2 * n_splits + 1, share


@inline
def _finish_leaf(
    rules: Rules, source: Source, space: Workspace, node: OpenNode, targets: tuple, trees: Trees, at: Address
) -> int:
    """Return how many shares it took."""
    n_rows = node.stop - node.start
    if targets[0] == targets[1] and not (rules.n_channels or source.weights.size):
        write_pure_leaf(rules, trees, at, n_rows, count_draws_in(space.bag, node.start, node.stop), targets[0])
        return 0
    unpack(source, node.start, node.stop, space.leaf)
    return _write_leaf(rules, Leaf(space.leaf, source.outputs, 0, n_rows, 0, 1), trees, at)


@inline
def _write_thresholds(levels: Levels, gaps: Array, n_gaps: int, nodes: Array) -> None:
    for index in range(n_gaps):
        gap = gaps[index]
        node = nodes[uint64(gap.node)]
        node.value = threshold(levels, node.feature, Gap(gap.low, gap.high, gap.step))


@inline
def _child(parent: OpenNode, frame: Frame, tally: Tally, trend: int, split_number: int, is_right: bool) -> OpenNode:
    """The left one goes on top of the right, so it is grown first."""
    middle = parent.start + tally.left_rows
    start, stop = (middle, parent.stop) if is_right else (parent.start, middle)
    key, scale = child_key(parent.key, is_right), child_scale(parent.scale, tally, is_right, stop - start)
    lower, upper = child_bounds((parent.lower, parent.upper), trend, tally, frame, is_right)
    number, slot = 2 * split_number + 1 + is_right, parent.slot + 1 - is_right
    return OpenNode(start, stop, parent.depth + 1, number, slot, key, scale, lower, upper)


@inline
def _push(stack: Array, node: OpenNode) -> None:
    to = stack[uint64(node.slot)]
    to.start, to.stop, to.depth, to.number, _, to.key, to.scale, to.lower, to.upper = node


@inline
def _pop(stack: Array, index: int) -> OpenNode:
    at = stack[uint64(index)]
    return OpenNode(at.start, at.stop, at.depth, at.number, index, at.key, at.scale, at.lower, at.upper)
