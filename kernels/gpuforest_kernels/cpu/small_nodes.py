"""Score a feature in a node of at most SMALL_ROWS rows: each row's own rank is a candidate, eight at a time."""

from ..arithmetic import LANES, spread, to_int32, where
from ..compilation import inline
from ..criteria import Limits
from ..exact import Rows, exact_gain
from ..lanes import lane_bits, lane_numbers, load, store
from ..layout import Array, Rules
from ..splits import MISSING_LEFT, Span, boundary_of, sides, sorting_rank
from .workspace import Column, Sums


@inline
def inspect(ranks: Array, first: int, n_rows: int, missing: int) -> Span:
    """A stand-in for the span, which only tells whether the ranks vary and whether some, but not all, are missing."""
    differs, is_missing = load(ranks, first) != ranks[first], load(ranks, first) == missing
    for index in range(first + LANES, first + n_rows, LANES):
        differs = differs | (load(ranks, index) != ranks[first])
        is_missing = is_missing | (load(ranks, index) == missing)
    varies = lane_bits(differs) != 0
    return Span(to_int32(0), to_int32(varies), varies & (lane_bits(is_missing) != 0))


@inline
def score_exactly(rules: Rules, sums: Sums, column: Column, limits: Limits, amount: int, best: tuple) -> tuple:
    """Return `best`, each lane's (gain, choice), with this feature's candidates taken into account."""
    rows, (gains, choices) = Rows(sums.cells, sums.pairs, 0, column.n_rows, amount, sums.pairs, 0, sums.stretch), best
    first_side, last_side = sides(column.drawn, column.span.has_missing)
    for side in range(first_side, last_side + 1, MISSING_LEFT):
        for row in range(0, column.n_rows, LANES):
            store(sums.cells, row, sorting_rank(load(column.ranks, column.first + row), column.missing, side))
        for row in range(0, 1 if rules.is_random else column.n_rows, LANES):
            if rules.is_random:
                boundary = rank = spread(to_int32(boundary_of(column.drawn)), lane_numbers())
            else:
                boundary, rank = load(sums.cells, row), load(column.ranks, column.first + row)
            gain, choice = exact_gain(rules, rows, limits, boundary), rank + (column.tag + side)
            wins = (gain > gains) | ((gain == gains) & (choice < choices))
            gains, choices = where(wins, gain, gains), where(wins, choice, choices)
    return gains, choices
