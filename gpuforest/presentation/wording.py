"""Names and numbers as people read them. Names come from files, so they may hold anything."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from ..model.fitted import output_classes

NAME_WIDTH, LABEL_WIDTH = 36, 20  # the characters of a column's name, and of a class or a level, where room is short
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # Persian, Indic scripts and emoji are spelled with them


def printable(value: object) -> str:
    """As text, with an escape for each character that a terminal would act on, or that would reorder a line."""
    text = str(value) or '""'
    return text if text.isprintable() else "".join(map(_printable_letter, text))


def _printable_letter(letter: str) -> str:
    is_harmless = letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"
    return letter if is_harmless else ascii(letter)[1:-1]


def shortened(text: str, width: int) -> str:
    """Cut in the middle, since long names often differ only at their ends. East Asian letters are twice as wide."""
    width //= 2 if any(unicodedata.east_asian_width(letter) == "W" for letter in text) else 1
    tail = (width - 3) // 3
    return text if len(text) <= width else f"{text[: width - 3 - tail]}...{text[-tail:]}"


def number(value: float, digits: int = 4) -> str:
    """To `digits` significant digits, but with all those before the point where people would write them."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 10 ** (digits + 4) else f"{value:z,.{digits}g}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(items: Sequence[str], most: int, total: int | None = None, separator: str = ", ") -> str:
    """`total` is given where `items` are only the first."""
    n_more = (len(items) if total is None else total) - most
    return separator.join(items[:most]) + (f" and {n_more:,} more" if n_more > 0 else "")


def feature_name(model: Any, index: int) -> str:
    return printable(model.feature_names_in_[index]) if hasattr(model, "feature_names_in_") else f"x[{index}]"


def class_names(model: Any) -> list[list[str]]:
    """For each output. Empty for regression."""
    return [list(map(printable, labels)) for labels in output_classes(model)]


def headed(heading: str, text: str) -> str:
    """A line of a report in a terminal."""
    return f"{heading and heading + ':':12}{text}"
