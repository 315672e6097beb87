"""Read the weights and targets of a node's rows, eight at a time, and put them in fixed point."""

from typing import Any, NamedTuple

from numba import int64

from ..arithmetic import LANES, Number, maximum, minimum, spread, to_float64, to_int32, where
from ..compilation import inline
from ..fixed_point import fixed_amount, fixed_weight, unit_scale
from ..lanes import gather, lane_max, lane_min, lane_numbers, lane_sum, load, load_within, store, store_pairs
from ..layout import Array, Rules, Samples, many_classes
from .workspace import Bag


class Source(NamedTuple):
    bag: Bag
    weights: Array  # by row. Empty if the bag's counts are the weights
    targets: Array  # by row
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
        store(samples.weights, position - start, _weights(source, position))
        store(samples.targets, position - start, _targets(source, position, stop))


@inline
def target_range(source: Source, start: int, stop: int) -> tuple[float, float]:
    leasts = greatests = _targets(source, start, stop)
    for position in range(start + LANES, stop, LANES):
        some = _targets(source, position, stop)
        leasts, greatests = minimum(leasts, some), maximum(greatests, some)
    return lane_min(leasts), lane_max(greatests)


@inline
def fix_point(rules: Rules, source: Source, node: Any, least: float, greatest: float, pairs: Array) -> tuple[int, int]:
    """Write each row's pair, with weights of zero as padding, and return the node's weight and amount."""
    target_scale = unit_scale(greatest - least)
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
            amount = fixed_amount(weight, _targets(source, position, node.stop), least, target_scale, rows)
        store_pairs(pairs, position - node.start, weight, amount)
        weights, amounts = weights + weight, amounts + amount
    return int64(lane_sum(weights)), int64(lane_sum(amounts))
