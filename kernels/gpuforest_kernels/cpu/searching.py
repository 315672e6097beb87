"""Find a node's best split."""

from typing import NamedTuple

from numba import int64, uint32, uint64

from ..arithmetic import LANES, Number, bit_length, where
from ..compilation import inline
from ..criteria import NO_GAIN
from ..fixed_point import frame_of
from ..lanes import count_lanes, gather, lane_at, lane_bits, lane_max, lane_numbers, lowest_lane, running_sum, store
from ..layout import POISSON, Array, Rules, TrainingSet
from ..splits import Span, features_wanted, limits_of, random_choice
from .cells import choices_of, lay_grid
from .features import Group, gather_groups, group_at, keep_lane, span_of
from .histograms import count
from .queue import Queue, extend_queue, note_constants, survey
from .scoring import score
from .sets import reorder_lanes
from .values import Source, Totals, fix_point
from .workspace import MAX_GROUPS, Features, Node, Table, Workspace

# Gathering a feature in vain costs about as much as a survey of this many bytes of each row.
BYTES_PER_CONSTANT = 64


class Split(NamedTuple):
    """Its feature's ranks are in `Features.best`."""

    gain: Number
    feature: int  # -1 for none
    choice: int


@inline
def find_split(
    table: Table, training: TrainingSet, rules: Rules, source: Source, space: Workspace, node: Node, targets: tuple
) -> tuple[Split, Totals]:
    """Features are drawn, gathered and scored in rounds, until enough of them have varied.

    `targets` is the node's least and its greatest.
    """
    features, n_rows, frame = space.features, node.stop - node.start, frame_of(rules, *targets)
    if n_rows == 2 and _allows_any_split(rules):
        return _split_pair(table, space.bag.rows, features, node), Totals(frame, 2, 0, 0)

    totals, best = fix_point(rules, source, node, frame, targets[1], space.sums), Split(NO_GAIN, -1, 0)
    n_wanted, n_constant, head, queue = features_wanted(rules, n_rows), 0, 0, Queue(0, 0)
    while n_wanted:
        if n_constant * BYTES_PER_CONSTANT >= table.row_bytes:
            n_constant, queue = 0, survey(table, space.bag.rows, features, node, queue, head)
        n_needed = min(n_wanted, MAX_GROUPS * LANES)
        queue = extend_queue(table, features, node, queue, head + n_needed)
        stop = min(head + ((n_needed + LANES - 1) & -LANES), queue.length)  # spare lanes stand by for constants
        if head == stop:
            break
        gather_groups(table, space.bag.rows, node.start, n_rows, features, (head, stop))

        for first in range(head, stop, LANES):
            number, exists = (first - head) >> 3, lane_numbers() < stop - first
            group = group_at(table, features, (head, stop), number, n_rows)
            span = span_of(features, number, group, False)
            varies = exists & ((span.least < span.greatest) | (span.has_missing & (span.least != table.missing)))
            is_scored = varies & (running_sum(where(varies, 1, 0), span.least ^ span.least)[0] <= n_wanted)
            note_constants(features, node.place, first, lane_bits(exists ^ varies))
            n_constant += count_lanes(lane_bits(exists ^ varies))
            n_wanted -= count_lanes(lane_bits(is_scored))
            if lane_bits(is_scored):
                best = _try_group(training, rules, space, node, totals, (number, group, span, is_scored), best)
        head = stop
    return best, totals


@inline
def _try_group(
    training: TrainingSet, rules: Rules, space: Workspace, node: Node, totals: Totals, drawn: tuple, best: Split
) -> Split:
    """Return the better of `best` and the group's own. Among equal gains the first wins, as it was drawn first."""
    (number, group, span, is_scored), sums = drawn, space.sums
    is_set = is_scored ^ is_scored
    if rules.has_sets:
        is_set = is_scored & (gather(training.takes_sets, group.features, 0) != 0)
        reorder_lanes(rules, sums, group, node.key, lane_bits(is_set))
        span = span_of(space.features, number, group, lane_bits(is_set) != 0)
    cuts = _draw_cuts(training, node.key, group, span, is_scored, is_set) if rules.is_random else lane_numbers()
    trends = gather(training.constraints, group.features, 0) if rules.is_monotonic else lane_numbers()
    limits = limits_of(rules, totals.weight, node.scale, trends, (node.lower, node.upper), totals.frame)

    grid = lay_grid(rules, group.n_rows, totals.n_channels, span, is_scored, is_set, cuts)
    count(rules, sums, group, grid, bit_length(lane_bits(is_scored)))
    gains, winners = score(rules, sums, grid, limits, group.n_rows, totals.amount)
    gain = lane_max(gains)
    if gain <= best.gain:
        return best
    lane = lowest_lane(lane_bits(gains == gain))
    keep_lane(space.features, group, lane)
    choices = choices_of(rules, group, grid, winners, sums.cells)
    return Split(gain, int64(lane_at(group.features, lane)), int64(lane_at(choices, lane)))


@inline
def _draw_cuts(training: TrainingSet, key: int, group: Group, span: Span, is_scored: Number, is_set: Number) -> Number:
    choices, lanes = lane_numbers(), lane_bits(is_scored)
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        own = Span(lane_at(span.least, lane), lane_at(span.greatest, lane), lane_at(span.has_missing, lane))
        choice = random_choice(training.levels, key, lane_at(group.features, lane), own, lane_at(is_set, lane))
        choices = where(lane_numbers() == lane, choice, choices)
    return choices


@inline
def _allows_any_split(rules: Rules) -> bool:
    is_special = rules.is_random or rules.is_monotonic or rules.has_sets
    return not is_special and rules.criterion != POISSON and rules.min_weight_leaf == 0


@inline
def _split_pair(table: Table, rows: Array, features: Features, node: Node) -> Split:
    """A third of a deep regression's splits have two rows. They need no gains: the first feature that varies wins."""
    head, queue = 0, Queue(0, 0)
    while True:
        queue = extend_queue(table, features, node, queue, head + 1)
        if head >= queue.length:
            return Split(NO_GAIN, -1, 0)
        feature = int64(features.queue[uint64(head)])
        first, second = (
            _rank(table, rows[uint64(node.start)], feature),
            _rank(table, rows[uint64(node.start + 1)], feature),
        )
        if first != second:
            store(features.best, 0, where(lane_numbers() == 0, first, second))
            return Split(NO_GAIN, feature, min(first, second))
        head += 1


@inline
def _rank(table: Table, row: int, feature: int) -> int:
    at = uint64(uint32(row) * table.row_bytes + feature * table.rank_bytes)
    return int64(table.data[at]) + (int64(table.data[at + uint64(1)]) << 8) * (table.rank_bytes - 1)
