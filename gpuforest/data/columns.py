"""One column of a data frame or of an array of objects: its kind, and its values as numbers or as distinct levels."""

import datetime as dt
from collections import defaultdict
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from gpuforest_kernels.layout import Array

# A column of up to this many rows is copied sooner than pandas gives a view of it. The second limit bounds the memory.
SHORT_ROWS, COPIED_CELLS = 4096, 2**24
TEXT = (str, bytes)
FLAGS = (bool, np.bool_)
NUMBERS = (Real, Decimal, np.bool_)
# In this order, since a datetime is also a date, and NumPy's durations are also integers.
_KINDS = {
    "category": TEXT,
    "datetime": (dt.datetime, np.datetime64),
    "date": (dt.date,),
    "time": (dt.time,),
    "duration": (dt.timedelta, np.timedelta64),
    "boolean": FLAGS,
}


def as_matrix(frame: nw.DataFrame[Any]) -> Array | None:
    """The one array of numbers that holds all of a pandas frame, if there is one. Only then is its first row a view."""
    if not frame.implementation.is_pandas() or 0 in frame.shape:
        return None
    native = frame.to_native()
    dtypes = set(native.dtypes)
    if len(dtypes) > 1 or not _is_plain(dtypes.pop()):
        return None
    is_whole = np.may_share_memory(native.iloc[:1, 0].to_numpy(), native.iloc[:1].to_numpy())
    return native.to_numpy() if is_whole else None


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.isnative


