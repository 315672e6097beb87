"""Dates, times, periods and durations as seconds, and the time zone that a column came in."""

import datetime as dt
from typing import Any

import narwhals as nw
import numpy as np

from gpuforest_kernels.layout import Array

from .distinct import factorize, is_missing

TIME_KINDS = "date", "datetime", "time", "duration"
DURATIONS = (dt.timedelta, np.timedelta64)
_UTC_NAMES = "Etc/UTC", "+00:00", "tzutc()"


def seconds(times: Array) -> Array:
    """Whole seconds and their fractions are converted apart, so that every unit rounds alike."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def seconds_of_objects(column: Any) -> Array:
    values, places = factorize(column)
    return np.array([*map(_object_seconds, values), np.nan])[places]


def _object_seconds(value: Any) -> float:
    if is_missing(value):
        return np.nan
    value = getattr(value, "start_time", value)  # of a period
    if hasattr(value, "to_numpy"):  # pandas keeps nanoseconds
        value = value.to_numpy()
    elif isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date(1970, 1, 1), value)
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return float(seconds(np.timedelta64(value) if isinstance(value, DURATIONS) else np.datetime64(value)))


def zone_of(column: Any) -> str:
    """Its name, or "" if the times have none."""
    if isinstance(column, nw.Series) and isinstance(dtype := column.dtype, nw.Datetime):
        zone = dtype.time_zone
    else:
        zone = getattr(next((value for value in column if not is_missing(value)), None), "tzinfo", None)
    return "" if zone is None else "UTC" if str(zone) in _UTC_NAMES else str(zone)
