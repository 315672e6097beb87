"""Put a categorical feature's levels in the node's own order, and read the chosen set. See `gpuforest_kernels.sets`."""

from numba import uint64

from ..arithmetic import LANES
from ..compilation import inline
from ..exact import Rows
from ..layout import Array, Rules
from ..sets import draw_guide, guide_pair, level_key, rewritten, set_member
from .workspace import Sums


@inline
def reorder(rules: Rules, sums: Sums, ranks: Array, stretch: tuple, key: int, feature: int) -> None:
    """Rewrite a stretch of ranks, given as (first, rows, the rank of a missing value)."""
    (first, n_rows, missing), (weights, amounts, present, keys) = stretch, sums.levels
    rows = Rows(sums.cells, sums.pairs, 0, n_rows, 0, sums.pairs, 0, sums.stretch)
    guide, n_present = draw_guide(rules, rows, key, feature), 0
    for row in range(n_rows):
        level = ranks[uint64(first + row)]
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
    for row in range((n_rows + LANES - 1) & -LANES):
        level = ranks[uint64(first + row)]
        ranks[uint64(first + row)] = missing if level == missing else amounts[level]
    for index in range(n_present):
        amounts[uint64(present[index])] = 0


@inline
def read_set(ranks: Array, first: int, n_rows: int, test: tuple, missing_left: bool) -> int:
    """`test` is (missing, choice)."""
    members = 0
    for row in range(n_rows):
        members |= set_member(ranks[uint64(first + row)], test[0], test[1], missing_left)
    return members
