"""Weights and targets as integers, whose sums do not depend on the order of addition.

Each node picks its own scales, as it picks its own histogram cells: its weights add up to about 2**30, and its targets
span the unit interval. So 32-bit sums are enough, and an outlier or a heavy row blurs only the nodes that hold it.
Scales are powers of two, which keeps whole weights and whole targets exact.
"""

from typing import NamedTuple

from numba import uint64

from ..compiler.arithmetic import Number, maximum, reinterpret, to_float64, to_int32
from ..compiler.compilation import inline
from ..layout import POISSON, SQUARES, Array, Rules
from .draws import dither

NODE_WEIGHT = 2.0**30
UNIT_EXPONENT = 950  # the greatest of a `unit_scale`, so that larger scales stay finite
GREATEST_SCALE = NODE_WEIGHT * 2.0**UNIT_EXPONENT
# The fractions of the golden ratio and of the root of 2, in 22 bits. Their multiples spread evenly, and independently.
WEIGHT_DITHER, AMOUNT_DITHER = 2_592_223, 1_737_337


@inline
def unit_scale(number: float) -> float:
    """The power of two that takes a positive number into (1/2, 1]."""
    exponent = ((reinterpret(to_float64(number)) - 1) >> 52) - 1022
    return reinterpret((1023 - max(exponent, -UNIT_EXPONENT)) << 52)


@inline
def root_scale(total_weight: float) -> float:
    return NODE_WEIGHT * unit_scale(total_weight)


@inline
def fixed_weight(weight: Number, scale: float, row: Number) -> Number:
    """A row's weight in the node. It is never zero."""
    return maximum(to_int32(weight * scale + dither(row, WEIGHT_DITHER)), 1)


class Frame(NamedTuple):
    """A target's *place* in its node is (target - origin) x scale, from 0 to 1."""

    origin: float
    scale: float


@inline
def frame_of(rules: Rules, least: float, greatest: float) -> Frame:
    """Squared errors do not change when all targets shift, but Poisson's deviance does."""
    origin = 0.0 if rules.criterion == POISSON else to_float64(least)
    return Frame(origin, unit_scale(greatest - origin))


@inline
def place_in(frame: Frame, target: Number) -> Number:
    return (to_float64(target) - frame.origin) * frame.scale


@inline
def fixed_amount(weight: Number, place: Number, row: Number) -> Number:
    return to_int32(to_float64(weight) * place + dither(row, AMOUNT_DITHER))


@inline
def distance(outputs: Array, row: int, first_row: int) -> float:
    """With several outputs, a node's rows are measured from its first. It is pure if all are at no distance."""
    farthest = 0.0
    for channel in range(outputs.shape[1]):
        farthest = maximum(farthest, abs(outputs[uint64(row), channel] - outputs[uint64(first_row), channel]))
    return farthest


@inline
def write_amounts(rules: Rules, outputs: Array, node: tuple, row: int, weight: int, pairs: Array, at: tuple) -> None:
    """Write a row's amount in every channel, two to a pair. `node` is (its first row, its rows' greatest distance).

    `at` is (the row's index, the length of a stretch). The first stretch of `pairs` is left for the weights.
    """
    (first_row, farthest), (index, stretch) = node, at
    firsts, targets = outputs[uint64(first_row)], outputs[uint64(row)]
    top = 0.0
    for channel in range(targets.size if rules.criterion != SQUARES else 0):
        top = maximum(top, firsts[channel])
    scale = unit_scale(farthest) / 2 if rules.criterion == SQUARES else unit_scale(top + farthest)
    for channel in range(targets.size + (targets.size & 1)):
        place = 0.0
        if channel < targets.size:
            target = targets[channel]
            place = (target - firsts[channel]) * scale + 0.5 if rules.criterion == SQUARES else target * scale
        pairs[uint64(2 * ((1 + (channel >> 1)) * stretch + index) + (channel & 1))] = fixed_amount(weight, place, row)
