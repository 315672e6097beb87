"""Read each column of a table as the kind that it had in training. Levels are matched by value."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.devices import take
from .columns import read_array
from .distinct import factorize
from .levels import Distinct, as_levels, code_rows, read_distinct
from .spelling import read_number, read_numbers, spells_time
from .tables import Columns, Table
from .times import TIME_KINDS

# A column of the first kind can stand in for one of the second, and the reverse.
_ALIKE = {"boolean": "number", "date": "datetime"}


def match_columns(
    table: Table, columns: Columns, unseen: float = np.nan, *, lenient: Container[int] = (), by_meaning: bool = True
) -> Table:
    """The table in numbers, with each column read as the kind that it had in training.

    In the `lenient` columns, a value of another kind is missing. For `by_meaning`, see `levels.code_rows`.
    """
    if not table.kinds and not columns:
        return table
    coded = {}
    kinds = zip(table.all_kinds, columns or [("number", None)] * table.shape[1], strict=True)
    for index, (given, (kind, levels)) in enumerate(kinds):
        if levels is not None:
            coded[index] = code_rows(*_comparable(table, index, given, levels.tolist()), unseen, by_meaning)
        elif not _are_alike(given, kind):
            coded[index] = _match_numbers(table, index, given, kind, index in lenient)
    return replace(table.with_coded(coded), columns=columns)


def _are_alike(first: str, second: str) -> bool:
    return _ALIKE.get(first, first) == _ALIKE.get(second, second)


def _example(distinct: Distinct) -> Any:
    """A value that some row has, or None if all are missing."""
    is_present = take(np.array([value is not None for value in distinct.values]), distinct.places)
    return distinct.values[int(distinct.places[is_present.argmax()])]


def _comparable(table: Table, index: int, given: str, levels: list[Any]) -> tuple[Distinct, list[Any]]:
    """The column and the levels, both as text or both as numbers."""
    distinct = read_distinct(table, index)
    example, is_time = _example(distinct), given in TIME_KINDS
    if not levels or example is None:
        return distinct, levels
    if is_time:
        if spells_time(levels[0]):
            return distinct, levels
    elif isinstance(example, str) == isinstance(levels[0], str):
        return distinct, levels
    elif isinstance(example, str):
        if None not in (spelled := list(map(read_number, distinct.values))):
            return distinct._replace(values=as_levels(spelled)), levels
    elif (numbers := read_numbers(levels)) and len(set(numbers)) == len(levels):
        return distinct, as_levels(numbers)
    raise ValueError(
        f"Column {table.name(index)!r} of X holds {given + 's' if is_time else repr(example)}, but was fitted on "
        f"levels such as {levels[0]!r}. Pass the same kind of values as in fit."
    )


def _match_numbers(table: Table, index: int, given: str, kind: str, is_lenient: bool) -> Array:
    """A column of another kind will do if all of it is missing, or if it has text or categories of the kind wanted."""
    distinct = read_distinct(table, index)
    example = _example(distinct)
    if given == "category" and kind in TIME_KINDS:
        values, places = factorize(table.column(index))
        held, times = read_array(table.name(index), np.array([*values, None], object))
        if _are_alike(held, kind):
            return take(times, places)
    elif given == "category" and example is not None:
        numbers, is_word = numbers_in(distinct)
        if is_lenient or not is_word.any():
            return numbers
        example = distinct.values[int(distinct.places[is_word.argmax()])]
    if example is None or is_lenient:
        return np.full(table.shape[0], np.nan, np.float32)
    found = repr(example) if given == "category" else f"{given}s"
    raise ValueError(f"Column {table.name(index)!r} of X must hold {kind}s, as it did in fit, but holds {found}.")


def numbers_in(distinct: Distinct) -> tuple[Array, Array]:
    """The number that each row spells, and whether it holds a word instead, which gives NaN."""
    numbers = list(map(read_number, distinct.values))
    is_word = np.array([number is None for number in numbers])
    return take(np.array(numbers, np.float64), distinct.places), take(is_word, distinct.places)
