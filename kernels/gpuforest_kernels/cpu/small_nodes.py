"""Score a feature in a node of at most SMALL_ROWS rows: each row's own rank is a candidate, eight at a time."""

from ..arithmetic import LANES, where
from ..compilation import inline
from ..lanes import lane_bits, load, store
from ..layout import Array, Rules
from ..splits import MISSING_LEFT, exact_gain, sorting_rank
from .workspace import Sums


@inline
def inspect(ranks: Array, first: int, n_rows: int, missing: int) -> tuple[bool, bool]:
    """Whether the ranks vary, and whether any is missing."""
    varies, has_missing = load(ranks, first) != ranks[first], load(ranks, first) == missing
    for index in range(first + LANES, first + n_rows, LANES):
        varies = varies | (load(ranks, index) != ranks[first])
        has_missing = has_missing | (load(ranks, index) == missing)
    return lane_bits(varies) != 0, lane_bits(has_missing) != 0


@inline
def score_exactly(rules: Rules, sums: Sums, ranks: Array, first: int, node: tuple, span: tuple, best: tuple) -> tuple:
    """Return `best`, each lane's (gain, choice), with this feature's candidates taken into account.

    `node` is (rows, weight, amount, the feature's tag), and `span` is (the rank of a missing value, whether any is).
    """
    n_rows, weight, amount, tag = node
    missing, has_missing = span
    gains, choices = best
    for side in range(0, MISSING_LEFT + has_missing, MISSING_LEFT):
        for row in range(0, n_rows, LANES):
            store(sums.cells, row, sorting_rank(load(ranks, first + row), missing, side))
        for row in range(0, n_rows, LANES):
            gain = exact_gain(rules, sums.cells, sums.pairs, 0, n_rows, (weight, amount), load(sums.cells, row))
            choice = load(ranks, first + row) + (tag + side)
            wins = (gain > gains) | ((gain == gains) & (choice < choices))
            gains, choices = where(wins, gain, gains), where(wins, choice, choices)
    return gains, choices
