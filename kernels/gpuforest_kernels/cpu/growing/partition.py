"""Apply a node's chosen split to its rows."""

from ...compiler import lanes
from ...compiler.arithmetic import LANES, Number
from ...compiler.compilation import Function, inline
from ...layout import Rules
from ...rules.children import Tally, empty_tally, tally_reducer, tally_row
from ...rules.splits import goes_left
from .workspace import Bag, OpenNode, Workspace


def _over_lanes(combine: Function) -> Function:
    return inline(lambda vector, _: combine(vector))


_reduce = tally_reducer(_over_lanes(lanes.lane_sum), _over_lanes(lanes.lane_min), _over_lanes(lanes.lane_max))


@inline
def partition(rules: Rules, space: Workspace, node: OpenNode, weight: int, missing: int, choice: int) -> Tally:
    """Reorder a node's samples with the left side first, each side in its old order.

    The left side closes up in place while the right side waits in `spare`. Whole vectors are stored, of which only the
    first lanes count, so what follows the node is put back at the end.
    """
    bag, ranks = space.bag, space.features.best
    n_rows = node.stop - node.start
    tally = empty_tally(lanes.lane_numbers())
    following = _load(bag, node.stop)
    left, right = node.start, 0
    for row in range(0, n_rows, LANES):
        some_ranks = lanes.load_within(ranks, row, n_rows) if n_rows - row < LANES else lanes.load(ranks, row)
        tally = tally_row(tally, some_ranks, lanes.load_pairs(space.sums.pairs, row), missing, choice)
        lefts = lanes.lane_bits(goes_left(some_ranks, missing, choice)) & ((1 << min(n_rows - row, LANES)) - 1)
        some = _load(bag, node.start + row)
        _store(rules, bag, left, _permute(some, lanes.chosen_first(lefts)))
        _store(rules, space.spare, right, _permute(some, lanes.chosen_first(lefts ^ (2**LANES - 1))))
        left, right = left + lanes.count_lanes(lefts), right + LANES - lanes.count_lanes(lefts)
    if n_rows > LANES:  # a single vector is in order already
        for position in range(left, node.stop, LANES):
            _store(rules, bag, position, _load(space.spare, position - left))
        _store(rules, bag, node.stop, following)

    _, left_weight, _, left_amount, right_amount, low, high, n_missing = _reduce(rules, tally, 0)
    return Tally(left - node.start, left_weight, weight - left_weight, left_amount, right_amount, low, high, n_missing)


@inline
def _load(bag: Bag, position: int) -> tuple:
    return lanes.load(bag.rows, position), lanes.load(bag.counts, position), lanes.load(bag.labels, position)


@inline
def _store(rules: Rules, bag: Bag, position: int, some: tuple) -> None:
    lanes.store(bag.rows, position, some[0])
    lanes.store(bag.counts, position, some[1])
    if rules.n_classes:
        lanes.store(bag.labels, position, some[2])


@inline
def _permute(some: tuple, picks: Number) -> tuple:
    return lanes.permute(some[0], picks), lanes.permute(some[1], picks), lanes.permute(some[2], picks)
