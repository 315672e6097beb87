"""Apply a node's chosen split to its rows."""

from ...compiler.arithmetic import LANES, Number
from ...compiler.compilation import Function, inline
from ...compiler.lanes import (
    chosen_first,
    count_lanes,
    lane_bits,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    load_pairs,
    load_within,
    permute,
    store,
)
from ...layout import Rules
from ...rules.children import Tally, empty_tally, tally_reducer, tally_row
from ...rules.splits import goes_left
from .workspace import Bag, Node, Workspace


def _over_lanes(combine: Function) -> Function:
    return inline(lambda lanes, _: combine(lanes))


_reduce = tally_reducer(_over_lanes(lane_sum), _over_lanes(lane_min), _over_lanes(lane_max))


@inline
def partition(rules: Rules, space: Workspace, node: Node, weight: int, test: tuple) -> Tally:
    """Reorder a node's samples with the left side first, each side in its old order. `test` is (missing, choice).

    The left side closes up in place while the right side waits in `spare`. Whole vectors are stored, of which only the
    first lanes count, so what follows the node is put back at the end.
    """
    (missing, choice), bag, ranks, n_rows = test, space.bag, space.features.best, node.stop - node.start
    tally, following, left, right = empty_tally(lane_numbers()), _load(bag, node.stop), node.start, 0
    for row in range(0, n_rows, LANES):
        own = load_within(ranks, row, n_rows) if n_rows - row < LANES else load(ranks, row)
        tally = tally_row(tally, own, load_pairs(space.sums.pairs, row), missing, choice)
        lefts = lane_bits(goes_left(own, missing, choice)) & ((1 << min(n_rows - row, LANES)) - 1)
        some = _load(bag, node.start + row)
        _store(rules, bag, left, _permute(some, chosen_first(lefts)))
        _store(rules, space.spare, right, _permute(some, chosen_first(lefts ^ (2**LANES - 1))))
        left, right = left + count_lanes(lefts), right + LANES - count_lanes(lefts)
    if n_rows > LANES:  # a single vector is in order already
        for position in range(left, node.stop, LANES):
            _store(rules, bag, position, _load(space.spare, position - left))
        _store(rules, bag, node.stop, following)

    _, left_weight, _, left_amount, right_amount, low, high, has_missing = _reduce(rules, tally, 0)
    return Tally(
        left - node.start, left_weight, weight - left_weight, left_amount, right_amount, low, high, has_missing
    )


@inline
def _load(bag: Bag, position: int) -> tuple:
    return load(bag.rows, position), load(bag.counts, position), load(bag.labels, position)


@inline
def _store(rules: Rules, bag: Bag, position: int, some: tuple) -> None:
    store(bag.rows, position, some[0])
    store(bag.counts, position, some[1])
    if rules.n_classes:
        store(bag.labels, position, some[2])


@inline
def _permute(some: tuple, picks: Number) -> tuple:
    return permute(some[0], picks), permute(some[1], picks), permute(some[2], picks)
