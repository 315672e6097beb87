"""Score every candidate split of every medium and large node: a warp per feature, and eight boundaries per lane."""

from numba import cuda, int32, int64, uint32, uint64

from ..arithmetic import LANES, Number, reinterpret, spread, where
from ..compilation import inline
from ..criteria import NO_GAIN, ZERO, channel_term, limit_leaf_size, split_gain
from ..lanes import lane_max, lane_min, lane_numbers
from ..layout import Array, Rules, many_classes
from ..splits import MISSING_LEFT, cell_boundary
from .features import Drawn
from .frontier import Frontier
from .histograms import (
    SHARED_CELLS,
    Feature,
    accumulate,
    class_at,
    clear,
    count_class,
    count_rows,
    count_weights,
    measure,
    skip_class,
    view,
)
from .large_nodes import CHANNELS, ROWS, WEIGHTS, Large, fetch, stored_span
from .toolchain import registers
from .warp import my_lane, split_task, warp_max, warp_task


@inline
def candidate(gain: float, choice: int) -> int:
    """An integer that is greater for the better split, and negative for none."""
    return int64(reinterpret(gain)) << 32 | (0xFFFFFFFF - choice)


@inline
def choice_of(candidate: int) -> int:
    return 0xFFFFFFFF - (candidate & 0xFFFFFFFF)


@inline
def _gains(rules: Rules, cells: Array, feature: Feature, large: Large, entry: int, side: int) -> Number:
    """The gains at this lane's boundaries. A large node's planes are fetched from `entry`; others' are counted here."""
    is_large, by_class = entry >= 0, many_classes(rules.n_classes)
    if not is_large:
        count_weights(rules, cells, feature)
    else:
        fetch(cells, 0, large, entry, WEIGHTS)
        if not by_class:
            fetch(cells, 1, large, entry, CHANNELS)
    left_weight, weight = accumulate(cells, 0, side)

    if by_class:
        terms, position = spread(ZERO, left_weight), feature.start
        while position < feature.stop:
            if is_large:
                fetch(cells, 0, large, entry, CHANNELS + class_at(feature, position))
            position = skip_class(feature, position) if is_large else count_class(cells, feature, position)
            left, total = accumulate(cells, 0, side)
            terms = terms + channel_term(rules, left, total, left_weight, weight)
    else:
        left, total = accumulate(cells, 1, side)
        terms = channel_term(rules, left, total, left_weight, weight)
    gains = split_gain(rules, terms, left_weight, weight)

    if rules.min_samples_leaf > 1:
        if is_large:
            fetch(cells, 0, large, entry, ROWS)
        else:
            count_rows(cells, feature)
        left_rows, n_rows = accumulate(cells, 0, side)
        gains = limit_leaf_size(rules, gains, left_rows, n_rows)
    return gains


@registers(80)
def score_features(n_tasks: int, rules: Rules, frontier: Frontier, drawn: Drawn, large: Large) -> None:
    """A warp per node and slot writes the feature's best candidate."""
    number, slot = split_task(warp_task(), drawn.n_slots)
    if warp_task() >= n_tasks or slot >= frontier.nodes[uint64(number)].n_drawn:
        return
    node, cells = frontier.nodes[uint64(number)], cuda.shared.array(SHARED_CELLS, int32)
    entry = node.histogram * drawn.n_slots + slot
    span = stored_span(large, entry) if entry >= 0 else measure(drawn, slot, node.start, node.stop)
    feature = view(drawn, slot, node.start, node.stop, span)
    clear(cells)

    best, side = candidate(NO_GAIN, 0), uint32(0)
    while side <= MISSING_LEFT * span.has_missing:
        gains = _gains(rules, cells, feature, large, entry, side)
        gain = lane_max(gains)
        cell = LANES * my_lane() + lane_min(where(gains == gain, lane_numbers(), LANES))
        best = max(best, candidate(gain, cell_boundary(cell, span.least, span.greatest, feature.shift) + side))
        side = uint32(side + MISSING_LEFT)
    best = warp_max(best)
    if my_lane() == 0:
        drawn.candidates[uint64(warp_task())] = best
