"""Python values as JSON and back, with their types. Only the types named here can be built from a file."""

import datetime
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

# Types that are kept as one string or list: how to write each, and how to read it. A datetime is also a date.
_SIMPLE: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda t: datetime.timedelta(*t)),
}
_DTYPE = re.compile(r"[<|][biufSU][1-9]\d*|<[mM]8(\[([1-9]\d{0,3})?[a-zA-Z]+\])?")


def encode(value: Any, tensors: dict[str, Array]) -> Any:
    """What JSON lacks becomes {type: content}. The bytes of arrays are added to `tensors`."""
    if isinstance(value, np.generic):
        return {"scalar": [value.dtype.str, np.asarray(value).tobytes().hex()]} if value.itemsize else value.item()
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | range):
        return [encode(item, tensors) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), tensors)}
    if isinstance(value, Mapping):
        return {"dict": [encode(list(pair), tensors) for pair in value.items()]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), tensors)} if _is_twister(value) else None
    for name, (kind, write, _) in _SIMPLE.items():
        if isinstance(value, kind):
            return {name: write(value)}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), tensors)
    raise TypeError(f"A model file cannot hold {value!r}, of type {type(value).__name__}. Use strings or numbers.")


def _is_twister(generator: np.random.RandomState) -> bool:
    return generator.get_state(legacy=False)["bit_generator"] == "MT19937"


def _encode_array(array: Array, tensors: dict[str, Array]) -> Any:
    if array.dtype.kind in "OT":
        return {"objects": [array.dtype.kind, array.shape, encode(array.ravel().tolist(), tensors)]}
    array, name = array.astype(array.dtype.newbyteorder("<"), copy=False), f"array.{len(tensors)}"
    if not _DTYPE.fullmatch(array.dtype.str):
        raise TypeError(f"A model file cannot hold an array of {array.dtype}. Use strings or numbers.")
    tensors[name] = array.ravel().view(np.uint8)
    return {"array": [array.dtype.str, array.shape, name]}


def decode(value: Any, tensors: dict[str, Array]) -> Any:
    """The inverse of `encode`. It takes the tensors that it uses out of `tensors`."""
    if isinstance(value, list):
        return [decode(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    [(name, content)] = value.items()
    match name, content:
        case "tuple", list():
            return tuple(decode(content, tensors))
        case "dict", list():
            return dict(decode(content, tensors))
        case "scalar", [dtype, digits]:
            return _view(np.frombuffer(bytes.fromhex(digits), np.uint8), dtype)[0]
        case "array", [dtype, shape, tensor]:
            return _shaped(_view(tensors.pop(tensor), dtype), shape)
        case "objects", ["O" | "T" as kind, shape, list(items)]:
            return _shaped(np.fromiter(decode(items, tensors), object, len(items)).astype(kind), shape)
        case "random_state", _:
            return _random_state(decode(content, tensors))
    return _SIMPLE[name][2](content)


def _shaped(values: Array, shape: Any) -> Array:
    """An array without values could claim any number of rows, and a loop over those would never end."""
    array = values.reshape(shape)
    if array.ndim and len(array) > array.size:
        raise ValueError(f"an empty array claims {len(array):,} rows")
    return array


def _view(content: Array, dtype: str) -> Array:
    if not _DTYPE.fullmatch(dtype) or (dtype[1] == "U" and (content.view("<u4") > 0x10FFFF).any()):
        raise ValueError(f"an array of {dtype!r} is not valid")
    return np.require(content.view(dtype), requirements=["ALIGNED", "WRITEABLE"])


def _random_state(state: tuple) -> np.random.RandomState:
    # NumPy checks neither. It would read beyond the key, or draw zeros for ever.
    if not (isinstance(state, tuple) and 0 <= state[2] <= len(state[1]) == 624 and state[1][1:].astype("u4").any()):
        raise ValueError("random_state is not valid")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator
