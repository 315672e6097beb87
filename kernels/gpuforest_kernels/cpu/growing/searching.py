"""Find a node's best split."""

from typing import NamedTuple

from numba import int64

from ...compiler.arithmetic import LANES, Number, bit_length, spread, to_int32, where
from ...compiler.compilation import inline
from ...compiler.lanes import count_lanes, gather, lane_at, lane_bits, lane_max, lane_numbers, lowest_lane, running_sum
from ...layout import Rules, TrainingSet
from ...rules.criteria import NO_GAIN, ONE
from ...rules.fixed_point import frame_of
from ...rules.refining import WINDOWS, is_faint, is_near_end, may_refine
from ...rules.sets import takes_sets
from ...rules.splits import MISSING_LEFT, Span, Zoom, features_wanted, limits_of, zoom_on
from .cells import choices_of, lay_grid
from .features import Group, gather_groups, group_at, keep_lane, span_of
from .histograms import count
from .pairs import allows_any_split, split_pair
from .queue import Queue, extend_queue, note_constants, survey
from .random_cuts import draw_cuts
from .refining import left_weight_of, open_windows, sift_windows, sifts_rows
from .scoring import score
from .sets import rewrite_best, rewrite_lanes, sort_cells, sorts_cells
from .values import Source, Totals, fix_point
from .workspace import MAX_GROUPS, Bins, OpenNode, Workspace

# Gathering a feature in vain costs about as much as a survey of this many bytes of each row.
BYTES_PER_CONSTANT = 64
OF_WINDOWS = -1


class Split(NamedTuple):
    """Its feature's ranks are in `Features.best`."""

    gain: Number
    feature: int  # -1 for none
    choice: int
    shift: int  # of its zoom, if it may yet be refined, and otherwise 0


class Trial(NamedTuple):
    """A group that is about to be scored."""

    number: int  # among the groups that were gathered together, or OF_WINDOWS
    group: Group
    span: Span
    is_scored: Number


@inline
def find_split(
    table: Bins, training: TrainingSet, rules: Rules, source: Source, space: Workspace, node: OpenNode, targets: tuple
) -> tuple[Split, Totals]:
    """Features are drawn, gathered and scored in rounds, until enough of them have varied. The best may be refined.

    `targets` is the node's least and its greatest.
    """
    features = space.features
    n_rows = node.stop - node.start
    frame = frame_of(rules, *targets)
    if n_rows == 2 and allows_any_split(rules):
        feature, choice = split_pair(table, space.bag.rows, features, node)
        if not takes_sets(rules, training.takes_sets, feature):
            return Split(NO_GAIN, feature, choice, 0), Totals(frame, 2, 0, 0)

    totals, best = fix_point(rules, source, node, frame, targets[1], space.sums), Split(NO_GAIN, -1, 0, 0)
    n_wanted, n_constant = features_wanted(rules, n_rows), 0
    head = first = stop = 0  # the round in hand is queue[head:stop], and its next group starts at `first`
    queue = Queue(0, 0)
    while True:  # one call of `_try_group` serves both kinds of trial, since each call is compiled anew
        if n_wanted and first >= stop:
            head = first = stop
            if n_constant * BYTES_PER_CONSTANT >= table.row_bytes:
                n_constant, queue = 0, survey(table, space.bag.rows, features, node, queue, head)
            n_needed = min(n_wanted, MAX_GROUPS * LANES)
            queue = extend_queue(table, features, node, queue, head + n_needed)
            stop = min(head + ((n_needed + LANES - 1) & -LANES), queue.length)  # spare lanes stand by for constants
            if head < stop:
                gather_groups(table, space.bag.rows, node.start, n_rows, features, head, stop)

        if n_wanted and first < stop:
            number, exists = (first - head) >> 3, lane_numbers() < stop - first
            group = group_at(table, features, head, stop, number, n_rows)
            span = span_of(features, number, group, False)
            varies = exists & ((span.least < span.greatest) | (span.has_missing & (span.least != table.missing)))
            is_scored = varies & (running_sum(where(varies, 1, 0), span.least ^ span.least)[0] <= n_wanted)
            note_constants(features, node.slot, first, lane_bits(exists ^ varies))
            n_constant += count_lanes(lane_bits(exists ^ varies))
            n_wanted -= count_lanes(lane_bits(is_scored))
            trial, first = Trial(number, group, span, is_scored), first + LANES
        elif _is_refined(rules, space, n_rows, table.missing, totals, best):
            group = Group(spread(to_int32(best.feature), lane_numbers()), features.ranks, 0, n_rows, table.missing)
            span = open_windows(rules, features.best, group, best.choice, best.shift)
            trial, n_wanted = Trial(OF_WINDOWS, group, span, lane_numbers() < WINDOWS), 0
            best = Split(best.gain, best.feature, best.choice, 0)
        else:
            return best, totals
        if lane_bits(trial.is_scored):
            best = _try_group(training, rules, space, node, totals, trial, best)


