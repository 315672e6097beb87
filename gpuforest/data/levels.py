"""A categorical column's values in one plain form, whichever library they came from, and as the codes of its levels."""

import datetime as dt
import math
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuforest_kernels.layout import Array

from .columns import FLAGS, NUMBERS, TEXT, factorize, is_missing, mixed_kinds
from .tables import Table


class Distinct(NamedTuple):
    values: list[Any]  # all str, or all numbers. One may repeat, and None stands for a missing one. The last is None
    places: Array  # of each row's value


def read_distinct(table: Table, index: int) -> Distinct:
    name, column = table.name(index), table.column(index)
    try:
        values, places = factorize(column)
    except TypeError as error:
        raise TypeError(f"Column {name!r} of X holds values that cannot be levels ({error}).") from error
    if set(map(type, values)) == {str}:
        return Distinct([*values, None], places)

    values = [None if is_missing(value) else value for value in values]
    present = [value for value in values if value is not None]
    if len({(isinstance(value, TEXT), isinstance(value, NUMBERS)) for value in present}) > 1:
        raise mixed_kinds(name, set(map(type, present)))
    return Distinct([*map(as_level, values), None], places)


def as_level(value: Any) -> Any:
    """One form for equal values, whichever library they came from. Intervals and the like go by their text."""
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


def level_codes(levels: list[Any]) -> dict[Any, float]:
    """The number that the trees see for each level, and for a missing one."""
    return {None: np.nan} | dict(zip(levels, range(len(levels)), strict=True))


def code_rows(distinct: Distinct, levels: list[Any], unseen: float) -> Array:
    known = level_codes(levels)
    codes = [known.get(value, unseen) for value in distinct.values]
    return np.array(codes, np.float32 if len(levels) <= 2**24 else np.float64)[distinct.places]


def declared_order(table: Table, index: int) -> list[Any] | None:
    """All the levels of an ordered categorical type, whether or not any row has them."""
    column = table.values[index] if isinstance(table.values, list) else None
    if not isinstance(column, nw.Series) or not nw.is_ordered_categorical(column):
        return None
    levels = column.cat.get_categories().to_list()
    return list(dict.fromkeys(as_level(level) for level in levels if not is_missing(level)))
