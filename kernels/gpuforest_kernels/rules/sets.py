"""Splits on sets of levels.

A node puts a categorical column's levels in order of their mean target, and rewrites its rows' ranks to follow that
order. Every boundary then stands for a set, and is scored and applied like any other. For one sum per side, the best
of all sets is among these. Many classes or outputs have no such order, so one of them is drawn as the *guide*.

A rewritten rank is its level's position in the order, above the level itself. Positions lie far enough apart that each
keeps a histogram cell of its own.
"""

from numba import int64, uint64

from ..compiler.arithmetic import maximum, reinterpret, to_float32, to_int32, where
from ..compiler.compilation import inline
from ..layout import SET_LEVELS, Array, NodeRows, Rules, many_classes
from .criteria import ONE
from .draws import random_cut, random_position
from .splits import POSITION_SHIFT, goes_left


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
def set_member(rank: int, missing: int, choice: int, missing_left: bool) -> int:
    """A row's bit in its split's set: that of its level, unless it goes the way of missing values."""
    is_member = rank != missing and goes_left(rank, missing, choice) != missing_left
    return int64(is_member) << (rank & (SET_LEVELS - 1))
