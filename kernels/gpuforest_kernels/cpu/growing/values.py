"""Read the weights and targets of a node's rows, eight at a time, and put them in fixed point."""

from typing import NamedTuple

from numba import int64, uint32, uint64

from ...compiler import lanes
from ...compiler.arithmetic import LANES, Number, maximum, minimum, spread, to_float64, to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, Rules, Samples, has_shares, many_classes
from ...rules.fixed_point import Frame, distance, fixed_amount, fixed_weight, place_in, write_amounts
from .workspace import Bag, OpenNode, Sums


class Source(NamedTuple):
    bag: Bag
    weights: Array  # by row. Empty if the bag's counts are the weights
    targets: Array  # by row
    outputs: Array
    has_labels: bool  # whether the bag's labels are the targets


class Totals(NamedTuple):
    """Of a node, in its fixed point. Those of its channels are in `Sums.totals`."""

    frame: Frame
    weight: int
    amount: int
    n_channels: int


@inline
def _weights(source: Source, position: int) -> Number:
    """Lanes past a node's end hold other rows of the table, which are valid."""
    if source.weights.size:
        return lanes.gather(source.weights, lanes.load(source.bag.rows, position), 0)
    return to_float64(lanes.load(source.bag.counts, position))


@inline
def _targets(source: Source, position: int, stop: int) -> Number:
    if source.has_labels:
        return to_float64(lanes.load_within(source.bag.labels, position, stop))
    return lanes.gather(source.targets, lanes.load_within(source.bag.rows, position, stop), 0)


@inline
def unpack(source: Source, start: int, stop: int, samples: Samples) -> None:
    for position in range(start, stop, LANES):
        lanes.store(samples.rows, position - start, lanes.load(source.bag.rows, position))
        lanes.store(samples.weights, position - start, _weights(source, position))
        lanes.store(samples.targets, position - start, _targets(source, position, stop))


@inline
def count_draws_in(bag: Bag, start: int, stop: int) -> int:
    counts = lanes.lane_numbers() ^ lanes.lane_numbers()
    for position in range(start, stop, LANES):
        counts = counts + where(lanes.lane_numbers() < stop - position, lanes.load(bag.counts, position), 0)
    return lanes.lane_sum(counts)


@inline
def target_range(rules: Rules, source: Source, start: int, stop: int, sums: Sums) -> tuple[float, float]:
    """With several outputs, the range of the rows' distances from the first. Numbers are left in `sums.targets`."""
    bag = source.bag
    if rules.n_channels:
        farthest = 0.0
        for position in range(start + 1, stop):
            farthest = maximum(farthest, distance(source.outputs, bag.rows[position], bag.rows[start]))
        return 0.0, farthest
    if many_classes(rules.n_classes):  # they are in order
        return to_float64(bag.labels[uint64(start)]), to_float64(bag.labels[uint64(stop - 1)])
    if rules.n_classes:
        label = bag.labels[uint64(start)]
        for position in range(start, stop, LANES):
            if lanes.lane_bits(lanes.load_within(bag.labels, position, stop) != label):
                return 0.0, 1.0
        return to_float64(label), to_float64(label)
    leasts = greatests = spread(source.targets[uint32(bag.rows[uint64(start)])], lanes.lane_numbers())
    if stop - start == 1:
        return lanes.first_lane(leasts), lanes.first_lane(leasts)
    for position in range(start, stop, LANES):
        some = _targets(source, position, stop)
        lanes.store(sums.targets, position - start, some)
        leasts, greatests = minimum(leasts, some), maximum(greatests, some)
    return lanes.lane_min(leasts), lanes.lane_max(greatests)


@inline
def fix_point(rules: Rules, source: Source, node: OpenNode, frame: Frame, farthest: float, sums: Sums) -> Totals:
    """Write each row's pairs, with zeros as padding."""
    # Whole weights and labels need no rounding, so integers alone give what the general rule would.
    is_whole = source.weights.size == 0 and node.scale >= 1
    weights = amounts = spread(to_int32(0), lanes.lane_numbers())
    for position in range(node.start, node.stop, LANES):
        rows, exists = lanes.load(source.bag.rows, position), lanes.lane_numbers() < node.stop - position
        if is_whole:
            weight = where(exists, lanes.load(source.bag.counts, position) * to_int32(node.scale), 0)
        else:
            weight = where(exists, fixed_weight(_weights(source, position), node.scale, rows), 0)
        if has_shares(rules):
            amount = lanes.load(source.bag.labels, position)
        elif rules.n_classes:
            amount = weight * lanes.load(source.bag.labels, position)
        else:
            amount = fixed_amount(weight, place_in(frame, lanes.load(sums.targets, position - node.start)), rows)
        lanes.store_pairs(sums.pairs, position - node.start, weight, amount)
        weights, amounts = weights + weight, amounts + amount

    n_channels = rules.n_channels
    if many_classes(rules.n_classes):
        n_channels = _number_classes(source.bag.labels, node, sums)
    elif n_channels:
        _fix_outputs(rules, source, node, farthest, sums)
    return Totals(frame, int64(lanes.lane_sum(weights)), int64(lanes.lane_sum(amounts)), n_channels)


@inline
def _number_classes(labels: Array, node: OpenNode, sums: Sums) -> int:
    """Give each class in the node a channel and a total, and return how many there are. Absent ones cost nothing."""
    n_rows, n_channels = node.stop - node.start, 0
    zeros = weights = spread(to_int32(0), lanes.lane_numbers())
    for row in range(0, n_rows, LANES):
        at, row_weights = node.start + row, lanes.load_pairs(sums.pairs, row)[0]
        if n_rows - row > LANES and labels[uint64(at)] == labels[uint64(at + LANES)]:  # no class ends here
            lanes.store(sums.channels, row, zeros + n_channels)
            weights = weights + row_weights
            continue
        changes = lanes.load(labels, at) != lanes.load(labels, at + 1)
        is_last = (changes & (lanes.lane_numbers() < n_rows - row)) | (lanes.lane_numbers() == n_rows - row - 1)
        ends = where(is_last, 1, 0)
        lanes.store(sums.channels, row, lanes.running_sum(ends, zeros + n_channels)[0] - ends)
        so_far = lanes.running_sum(row_weights, zeros + lanes.lane_sum(weights))[0]
        lanes.store(sums.totals, n_channels, lanes.permute(so_far, lanes.chosen_first(lanes.lane_bits(is_last))))
        weights, n_channels = weights + row_weights, n_channels + lanes.count_lanes(lanes.lane_bits(is_last))
    for channel in range(n_channels - 1, 0, -1):
        sums.totals[uint64(channel)] -= sums.totals[uint64(channel - 1)]
    return n_channels


@inline
def _fix_outputs(rules: Rules, source: Source, node: OpenNode, farthest: float, sums: Sums) -> None:
    rows, n_padded = source.bag.rows, (node.stop - node.start + LANES - 1) & -LANES
    for index in range(n_padded):
        row, weight = rows[min(node.start + index, node.stop - 1)], sums.pairs[2 * index]
        at = index, sums.stretch
        write_amounts(rules, source.outputs, (rows[node.start], farthest), row, weight, sums.pairs, at)
    for channel in range(0, rules.n_channels, 2):
        evens = odds = spread(to_int32(0), lanes.lane_numbers())
        for index in range(0, n_padded, LANES):
            even, odd = lanes.load_pairs(sums.pairs, (1 + (channel >> 1)) * sums.stretch + index)
            evens, odds = evens + even, odds + odd
        sums.totals[channel], sums.totals[channel + 1] = lanes.lane_sum(evens), lanes.lane_sum(odds)
