"""Score every candidate split of every medium and large node: a warp per feature, and eight boundaries per lane."""

from typing import Any

from numba import cuda, int32, int64, uint64

from ...compiler.arithmetic import LANES, Number, reinterpret, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import lane_max, lane_min, lane_numbers
from ...layout import Array, Rules, has_shares, many_classes
from ...rules.criteria import NO_GAIN, ONE, ZERO, Limits, channel_term, limit_leaf_size, split_gain
from ...rules.fixed_point import frame_of
from ...rules.refining import is_faint, is_near_end, may_refine
from ...rules.sets import takes_sets
from ...rules.splits import MISSING_LEFT, cell_boundary, limits_of, sides, trend_of
from ..gpu import WARP
from ..warp import ballot, my_lane, split_task, warp_max, warp_task
from . import histograms
from .features import Drawn, count_slots
from .frontier import Frontier, Lookups
from .histograms import SHARED_CELLS, Feature, Task
from .large_nodes import CHANNELS, ROWS, WEIGHTS, Large, fetch, stored_span


@inline
def candidate(gain: float, choice: int) -> int:
    """An integer that is greater for the better split, and negative for none."""
    return int64(reinterpret(gain)) << 32 | (0xFFFFFFFF - choice)


@inline
def choice_of(candidate: int) -> int:
    return 0xFFFFFFFF - (candidate & 0xFFFFFFFF)


@inline
def gain_of(candidate: int) -> float:
    return reinterpret(to_int32(candidate >> 32))


@inline
def best_slot(drawn: Drawn, number: int, n_drawn: int) -> int:
    """A warp finds a node's slot with the greatest gain: the first of equals, or -1 if none has a split."""
    best, slot = -1, my_lane()
    while slot < n_drawn:
        best = max(best, drawn.candidates[uint64(number * drawn.n_slots + slot)] & ~0xFFFFFFFF | (0xFFFFFFFF - slot))
        slot += WARP
    best = warp_max(best)
    return -1 if best < 0 else choice_of(best)


@inline
def _fill(rules: Rules, cells: Array, feature: Feature, large: Large, entry: int, pair: int) -> None:
    """Fill the planes with a stretch of pairs. A large node's are fetched from `entry`, and others' counted here."""
    if entry < 0:
        histograms.count_pairs(rules, cells, feature, pair)
        return
    fetch(cells, 0, large, entry, CHANNELS + 2 * pair - 2 if pair else WEIGHTS)
    if pair or not has_shares(rules):
        fetch(cells, 1, large, entry, CHANNELS + max(2 * pair - 1, 0))


@inline
def _terms(
    rules: Rules,
    cells: Array,
    feature: Feature,
    large: Large,
    entry: int,
    side: int,
    left_weight: Number,
    limits: Limits,
) -> Number:
    """The sum over the channels."""
    terms, position = spread(ZERO, left_weight), feature.start
    while many_classes(rules.n_classes) and position < feature.stop:
        if entry >= 0:
            fetch(cells, 0, large, entry, CHANNELS + histograms.class_at(feature, position))
            position = histograms.skip_class(feature, position)
        else:
            position = histograms.count_class(cells, feature, position)
        left, total = histograms.accumulate(cells, 0, side)
        terms = terms + channel_term(rules, left, total, left_weight, limits)
    for channel in range(rules.n_channels):  # an odd one out is paired with zeros, which leave their plane clear
        if channel & 1 == 0:
            _fill(rules, cells, feature, large, entry, 1 + (channel >> 1))
        left, total = histograms.accumulate(cells, channel & 1, side)
        terms = terms + channel_term(rules, left, total, left_weight, limits)
    if not has_shares(rules):
        left, total = histograms.accumulate(cells, 1, side)
        terms = channel_term(rules, left, total, left_weight, limits)
    return terms


@inline
def _gains(
    rules: Rules,
    cells: Array,
    feature: Feature,
    large: Large,
    entry: int,
    side: int,
    node: Any,
    trend: int,
    merit: float,
) -> tuple[Number, Number, int]:
    """The gains at this lane's boundaries, the weights to their left, and the node's weight."""
    _fill(rules, cells, feature, large, entry, 0)
    left_weight, weight = histograms.accumulate(cells, 0, side)
    frame = frame_of(rules, node.least, node.greatest)
    limits = limits_of(rules, weight, node.scale, trend, (node.lower, node.upper), frame, merit)
    terms = _terms(rules, cells, feature, large, entry, side, left_weight, limits)
    gains = split_gain(rules, terms, left_weight, limits)

    if rules.min_samples_leaf > 1:
        if entry >= 0:
            fetch(cells, 0, large, entry, ROWS)
        else:
            histograms.count_rows(cells, feature)
        left_rows, n_rows = histograms.accumulate(cells, 0, side)
        gains = limit_leaf_size(rules, gains, left_rows, n_rows)
    return gains, left_weight, weight


def score_features(
    n_tasks: int, rules: Rules, frontier: Frontier, lookups: Lookups, drawn: Drawn, large: Large
) -> None:
    """A warp per node and slot writes the feature's best candidate."""
    number, slot = split_task(warp_task(), drawn.n_slots)
    if warp_task() >= n_tasks or slot >= count_slots(drawn, frontier.nodes[uint64(number)], number):
        return
    node, cells = frontier.nodes[uint64(number)], cuda.shared.array(SHARED_CELLS, int32)
    entry = node.histogram * drawn.n_slots + slot
    span = stored_span(large, entry) if entry >= 0 else histograms.measure(drawn, slot, node.start, node.stop)
    task = Task(number, node.key, node.stop - node.start, slot, node.start, node.stop)
    feature = histograms.view(rules, lookups, drawn, task, span)
    trend = trend_of(rules, lookups.constraints, drawn.features[uint64(warp_task())])
    is_set = takes_sets(rules, lookups.takes_sets, drawn.features[uint64(warp_task())])
    merit = drawn.merits[uint64(warp_task())] if is_set else ONE
    histograms.clear(cells)

    best, (side, last_side) = candidate(NO_GAIN, 0), sides(feature.choice, span.has_missing)
    left_weight = weight = to_int32(0)
    while side <= last_side:
        gains, left_weights, weight = _gains(rules, cells, feature, large, entry, side, node, trend, merit)
        if rules.is_random:
            choices = cell_boundary(lane_numbers() + LANES * my_lane(), feature.zoom, span) + side
            gains = where(choices == feature.choice, gains, NO_GAIN)
        gain = lane_max(gains)
        index = lane_min(where(gains == gain, lane_numbers(), LANES))
        found = candidate(gain, cell_boundary(LANES * my_lane() + index, feature.zoom, span) + side)
        if found > best:
            best, left_weight = found, lane_max(where(lane_numbers() == index, left_weights, 0))
        side = to_int32(side + MISSING_LEFT)
    winner = warp_max(best)
    is_refined = best == winner and not is_set and may_refine(rules, task.n_rows)
    is_refined = is_refined and is_near_end(rules, choice_of(best), span.least, span.greatest)
    faint_lanes = ballot(is_refined and is_faint(rules, gain_of(best), left_weight, weight))
    if my_lane() == 0:
        drawn.candidates[uint64(warp_task())] = winner
        drawn.shifts[uint64(warp_task())] = feature.zoom.shift if faint_lanes else 0
