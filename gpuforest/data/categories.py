"""Find the levels of categorical columns, and replace each with its place among them. Levels are matched by value."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from .columns import FLAGS, NUMBERS, TEXT, factorize, is_missing, mixed_kinds
from .tables import Columns, Table

# A column of the first kind can stand in for one of the second, and the reverse.
_ALIKE = {"boolean": "number", "date": "datetime"}

Totals = dict[Any, int]  # each level's number of rows


class Distinct(NamedTuple):
    values: list[Any]  # all str, or all numbers. One may repeat, and None stands for a missing one. The last is None
    places: Array  # of each row's value


def learn_columns(table: Table, marked: Sequence[int] = (), has_weight: Array | None = None) -> Table:
    """The table in numbers, with its `columns`. Those that are `marked` are categories, whatever they hold."""
    if not table.kinds and not marked:
        return table
    levels, coded = {}, {}
    for index in find_categories(table, marked):
        distinct = _read_distinct(table, index)
        levels[index] = order_levels(table, index, _count_rows(distinct, has_weight))
        coded[index] = _codes(distinct, levels[index].tolist(), np.nan)
    return with_levels(table.with_coded(coded), levels)


def _kinds(table: Table) -> Sequence[str]:
    return table.kinds or ["number"] * table.shape[1]


def find_categories(table: Table, marked: Sequence[int]) -> list[int]:
    kinds = _kinds(table)
    indices = sorted({*marked, *(index for index, kind in enumerate(kinds) if kind == "category")})
    for index in indices:
        if kinds[index] not in ("category", "number", "boolean"):
            raise ValueError(
                f"categorical_features includes column {table.name(index)!r}, which holds {kinds[index]}s. "
                "Leave it out, or convert the column to text."
            )
    return indices


def count_levels(table: Table, indices: list[int], has_weight: Array | None, _: Backend) -> list[Totals]:
    """For a part of a table. `add_levels` gives what the whole would."""
    return [_count_rows(_read_distinct(table, index), has_weight) for index in indices]


def add_levels(first: list[Totals], second: list[Totals], _: Backend) -> list[Totals]:
    return [
        ours | {level: ours.get(level, 0) + count for level, count in theirs.items()}
        for ours, theirs in zip(first, second, strict=True)
    ]


def with_levels(table: Table, levels: dict[int, Array]) -> Table:
    kinds = enumerate(_kinds(table))
    return replace(
        table, columns=tuple(("category", levels[at]) if at in levels else (kind, None) for at, kind in kinds)
    )


def match_columns(table: Table, columns: Columns, unseen: float = np.nan) -> Table:
    """The table in numbers, with each column read as the kind that it had in training."""
    if not table.kinds and not columns:
        return table
    coded = {}
    kinds = zip(_kinds(table), columns or [("number", None)] * table.shape[1], strict=True)
    for index, (given, (kind, levels)) in enumerate(kinds):
        if levels is not None:
            coded[index] = _match_levels(table, index, given, levels.tolist(), unseen)
        elif _ALIKE.get(given, given) != _ALIKE.get(kind, kind):
            coded[index] = _match_numbers(table, index, given, kind)
    return replace(table.with_coded(coded), columns=columns)


def same_columns(first: Columns, second: Columns) -> bool:
    def plain(columns: Columns) -> list[Any]:
        return [_ALIKE.get(kind, kind) if levels is None else levels.tolist() for kind, levels in columns]

    size = max(len(first), len(second))
    return (plain(first) or ["number"] * size) == (plain(second) or ["number"] * size)


def _read_distinct(table: Table, index: int) -> Distinct:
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
    return Distinct([*map(_as_level, values), None], places)


def _as_level(value: Any) -> Any:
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


def _count_rows(distinct: Distinct, has_weight: Array | None) -> Totals:
    places = distinct.places if has_weight is None else distinct.places[has_weight]
    counts = np.bincount(places + 1, minlength=len(distinct.values))[1:]
    totals: Totals = {}
    for value, count in zip(distinct.values, counts.tolist(), strict=False):
        if count and value is not None:
            totals[value] = totals.get(value, 0) + count
    return totals


def order_levels(table: Table, index: int, totals: Totals) -> Array:
    """Most frequent first, and equally frequent ones in ascending order."""
    try:
        levels = _as_array(sorted(sorted(totals), key=totals.__getitem__, reverse=True))
    except TypeError:  # text in one part of a table, and numbers in another
        raise mixed_kinds(table.name(index), set(map(type, totals))) from None
    if levels.dtype.kind == "f":
        table.refuse_infinities(np.isinf(levels).any(keepdims=True), index)
    return levels.astype(np.bool_) if table.kinds and table.kinds[index] == "boolean" else levels


def _as_array(levels: list[Any]) -> Array:
    if not levels or isinstance(levels[0], str):
        return np.array(levels, object)
    is_unsigned = set(map(type, levels)) == {int} and min(levels) >= 0 and 2**63 <= max(levels) < 2**64
    array = np.array(levels, np.uint64 if is_unsigned else None)
    return array.astype(np.float64) if array.dtype == object else array


def level_codes(levels: list[Any]) -> dict[Any, float]:
    """The number that the trees see for each level, and for a missing one."""
    return {None: np.nan} | dict(zip(levels, range(len(levels)), strict=True))


def _codes(distinct: Distinct, levels: list[Any], unseen: float) -> Array:
    known = level_codes(levels)
    codes = [known.get(value, unseen) for value in distinct.values]
    return np.array(codes, np.float32 if len(levels) <= 2**24 else np.float64)[distinct.places]


def _example(distinct: Distinct) -> Any:
    """A value that some row has, or None if all are missing."""
    is_present = np.array([value is not None for value in distinct.values])[distinct.places]
    return distinct.values[distinct.places[is_present.argmax()]]


def _match_levels(table: Table, index: int, given: str, levels: list[Any], unseen: float) -> Array:
    distinct = _read_distinct(table, index)
    example, is_time = _example(distinct), given not in ("category", "number", "boolean")
    if levels and example is not None and (is_time or isinstance(example, str) != isinstance(levels[0], str)):
        raise ValueError(
            f"Column {table.name(index)!r} of X holds {given + 's' if is_time else repr(example)}, but was fitted on "
            f"levels such as {levels[0]!r}. Pass the same kind of values as in fit."
        )
    return _codes(distinct, levels, unseen)


def _match_numbers(table: Table, index: int, given: str, kind: str) -> Array:
    """A column of another kind will do if all of it is missing, or if it has categories of the numbers wanted."""
    distinct = _read_distinct(table, index)
    example = _example(distinct)
    if example is None:
        return np.full(table.shape[0], np.nan, np.float32)
    if given == "category" and kind in ("number", "boolean") and not isinstance(example, str):
        return np.array(distinct.values, np.float64)[distinct.places]
    found = repr(example) if given == "category" else f"{given}s"
    raise ValueError(f"Column {table.name(index)!r} of X must hold {kind}s, as it did in fit, but holds {found}.")
