"""Look for a better cut inside the two cells beside a node's best, since a rare class may be narrower than a cell.

Each of the two cells gives a *window*: a copy of the winning feature whose ranks are clamped to that cell, with missing
values at the end that they went to. A window is scored like any feature, and so has all the node's cells to itself.
Its best cut replaces the first if it gains more.

A split's *excess* is how far its left side's sum lies from that side's share of the node's. Moving a cut across a cell
changes that by at most the cell's weight. So a forest refines only *faint* splits, whose excess is not much more.
"""

from ..compiler.arithmetic import Number, maximum, minimum, to_float64, to_int32
from ..compiler.compilation import inline
from ..layout import Rules
from .criteria import SHRINK
from .splits import MISSING_LEFT, Span, boundary_of, sorting_rank

WINDOWS = 2


@inline
def may_refine(rules: Rules, n_rows: int) -> bool:
    return n_rows > rules.refined_rows and not rules.is_random


@inline
def is_near_end(rules: Rules, choice: int, least: int, greatest: int) -> bool:
    return min(boundary_of(choice) - least, greatest - boundary_of(choice)) <= rules.refined_ends * (greatest - least)


@inline
def is_faint(rules: Rules, gain: float, left_weight: int, weight: int) -> bool:
    """The gain in squared error is (excess x weight)², shrunk, over the product of the sides' weights."""
    limit = rules.faint_excess * weight * weight
    return to_float64(gain) * left_weight * (weight - left_weight) <= limit * limit * to_float64(SHRINK)


@inline
def window_of(choice: int, shift: int, number: Number, missing: int) -> Span:
    """Window 0 is the cell that ends at the choice's boundary, and window 1 is the next."""
    greatest = number * to_int32(1 << shift) + to_int32(boundary_of(choice))
    least = maximum(greatest - to_int32((1 << shift) - 1), 0)
    return Span(to_int32(minimum(least, missing - 1)), to_int32(minimum(greatest, missing - 1)), False)


@inline
def clamped(rank: Number, missing: int, choice: int, window: Span) -> Number:
    return minimum(maximum(sorting_rank(rank, missing, choice & MISSING_LEFT), window.least), window.greatest)
