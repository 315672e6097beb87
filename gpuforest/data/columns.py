"""One column of a data frame or of an array of objects: its kind, and its values as numbers unless they are levels."""

import datetime as dt
from collections import defaultdict
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.devices import gpu_holding
from .distinct import as_arrow, is_missing
from .gpu_frames import as_device_array, holds_numbers
from .times import DURATIONS, seconds, seconds_of_objects

# A column of up to this many rows is copied sooner than pandas gives a view of it. The second limit bounds the memory.
SHORT_ROWS, COPIED_CELLS = 4096, 2**24
TEXT = (str, bytes)
BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)
FLAGS = (bool, np.bool_)
NUMBERS = (Real, Decimal, np.bool_)
# In this order, since a datetime is also a date, and NumPy's durations are also integers.
_KINDS = {
    "category": TEXT,
    "datetime": (dt.datetime, np.datetime64),
    "date": (dt.date,),
    "time": (dt.time,),
    "duration": DURATIONS,
    "boolean": FLAGS,
}
_PANDAS_KINDS = {"Period": "datetime", "Interval": "category"}  # by name, since pandas need not be there


class Column(NamedTuple):
    kind: str
    values: Any  # see `read_series`
    given: Any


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


def read_all_series(frame: nw.DataFrame[Any]) -> list[Column]:
    """pandas is slow to hand over a column, so a short frame's numbers come dtype by dtype."""
    if not frame.implementation.is_pandas() or len(frame) > min(SHORT_ROWS, COPIED_CELLS // max(frame.shape[1], 1)):
        return [_read_column(series) for series in frame.iter_columns()]
    native, places = frame.to_native(), defaultdict(list)
    for place, dtype in enumerate(native.dtypes):
        if _is_plain(dtype):
            places[dtype].append(place)
    numbers = {
        place: Column("number", values, values)
        for same_dtype in places.values()
        for place, values in zip(same_dtype, native.take(same_dtype, axis=1).to_numpy().T, strict=True)
    }
    return [numbers.get(place) or _read_column(frame.get_column(name)) for place, name in enumerate(frame.columns)]


def _read_column(series: nw.Series[Any]) -> Column:
    if not series.implementation.is_cudf():
        return Column(*read_series(series), series)
    native = series.to_native()
    if holds_numbers(native.dtype):
        return Column("boolean" if series.dtype == nw.Boolean else "number", as_device_array(native), series)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        return Column("category", series, series)
    return _read_column(nw.from_native(native.to_pandas(), series_only=True))


def read_series(series: nw.Series[Any]) -> tuple[str, Any]:
    """The kind, and the values: an array, or the series itself where it holds levels or would take a conversion."""
    dtype, storage = series.dtype, getattr(series.to_native(), "dtype", None)
    kind = "boolean" if dtype == nw.Boolean else "number"
    if isinstance(storage, np.dtype) and storage.kind in "biuf":
        return kind, series.to_numpy()
    if dtype.is_numeric() or dtype == nw.Boolean:
        return kind, series if series.null_count() or dtype in BEYOND_NUMPY else series.to_numpy()
    if getattr(storage, "kind", None) in tuple("biuf"):  # a sparse column of pandas
        return kind, series
    if isinstance(storage, np.dtype) and storage.kind == "O":
        kind, values = read_array(series.name, series.to_native().to_numpy())
        return kind, series if kind == "category" else values
    if dtype in (nw.String, nw.Binary, nw.Categorical, nw.Enum):
        return "category", series
    if dtype == nw.Time:
        return "time", seconds_of_objects(series)
    if dtype.is_temporal():
        kind = "date" if dtype == nw.Date else "duration" if dtype == nw.Duration else "datetime"
        return kind, read_array(series.name, series.to_numpy())[1]
    if str(storage).startswith("period["):
        return "datetime", seconds(series.to_native().dt.start_time.to_numpy())
    if dtype.is_nested():
        raise TypeError(f"Column {series.name!r} of X holds {dtype}. Spread it over plain columns, or drop it.")
    return read_array(series.name, np.fromiter(series.to_list(), object, len(series)))


def read_array(name: str | int, values: Array) -> tuple[str, Array]:
    """As `read_series`, for an array of anything but plain numbers."""
    if values.dtype.kind in "mM":
        is_date = np.datetime_data(values.dtype)[0] in "YMWD"
        return "duration" if values.dtype.kind == "m" else "date" if is_date else "datetime", seconds(values)
    if values.dtype.kind in "SU" or isinstance(next((v for v in values if not is_missing(v)), None), TEXT):
        return "category", values  # anything else among the text comes to light with the levels

    types = set(map(type, values))
    if all(issubclass(cls, int | float | np.floating | None) for cls in types) and bool not in types:
        return "number", _floats(values, types)
    present = np.array([not is_missing(value) for value in values], np.bool_)
    types = set(map(type, values[present]))
    kinds = set(map(_kind_of, types))
    if kinds in ({"category"}, {"category", "number"}):  # the text may spell numbers
        return "category", values
    if (kind := common_kind(kinds)) is None:
        raise mixed_kinds(name, types)
    if kind not in ("number", "boolean"):
        return kind, seconds_of_objects(np.where(present, values, None))
    try:
        return kind, _floats(np.where(present, values, None), types)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {name!r} of X must hold numbers, text, booleans or times: {error}") from error


def _kind_of(cls: type) -> str:
    kinds = (kind for kind, classes in _KINDS.items() if issubclass(cls, classes))
    return next(kinds, _PANDAS_KINDS.get(cls.__name__, "number"))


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


def as_floats(series: nw.Series[Any]) -> Array:
    """Numbers with nulls among them, as NaN. Unless told to, Arrow refuses to round an integer beyond 53 bits."""
    if (chunked := as_arrow(series)) is not None:
        return chunked.cast("float64", safe=False).to_numpy()
    return series.cast(nw.Float64).to_numpy()


def is_empty(column: Any) -> bool:
    """Whether every value is missing. The first ones nearly always tell."""
    if isinstance(column, nw.Series):
        return column.head(1).null_count() == 1 and column.null_count() == len(column)
    if gpu_holding(column) is not None:
        return bool((column != column).all())
    if isinstance(column, np.ma.MaskedArray):
        return is_empty(column.compressed())
    if column.dtype.kind == "f":
        return bool(np.isnan(column[:SHORT_ROWS]).all() and np.isnan(column).all())
    return all(map(is_missing, column))
