"""What the readers of all kinds of value share: tidy text, how a column is spelled, and the error for a bad cell."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_CELLS = 1000
TRIED_CELLS = 20


class Conventions(NamedTuple):
    """What is known of a whole file before its columns are looked at. An empty string is a flag that was not given."""

    decimal: str = ""
    thousands: str = ""
    date_format: str = ""
    missing: tuple[str, ...] = ("",)  # words for a missing value in any column
    gaps: tuple[str, ...] = ()  # more of them, in lower case, that count only among numbers, dates and booleans
    separator: str = ""
    has_types: bool = False  # as Parquet has, so that its text is meant as text


class Spelling(NamedTuple):
    """How a column is written. A model keeps those of its training file."""

    kind: str  # "number", "boolean", "date", "datetime", "time" or "category"
    decimal: str = ""  # empty if no cell has a point or a comma
    unit: str = ""
    order: str = ""  # "dmy", "mdy" or "ymd", if some date depends on it
    date_format: str = ""


class Extent(NamedTuple):
    """Of a column's numbers, without their signs."""

    least: float
    greatest: float
    is_whole: bool


class Hints(NamedTuple):
    """What a model knows of a column."""

    spelling: Spelling | None = None
    extent: Extent | None = None
    separator: str | None = None  # of the training file


class BadCell(ValueError):
    def __init__(self, name: str, text: pa.Array, row: int, complaint: str) -> None:
        self.row = row
        self.found = f"Column {name!r} has {str(text[row].as_py())[:60]!r}"
        self.complaint = complaint
        super().__init__(f"{self.found} in row {row + 1}, {complaint}")

    def within(self, file: object, first_row: int) -> str:
        """The message, if the text is a file's from `first_row` on."""
        return f"{self.found} in row {first_row + self.row + 1} of {file}, {self.complaint}"


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_numeric(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one chunk, with room for any amount of text."""
    column = column.cast(pa.large_string()) if is_text(column) else column
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def tidy(column: pa.Array | pa.ChunkedArray, conventions: Conventions) -> pa.Array:
    """Text is trimmed and in one Unicode form. Whatever stands for a missing value is null."""
    column = whole(column)
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64(), safe=False)
    if pa.types.is_floating(column.type):
        return _without(column, pc.is_nan(column))
    if not is_text(column):
        return column
    text = trim(column)
    return _without(text, pc.is_in(text, pa.array(conventions.missing, text.type)))


def trim(text: pa.Array) -> pa.Array:
    if pc.string_is_ascii(text).false_count:
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFC"), r"\p{Zs}", " ")
    return pc.ascii_trim(text, " \t\n\r\v\f\0")


def without_gaps(text: pa.Array, conventions: Conventions) -> pa.Array:
    return _without(text, pc.is_in(pc.ascii_lower(text), pa.array(conventions.gaps, text.type)))


def _without(column: pa.Array, is_missing: pa.Array) -> pa.Array:
    return pc.if_else(is_missing, None, column) if is_missing.true_count else column


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def rewrite(text: pa.Array, replacements: dict[str, str]) -> pa.Array:
    """Each regular expression in turn."""
    for pattern, replacement in replacements.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def as_mask(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def try_cast(text: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    """Arrow is slow to fail on many cells, so a few are tried first."""
    with suppress(pa.ArrowInvalid):
        text[:TRIED_CELLS].cast(dtype)
        return text.cast(dtype)
    return None
