"""The gain of a split, from the integer sums on its two sides.

A node sums weights, and one or more channels: weight x target for regression and for two classes, or else the weight
of each class. A gain adds one term per channel, in ascending order of class. The terms compare the two sides
directly, rather than subtracting impurities, so that float32 is precise enough. Gains rank the splits of one node only.
"""

import numpy as np

from .arithmetic import Number, maximum, reinterpret, to_float32, to_int32, where
from .compilation import inline
from .layout import ENTROPY, Rules

NO_GAIN = np.float32(-1)  # of a split that is not allowed; a gain of zero is allowed
ZERO, ONE = np.float32(0), np.float32(1)

_SHRINK = np.float32(2**-40)
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_LOG_2, _TWO, _TWO_THIRDS, _TWO_FIFTHS, _TWO_SEVENTHS = np.array([np.log(2), 2, 2 / 3, 2 / 5, 2 / 7], np.float32)


@inline
def _log(number: Number) -> Number:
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
    return on_left * _log(left_lift) + on_right * _log(right_lift)


@inline
def channel_term(rules: Rules, left: Number, total: int, left_weight: Number, weight: int) -> Number:
    """The term of a channel that sums to `left` on the left, and to `total` in the node."""
    if rules.criterion == ENTROPY:
        term = information(left, total, left_weight, weight)
        if rules.n_classes <= 2:
            term = term + information(left_weight - left, weight - total, left_weight, weight)
        return term
    difference = to_float32(left) * to_float32(weight - left_weight) - to_float32(total - left) * to_float32(
        left_weight
    )
    return difference * difference


@inline
def split_gain(rules: Rules, terms: Number, left_weight: Number, weight: int) -> Number:
    """The gain from the sum of the channels' terms, or NO_GAIN if a side is empty."""
    if rules.criterion == ENTROPY:
        gain = maximum(terms, ZERO)
    else:  # zeros and huge numbers would send a GPU's division down its slow path
        sizes = to_float32(left_weight) * to_float32(weight - left_weight)
        gain = maximum(terms * _SHRINK, _SHRINK) / maximum(sizes, ONE)
    return where((left_weight > 0) & (left_weight < weight), gain, NO_GAIN)


@inline
def limit_leaf_size(rules: Rules, gain: Number, left_rows: Number, n_rows: int) -> Number:
    """The gain, or NO_GAIN if a side has too few rows."""
    return where((left_rows >= rules.min_samples_leaf) & (left_rows <= n_rows - rules.min_samples_leaf), gain, NO_GAIN)
