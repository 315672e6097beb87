"""Put a categorical feature's levels in the node's own order, and read the chosen set. See `rules.sets`.

A small node, or one under random rules, rewrites its ranks before they are counted. Any other counts the levels as they
are, which gives their sums for nothing. It then sorts the histogram's cells, and rewrites only the ranks that win.
"""

from numba import uint64

from ...compiler.arithmetic import LANES, Number, minimum, where
from ...compiler.compilation import inline, optional
from ...compiler.lanes import gather, lane_at, lane_numbers, load, lowest_lane, store
from ...layout import SET_LEVELS, SMALL_ROWS, Array, NodeRows, Rules, has_shares, many_classes
from ...rules.criteria import ONE
from ...rules.sets import (
    Moments,
    add_row,
    draw_below,
    draw_guide,
    guide_pair,
    level_key,
    level_spread,
    merit_of,
    rewritten,
    set_member,
)
from ...rules.splits import MISSING_LEFT, POSITION_SHIFT, boundary_of
from .cells import Grid
from .features import Group
from .workspace import Ordering, Sums


@inline
def sorts_cells(rules: Rules, n_rows: int) -> bool:
    return rules.has_sets != 0 and not rules.is_random and n_rows > SMALL_ROWS


@inline
def _rows_of(sums: Sums, group: Group) -> NodeRows:
    return NodeRows(sums.cells, sums.pairs, 0, group.n_rows, 0, sums.pairs, 0, sums.stretch)


@inline
def _moments(rules: Rules, rows: NodeRows, guide: int) -> Moments:
    moments = Moments(0, 0, 0, 0, 0)
    for row in range(0 if rules.is_random else rows.stop):
        moments = add_row(moments, guide_pair(rules, rows, guide, row))
    return moments


@inline
def _merit(ordering: Ordering, rules: Rules, n_present: int, moments: Moments) -> float:
    """From the sums of the levels that are present. What those leave of the node's is the missing values'."""
    spread, missing_weight, missing_amount = 0, moments.weight, moments.amount
    for index in range(0 if rules.is_random else n_present):
        level = uint64(ordering.present[index])
        spread += level_spread(moments, ordering.weights[level], ordering.amounts[level])
        missing_weight -= ordering.weights[level]
        missing_amount -= ordering.amounts[level]
    if missing_weight:
        spread += level_spread(moments, missing_weight, missing_amount)
    return merit_of(rules, moments, spread, n_present + (missing_weight > 0))


@inline
def _order(ordering: Ordering, rules: Rules, n_present: int, key: int, feature: int, lane: int) -> None:
    """Write the lane's new ranks from the sums of the levels that are present, and clear those sums."""
    weights, amounts, present, keys, ranks = ordering
    for index in range(n_present):
        level = uint64(present[index])
        keys[index] = level_key(present[index], weights[level], amounts[level])
        weights[level] = amounts[level] = 0
    for index in range(n_present):
        position = 0
        for other in range(n_present):
            position += keys[other] < keys[index]
        ranks[uint64(lane * SET_LEVELS + present[index])] = rewritten(rules, key, feature, present[index], position)


@optional
def rewrite_lanes(
    ordering: Ordering, rules: Rules, sums: Sums, group: Group, key: int, lanes: int, merits: Number
) -> Number:
    """Return `merits`, with those of these lanes filled in."""
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        merits = where(lane_numbers() == lane, _rewrite_lane(ordering, rules, sums, group, key, lane), merits)
    return merits


@inline
def _rewrite_lane(ordering: Ordering, rules: Rules, sums: Sums, group: Group, key: int, lane: int) -> Number:
    features, ranks, first, n_rows, missing = group
    feature, rows = lane_at(features, lane), _rows_of(sums, group)
    guide, n_present = draw_guide(rules, rows, key, feature), 0
    for row in range(n_rows):
        level = ranks[uint64(first + row * LANES + lane)]
        if level != missing:
            weight, amount = guide_pair(rules, rows, guide, row)
            ordering.present[uint64(n_present)] = level
            n_present += ordering.weights[level] == 0
            ordering.weights[level] += weight
            ordering.amounts[level] += amount
    merit = _merit(ordering, rules, n_present, _moments(rules, rows, guide)) if n_present > 1 else ONE
    _order(ordering, rules, n_present, key, feature, lane)
    for index in range(first + lane, first + n_rows * LANES, LANES):
        level = ranks[uint64(index)]
        ranks[uint64(index)] = missing if level == missing else ordering.ranks[uint64(lane * SET_LEVELS + level)]
    return merit


