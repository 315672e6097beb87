"""Apply a node's chosen split to its rows."""

from ..arithmetic import LANES, Number
from ..children import Tally, empty_tally, tally_reducer, tally_row
from ..compilation import Function, inline
from ..lanes import (
    chosen_first,
    count_lanes,
    lane_bits,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    load_pairs,
    permute,
    store,
)
from ..layout import Array, Rules
from ..splits import goes_left
from .workspace import Bag


def _over_lanes(combine: Function) -> Function:
    return inline(lambda lanes, _: combine(lanes))


_reduce = tally_reducer(_over_lanes(lane_sum), _over_lanes(lane_min), _over_lanes(lane_max))


@inline
def tally_split(rules: Rules, ranks: Array, first: int, n_rows: int, pairs: Array, test: tuple) -> Tally:
    """`test` is (missing, choice)."""
    tally = empty_tally(lane_numbers())
    for row in range(0, n_rows, LANES):
        tally = tally_row(tally, load(ranks, first + row), load_pairs(pairs, row), test[0], test[1])
    return _reduce(rules, tally, 0)


@inline
def partition(bag: Bag, spare: Bag, start: int, stop: int, ranks: Array, first: int, test: tuple) -> None:
    """Reorder bag[start:stop] with the left side first, each side in its old order. `test` is (missing, choice).

    The left side closes up in place while the right side waits in `spare`. Whole vectors are stored, of which only the
    first lanes count, so what follows the node is put back at the end.
    """
    missing, choice = test
    following, left, right = _load(bag, stop), start, 0
    for position in range(start, stop, LANES):
        is_left = goes_left(load(ranks, first + position - start), missing, choice)
        lefts, some = lane_bits(is_left & (lane_numbers() < stop - position)), _load(bag, position)
        _store(bag, left, _permute(some, chosen_first(lefts)))
        _store(spare, right, _permute(some, chosen_first(lefts ^ (2**LANES - 1))))
        left, right = left + count_lanes(lefts), right + LANES - count_lanes(lefts)
    for position in range(left, stop, LANES):
        _store(bag, position, _load(spare, position - left))
    _store(bag, stop, following)


@inline
def _load(bag: Bag, position: int) -> tuple:
    return load(bag.rows, position), load(bag.counts, position), load(bag.labels, position)


@inline
def _store(bag: Bag, position: int, some: tuple) -> None:
    store(bag.rows, position, some[0])
    store(bag.counts, position, some[1])
    store(bag.labels, position, some[2])


@inline
def _permute(some: tuple, picks: Number) -> tuple:
    return permute(some[0], picks), permute(some[1], picks), permute(some[2], picks)
