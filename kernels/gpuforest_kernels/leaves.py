"""What a leaf stores, and what it adds to a prediction."""

from numba import int64, uint64

from .arithmetic import to_float64, where
from .compilation import Function, inline
from .fixed_point import unit_scale
from .layout import Array, Rules, Samples, Trees, left_child, many_classes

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
def count_shares(targets: Array, start: int, stop: int) -> int:
    """How many shares a leaf among many classes stores: one for each class in it, or none if it is pure."""
    n_classes, position = 0, int64(start)
    while position < stop:
        position = class_end(targets, position, stop)
        n_classes += 1
    return n_classes if n_classes > 1 else 0


def leaf_writer(team_greatest: Function, team_sum: Function) -> Function:
    """Make the function that writes one leaf, for threads that work alone or in teams.

    A `team` is (my number in it, its size). The two arguments combine one value from each member, given the size.
    """

    @inline
    def extremes(samples: Samples, start: int, stop: int, team: tuple) -> tuple:
        member, size = team
        heaviest, least = 0.0, to_float64(samples.targets[start])
        greatest = least
        position = start + member
        while position < stop:
            target = to_float64(samples.targets[uint64(position)])
            least, greatest = where(target < least, target, least), where(target > greatest, target, greatest)
            weight = to_float64(samples.weights[uint64(position)])
            heaviest = where(weight > heaviest, weight, heaviest)
            position += size
        return team_greatest(heaviest, size), -team_greatest(-least, size), team_greatest(greatest, size)

    @inline
    def moments(samples: Samples, start: int, stop: int, team: tuple, scales: tuple) -> tuple:
        member, size = team
        weight_scale, least, target_scale = scales
        weight = first = second = 0
        position = start + member
        while position < stop:
            scaled = samples.weights[uint64(position)] * weight_scale
            place = (samples.targets[uint64(position)] - least) * target_scale
            weight += int64(scaled)
            first += int64(scaled * place)
            second += int64(scaled * place * place)
            position += size
        return team_sum(weight, size), team_sum(first, size), team_sum(second, size)

    @inline
    def write_leaf(rules: Rules, samples: Samples, start: int, stop: int, team: tuple, trees: Trees, at: tuple) -> int:
        """Write the leaf of samples[start:stop], and return how many shares it took.

        `at` is its node, its number among the leaves, its first share, and its tree's first share.
        """
        node, leaf, share, tree_share = trees.nodes[at[0]], at[1], at[2], at[3]
        heaviest, least, greatest = extremes(samples, start, stop, team)
        weight_scale = LEAF_WEIGHT * unit_scale(heaviest * (stop - start))
        target_scale = unit_scale(greatest - least)
        scales = weight_scale, least, target_scale
        weight, first, second = moments(samples, start, stop, team, scales)
        trees.leaf_weights[leaf] = weight / weight_scale
        node.child = start - stop

        if not many_classes(rules.n_classes):
            mean = first / weight
            value = least + mean / target_scale
            node.value, node.feature = where(value < greatest, value, greatest), 0
            if rules.n_classes == 0:
                variance = second / weight - mean * mean
                trees.leaf_errors[leaf] = where(variance > 0, variance / target_scale / target_scale, 0.0)
        elif least == greatest:
            node.value, node.feature = 1.0, int64(least)
        else:
            while start < stop:
                end = class_end(samples.targets, start, stop)
                trees.share_classes[share] = int64(samples.targets[start])
                trees.shares[share] = moments(samples, start, end, team, scales)[0] / weight
                start, share = end, share + 1
            node.value, node.feature = share - at[2], ~(at[2] - tree_share)
        return share - at[2]

    return write_leaf


@inline
def next_node(value: float, threshold: float, child: int) -> int:
    """The child of a split that a value goes to."""
    return where(value == value, left_child(child) + (value > threshold), child)


@inline
def add_class_votes(trees: Trees, tree: int, value: float, feature: int, votes: Array, row: int) -> None:
    """Add a leaf among many classes, given by its node's fields, to a row of `votes`."""
    if feature >= 0:
        votes[uint64(row), uint64(feature)] += 1.0
    else:
        first = trees.share_starts[tree] + ~feature
        for share in range(first, first + int64(value)):
            votes[uint64(row), uint64(trees.share_classes[uint64(share)])] += trees.shares[uint64(share)]
