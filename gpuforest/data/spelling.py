"""Numbers that came as text, and levels that are equal though their types write them differently."""

import math
import re
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

_NUMBER = re.compile(r"\s*[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)\s*", re.ASCII | re.IGNORECASE)
_WHOLE = re.compile(r"\s*[+-]?\d{1,40}\s*", re.ASCII)
_PADDED = re.compile(r"\s*[+-]?0\d")
_BLANKS = {"", "?", "nan", "na", "n/a", "<na>", "null", "none"}  # how a missing number is written

_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?)?(\+00:00)?")
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
_TIME = re.compile(r"-?\d+([-:Q]| day)")


def read_number(level: Any) -> float | None:
    """The number that a level spells: NaN for a blank, and None for a word. Whole numbers keep all their digits."""
    if not isinstance(level, str):
        return math.nan if level is None else level
    if _NUMBER.fullmatch(level):
        return int(level) if _WHOLE.fullmatch(level) else float(level)
    return math.nan if level.strip().lower() in _BLANKS else None


def read_numbers(levels: Collection[Any]) -> list[float] | None:
    """Of all the levels, or None if any is a word, or a code that a float would not keep, such as 007."""
    numbers = []
    for level in levels:
        number = read_number(level)
        is_long = isinstance(number, int) and abs(number) > 2**53
        if number is None or (isinstance(level, str) and (is_long or _PADDED.match(level))):
            return None
        numbers.append(number)
    return numbers


def has_fraction(number: float) -> bool:
    return isinstance(number, float) and math.isfinite(number) and not number.is_integer()


def spells_time(level: Any) -> bool:
    return isinstance(level, str) and _TIME.match(level) is not None


def meaning_of(level: Any) -> Hashable:
    """What a level shares with its equals of other types, or None if it has only one form.

    0.1 as float32 and as float64 have one meaning. So do (0, 18] and (0.0, 18.0], and a date and its midnight.
    """
    if isinstance(level, float):
        return float(np.float32(level)) if 1e-37 < abs(level) < 1e38 else None
    if not isinstance(level, str) or level[:1].isalpha():
        return None
    if found := _INTERVAL.fullmatch(level):
        opening, low, high, closing = found.groups()
        return opening, _meaning_of_bound(low), _meaning_of_bound(high), closing
    if found := _MOMENT.fullmatch(level):
        day, *clock, offset = found.groups()
        return day, *(float(part or 0) for part in clock), offset
    if found := _DURATION.fullmatch(level):
        return tuple(float(part or 0) for part in found.groups())
    return None


def _meaning_of_bound(text: str) -> Hashable:
    bound = float(text) if _NUMBER.fullmatch(text) else text
    return (meaning_of(bound) if not isinstance(bound, float) or has_fraction(bound) else None) or bound
