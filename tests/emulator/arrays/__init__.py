"""Stands in for the `cupy` module, over host memory, so that code which would fail on CuPy fails here too.

In a few places it is stricter than CuPy. Host data enters only through `asarray`, `array` and `ndarray.set`, never as
an index or an assigned value. An index array that is out of range raises, where CuPy wraps it around. NumPy's functions
refuse these arrays, where CuPy's would take over the call.

`pool` counts live and peak bytes, and its `limit` makes allocations raise `OutOfMemoryError`.
"""

import numpy as np

from .device_array import REDUCTIONS, checked_dtype, ndarray, on_device, operand, wrap
from .memory import OutOfMemoryError as OutOfMemoryError
from .memory import pool as pool

# Functions that CuPy has with NumPy's meaning. Check CuPy's signature before adding one.
FUNCTIONS = {
    *REDUCTIONS,
    *("nanmin", "nanmax", "count_nonzero", "array_equal", "bincount", "unique", "diff"),
    *("nonzero", "flatnonzero", "where", "take", "take_along_axis", "clip"),
    *("isnan", "isinf", "isfinite", "signbit", "floor", "ceil", "rint", "trunc", "abs", "absolute", "sqrt", "log"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "negative", "maximum", "minimum", "fmax", "fmin"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "nextafter"),
    *("logical_and", "logical_or", "logical_not", "bitwise_and", "bitwise_or", "left_shift", "right_shift"),
}

# Names that CuPy takes straight from NumPy.
CONSTANTS = {
    *("bool_", "int8", "int16", "int32", "int64", "intp", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "dtype", "inf", "nan", "newaxis"),
}


def __getattr__(name):
    if name in FUNCTIONS:
        return on_device(getattr(np, name))
    if name in CONSTANTS:
        return getattr(np, name)
    raise AttributeError(f"the stand-in for CuPy has no {name!r}")


def empty(shape, dtype=float, order="C"):
    """An array of poison bytes."""
    return ndarray(shape, dtype, order)


def full(shape, fill_value, dtype=None, order="C"):
    result = empty(shape, np.asarray(operand(fill_value)).dtype if dtype is None else dtype, order)
    result[...] = fill_value
    return result


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, np.dtype(dtype), order)


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, np.dtype(dtype), order)


def empty_like(prototype, dtype=None):
    values = _values(prototype)
    return empty(values.shape, values.dtype if dtype is None else dtype, "F" if values.flags.fnc else "C")


def zeros_like(a, dtype=None):
    return wrap(np.zeros_like(_values(a), dtype), keep_order=True)


def arange(start, stop=None, step=1, dtype=None):
    return wrap(np.arange(start, stop, step, dtype))


def asarray(a, dtype=None, order=None):
    """Copy host data to the device. A device array is copied only if its dtype or order must change."""
    if isinstance(a, ndarray):
        return a.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)
    host = np.asarray(a, dtype, order)
    return wrap(host.astype(checked_dtype(host.dtype.newbyteorder("="))), keep_order=True)


def array(obj, dtype=None, *, order="K"):
    result = asarray(obj, dtype, order)
    return result.copy("K") if result is obj else result


def asnumpy(a, stream=None, order="C"):
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def ascontiguousarray(a, dtype=None):
    return wrap(np.ascontiguousarray(_values(a), dtype))


def asfortranarray(a, dtype=None):
    return wrap(np.asfortranarray(_values(a), dtype), keep_order=True)


def concatenate(tup, axis=0, *, dtype=None):
    return wrap(np.concatenate([_values(part) for part in tup], axis, dtype=dtype))


def stack(tup, axis=0, *, dtype=None):
    return wrap(np.stack([_values(part) for part in tup], axis, dtype=dtype))


def sort(a, axis=-1, kind=None):
    result = wrap(_values(a).flatten() if axis is None else _values(a).copy())
    result.sort(-1 if axis is None else axis, kind)
    return result


def argsort(a, axis=-1, kind=None):
    return wrap(_values(a)).argsort(axis, kind)


def searchsorted(a, v, side="left"):
    """CuPy looks up a device array or a Python number, but not a NumPy scalar such as a float32."""
    return wrap(np.searchsorted(_values(a), v if isinstance(v, int | float) else _values(v), side))


def _values(a):
    if not isinstance(a, ndarray):
        raise TypeError(f"Unsupported type {type(a)}: expected a device array")
    return operand(a)
