"""Read the weights and targets of a node's rows, eight at a time, and put them in fixed point."""

from typing import NamedTuple

from numba import int64

from ..arithmetic import LANES, Number, maximum, minimum, spread, to_float64, to_int32, where
from ..compilation import inline
from ..fixed_point import Frame, distance, fixed_amount, fixed_weight, place_in, write_amounts
from ..lanes import gather, lane_max, lane_min, lane_numbers, lane_sum, load, load_within, store, store_pairs
from ..layout import Array, Rules, Samples, many_classes
from .workspace import Bag, Node, Sums


class Source(NamedTuple):
    bag: Bag
    weights: Array  # by row. Empty if the bag's counts are the weights
    targets: Array  # by row
    outputs: Array
    has_labels: bool  # whether the bag's labels are the targets


@inline
def _weights(source: Source, position: int) -> Number:
    """Lanes past a node's end hold other rows of the table, which are valid."""
    if source.weights.size:
        return gather(source.weights, load(source.bag.rows, position))
    return to_float64(load(source.bag.counts, position))


@inline
def _targets(source: Source, position: int, stop: int) -> Number:
    if source.has_labels:
        return to_float64(load_within(source.bag.labels, position, stop))
    return gather(source.targets, load_within(source.bag.rows, position, stop))


@inline
def unpack(source: Source, start: int, stop: int, samples: Samples) -> None:
    for position in range(start, stop, LANES):
        store(samples.rows, position - start, load(source.bag.rows, position))
        store(samples.weights, position - start, _weights(source, position))
        store(samples.targets, position - start, _targets(source, position, stop))


@inline
def target_range(source: Source, start: int, stop: int) -> tuple[float, float]:
    """With several outputs, the range of the rows' distances from the first."""
    if source.outputs.size:
        farthest = 0.0
        for position in range(start + 1, stop):
            farthest = maximum(farthest, distance(source.outputs, source.bag.rows[position], source.bag.rows[start]))
        return 0.0, farthest
    leasts = greatests = _targets(source, start, stop)
    for position in range(start + LANES, stop, LANES):
        some = _targets(source, position, stop)
        leasts, greatests = minimum(leasts, some), maximum(greatests, some)
    return lane_min(leasts), lane_max(greatests)


@inline
def fix_point(rules: Rules, source: Source, node: Node, frame: Frame, farthest: float, sums: Sums) -> tuple[int, int]:
    """Write each row's pairs, with zeros as padding, and return the node's weight and amount."""
    # Whole weights and labels need no rounding, so integers alone give what the general rule would.
    is_whole = source.weights.size == 0 and node.scale >= 1
    weights = amounts = spread(to_int32(0), lane_numbers())
    for position in range(node.start, node.stop, LANES):
        rows, exists = load(source.bag.rows, position), lane_numbers() < node.stop - position
        if is_whole:
            weight = where(exists, load(source.bag.counts, position) * to_int32(node.scale), 0)
        else:
            weight = where(exists, fixed_weight(_weights(source, position), node.scale, rows), 0)
        if many_classes(rules.n_classes):
            amount = load(source.bag.labels, position)
        elif source.has_labels:
            amount = weight * load(source.bag.labels, position)
        else:
            amount = fixed_amount(weight, place_in(frame, _targets(source, position, node.stop)), rows)
        store_pairs(sums.pairs, position - node.start, weight, amount)
        weights, amounts = weights + weight, amounts + amount

    for index in range((node.stop - node.start + LANES - 1) & -LANES if rules.n_channels else 0):
        row, facts = source.bag.rows[min(node.start + index, node.stop - 1)], (source.bag.rows[node.start], farthest)
        write_amounts(rules, source.outputs, facts, row, sums.pairs[2 * index], sums.pairs, (index, sums.stretch))
    return int64(lane_sum(weights)), int64(lane_sum(amounts))
