"""Apply a node's chosen split to its rows."""

from numba import uint64

from ..arithmetic import LANES, where
from ..compilation import inline
from ..lanes import lane_max, lane_min, lane_numbers, lane_sum, load, load_pairs
from ..layout import Array, Samples
from ..splits import Tally, empty_tally, goes_left, tally_row


@inline
def tally_split(ranks: Array, first: int, n_rows: int, pairs: Array, missing: int, choice: int) -> Tally:
    tally = empty_tally(lane_numbers())
    for row in range(0, n_rows, LANES):
        tally = tally_row(tally, load(ranks, first + row), load_pairs(pairs, row)[0], missing, choice)
    return Tally(
        lane_sum(tally.left_rows),
        lane_sum(tally.left_weight),
        lane_max(tally.low),
        lane_min(tally.high),
        lane_max(tally.has_missing),
    )


@inline
def partition(samples: Samples, start: int, stop: int, ranks: Array, first: int, test: tuple, ends: tuple) -> None:
    """Copy each sample, in order, to the left or right one of the two places that `ends` start at."""
    missing, choice = test
    left, right = ends
    for row in range(stop - start):
        is_left = goes_left(ranks[uint64(first + row)], missing, choice)
        source, target = uint64(start + row), uint64(where(is_left, left, right))
        samples.rows[target] = samples.rows[source]
        samples.weights[target] = samples.weights[source]
        samples.targets[target] = samples.targets[source]
        left, right = left + is_left, right + 1 - is_left
