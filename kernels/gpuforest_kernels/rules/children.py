"""What follows from a node's chosen split: its threshold, its side for missing values, and its children's facts."""

import math
from typing import Any, NamedTuple

from numba import uint64

from ..compiler.arithmetic import Number, maximum, minimum, spread, to_int32, where
from ..compiler.compilation import Function, inline
from ..layout import COMPLETE, ROUNDED, Levels, Rules
from .draws import random_step
from .fixed_point import GREATEST_SCALE, Frame, root_scale
from .levels import between, float32_threshold
from .splits import MISSING_LEFT, NO_RANK, boundary_of, goes_left, sorting_rank

STEPS = 2**16


class Tally(NamedTuple):
    """What a chosen split does to a node's rows. Amounts mean something only under monotonic rules."""

    left_rows: Number
    left_weight: Number
    right_weight: Number
    left_amount: Number
    right_amount: Number
    low: Number  # the greatest rank on the left
    high: Number  # the least rank on the right
    n_missing: Number


class Gap(NamedTuple):
    """The two ranks that a threshold lies between, and how far along it lies, in STEPS."""

    low: int
    high: int
    step: int


@inline
def empty_tally(like: Number) -> Tally:
    zero = spread(to_int32(0), like)
    return Tally(zero, zero, zero, zero, zero, zero, spread(to_int32(NO_RANK), like), zero)


@inline
def merge_tallies(first: Tally, second: Tally) -> Tally:
    return Tally(
        to_int32(first.left_rows + second.left_rows),
        to_int32(first.left_weight + second.left_weight),
        to_int32(first.right_weight + second.right_weight),
        to_int32(first.left_amount + second.left_amount),
        to_int32(first.right_amount + second.right_amount),
        maximum(first.low, second.low),
        minimum(first.high, second.high),
        to_int32(first.n_missing + second.n_missing),
    )


@inline
def tally_row(tally: Tally, rank: Number, pair: tuple, missing: int, choice: int) -> Tally:
    """Add a row, given its fixed (weight, amount). With zeros it is a copy of another, and does not count again."""
    is_left, (weight, amount) = goes_left(rank, missing, choice), pair
    left_weight, left_amount = to_int32(where(is_left, weight, 0)), to_int32(where(is_left, amount, 0))
    row = Tally(
        to_int32(minimum(left_weight, 1)),
        left_weight,
        to_int32(weight - left_weight),
        left_amount,
        to_int32(amount - left_amount),
        to_int32(where(is_left, sorting_rank(rank, missing, MISSING_LEFT), 0)),
        to_int32(where(is_left, NO_RANK, sorting_rank(rank, missing, 0))),
        to_int32(where(rank == missing, minimum(weight, 1), 0)),
    )
    return merge_tallies(tally, row)


def tally_reducer(total: Function, least: Function, greatest: Function) -> Function:
    """Make the function that merges the tallies of a group of lanes, from those that combine one number from each."""

    @inline
    def reduce(rules: Rules, tally: Tally, group: Any) -> Tally:
        amounts = to_int32(0), to_int32(0)
        if rules.is_monotonic:
            amounts = total(tally.left_amount, group), total(tally.right_amount, group)
        sums = total(tally.left_rows, group), total(tally.left_weight, group), total(tally.right_weight, group)
        ranks = greatest(tally.low, group), least(tally.high, group), total(tally.n_missing, group)
        return Tally(sums[0], sums[1], sums[2], amounts[0], amounts[1], ranks[0], ranks[1], ranks[2])

    return reduce


@inline
def child_scale(scale: float, tally: Tally, is_right: bool, n_rows: int) -> float:
    """A child's scale, from its weight in the parent's. Each of its rows may have been rounded down by up to one."""
    weight = where(is_right, tally.right_weight, tally.left_weight) + n_rows
    return minimum(root_scale(weight) * scale, GREATEST_SCALE)


@inline
def child_bounds(bounds: tuple, trend: int, tally: Tally, frame: Frame, is_right: bool) -> tuple[float, float]:
    """Under a trend, the middle of the two sides' means bounds one child's values from above, and the other's below."""
    if trend == 0:
        return bounds
    place = (tally.left_amount / tally.left_weight + tally.right_amount / tally.right_weight) / 2
    between = frame.origin + place / frame.scale
    return (between, bounds[1]) if is_right == (trend > 0) else (bounds[0], between)


@inline
def missing_goes_left(choice: int, tally: Tally, n_rows: int) -> bool:
    """A node that saw no missing values sends them to its larger child."""
    return choice & MISSING_LEFT != 0 if tally.n_missing else 2 * tally.left_rows > n_rows


@inline
def absent_go_left(choice: int, tally: Tally, n_rows: int) -> bool:
    """Of a split on a set. Known levels that the node lacks go the way of most of its rows that have a level."""
    return 2 * (tally.left_rows - tally.n_missing * (choice & MISSING_LEFT != 0)) > n_rows - tally.n_missing


@inline
def gap_of(rules: Rules, key: int, choice: int, tally: Tally) -> Gap:
    """A random cut stays in the gap where it was drawn, and is as likely at any point of that as at another."""
    if rules.is_random and tally.high != NO_RANK:
        return Gap(to_int32(boundary_of(choice)), to_int32(boundary_of(choice) + 1), to_int32(random_step(key)))
    return Gap(tally.low, tally.high, to_int32(STEPS // 2))


@inline
def threshold(levels: Levels, feature: int, gap: Gap) -> float:
    """If only missing values go right, the gap has no upper end, and every number goes left.

    Values that are no level took the rank of the nearest, so only the middle parts them as their ranks were parted.
    """
    if gap.high == NO_RANK:
        return math.inf
    first, traits = levels.starts[uint64(feature)], levels.traits[uint64(feature)]
    fraction = where(traits & COMPLETE != 0, gap.step * (1 / STEPS), 0.5)
    value = between(levels.values[uint64(first + gap.low)], levels.values[uint64(first + gap.high)], fraction)
    return float32_threshold(value) if traits & ROUNDED else value


@inline
def write_split(node: Any, feature: int, value: float, missing_left: bool, number: int) -> None:
    """Fill in a tree's split `number`, counted depth first."""
    node.value, node.feature, node.child = value, feature, 2 * number + 2 - missing_left
