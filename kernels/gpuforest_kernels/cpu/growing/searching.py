"""Find a node's best split."""

from typing import NamedTuple

from numba import int64

from ...compiler.arithmetic import LANES, Number, bit_length, where
from ...compiler.compilation import inline
from ...compiler.lanes import count_lanes, gather, lane_at, lane_bits, lane_max, lane_numbers, lowest_lane, running_sum
from ...layout import Rules, TrainingSet
from ...rules.criteria import NO_GAIN
from ...rules.fixed_point import frame_of
from ...rules.sets import takes_sets
from ...rules.splits import Span, Zoom, features_wanted, limits_of, zoom_on
from .cells import choices_of, lay_grid
from .features import Group, gather_groups, group_at, keep_lane, span_of
from .histograms import count
from .pairs import allows_any_split, split_pair
from .queue import Queue, extend_queue, note_constants, survey
from .random_cuts import draw_cuts
from .scoring import score
from .sets import rewrite_best, rewrite_lanes, sort_cells, sorts_cells
from .values import Source, Totals, fix_point
from .workspace import MAX_GROUPS, Bins, OpenNode, Workspace

# Gathering a feature in vain costs about as much as a survey of this many bytes of each row.
BYTES_PER_CONSTANT = 64


class Split(NamedTuple):
    """Its feature's ranks are in `Features.best`."""

    gain: Number
    feature: int  # -1 for none
    choice: int


class Trial(NamedTuple):
    """A group that is about to be scored."""

    number: int  # among the groups that were gathered together
    group: Group
    span: Span
    is_scored: Number


@inline
def find_split(
    table: Bins, training: TrainingSet, rules: Rules, source: Source, space: Workspace, node: OpenNode, targets: tuple
) -> tuple[Split, Totals]:
    """Features are drawn, gathered and scored in rounds, until enough of them have varied.

    `targets` is the node's least and its greatest.
    """
    features = space.features
    n_rows = node.stop - node.start
    frame = frame_of(rules, *targets)
    if n_rows == 2 and allows_any_split(rules):
        feature, choice = split_pair(table, space.bag.rows, features, node)
        if not takes_sets(rules, training.takes_sets, feature):
            return Split(NO_GAIN, feature, choice), Totals(frame, 2, 0, 0)

    totals, best = fix_point(rules, source, node, frame, targets[1], space.sums), Split(NO_GAIN, -1, 0)
    n_wanted, n_constant = features_wanted(rules, n_rows), 0
    head, queue = 0, Queue(0, 0)
    while n_wanted:
        if n_constant * BYTES_PER_CONSTANT >= table.row_bytes:
            n_constant, queue = 0, survey(table, space.bag.rows, features, node, queue, head)
        n_needed = min(n_wanted, MAX_GROUPS * LANES)
        queue = extend_queue(table, features, node, queue, head + n_needed)
        stop = min(head + ((n_needed + LANES - 1) & -LANES), queue.length)  # spare lanes stand by for constants
        if head == stop:
            break
        gather_groups(table, space.bag.rows, node.start, n_rows, features, head, stop)

        for first in range(head, stop, LANES):
            number, exists = (first - head) >> 3, lane_numbers() < stop - first
            group = group_at(table, features, head, stop, number, n_rows)
            span = span_of(features, number, group, False)
            varies = exists & ((span.least < span.greatest) | (span.has_missing & (span.least != table.missing)))
            is_scored = varies & (running_sum(where(varies, 1, 0), span.least ^ span.least)[0] <= n_wanted)
            note_constants(features, node.slot, first, lane_bits(exists ^ varies))
            n_constant += count_lanes(lane_bits(exists ^ varies))
            n_wanted -= count_lanes(lane_bits(is_scored))
            if lane_bits(is_scored):
                best = _try_group(training, rules, space, node, totals, Trial(number, group, span, is_scored), best)
        head = stop
    return best, totals


@inline
def _try_group(
    training: TrainingSet, rules: Rules, space: Workspace, node: OpenNode, totals: Totals, trial: Trial, best: Split
) -> Split:
    """Return the better of `best` and the group's own. Among equal gains the first wins, as it was drawn first."""
    (number, group, span, is_scored), sums = trial, space.sums
    by_level = sorts_cells(rules, group.n_rows)
    is_set = is_scored ^ is_scored
    cuts = trends = lane_numbers()  # unless the rules have them
    if rules.has_sets:
        is_set = is_scored & (gather(training.takes_sets, group.features, 0) != 0)
        if lane_bits(is_set) and not by_level:
            rewrite_lanes(space.ordering, rules, sums, group, node.key, lane_bits(is_set))
            span = span_of(space.features, number, group, True)
    if rules.is_random:
        cuts = draw_cuts(space.cuts, training.levels, node.key, span, is_scored, is_set, group.features)
    if rules.is_monotonic:
        trends = gather(training.constraints, group.features, 0)
    limits = limits_of(rules, totals.weight, node.scale, trends, (node.lower, node.upper), totals.frame)

    zoom = zoom_on(rules, span, group.n_rows, is_set)
    if by_level:
        zoom = Zoom(zoom.start, where(is_set, 0, zoom.shift))
    grid = lay_grid(rules, group.n_rows, totals.n_channels, span, is_scored, zoom, cuts)
    count(rules, sums, group, grid, bit_length(lane_bits(is_scored)))
    if by_level:
        sort_cells(space.ordering, rules, sums, group, grid, node.key, lane_bits(is_set))
    gains, winners = score(rules, sums, grid, limits, group.n_rows, totals.amount)
    gain = lane_max(gains)
    if gain <= best.gain:
        return best
    lane = lowest_lane(lane_bits(gains == gain))
    keep_lane(space.features, group, lane)
    choice = int64(lane_at(choices_of(rules, group, grid, winners, sums.cells), lane))
    if by_level and lane_bits(is_set) >> lane & 1:
        choice = rewrite_best(space.ordering, group, lane, space.features.best, choice)
    return Split(gain, int64(lane_at(group.features, lane)), choice)