def read_all_series(frame: nw.DataFrame[Any]) -> list[tuple[str, Any]]:
    """pandas is slow to hand over a column, so a short frame's numbers come dtype by dtype."""
    if not frame.implementation.is_pandas() or len(frame) > min(SHORT_ROWS, COPIED_CELLS // max(frame.shape[1], 1)):
        return [read_series(series) for series in frame.iter_columns()]
    native, places = frame.to_native(), defaultdict(list)
    for place, dtype in enumerate(native.dtypes):
        if _is_plain(dtype):
            places[dtype].append(place)
    numbers = {
        place: ("number", values)
        for same_dtype in places.values()
        for place, values in zip(same_dtype, native.take(same_dtype, axis=1).to_numpy().T, strict=True)
    }
    return [numbers.get(place) or read_series(frame.get_column(name)) for place, name in enumerate(frame.columns)]


def read_series(series: nw.Series[Any]) -> tuple[str, Any]:
    """The kind, and the values: an array, or the series itself where it holds levels or would take a conversion."""
    dtype, storage = series.dtype, getattr(series.to_native(), "dtype", None)
    kind = "boolean" if dtype == nw.Boolean else "number"
    if isinstance(storage, np.dtype) and storage.kind in "biuf":
        return kind, series.to_numpy()
    if dtype.is_numeric() or dtype == nw.Boolean:
        return kind, series if series.null_count() or dtype == nw.Decimal else series.to_numpy()
    if getattr(storage, "kind", None) in tuple("biuf"):  # a sparse column of pandas
        return kind, series
    if isinstance(storage, np.dtype) and storage.kind == "O":
        kind, values = read_array(series.name, series.to_native().to_numpy())
        return kind, series if kind == "category" else values
    if dtype in (nw.String, nw.Binary, nw.Categorical, nw.Enum):
        return "category", series
    if dtype == nw.Time:
        return "time", _times_of(series)
    if dtype.is_temporal():
        kind = "date" if dtype == nw.Date else "duration" if dtype == nw.Duration else "datetime"
        return kind, read_array(series.name, series.to_numpy())[1]
    if dtype.is_nested():
        raise TypeError(f"Column {series.name!r} of X holds {dtype}. Spread it over plain columns, or drop it.")
    return read_array(series.name, np.fromiter(series.to_list(), object, len(series)))


def read_array(name: str | int, values: Array) -> tuple[str, Array]:
    """As `read_series`, for an array of anything but plain numbers."""
    if values.dtype.kind in "mM":
        is_date = np.datetime_data(values.dtype)[0] in "YMWD"
        return "duration" if values.dtype.kind == "m" else "date" if is_date else "datetime", _seconds(values)
    if values.dtype.kind in "SU" or isinstance(next((v for v in values if not is_missing(v)), None), TEXT):
        return "category", values  # anything else among the text comes to light with the levels

    types = set(map(type, values))
    if all(issubclass(cls, int | float | np.floating | None) for cls in types) and bool not in types:
        return "number", _floats(values, types)
    present = np.array([not is_missing(value) for value in values], np.bool_)
    types = set(map(type, values[present]))
    kinds = {next((kind for kind, classes in _KINDS.items() if issubclass(each, classes)), "number") for each in types}
    if (kind := common_kind(kinds)) is None:
        raise mixed_kinds(name, types)
    if kind not in ("number", "boolean"):
        return kind, _times_of(np.where(present, values, None))
    try:
        return kind, _floats(np.where(present, values, None), types)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {name!r} of X must hold numbers, text, booleans or times: {error}") from error


def common_kind(kinds: set[str]) -> str | None:
    """Of a column that has values of these kinds, or None if they do not go together."""
    if len(kinds) > 1 and kinds not in ({"number", "boolean"}, {"date", "datetime"}):
        return None
    return max(kinds, default="number")  # of each allowed pair, the wider


def _floats(numbers: Array, types: set[type]) -> Array:
    """Objects as floats. Integers that a float would round stay as they are, since they may name levels."""
    floats = numbers.astype(np.float64)
    is_rounded = any(issubclass(cls, int | np.integer) for cls in types) and (np.abs(floats) >= 2**53).any()
    return numbers if is_rounded else floats


def mixed_kinds(name: str | int, types: set[type]) -> TypeError:
    found = ", ".join(sorted(cls.__name__ for cls in types))
    return TypeError(f"Column {name!r} of X mixes kinds of values ({found}). Use None or NaN for missing ones.")


def is_missing(value: Any) -> bool:
    try:
        return value is None or (not isinstance(value, np.ndarray) and bool(value != value))
    except TypeError:  # pandas.NA
        return True


def _seconds(times: Array) -> Array:
    """Whole seconds and their fractions are converted apart, so that every unit rounds alike."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def _times_of(column: Any) -> Array:
    values, places = factorize(column)
    return np.array([*map(_object_seconds, values), np.nan])[places]


def _object_seconds(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if hasattr(value, "to_numpy"):  # pandas keeps nanoseconds
        value = value.to_numpy()
    elif isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date(1970, 1, 1), value)
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, _KINDS["duration"])
    return float(_seconds(np.timedelta64(value) if is_duration else np.datetime64(value)))


def factorize(column: Any) -> tuple[list[Any], Array]:
    """A column's distinct values, and each row's place among them. A missing one has the place -1, or is among them."""
    if isinstance(column, nw.Series):
        return _factorize_series(column)
    if column.dtype.kind in "biuf":
        values, places = np.unique(np.ma.getdata(column), return_inverse=True)
        return values.tolist(), np.where(np.ma.getmask(column), -1, places)
    rows = column.tolist()
    known = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(known), np.fromiter(map(known.__getitem__, rows), np.intp, len(rows))


def _factorize_series(series: nw.Series[Any]) -> tuple[list[Any], Array]:
    """Each library's own hashing is several times as fast as anything that they share."""
    native = series.to_native()
    if series.implementation.is_polars():
        distinct = native.unique().drop_nulls()
        values = distinct.to_list()
        if not values:
            return values, np.full(len(native), -1)
        if series.dtype in (nw.String, nw.Categorical, nw.Enum):
            places = series.cast(nw.Enum(values)).to_native().to_physical().cast(int).fill_null(-1)
        else:
            places = native.replace_strict(distinct, np.arange(len(values)), default=-1)
        return values, places.to_numpy()
    if series.implementation.is_pyarrow():
        coded = native.dictionary_encode().combine_chunks()
        return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()
    places, values = (native if series.implementation.is_pandas() else series.to_pandas()).factorize()
    return values.tolist(), places
