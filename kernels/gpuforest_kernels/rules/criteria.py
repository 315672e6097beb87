"""The gain of a split, from the integer sums on its two sides.

A node sums weights, and one or more channels: weight x target for regression and for two classes, or else the weight
of each class, or weight x each output. A gain adds one term per channel, in order. The terms compare the two sides
directly, rather than subtracting impurities, so that float32 is precise enough. Gains rank the splits of one node only.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.arithmetic import Number, maximum, minimum, reinterpret, to_float32, to_float64, to_int32, where
from ..compiler.compilation import inline
from ..layout import CHI2, ENTROPY, POISSON, Rules, has_shares

NO_GAIN = np.float32(-1)  # of a split that is not allowed; a gain of zero is allowed
ZERO, ONE = np.float32(0), np.float32(1)

_FORBIDDEN = np.float32(-np.inf)  # a term that rules its split out
SHRINK = np.float32(2**-40)
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_LOG_2, _TWO, _TWO_THIRDS, _TWO_FIFTHS, _TWO_SEVENTHS = np.array([np.log(2), 2, 2 / 3, 2 / 5, 2 / 7], np.float32)
_HALF, _SIXTH, _TWELFTH, _TWENTIETH, _SERIES_LIMIT = np.array([1 / 2, 1 / 6, 1 / 12, 1 / 20, 1 / 256], np.float32)


class Limits(NamedTuple):
    """A node's weight, and what it demands of the two sides of a split on one feature. All in its fixed point."""

    weight: int
    lightest: int  # the least weight of a side
    trend: int  # 1 if the right side's mean may not be below the left's, -1 for the reverse, or 0
    lower: float  # under a trend, the bounds on both means
    upper: float
    merit: float  # the part of a gain that counts. See `sets.merit_of`


@inline
def log(number: Number) -> Number:
    """The natural logarithm, by the series of artanh. The libraries' logarithms differ between devices."""
    bits = reinterpret(number)
    exponent = (bits - _ROOT_HALF_BITS) >> 23
    mantissa = reinterpret(to_int32(bits - (exponent << 23)))
    ratio = (mantissa - ONE) / (mantissa + ONE)
    square = ratio * ratio
    series = _TWO + square * (_TWO_THIRDS + square * (_TWO_FIFTHS + square * _TWO_SEVENTHS))
    return ratio * series + to_float32(exponent) * _LOG_2


@inline
def information(left: Number, total: int, left_weight: Number, weight: int) -> Number:
    """One class's part of the mutual information between class and side."""
    share = maximum(to_float32(total), ONE) / to_float32(weight)
    on_left, on_right = to_float32(left), to_float32(total - left)
    left_lift = maximum(on_left, ONE) / (to_float32(left_weight) * share)
    right_lift = maximum(on_right, ONE) / (to_float32(weight - left_weight) * share)
    return on_left * log(left_lift) + on_right * log(right_lift)


@inline
def _excess_deviance(actual: Number, expected: Number, excess: Number) -> Number:
    """actual x log(actual / expected) - excess, where excess is actual - expected. Near zero the two would cancel."""
    ratio = excess / expected
    series = excess * ratio * (_HALF - ratio * (_SIXTH - ratio * (_TWELFTH - ratio * _TWENTIETH)))
    return where(ratio * ratio < _SERIES_LIMIT, series, actual * log(maximum(actual, ONE) / expected) - excess)


@inline
def _deviance(left: Number, total: int, left_weight: Number, weight: int) -> Number:
    """The fall in Poisson's deviance. It is `information` in a form that stays precise when the counts are large."""
    mean = maximum(to_float32(total), ONE) / to_float32(weight)
    excess = to_float32(to_float64(left) - to_float64(left_weight) * (total / weight))
    on_left = _excess_deviance(to_float32(left), to_float32(left_weight) * mean, excess)
    return on_left + _excess_deviance(to_float32(total - left), to_float32(weight - left_weight) * mean, ZERO - excess)


@inline
def _keeps_trend(left: Number, total: int, left_weight: Number, limits: Limits) -> Number:
    left_mean = to_float32(left) / to_float32(left_weight)
    right_mean = to_float32(total - left) / to_float32(limits.weight - left_weight)
    is_within = (minimum(left_mean, right_mean) >= limits.lower) & (maximum(left_mean, right_mean) <= limits.upper)
    return is_within & ((right_mean - left_mean) * to_float32(limits.trend) >= ZERO)


@inline
def channel_term(rules: Rules, left: Number, total: int, left_weight: Number, limits: Limits) -> Number:
    """The term of a channel that sums to `left` on the left, and to `total` in the node."""
    weight = limits.weight
    if rules.criterion == POISSON:
        term = where((left > 0) & (left < total), _deviance(left, total, left_weight, weight), _FORBIDDEN)
    elif rules.criterion == ENTROPY:
        term = information(left, total, left_weight, weight)
        if not has_shares(rules):
            term = term + information(left_weight - left, weight - total, left_weight, weight)
    else:
        on_left, on_right = to_float32(left), to_float32(total - left)
        difference = on_left * to_float32(weight - left_weight) - on_right * to_float32(left_weight)
        term = difference * difference
        if rules.criterion == CHI2:
            term = term / maximum(to_float32(total), ONE)
    if rules.is_monotonic:
        term = where(limits.trend == 0, term, where(_keeps_trend(left, total, left_weight, limits), term, _FORBIDDEN))
    return term


@inline
def split_gain(rules: Rules, terms: Number, left_weight: Number, limits: Limits) -> Number:
    """The gain from the sum of the channels' terms, or NO_GAIN if the split is not allowed."""
    if rules.criterion == ENTROPY or rules.criterion == POISSON:
        gain = maximum(terms, ZERO)
    else:  # zeros and huge numbers would send a GPU's division down its slow path
        sizes = to_float32(left_weight) * to_float32(limits.weight - left_weight)
        gain = maximum(terms * SHRINK, SHRINK) / maximum(sizes, ONE)
    if rules.has_sets:
        gain = gain * limits.merit
    is_heavy = (left_weight >= limits.lightest) & (left_weight <= to_int32(limits.weight - limits.lightest))
    if rules.criterion == POISSON or rules.is_monotonic:
        gain = where(terms > _FORBIDDEN, gain, NO_GAIN)
    return where(is_heavy, gain, NO_GAIN)


@inline
def limit_leaf_size(rules: Rules, gain: Number, left_rows: Number, n_rows: int) -> Number:
    """The gain, or NO_GAIN if a side has too few rows."""
    return where((left_rows >= rules.min_samples_leaf) & (left_rows <= n_rows - rules.min_samples_leaf), gain, NO_GAIN)
