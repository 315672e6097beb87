"""Put a categorical feature's levels in the node's own order, and read the chosen set. See `gpuforest_kernels.sets`."""

from numba import uint64

from ..arithmetic import LANES
from ..compilation import inline
from ..lanes import lane_at, lowest_lane
from ..layout import Array, Rows, Rules
from ..sets import draw_guide, guide_pair, level_key, rewritten, set_member
from .features import Group
from .workspace import Sums


@inline
def reorder_lanes(rules: Rules, sums: Sums, group: Group, key: int, lanes: int) -> None:
    """Rewrite the ranks in these lanes."""
    while lanes:
        _reorder(rules, sums, group, key, lowest_lane(lanes))
        lanes &= lanes - 1


@inline
def _reorder(rules: Rules, sums: Sums, group: Group, key: int, lane: int) -> None:
    (features, ranks, first, n_rows, missing), (weights, amounts, present, keys) = group, sums.levels
    feature = lane_at(features, lane)
    rows = Rows(sums.cells, sums.pairs, 0, n_rows, 0, sums.pairs, 0, sums.stretch)
    guide, n_present = draw_guide(rules, rows, key, feature), 0
    for row in range(n_rows):
        level = ranks[uint64(first + row * LANES + lane)]
        if level != missing:
            weight, amount = guide_pair(rules, rows, guide, row)
            present[uint64(n_present)] = level
            n_present += weights[level] == 0
            weights[level] += weight
            amounts[level] += amount

    for index in range(n_present):
        level = uint64(present[index])
        keys[index], weights[level] = level_key(present[index], weights[level], amounts[level]), 0
    for index in range(n_present):
        place = 0
        for other in range(n_present):
            place += keys[other] < keys[index]
        amounts[uint64(present[index])] = rewritten(rules, key, feature, present[index], place)
    for index in range(first + lane, first + n_rows * LANES, LANES):
        level = ranks[uint64(index)]
        ranks[uint64(index)] = missing if level == missing else amounts[level]
    for index in range(n_present):
        amounts[uint64(present[index])] = 0


@inline
def read_set(ranks: Array, n_rows: int, test: tuple, missing_left: bool) -> int:
    """`test` is (missing, choice)."""
    members = 0
    for row in range(n_rows):
        members |= set_member(ranks[row], test[0], test[1], missing_left)
    return members
