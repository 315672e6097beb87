"""Recognise last rows of sums or means by their numbers, whatever they are called."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..values import amounts
from ..values.cells import SAMPLE_CELLS, Conventions, tidy

MOST_ROWS = 3
FEWEST_ADDENDS = 3
MOST_COLUMNS = 100  # that are looked at
ORDINARY_CELLS = 3  # so many more than there are sums and means end the search
COMMON = 0.2  # a cell that this share of the rows could have tells nothing
COINCIDENCE = 1e-4  # a row is left out only if a row of data is less likely than this to look so much like a total
ODD_COINCIDENCE = 1e-3  # the same for a row with a label, or with gaps where the others have none


class Sign(NamedTuple):
    """What one cell says of its row."""

    chance: float  # that a row of data has such a cell
    vote: int  # 1 for a sum or a mean, -1 for an ordinary value, and 0 for a label or an empty cell


def count_totals(body: pa.Table, conventions: Conventions) -> int:
    """How many of the last rows sum up those above them."""
    last = body.num_rows - 1
    for n_totals in range(1, min(MOST_ROWS, body.num_rows - FEWEST_ADDENDS) + 1):
        above = body[: body.num_rows - n_totals]
        if all(_is_total(body[last - back : last - back + 1], above, conventions) for back in range(n_totals)):
            return n_totals
    return 0


def _is_total(row: pa.Table, above: pa.Table, conventions: Conventions) -> bool:
    signs: list[Sign] = []
    for place in range(min(row.num_columns, MOST_COLUMNS)):
        signs.append(_read_sign(tidy(row[place], conventions), above[place], conventions))
        if sum(sign.vote for sign in signs) <= -ORDINARY_CELLS:
            return False
    is_odd = any(sign.vote == 0 and sign.chance < 1 for sign in signs)
    chance = math.prod(sign.chance for sign in signs)
    return sum(sign.vote for sign in signs) > 0 and chance < (ODD_COINCIDENCE if is_odd else COINCIDENCE)


def _read_sign(cell: pa.Array, column: pa.ChunkedArray, conventions: Conventions) -> Sign:
    sample = tidy(column[:: -(-len(column) // SAMPLE_CELLS)], conventions)
    if cell.null_count:
        return Sign(_telling((sample.null_count + 1) / (len(sample) + 1)), 0)
    digits = amounts.split(cell).digits
    sampled = amounts.split(sample).digits.drop_null()
    if digits.null_count or 2 * len(sampled) < len(sample) - sample.null_count:
        if pc.is_in(cell, sample).true_count:
            return Sign(1, -1)
        n_single = pc.equal(sample.drop_null().value_counts().field("counts"), 1).true_count
        has_digits = pc.match_substring_regex(pa.concat_arrays([cell, sample]), r"\d")
        is_word_among_numbers = not has_digits[0].as_py() and has_digits.false_count == 1
        return Sign(_telling((1 if is_word_among_numbers else n_single + 1) / (len(sample) + 1)), 0)
    decimals = amounts.find_decimals(pa.concat_arrays([sampled, digits])) or ["."]
    return min(_compare(digits, sampled, column, decimal, conventions) for decimal in decimals)


def _compare(cell: pa.Array, sample: pa.Array, column: pa.ChunkedArray, decimal: str, conventions: Conventions) -> Sign:
    """A number may be off by the rounding of its own digits, and by that of the numbers above it."""
    value = amounts.to_numbers(cell, decimal)[0].as_py()
    sampled = amounts.to_numbers(sample, decimal).drop_null().to_numpy()
    if value is None or not len(sampled) or not np.isfinite([value, *sampled]).all():
        return Sign(1, 0)
    rounding = _last_place(cell, decimal) / 2 + abs(value) * 1e-7
    inherited = 0 if (sampled % 1 == 0).all() else _last_place(sample, decimal) * len(column) ** 0.5
    if sampled.min() <= value <= sampled.max() and _is_far_from_both(value, sampled, len(column), rounding):
        return Sign(1, -1)
    text = tidy(column, conventions)
    numbers = amounts.read_plain(text) if decimal == "." else None
    numbers = (numbers or amounts.to_numbers(amounts.split(text).digits, decimal)).drop_null().to_numpy()
    for total, slack in (numbers.sum(), inherited), (numbers.mean(), inherited / len(numbers)):
        if abs(value - total) <= rounding + slack:
            share = (np.abs(numbers - value) <= rounding + slack).mean()
            spread = max(np.ptp(numbers), abs(value - numbers.mean()), rounding)
            is_outside = not numbers.min() - rounding <= value <= numbers.max() + rounding
            chance = _telling(max(share, 2 * (rounding + slack) / spread)) / (len(numbers) if is_outside else 1)
            return Sign(chance, int(chance < 1))
    return Sign(1, -1)


def _is_far_from_both(value: float, sample: np.ndarray, n_rows: int, rounding: float) -> bool:
    """From the sum and the mean, as far as a sample can tell. It spares reading a long column."""
    error = 6 * sample.std() / len(sample) ** 0.5
    return abs(value - sample.mean()) > error + rounding and abs(value / n_rows - sample.mean()) > error + rounding


def _last_place(digits: pa.Array, decimal: str) -> float:
    """0.01 for 2.5 and 3.25."""
    found = (re.search(rf"(?:[{decimal}](\d*))?(?:[eE]([-+]?\d{{1,2}}))?$", cell) for cell in digits.to_pylist())
    return min(10.0 ** (int(parts[2] or 0) - len(parts[1] or "")) for parts in found if parts)


def _telling(chance: float) -> float:
    return chance if chance < COMMON else 1
