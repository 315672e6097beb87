"""Put a categorical feature's levels in the node's own order, and read the chosen set. See `rules.sets`.

A small node, or one under random rules, rewrites its ranks before they are counted. Any other counts the levels as they
are, which gives their sums for nothing. It then sorts the histogram's cells, and rewrites only the ranks that win.
"""

from numba import uint64

from ...compiler.arithmetic import LANES, minimum, where
from ...compiler.compilation import inline, optional
from ...compiler.lanes import gather, lane_at, load, lowest_lane, store
from ...layout import SET_LEVELS, SMALL_ROWS, Array, NodeRows, Rules, many_classes
from ...rules.sets import draw_below, draw_guide, guide_pair, level_key, rewritten, set_member
from ...rules.splits import MISSING_LEFT, POSITION_SHIFT, boundary_of
from .cells import Grid
from .features import Group
from .workspace import Ordering, Sums


@inline
def sorts_cells(rules: Rules, n_rows: int) -> bool:
    return rules.has_sets != 0 and not rules.is_random and n_rows > SMALL_ROWS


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
def rewrite_lanes(ordering: Ordering, rules: Rules, sums: Sums, group: Group, key: int, lanes: int) -> None:
    while lanes:
        _rewrite_lane(ordering, rules, sums, group, key, lowest_lane(lanes))
        lanes &= lanes - 1


@inline
def _rewrite_lane(ordering: Ordering, rules: Rules, sums: Sums, group: Group, key: int, lane: int) -> None:
    features, ranks, first, n_rows, missing = group
    feature, rows = lane_at(features, lane), NodeRows(sums.cells, sums.pairs, 0, n_rows, 0, sums.pairs, 0, sums.stretch)
    guide, n_present = draw_guide(rules, rows, key, feature), 0
    for row in range(n_rows):
        level = ranks[uint64(first + row * LANES + lane)]
        if level != missing:
            weight, amount = guide_pair(rules, rows, guide, row)
            ordering.present[uint64(n_present)] = level
            n_present += ordering.weights[level] == 0
            ordering.weights[level] += weight
            ordering.amounts[level] += amount
    _order(ordering, rules, n_present, key, feature, lane)
    for index in range(first + lane, first + n_rows * LANES, LANES):
        level = ranks[uint64(index)]
        ranks[uint64(index)] = missing if level == missing else ordering.ranks[uint64(lane * SET_LEVELS + level)]


@optional
def sort_cells(ordering: Ordering, rules: Rules, sums: Sums, group: Group, grid: Grid, key: int, lanes: int) -> None:
    """In these lanes, each level was counted in the cell of its own number. Move it to that of its position."""
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        feature = lane_at(group.features, lane)
        guide = draw_below(key, feature, group.n_rows if many_classes(rules.n_classes) else rules.n_channels)
        guide = sums.channels[uint64(guide)] if many_classes(rules.n_classes) else guide
        n_present = _read_levels(ordering, rules, sums, grid, lane, guide)
        _order(ordering, rules, n_present, key, feature, lane)
        if not many_classes(rules.n_classes):
            _move_cells(sums.word_sums, lane, grid.step, ordering, n_present, lane)
        for channel in range(grid.n_channels + (rules.min_samples_leaf > 1)):
            _move_cells(sums.channel_sums, channel * LANES + lane, grid.step, ordering, n_present, lane)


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
def read_set(ranks: Array, n_rows: int, missing: int, choice: int, missing_left: bool) -> int:
    members = 0
    for row in range(n_rows):
        members |= set_member(ranks[row], missing, choice, missing_left)
    return members