@optional
def sort_cells(
    ordering: Ordering, rules: Rules, sums: Sums, group: Group, grid: Grid, key: int, lanes: int, merits: Number
) -> Number:
    """In these lanes, each level was counted in the cell of its own number. Move it to that of its position.

    Return `merits`, with those of these lanes filled in.
    """
    rows, moments = _rows_of(sums, group), Moments(0, 0, 0, 0, 0)
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        feature = lane_at(group.features, lane)
        channel = draw_below(key, feature, group.n_rows if many_classes(rules.n_classes) else rules.n_channels)
        channel = sums.channels[uint64(channel)] if many_classes(rules.n_classes) else channel
        n_present = _read_levels(ordering, rules, sums, grid, lane, channel)
        if n_present + grid.has_missing > 2:
            if has_shares(rules) or moments.weight == 0:  # otherwise every feature has the same guide
                moments = _moments(rules, rows, draw_guide(rules, rows, key, feature))
            merits = where(lane_numbers() == lane, _merit(ordering, rules, n_present, moments), merits)
        _order(ordering, rules, n_present, key, feature, lane)
        if not many_classes(rules.n_classes):
            _move_cells(sums.word_sums, lane, grid.step, ordering, n_present, lane)
        for channel in range(grid.n_channels + (rules.min_samples_leaf > 1)):
            _move_cells(sums.channel_sums, channel * LANES + lane, grid.step, ordering, n_present, lane)
    return merits


@inline
def _read_levels(ordering: Ordering, rules: Rules, sums: Sums, grid: Grid, lane: int, guide: int) -> int:
    """As `guide_pair` summed over each level's rows, where `guide` is a channel. Return how many levels are present."""
    n_present = 0
    for level in range(lane_at(grid.span.greatest, lane) + 1):
        at = level * grid.step + lane
        weight, amount = 0, 0
        if many_classes(rules.n_classes):
            for channel in range(grid.n_channels):
                weight += sums.channel_sums[uint64(at + channel * LANES)]
        else:
            weight, amount = sums.pair_sums[uint64(2 * at)], sums.pair_sums[uint64(2 * at + 1)]
        if grid.n_channels:
            amount = sums.channel_sums[uint64(at + guide * LANES)]
        ordering.weights[level], ordering.amounts[level] = weight, amount
        ordering.present[uint64(n_present)] = level
        n_present += weight != 0
    return n_present


@inline
def _move_cells(histogram: Array, first: int, step: int, ordering: Ordering, n_present: int, lane: int) -> None:
    """For one kind of sum. The keys are no longer needed, so they hold it meanwhile."""
    for index in range(n_present):
        at = uint64(first + ordering.present[index] * step)
        ordering.keys[index], histogram[at] = histogram[at], 0
    for index in range(n_present):
        position = ordering.ranks[uint64(lane * SET_LEVELS + ordering.present[index])] >> POSITION_SHIFT
        histogram[uint64(first + position * step)] = ordering.keys[index]


@optional
def rewrite_best(ordering: Ordering, group: Group, lane: int, best: Array, choice: int) -> int:
    """`best` has a lane's levels, and `choice` is among its sorted cells. Return that as a choice among new ranks."""
    for row in range(0, group.n_rows, LANES):
        levels = load(best, row)
        ranks = gather(ordering.ranks, minimum(levels, SET_LEVELS - 1), lane * SET_LEVELS)
        store(best, row, where(levels == group.missing, levels, ranks))
    return ((boundary_of(choice) + 1) << POSITION_SHIFT) - 1 + (choice & MISSING_LEFT)


@inline
def read_set(ranks: Array, n_rows: int, missing: int, choice: int, absent_left: bool) -> int:
    members = 0
    for row in range(n_rows):
        members |= set_member(ranks[row], missing, choice, absent_left)
    return members
