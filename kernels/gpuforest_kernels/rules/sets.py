"""Splits on sets of levels.

A node puts a categorical column's levels in order of their mean target, and rewrites its rows' ranks to follow that
order. Every boundary then stands for a set, and is scored and applied like any other. For one sum per side, the best
of all sets is among these. Many classes or outputs have no such order, so one of them is drawn as the *guide*.

A rewritten rank is its level's position in the order, above the level itself. Positions lie far enough apart that each
keeps a histogram cell of its own.

Sorting many levels by their means finds a gain even in noise, so only a part of a set's gain counts: its *merit*.
"""

from typing import NamedTuple

from numba import int64, uint64

from ..compiler.arithmetic import Number, maximum, reinterpret, to_float32, to_int32, where
from ..compiler.compilation import inline
from ..layout import SET_LEVELS, Array, Levels, NodeRows, Rules, many_classes
from .criteria import ONE
from .draws import random_cut, random_position
from .splits import POSITION_SHIFT, goes_left

LEAST_MERIT = 2.0**-10  # above zero, so that a column's own sets keep their order
SPREAD_SCALE = 2.0**30  # a node's spread is at most its weight, so this many times as much fits an int64


class Moments(NamedTuple):
    """Sums over a node's rows of their weights and their amounts in the guide, and of the products of those."""

    weight: int
    amount: int
    weight_squares: int
    products: int
    amount_squares: int


@inline
def takes_sets(rules: Rules, flags: Array, feature: int) -> bool:
    return rules.has_sets != 0 and feature >= 0 and flags[uint64(feature)] != 0


@inline
def draw_below(key: int, feature: int, stop: int) -> int:
    return int64(random_cut(key, feature)[0] * stop)


@inline
def draw_guide(rules: Rules, rows: NodeRows, key: int, feature: int) -> int:
    """One of several channels, or among many classes that of a random row."""
    if many_classes(rules.n_classes):
        return int64(rows.pairs[uint64(2 * (rows.start + draw_below(key, feature, rows.stop - rows.start)) + 1)])
    return draw_below(key, feature, rules.n_channels)


@inline
def guide_pair(rules: Rules, rows: NodeRows, guide: int, row: int) -> tuple[int, int]:
    """A row's weight, and its amount in the guide."""
    weight, second = rows.pairs[uint64(2 * row)], rows.pairs[uint64(2 * row + 1)]
    if many_classes(rules.n_classes):
        return weight, to_int32(where(second == guide, weight, 0))
    if rules.n_channels:
        return weight, rows.channels[uint64(2 * ((1 + (guide >> 1)) * rows.stretch + rows.offset + row) + (guide & 1))]
    return weight, second


@inline
def level_key(level: int, weight: int, amount: int) -> int:
    """Levels are put in the order of these."""
    return int64(reinterpret(to_float32(amount) / maximum(to_float32(weight), ONE))) * SET_LEVELS + level


@inline
def rewritten(rules: Rules, key: int, feature: int, level: int, position: int) -> int:
    """Random splits ignore the position, and shuffle the levels instead."""
    position = random_position(key, feature, level) & (SET_LEVELS - 1) if rules.is_random else position
    return to_int32(position << POSITION_SHIFT | level)


@inline
def add_row(moments: Moments, pair: tuple[int, int]) -> Moments:
    weight, amount = int64(pair[0]), int64(pair[1])
    return Moments(
        moments.weight + weight,
        moments.amount + amount,
        moments.weight_squares + weight * weight,
        moments.products + weight * amount,
        moments.amount_squares + amount * amount,
    )


@inline
def level_spread(moments: Moments, weight: int, amount: int) -> int:
    """A level's part of the squared error that lies between the levels. It is an integer, to add up in any order."""
    excess = amount - weight * (moments.amount / moments.weight)
    return int64(excess * excess / max(weight, 1) * SPREAD_SCALE)


@inline
def merit_of(rules: Rules, moments: Moments, spread: int, n_levels: int) -> Number:
    """The part of the spread between a node's levels, with missing values as one, that is more than chance gives.

    By chance each level adds the variance of the node's sum over its weight. The first level adds nothing, and the
    second is let off, as a column of two values is. A random set has not been chosen, and so keeps all its gain.
    """
    if rules.is_random or n_levels <= 2:
        return ONE
    mean = moments.amount / moments.weight
    variance = moments.amount_squares + mean * (mean * moments.weight_squares - 2.0 * moments.products)
    chance = (n_levels - 2) * maximum(variance, 0.0) / moments.weight * SPREAD_SCALE
    return to_float32(maximum(1 - chance / max(spread, 1), LEAST_MERIT))


@inline
def set_member(rank: int, missing: int, choice: int, absent_left: bool) -> int:
    """A row's bit among the levels that do not go the way of absent ones."""
    is_member = rank != missing and goes_left(rank, missing, choice) != absent_left
    return int64(is_member) << (rank & (SET_LEVELS - 1))


@inline
def stored_set(levels: Levels, feature: int, members: int, holds_absent: bool) -> float:
    """A node holds the levels that do not go the way of missing values, and absent ones may be among those."""
    n_levels = levels.starts[uint64(feature) + uint64(1)] - levels.starts[uint64(feature)]
    return reinterpret(where(holds_absent, ~(members | -2 << (n_levels - 1)), members))
