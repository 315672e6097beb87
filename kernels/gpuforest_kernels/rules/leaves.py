"""What a leaf stores, and what it adds to a prediction."""

import math
from typing import Any, NamedTuple

from numba import int64, uint64

from ..compiler.arithmetic import maximum, minimum, to_float32, to_float64, where
from ..compiler.compilation import Function, inline
from ..layout import POISSON, Array, Rules, Samples, Trees, many_classes
from .criteria import log
from .fixed_point import Frame, frame_of, place_in, unit_scale

LEAF_WEIGHT = 2.0**61  # a leaf's sums take 64 bits, so its value is as precise as a float64 sum, in any order


@inline
def class_end(targets: Array, start: int, stop: int) -> int:
    """Where the class at `start` ends, among samples that are sorted by class."""
    last, remaining = int64(start), int64(stop - start)
    while remaining > 1:
        half = remaining >> 1
        last += where(targets[uint64(last + half)] == targets[uint64(start)], half, 0)
        remaining -= half
    return last + 1


@inline
def count_shares(rules: Rules, targets: Array, start: int, stop: int) -> int:
    """How many shares a leaf stores: one per channel, or one for each of many classes in it unless it is pure."""
    if rules.n_channels:
        return rules.n_channels
    n_classes, position = 0, int64(start)
    while position < stop:
        position = class_end(targets, position, stop)
        n_classes += 1
    return n_classes if n_classes > 1 else 0


class Leaf(NamedTuple):
    """The samples start:stop, and the threads that work on them: this one is `member` of `team_size`."""

    samples: Samples
    outputs: Array
    start: int
    stop: int
    member: int
    team_size: int


class Address(NamedTuple):
    """Where a leaf is written."""

    node: int
    leaf: int
    share: int
    tree_share: int  # its tree's first


@inline
def _target(leaf: Leaf, position: int, channel: int) -> float:
    if leaf.outputs.size:
        return leaf.outputs[leaf.samples.rows[uint64(position)], uint64(channel)]
    return to_float64(leaf.samples.targets[uint64(position)])


@inline
def _impurity_factor(rules: Rules, place: float) -> float:
    """A leaf's impurity is the mean of place x this, less the same of the mean place."""
    return to_float64(log(to_float32(maximum(place, 2.0**-100)))) if rules.criterion == POISSON else place


@inline
def _write_value(rules: Rules, node: Any, value: float) -> None:
    if many_classes(rules.n_classes):
        node.value, node.feature = 1.0, int64(value)
    else:
        node.value, node.feature = value, 0


@inline
def write_pure_leaf(rules: Rules, trees: Trees, at: Address, n_rows: int, weight: float, target: float) -> None:
    """A shortcut for rows that have one target in common, and whose weight is known exactly."""
    node = trees.nodes[uint64(at.node)]
    _write_value(rules, node, target)
    node.child, trees.leaf_weights[uint64(at.leaf)] = -n_rows, weight
    if rules.n_classes == 0:
        trees.leaf_errors[uint64(at.leaf)] = 0


def leaf_writer(team_greatest: Function, team_sum: Function) -> Function:
    """Make the function that writes one leaf. The arguments combine a value from each of a team, given its size."""

    @inline
    def extremes(leaf: Leaf, channel: int) -> tuple[float, float, float]:
        heaviest, least, greatest = 0.0, math.inf, -math.inf
        position, size = leaf.start + leaf.member, leaf.team_size
        while position < leaf.stop:
            target = _target(leaf, position, channel)
            least, greatest = minimum(least, target), maximum(greatest, target)
            heaviest = maximum(heaviest, to_float64(leaf.samples.weights[uint64(position)]))
            position += size
        return team_greatest(heaviest, size), -team_greatest(-least, size), team_greatest(greatest, size)

    @inline
    def moments(rules: Rules, leaf: Leaf, channel: int, part: tuple, scale: float, frame: Frame) -> tuple:
        weight = first = second = 0
        position, size = part[0] + leaf.member, leaf.team_size
        while position < part[1]:
            scaled = leaf.samples.weights[uint64(position)] * scale
            place = place_in(frame, _target(leaf, position, channel))
            weight += int64(scaled)
            first += int64(scaled * place)
            second += int64(scaled * place * _impurity_factor(rules, place))
            position += size
        return team_sum(weight, size), team_sum(first, size), team_sum(second, size)

    @inline
    def write_leaf(rules: Rules, leaf: Leaf, trees: Trees, at: Address) -> int:
        """Return how many shares it took."""
        node = trees.nodes[uint64(at.node)]
        share, impurity = at.share, 0.0
        node.child = leaf.start - leaf.stop
        for channel in range(max(rules.n_channels, 1)):
            heaviest, least, greatest = extremes(leaf, channel)
            scale = LEAF_WEIGHT * unit_scale(heaviest * (leaf.stop - leaf.start))
            frame = frame_of(rules, least, greatest)
            weight, first, second = moments(rules, leaf, channel, (leaf.start, leaf.stop), scale, frame)
            trees.leaf_weights[uint64(at.leaf)], value = weight / scale, least
            if least < greatest:
                mean = first / weight
                value = minimum(maximum(frame.origin + mean / frame.scale, least), greatest)
                spread = maximum(second / weight - mean * _impurity_factor(rules, mean), 0.0) / frame.scale
                impurity += spread if rules.criterion == POISSON else spread / frame.scale

            if rules.n_channels:
                trees.share_classes[uint64(share)], trees.shares[uint64(share)] = channel, value
                share += 1
            elif least == greatest or not many_classes(rules.n_classes):
                _write_value(rules, node, value)
            else:
                start = leaf.start
                while start < leaf.stop:
                    end = class_end(leaf.samples.targets, start, leaf.stop)
                    trees.share_classes[uint64(share)] = int64(leaf.samples.targets[uint64(start)])
                    trees.shares[uint64(share)] = moments(rules, leaf, 0, (start, end), scale, frame)[0] / weight
                    start, share = end, share + 1

        if share > at.share:
            node.value, node.feature = share - at.share, ~(at.share - at.tree_share)
        if rules.n_classes == 0:
            trees.leaf_errors[uint64(at.leaf)] = impurity / max(rules.n_channels, 1)
        return share - at.share

    return write_leaf


@inline
def add_shares(trees: Trees, tree: int, value: float, feature: int, votes: Array, row: int) -> None:
    """Add a leaf that has a class or shares, given by its node's fields, to a row of `votes`."""
    if feature >= 0:
        votes[uint64(row), uint64(feature)] += value
    else:
        first = trees.share_starts[tree] + ~feature
        for share in range(first, first + int64(value)):
            votes[uint64(row), uint64(trees.share_classes[uint64(share)])] += trees.shares[uint64(share)]
