"""Turn a column of text into values of one kind, or name the first cell that is not of that kind."""

import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .options import MISSING_WORDS

SAMPLE_CELLS = 1000
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class BadCell(ValueError):
    def __init__(self, name: str, text: pa.Array, row: int, expected: str, mend: str) -> None:
        self.row, self.found = row, f"Column {name!r} has {text[row].as_py()[:60]!r}"
        self.wanted = f"not {expected}. {mend}"
        super().__init__(f"{self.found} in row {row + 1}, {self.wanted}")

    def within(self, file: object, first_row: int) -> str:
        """The message, if the text is a file's from `first_row` on."""
        return f"{self.found} in row {first_row + self.row + 1} of {file}, {self.wanted}"


def tidy(column: pa.ChunkedArray, options: Namespace, known: Sequence[Any] = ()) -> pa.Array:
    """Text is trimmed and in one Unicode form. Whatever stands for a missing value is null.

    A model's `known` levels or labels are spelled its way, which from Python may be " Private" or "NA".
    """
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        numbers = column if pa.types.is_floating(column.type) else column.cast(pa.float64(), safe=False)
        is_nan = pc.is_nan(numbers)
        return (pc.if_else(is_nan, None, numbers) if pc.any(is_nan).as_py() else numbers).combine_chunks()
    if not pa.types.is_string(column.type):
        return column.combine_chunks()
    given = column.cast(pa.large_string()).combine_chunks()
    text, words = _trim(given), ["", *options.missing, *([] if options.no_default_missing else MISSING_WORDS)]
    cells = pc.if_else(pc.is_in(text, pa.array(words, text.type)), None, text)
    if not known or not isinstance(known[0], str):
        return cells
    own = pa.array(known, text.type)
    return pc.coalesce(own.take(pc.coalesce(pc.index_in(given, own), pc.index_in(text, _trim(own)))), cells)


def _trim(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\N{NO-BREAK SPACE}", " ")
    return pc.utf8_trim_whitespace(text)


def is_text(column: pa.Array) -> bool:
    return pa.types.is_large_string(column.type)


def number_pattern(decimal: str = ".", thousands: str = "") -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}})+)" if thousands else r"\d+"
    return rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def parse(
    name: str, text: pa.Array, kind: str, options: Namespace, otherwise: str = "", quiet: bool = False
) -> pa.Array:
    """`otherwise` is one more way to mend a bad cell, for the message. If `quiet`, there are no warnings."""
    if kind == "number":
        return _parse_numbers(name, text, options, otherwise, quiet)

    def read_datetime(cell: str) -> datetime:
        try:
            moment = datetime.strptime(cell, options.date_format) if options.date_format else None
        except ValueError:
            moment = None  # other columns may well be ISO 8601
        moment = moment or datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", cell))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    def read_date(cell: str) -> date:
        return read_datetime(cell).date()

    mend_date = "Give its form, such as --date-format %d/%m/%Y"
    readers: dict[str, tuple[Callable[[str], Any], pa.DataType, str, str]] = {
        "boolean": (lambda cell: _BOOLEANS[cell.lower()], pa.bool_(), "true or false", "Mend it"),
        "date": (read_date, pa.date32(), "a date like 2024-01-31", mend_date),
        "datetime": (read_datetime, pa.timestamp("us"), "a moment like 2024-01-31 09:30", mend_date),
        "time": (
            lambda cell: time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", cell)),
            pa.time64("us"),
            "a time",
            "Mend it",
        ),
    }
    if kind not in readers:
        raise ValueError(f"Column {name!r} was a {kind} in training, which cannot be read from text. Use Parquet.")
    read, dtype, expected, mend = readers[kind]
    coded, values = text.dictionary_encode(), []
    for cell in coded.dictionary.to_pylist():
        try:
            values.append(read(cell))
        except (ValueError, KeyError, OverflowError):
            raise BadCell(name, text, text.index(cell).as_py(), expected, f"{mend}.{otherwise}") from None
    return pa.array(values, dtype).take(coded.indices)


def _parse_numbers(name: str, text: pa.Array, options: Namespace, otherwise: str, quiet: bool) -> pa.Array:
    if options.thousands == options.decimal:
        raise ValueError(f"--thousands and --decimal are both {options.decimal!r}. Pass the other --decimal.")
    row = matching(text, number_pattern(options.decimal, options.thousands)).index(False).as_py()
    if row >= 0:
        raise BadCell(name, text, row, "a number", f"{_number_mend(text[row].as_py())}.{otherwise}")
    if options.thousands:
        text = pc.replace_substring(text, options.thousands, "")
    elif not quiet:
        _warn_of_thousands(name, text[:SAMPLE_CELLS].drop_null(), options.decimal)
    if options.decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    return text.cast(pa.float64())


def _warn_of_thousands(name: str, text: pa.Array, mark: str) -> None:
    """Among whole numbers in the hundreds, 1.250 more likely means 1250."""
    grouped, hundreds = matching(text, rf"-?[1-9]\d?[{mark}]\d{{3}}"), matching(text, r"-?\d{3}")
    small = matching(text, r"-?\d\d?")
    if grouped.true_count and hundreds.true_count and pc.or_(pc.or_(grouped, hundreds), small).false_count == 0:
        warnings.warn(
            f"Column {name!r} has {text.filter(grouped)[0].as_py()}, which is read as a fraction. If {mark!r} marks "
            f"thousands, pass `--thousands {mark} --decimal {',' if mark == '.' else '.'}`.",
            stacklevel=1,
        )


def _number_mend(cell: str) -> str:
    """The options under which the cell would be a number. 1,234 has two readings, and gets both."""
    forms = {"--decimal .": (".", ""), "--decimal ,": (",", ""), "--thousands ,": (".", ",")}
    forms |= {"--decimal , --thousands .": (",", "."), '--thousands "\'"': (".", "'"), "--thousands ' '": (".", " ")}
    forms |= {"--decimal , --thousands ' '": (",", " ")}
    fitting = [
        form
        for form, (decimal, thousands) in forms.items()
        if thousands in cell and re.fullmatch(number_pattern(decimal, thousands), cell, re.ASCII)
    ]
    if fitting:
        return "Pass " + " or ".join(f"`{form}`" for form in fitting)
    if any(map(str.isdigit, cell)) and not cell.startswith("#"):  # unlike #DIV/0!
        return "Leave only the number in the cell"
    return f"Mend it, or pass --missing {cell[:60]!r} if it marks a missing value"
