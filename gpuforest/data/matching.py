"""Read each column of a table as the kind that it had in training. Levels are matched by value."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from .levels import Distinct, code_rows, read_distinct
from .tables import Columns, Table

# A column of the first kind can stand in for one of the second, and the reverse.
_ALIKE = {"boolean": "number", "date": "datetime"}


def match_columns(table: Table, columns: Columns, unseen: float = np.nan) -> Table:
    """The table in numbers, with each column read as the kind that it had in training."""
    if not table.kinds and not columns:
        return table
    coded = {}
    kinds = zip(table.all_kinds, columns or [("number", None)] * table.shape[1], strict=True)
    for index, (given, (kind, levels)) in enumerate(kinds):
        if levels is not None:
            coded[index] = _match_levels(table, index, given, levels.tolist(), unseen)
        elif _ALIKE.get(given, given) != _ALIKE.get(kind, kind):
            coded[index] = _match_numbers(table, index, given, kind)
    return replace(table.with_coded(coded), columns=columns)


def _example(distinct: Distinct) -> Any:
    """A value that some row has, or None if all are missing."""
    is_present = np.array([value is not None for value in distinct.values])[distinct.places]
    return distinct.values[distinct.places[is_present.argmax()]]


def _match_levels(table: Table, index: int, given: str, levels: list[Any], unseen: float) -> Array:
    distinct = read_distinct(table, index)
    example, is_time = _example(distinct), given not in ("category", "number", "boolean")
    if levels and example is not None and (is_time or isinstance(example, str) != isinstance(levels[0], str)):
        raise ValueError(
            f"Column {table.name(index)!r} of X holds {given + 's' if is_time else repr(example)}, but was fitted on "
            f"levels such as {levels[0]!r}. Pass the same kind of values as in fit."
        )
    return code_rows(distinct, levels, unseen)


def _match_numbers(table: Table, index: int, given: str, kind: str) -> Array:
    """A column of another kind will do if all of it is missing, or if it has categories of the numbers wanted."""
    distinct = read_distinct(table, index)
    example = _example(distinct)
    if example is None:
        return np.full(table.shape[0], np.nan, np.float32)
    if given == "category" and kind in ("number", "boolean") and not isinstance(example, str):
        return np.array(distinct.values, np.float64)[distinct.places]
    found = repr(example) if given == "category" else f"{given}s"
    raise ValueError(f"Column {table.name(index)!r} of X must hold {kind}s, as it did in fit, but holds {found}.")
