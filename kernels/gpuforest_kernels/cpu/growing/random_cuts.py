"""Draw the random cuts of a group of features. Their searches advance in step, to wait for memory together."""

from ...compiler.arithmetic import Number, bit_length, where
from ...compiler.compilation import optional
from ...compiler.lanes import lane_at, lane_bits, lane_max, lane_numbers
from ...layout import Array, Levels
from ...rules.splits import Span, draw_cut, narrow


@optional
def draw_cuts(
    cuts: Array, levels: Levels, key: int, span: Span, is_scored: Number, is_set: Number, features: Number
) -> Number:
    """Return their choices."""
    n_lanes = bit_length(lane_bits(is_scored))
    least, greatest = where(is_scored, span.least, 0), where(is_scored, span.greatest, 0)
    for lane in range(n_lanes):
        lane_span = Span(lane_at(least, lane), lane_at(greatest, lane), lane_bits(span.has_missing) >> lane & 1 != 0)
        to = cuts[lane]
        cut = draw_cut(levels, key, lane_at(features, lane), lane_span, lane_bits(is_set) >> lane & 1 != 0)
        to.first, to.value, to.side, to.boundary, to.remaining = cut
    for _ in range(bit_length(lane_max(greatest - least))):
        for lane in range(n_lanes):
            cuts[lane].boundary, cuts[lane].remaining = narrow(levels, cuts[lane])
    choices = lane_numbers()
    for lane in range(n_lanes):
        choices = where(lane_numbers() == lane, cuts[lane].boundary + cuts[lane].side, choices)
    return choices
