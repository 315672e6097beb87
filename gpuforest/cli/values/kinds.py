"""Decide what kind of values a column of text holds and how they are spelled, and read them."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import amounts, dates, levels
from .cells import TRIED_CELLS, BadCell, Conventions, Hints, Spelling, as_mask, is_text, matching, tidy, without_gaps

# A column is of a kind if this share of its cells looks so, or if the rest are a few words, such as "unknown".
MOST_CELLS = 0.9
FEW_WORDS = 3
FEW_UNITS = 6
FEW_LEVELS = 20  # numbers with more distinct values than this are more often amounts than classes or codes
_DOTTED_TIME = r"(?:[01]\d|2[0-3])\.[0-5]\d"
_DATE_MEND = "Mend it, or give the column's form, such as --date-format %d/%m/%Y."
_COMPLAINTS = {
    "boolean": "not true or false. Mend it.",
    "date": f"not a date like the others or like 2024-01-31. {_DATE_MEND}",
    "datetime": f"not a moment like the others or like 2024-01-31 09:30. {_DATE_MEND}",
    "time": "not a time of day. Mend it.",
}


class Counts(NamedTuple):
    """A column's distinct values, in the order in which they first appear."""

    values: pa.Array
    n_rows: np.ndarray
    n_labelled: np.ndarray  # of those rows

    def only(self, flags: pa.Array) -> "Counts":
        mask = as_mask(flags)
        return Counts(self.values.filter(mask), self.n_rows[mask], self.n_labelled[mask])


def count_values(column: pa.Array, n_rows: np.ndarray | None = None, n_labelled: np.ndarray | None = None) -> Counts:
    """By default, each cell stands for one row, which has a label."""
    coded = column.dictionary_encode()
    size = len(coded.dictionary)
    places = coded.indices.fill_null(size).to_numpy()
    return Counts(coded.dictionary, *(np.bincount(places, weights, size)[:size] for weights in (n_rows, n_labelled)))


def read_plain(text: pa.Array, conventions: Conventions) -> pa.Array | None:
    """The numbers, if nothing needs deciding. Leading zeros may make times, or in Parquet codes."""
    if conventions.decimal == "," or conventions.thousands == ".":
        return None
    numbers = amounts.read_plain(text)
    return None if numbers is None or _kind_by_zeros(text, conventions) else numbers


def _kind_by_zeros(text: pa.Array, conventions: Conventions) -> str:
    if conventions.has_types and has_leading_zeros(text):
        return "category"
    is_clock = not any(matching(cells, _DOTTED_TIME).false_count for cells in (text[:TRIED_CELLS], text))
    return "time" if is_clock and pc.starts_with(text, "0").true_count else ""


def has_leading_zeros(text: pa.Array) -> bool:
    return matching(text, r"0\d+").true_count > 0


def guess_kind(counts: Counts, conventions: Conventions) -> str:
    """Dates are "datetime", with or without a time."""
    counts = counts.only(without_gaps(counts.values, conventions).is_valid())
    values = counts.values
    if not len(values):
        return "category"
    if not matching(values, levels.BOOLEAN_LOOK).false_count:
        return "boolean"
    is_date = pc.or_(
        matching(values, dates.DATE_LOOK), dates.read_formatted(values, conventions.date_format).is_valid()
    )
    is_time = matching(values, dates.TIME_LOOK)
    if _is_most(counts, is_time) and not (_is_most(counts, is_date) and _are_dates(values.filter(is_date))):
        return "time"
    if _is_most(counts, is_date):
        return "datetime"
    is_amount = matching(values, amounts.LOOK)
    if conventions.thousands:
        is_amount = pc.or_(is_amount, amounts.split(values, conventions.thousands).digits.is_valid())
    if _is_most(counts, is_amount) and not _are_codes(counts):
        return _kind_by_zeros(values, conventions) or "number"
    return "category"


def _is_most(counts: Counts, fits: pa.Array) -> bool:
    share = counts.n_rows[as_mask(fits)].sum() / counts.n_rows.sum()
    return share >= MOST_CELLS or fits.false_count <= min(FEW_WORDS, fits.true_count - 1)


def _are_dates(values: pa.Array) -> bool:
    """09.10.15 is a date, unless more of its column are times."""
    fewest = min((days.null_count for days in dates.find_orders(values).values()), default=0)
    return fewest <= dates.read_times(values).null_count