@inline
def _is_refined(rules: Rules, space: Workspace, n_rows: int, missing: int, totals: Totals, best: Split) -> bool:
    if best.shift == 0:
        return False
    left_weight = left_weight_of(space.features.best, space.sums, n_rows, missing, best.choice)
    return is_faint(rules, best.gain, left_weight, totals.weight)


@inline
def _try_group(
    training: TrainingSet, rules: Rules, space: Workspace, node: OpenNode, totals: Totals, trial: Trial, best: Split
) -> Split:
    """Return the better of `best` and the group's own. Among equal gains the first wins, as it was drawn first."""
    (number, group, span, is_scored), sums = trial, space.sums
    by_level = sorts_cells(rules, group.n_rows)
    is_set = is_scored ^ is_scored
    cuts = trends = lane_numbers()  # unless the rules have them
    merits = spread(ONE, is_scored)
    if rules.has_sets:
        is_set = is_scored & (gather(training.takes_sets, group.features, 0) != 0)
        if lane_bits(is_set) and not by_level:
            merits = rewrite_lanes(space.ordering, rules, sums, group, node.key, lane_bits(is_set), merits)
            span = span_of(space.features, number, group, True)
    if rules.is_random:
        cuts = draw_cuts(space.cuts, training.levels, node.key, span, is_scored, is_set, group.features)
    if rules.is_monotonic:
        trends = gather(training.constraints, group.features, 0)

    zoom = zoom_on(rules, span, group.n_rows, is_set)
    if by_level:
        zoom = Zoom(zoom.start, where(is_set, 0, zoom.shift), zoom.magnifies, zoom.width, zoom.edge)
    grid = lay_grid(rules, group.n_rows, totals.n_channels, span, is_scored, zoom, cuts)
    if number == OF_WINDOWS and sifts_rows(rules):
        sift_windows(rules, sums, space.features.best, group, grid, best.choice, totals)
    else:
        count(rules, sums, group, grid, bit_length(lane_bits(is_scored)))
    if by_level:
        merits = sort_cells(space.ordering, rules, sums, group, grid, node.key, lane_bits(is_set), merits)
    limits = limits_of(rules, totals.weight, node.scale, trends, (node.lower, node.upper), totals.frame, merits)
    gains, winners = score(rules, sums, grid, limits, group.n_rows, totals.amount)
    gain = lane_max(gains)
    if gain <= best.gain:
        return best
    lane = lowest_lane(lane_bits(gains == gain))
    choice = int64(lane_at(choices_of(rules, group, grid, winners, sums.cells), lane))
    if number == OF_WINDOWS:
        return Split(gain, best.feature, choice + (best.choice & MISSING_LEFT), 0)
    keep_lane(space.features, group, lane)
    if by_level and lane_bits(is_set) >> lane & 1:
        choice = rewrite_best(space.ordering, group, lane, space.features.best, choice)
    shift = 0
    if may_refine(rules, group.n_rows) and is_near_end(
        rules, choice, lane_at(span.least, lane), lane_at(span.greatest, lane)
    ):
        shift = lane_at(where(is_set, 0, zoom.shift), lane)
    return Split(gain, int64(lane_at(group.features, lane)), choice, int64(shift))
