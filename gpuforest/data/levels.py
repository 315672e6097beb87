"""A categorical column's values in one plain form, whichever library they came from, and as the codes of its levels."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.devices import take
from .columns import FLAGS, NUMBERS, TEXT, mixed_kinds
from .distinct import declared_values, factorize, is_missing
from .spelling import meaning_of, read_numbers
from .tables import Table


class Distinct(NamedTuple):
    values: list[Any]  # all str, or all numbers. One may repeat, and None stands for a missing one. The last is None
    places: Array  # of each row's value. They may be on a GPU


def read_distinct(table: Table, index: int) -> Distinct:
    name, column = table.name(index), table.times[index] if index in table.times else table.column(index)
    try:
        values, places = factorize(column)
    except TypeError as error:
        raise TypeError(f"Column {name!r} of X holds values that cannot be levels ({error}).") from error
    if set(map(type, values)) == {str}:
        return Distinct([*values, None], places)

    values = [None if is_missing(value) else value for value in values]
    present = [value for value in values if value is not None]
    levels = list(map(as_level, values))
    if len({(isinstance(value, TEXT), isinstance(value, NUMBERS)) for value in present}) > 1:
        if (numbers := read_numbers(levels)) is None:
            raise mixed_kinds(name, set(map(type, present)))
        levels = as_levels(numbers)
    return Distinct([*levels, None], places)


def as_level(value: Any) -> Any:
    """The form that models store, which must therefore never change. Intervals and the like go by their text."""
    if value is None:
        return None
    if isinstance(value, FLAGS):
        return bool(value)
    if isinstance(value, NUMBERS):
        number: Any = value
        return int(number) if math.isfinite(number) and number == int(number) else float(number)
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def as_levels(values: list[Any]) -> list[Any]:
    return [None if is_missing(value) else as_level(value) for value in values]


def level_codes(levels: list[Any]) -> dict[Any, float]:
    """The number that the trees see for each level, and for a missing one."""
    return {None: np.nan} | dict(zip(levels, range(len(levels)), strict=True))


def code_rows(distinct: Distinct, levels: list[Any], unseen: float, by_meaning: bool = False) -> Array:
    """With `by_meaning`, a value that is no level takes the code of the one level that equals it in another type."""
    known = level_codes(levels)
    codes = list(map(known.get, distinct.values))
    if None in codes:
        strangers = [place for place, code in enumerate(codes) if code is None]
        meanings = [meaning_of(distinct.values[place]) if by_meaning else None for place in strangers]
        equals = _codes_by_meaning(levels) if any(meanings) else {}
        for place, meaning in zip(strangers, meanings, strict=True):
            codes[place] = equals.get(meaning, unseen)
    return take(np.array(codes, np.float32 if len(levels) <= 2**24 else np.float64), distinct.places)


def _codes_by_meaning(levels: list[Any]) -> dict[Hashable, int]:
    """Without the meanings that several levels share."""
    meanings = list(map(meaning_of, levels))
    counts = Counter(meanings)
    return {meaning: code for code, meaning in enumerate(meanings) if meaning and counts[meaning] == 1}


def declared_orders(table: Table, index: int) -> frozenset[tuple[Any, ...]]:
    """The levels of an ordered categorical type: one list, or one for each chunk that has its own."""
    listed = map(as_levels, declared_values(table.values[index]) if isinstance(table.values, list) else [])
    return frozenset(tuple(dict.fromkeys(level for level in levels if level is not None)) for levels in listed)