def _are_codes(counts: Counts) -> bool:
    """Such as 1st and 2nd, 1234 AB, or the bands <1 year and 2 years. Many amounts in a few units are an error."""
    values = counts.values
    n_units = len(amounts.find_units(values))
    if n_units > 1:
        is_measured = matching(values, r".*(?:[ .,%\p{Sc}]|\d[kmc]?[gm]$).*")
        return n_units > FEW_UNITS or len(values) <= FEW_LEVELS or not _is_most(counts, is_measured)
    if n_units and matching(values, r"0\d+[A-Za-z]+|\d+(?:st|nd|rd|th)").true_count:
        return True
    has_units = matching(values, r".*\d\+? ?[A-Za-z]+").true_count > 0
    has_bands = matching(values, r"[<>].*|.*\d(?:\+| ?- ?\d).*").true_count > 0
    return has_units and has_bands and len(values) <= FEW_LEVELS


def find_stray(values: pa.Array) -> str | None:
    """If most levels of a category look like amounts, one of those that are no plain number."""
    if not 2 * matching(values, amounts.LOOK).true_count > len(values) > FEW_WORDS:
        return None
    others = values.filter(pc.invert(matching(values, r"[-+]?[\d.,]+")))
    return others[0].as_py() if len(others) else None


class Clues:
    """What a file's columns agree on. It settles a column that could be read in two ways, and is sought only then."""

    def __init__(self, read_columns: Callable[[], Iterable[pa.ChunkedArray]], conventions: Conventions) -> None:
        self.read_columns = read_columns
        self.conventions = conventions

    @cached_property
    def _columns(self) -> list[tuple[str, pa.Array]]:
        counted = (count_values(tidy(column, self.conventions)) for column in self.read_columns() if is_text(column))
        return [(guess_kind(counts, self.conventions), counts.values) for counts in counted]

    @cached_property
    def decimal(self) -> str:
        numbers = (values for kind, values in self._columns if kind == "number")
        return _agreed(amounts.find_decimals(amounts.split(values).digits) for values in numbers)

    @cached_property
    def order(self) -> str:
        return _agreed(list(dates.find_orders(values)) for kind, values in self._columns if kind == "datetime")


def _agreed(readings: Iterable[list[str]]) -> str:
    certain = {possible[0] for possible in readings if len(possible) == 1}
    return certain.pop() if len(certain) == 1 else ""


def decide(name: str, kind: str, values: pa.Array, clues: Clues, hints: Hints | None = None) -> Spelling:
    """For the distinct cells of a column of this kind. Without `hints`, the column is new to the model."""
    conventions = clues.conventions
    values = without_gaps(values, conventions).drop_null()
    if kind == "number" and len(values) and not matching(values, levels.BOOLEAN_LOOK).false_count:
        return Spelling("boolean")
    if kind == "number":
        return amounts.decide(name, values, conventions, hints or Hints(), lambda: clues.decimal)
    if kind in ("date", "datetime"):
        spelling = dates.decide(name, values, conventions, hints or Hints(), lambda: clues.order)
        if hints is None:
            moments = dates.read_moments(values, spelling)
            kind = "datetime" if pc.equal(moments, pc.floor_temporal(moments, unit="day")).false_count else "date"
        return spelling._replace(kind=kind)
    if kind not in ("boolean", "time", "category"):
        raise ValueError(f"Column {name!r} was a {kind} in training, which cannot be read from text. Use Parquet.")
    return Spelling(kind)


def read_cells(cells: pa.Array, spelling: Spelling, conventions: Conventions) -> pa.Array:
    """Null for those that cannot be read."""
    if spelling.kind == "number":
        return amounts.read(cells, spelling, conventions)
    if spelling.kind == "boolean":
        return levels.read_booleans(cells)
    if spelling.kind == "time":
        return dates.read_times(cells)
    moments = dates.read_moments(cells, spelling)
    return moments.cast(pa.date32()) if spelling.kind == "date" else moments


def parse(name: str, text: pa.Array, spelling: Spelling, conventions: Conventions, otherwise: str = "") -> pa.Array:
    """Tidy text as values. `otherwise` is one more way to mend a bad cell, for the message."""
    is_plain = spelling in (Spelling("number"), Spelling("number", decimal="."))
    if is_plain and (numbers := amounts.read_plain(text)) is not None:
        return numbers
    coded = text.dictionary_encode()
    cells = without_gaps(coded.dictionary, conventions)
    values = read_cells(cells, spelling, conventions)
    if values.null_count > cells.null_count:
        cell = cells.filter(values.is_null()).drop_null()[0].as_py()
        complaint = _COMPLAINTS.get(spelling.kind) or amounts.complain(cell, spelling, conventions)
        raise BadCell(name, text, text.index(cell).as_py(), complaint + otherwise)
    return values.take(coded.indices)
