"""X with columns of categories, as a table of numbers in which each level has a code."""

from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from gpuforest_kernels.layout import MAX_LEVELS, Array

from .tables import Table, read_table

UNSEEN = -1  # the code of a level that the training rows did not have

Categories = list[list[Any] | None]  # each column's levels in ascending order, or None if it is numeric


class Column(NamedTuple):
    name: str | int
    values: Array  # numbers, or objects as they came
    categorical: bool


def read_columns(X: Any) -> Table:
    """A table whose values are a list of `Column`. It has a shape and names, but no blocks until it is encoded."""
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        names = np.array(frame.columns, object) if all(isinstance(name, str) for name in frame.columns) else None
        return Table([_read_series(series) for series in frame.iter_columns()], frame.shape, np.float64, names)
    if isinstance(X, np.ma.MaskedArray):
        X = X.tolist()
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype.kind == "T"):
        X = np.array(X, object)  # or NumPy would turn the numbers among strings into strings
    X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return Table([_read_array(index, values) for index, values in enumerate(X.T)], X.shape, np.float64)


def _read_series(series: nw.Series[Any]) -> Column:
    if series.dtype.is_numeric():
        return Column(series.name, series.cast(nw.Float64).to_numpy(), False)
    column = _read_array(series.name, np.fromiter(series.to_list(), object, len(series)))
    return column._replace(categorical=True) if series.dtype in (nw.Categorical, nw.Enum) else column


def _read_array(name: str | int, values: Array) -> Column:
    if values.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} of X holds {values.dtype}. Convert it to numbers or strings, or drop it.")
    if values.dtype.kind != "O":
        return Column(name, values, values.dtype.kind not in "iuf")
    return Column(name, values, any(issubclass(kind, str | bytes | bool | np.bool_) for kind in set(map(type, values))))


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True


def _find_levels(column: Column) -> list[Any]:
    try:
        levels = sorted(level for level in set(column.values.tolist()) if not _is_missing(level))
    except TypeError as error:
        raise TypeError(
            f"Column {column.name!r} of X mixes kinds of values ({error}). Use None or NaN for missing ones."
        ) from error
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} of X has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop it if it identifies rows, or convert it if it holds numbers."
        )
    return levels


def find_categories(columns: Table) -> Categories:
    return [_find_levels(column) if column.categorical else None for column in columns.values]


def _numbers(column: Column) -> Any:
    if column.values.dtype.kind in "biuf":
        return column.values
    try:
        return [np.nan if _is_missing(value) else float(value) for value in column.values.tolist()]
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {column.name!r} of X must hold numbers: {error}") from error


def _codes(column: Column, levels: list[Any]) -> Array:
    values, known = column.values.tolist(), {level: code for code, level in enumerate(levels)}
    codes = {value: np.nan if _is_missing(value) else known.get(value, UNSEEN) for value in set(values)}
    for value, code in codes.items():
        if code == UNSEEN and levels and isinstance(value, str) != isinstance(levels[0], str):
            raise ValueError(
                f"Column {column.name!r} of X holds {value!r}, but was fitted on levels such as {levels[0]!r}. "
                "Pass the same kind of values as in fit."
            )
    return np.fromiter(map(codes.__getitem__, values), np.float64, len(values))


def encode(columns: Table, categories: Categories) -> Table:
    """Levels are matched by value, whatever codes the data frame has for them. Missing values become NaN."""
    numbers = np.empty(columns.shape, order="F")
    for index, (column, levels) in enumerate(zip(columns.values, categories, strict=True)):
        numbers[:, index] = _numbers(column) if levels is None else _codes(column, levels)
    table = replace(read_table(numbers), names=columns.names)
    table.refuse_infinities(np.isinf(numbers).any(axis=0))
    return table
