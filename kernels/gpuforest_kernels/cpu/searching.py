"""Find a node's best split."""

from typing import NamedTuple

from numba import uint64

from ..arithmetic import spread, to_int32, where
from ..compilation import inline
from ..criteria import NO_GAIN
from ..fixed_point import Frame, frame_of
from ..lanes import lane_max, lane_min, lane_numbers
from ..layout import SMALL_ROWS, Rules, TrainingSet, many_classes
from ..sets import takes_sets
from ..splits import CHOICE_BITS, features_wanted, limits_of, may_split, random_choice, trend_of
from .features import extend_queue, gather, note_constant, rank_span, stretch_start
from .histograms import assign_channels, score_by_histogram
from .sets import reorder
from .small_nodes import inspect, score_exactly
from .values import Source, fix_point, target_range
from .workspace import Column, Node, Table, Workspace


class Split(NamedTuple):
    feature: int  # -1 for none
    choice: int
    frame: Frame
    n_constant: int  # how many features are now known to be constant


@inline
def find_split(
    table: Table, training: TrainingSet, rules: Rules, source: Source, space: Workspace, node: Node
) -> Split:
    """Features are drawn, gathered and scored in rounds, until enough of them have varied.

    Each lane keeps its best (gain, choice). A choice carries its feature's slot as a tag, so that the least among equal
    gains is that of the feature drawn first.
    """
    features, sums, n_rows, n_constant = space.features, space.sums, node.stop - node.start, node.n_constant
    least, greatest = 0.0, 0.0
    if may_split(rules, n_rows, node.depth, node.scale):
        least, greatest = target_range(source, node.start, node.stop)
    if least == greatest:
        return Split(-1, 0, Frame(0.0, 1.0), n_constant)

    frame = frame_of(rules, least, greatest)
    weight, amount = fix_point(rules, source, node, frame, greatest, sums)
    n_channels = assign_channels(sums, n_rows) if many_classes(rules.n_classes) and n_rows > SMALL_ROWS else 2
    best_gain, best_feature, best_choice, kept = NO_GAIN, -1, 0, features.stretches.size - 1
    n_wanted, head, place, length = features_wanted(rules, n_rows), 0, 0, 0
    while n_wanted:
        place, length = extend_queue(features, node.key, place, length, head + min(n_wanted, kept))
        n_slots = min(n_wanted, kept, length - head)
        if n_slots == 0:
            break
        gather(table, space.bag.rows, node.start, node.stop, features, head, n_slots)

        best = spread(NO_GAIN, lane_numbers()), lane_numbers()
        for slot in range(n_slots):
            feature, first = features.queue[uint64(head + slot)], stretch_start(features, slot, n_rows)
            is_set = takes_sets(rules, training.takes_sets, feature)
            if is_set:
                reorder(rules, sums, features.ranks, (first, n_rows, table.missing), node.key, feature)
            if n_rows <= SMALL_ROWS and not rules.is_random:
                span = inspect(features.ranks, first, n_rows, table.missing)
            else:
                span = rank_span(features.ranks, first, n_rows, table.missing)
            if span.least == span.greatest and not span.has_missing:
                n_constant = note_constant(features, n_constant, feature)
                continue

            n_wanted -= 1
            drawn = random_choice(training.levels, node.key, feature, span, is_set) if rules.is_random else to_int32(-1)
            column = Column(features.ranks, first, n_rows, table.missing, span, drawn, slot << CHOICE_BITS)
            trend = trend_of(rules, training.constraints, feature)
            limits = limits_of(rules, weight, node.scale, trend, (node.lower, node.upper), frame)
            if n_rows <= SMALL_ROWS:
                best = score_exactly(rules, sums, column, limits, amount, best)
            else:
                best = score_by_histogram(rules, sums, column, limits, n_channels, best)

        gain = lane_max(best[0])
        if gain > best_gain:
            tagged = lane_min(where(best[0] == gain, best[1], kept << CHOICE_BITS))
            slot = tagged >> CHOICE_BITS
            best_gain, best_feature, best_choice = gain, features.queue[head + slot], tagged - (slot << CHOICE_BITS)
            features.stretches[slot], features.stretches[kept] = features.stretches[kept], features.stretches[slot]
        head += n_slots
    return Split(best_feature, best_choice, frame, n_constant)
