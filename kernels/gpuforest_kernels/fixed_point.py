"""Weights and targets as integers, whose sums do not depend on the order of addition.

Each node picks its own scales, as it picks its own histogram cells: its weights add up to about 2**30, and its targets
span the unit interval. So 32-bit sums are enough, and an outlier or a heavy row blurs only the nodes that hold it.
Scales are powers of two, which keeps whole weights and whole targets exact.
"""

from .arithmetic import Number, maximum, reinterpret, to_float64, to_int32
from .compilation import inline
from .draws import dither

NODE_WEIGHT = 2.0**30
# The fractions of the golden ratio and of the root of 2, in 22 bits. Their multiples spread evenly, and independently.
WEIGHT_DITHER, AMOUNT_DITHER = 2_592_223, 1_737_337


@inline
def unit_scale(number: float) -> float:
    """The power of two that takes a positive number into (1/2, 1]. It stops at 2**950, so larger scales stay finite."""
    exponent = ((reinterpret(to_float64(number)) - 1) >> 52) - 1022
    return reinterpret((1023 - max(exponent, -950)) << 52)


@inline
def root_scale(total_weight: float) -> float:
    return NODE_WEIGHT * unit_scale(total_weight)


@inline
def child_scale(scale: float, weight: int, n_rows: int) -> float:
    """A child's scale, from its weight in the parent's. Each row may have been rounded down by up to one."""
    return root_scale((weight + n_rows) / scale)


@inline
def fixed_weight(weight: Number, scale: float, row: Number) -> Number:
    """A row's weight in the node. It is never zero."""
    return maximum(to_int32(weight * scale + dither(row, WEIGHT_DITHER)), 1)


@inline
def fixed_amount(weight: Number, target: Number, least: float, target_scale: float, row: Number) -> Number:
    """A row's fixed weight times its target's place in the node's range."""
    return to_int32(to_float64(weight) * ((target - least) * target_scale) + dither(row, AMOUNT_DITHER))
