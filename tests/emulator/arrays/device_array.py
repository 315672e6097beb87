"""The stand-in for `cupy.ndarray`, and the rules for what may pass between it and NumPy."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from .memory import pool

DTYPE_CODES = "?bhilqBHILQefdFD"  # Booleans, integers, and floats and complex numbers up to double precision.
NUMPY_ONLY_KEYWORDS = {"initial", "where", "sorted", "stable", "like", "device", "subok", "order", "mode"}
SETTING_KEYWORDS = {"axis", "dtype", "side", "casting"}  # Their values are not data.


class ndarray:
    """An array in pretend device memory. It wraps a NumPy array, so that NumPy cannot take it for one of its own."""

    __slots__ = ("__weakref__", "_values")
    __array_ufunc__ = None  # Makes `host + device` come to `__radd__`, which allows scalars and refuses arrays.
    __hash__ = None

    def __init__(self, shape, dtype=float, order="C"):
        shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
        if any(length < 0 for length in shape):
            raise ValueError("Negative dimensions are not allowed")
        dtype = checked_dtype(dtype)
        self._values = pool.allocate(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape, order=order)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data if self._values.size else 0)

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def T(self):
        return wrap(self._values.T)

    def get(self, stream=None, order="C", out=None):
        """Copy to the host."""
        if out is None:
            return self._values.copy(order)
        self._check_transfer(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        """Copy from the host."""
        self._check_transfer(arr)
        if not self._values.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        self._values[...] = arr

    def _check_transfer(self, host):
        if not isinstance(host, np.ndarray):
            raise TypeError(f"a transfer needs a numpy.ndarray, got {type(host)}")
        if host.dtype != self.dtype:
            raise TypeError(f"a transfer cannot convert: the host has {host.dtype} and the device {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: the host has {host.shape} and the device {self.shape}")

    def __dlpack_device__(self):
        return 2, 0  # The first CUDA device.

    def item(self):
        return self._values.item()

    def tolist(self):
        return self._values.tolist()

    def fill(self, value):
        self._values.fill(operand(value))

    def view(self, dtype=None):
        return wrap(self._values.view(checked_dtype(self.dtype if dtype is None else dtype)))

    def reshape(self, *shape, order="C"):
        return wrap(self._values.reshape(*shape, order=order), keep_order=True)

    def ravel(self, order="C"):
        return wrap(self._values.ravel(order))

    def transpose(self, *axes):
        return wrap(self._values.transpose(*axes))

    def astype(self, dtype, order="K", *, copy=True):
        with np.errstate(all="ignore"):
            values = self._values.astype(checked_dtype(dtype), order, copy=copy)
        return self if values is self._values else wrap(values, keep_order=True)

    def copy(self, order="C"):
        return wrap(self._values.copy(order), keep_order=True)

    def sort(self, axis=-1, kind=None):
        if not self._values.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self._values.sort(axis, _stable(kind))

    def argsort(self, axis=-1, kind=None):
        return wrap(self._values.argsort(axis, _stable(kind)))

    def __getitem__(self, key):
        return wrap(self._values[_index(key)])

    def __setitem__(self, key, value):
        with np.errstate(all="ignore"):
            self._values[_index(key)] = operand(value)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[position] for position in range(len(self)))

    def __bool__(self):
        return bool(self._values)

    # CuPy has no __index__, so a device scalar cannot be a length or a range's bound without int().
    def __int__(self):
        return int(self._values)

    def __float__(self):
        return float(self._values)

    def __repr__(self):
        return f"device {self._values!r}"


def checked_dtype(dtype):
    dtype = np.dtype(dtype)
    if not (dtype.char in DTYPE_CODES or dtype.fields) or not dtype.isnative:  # CuPy 14 stores and copies records.
        raise TypeError(f"Unsupported dtype {dtype}")
    return dtype


def operand(value):
    """The NumPy form of a device array or a numeric scalar. Anything else is refused."""
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.generic):
        checked_dtype(value.dtype)
    elif not isinstance(value, int | float | complex):
        raise TypeError(f"Unsupported type {type(value)}: expected a device array or a scalar")
    return value


def wrap(result, keep_order=False):
    """Turn what NumPy returned into device arrays: a view stays a view, and anything else is copied into the pool.

    The copy is in C order whatever NumPy chose, unless `keep_order` is set and the result is in Fortran order.
    """
    if isinstance(result, tuple):
        return tuple(map(wrap, result))
    values = np.asarray(result)
    checked_dtype(values.dtype)
    if pool.holds(values):
        view = object.__new__(ndarray)
        view._values = values
        return view
    copy = ndarray(values.shape, values.dtype, "F" if keep_order and values.flags.fnc else "C")
    copy._values[...] = values
    return copy


def on_device(function):
    """Adapt a NumPy function to take and return device arrays, and to refuse host data."""

    def adapted(*arguments, **keywords):
        if unknown := NUMPY_ONLY_KEYWORDS & keywords.keys():
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {min(unknown)!r}")
        if not isinstance(function, np.ufunc) and not (arguments and isinstance(arguments[0], ndarray)):
            raise TypeError(f"the first argument of {function.__name__}() must be a device array")
        host_arguments = [None if value is None else operand(value) for value in arguments]
        host_keywords = {
            name: value if value is None or name in SETTING_KEYWORDS else operand(value)
            for name, value in keywords.items()
        }
        with np.errstate(all="ignore"):  # A device never warns.
            result = function(*host_arguments, **host_keywords)
        return wrap(result) if keywords.get("out") is None else keywords["out"]

    adapted.__name__ = function.__name__
    return adapted


def _stable(kind):
    if kind not in (None, "stable"):
        raise ValueError(f"kind can only be None or 'stable', got {kind!r}")
    return "stable"


def _index(key):
    """The NumPy form of an index. It always has an ellipsis, so that one element comes back as a view, as in CuPy."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = [part if part is None or part is ... or isinstance(part, slice) else operand(part) for part in parts]
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _define_binary_operator(name, ufunc):
    apply = on_device(ufunc)
    setattr(ndarray, f"__{name}__", lambda self, other: apply(self, other))
    if name not in COMPARISONS:
        setattr(ndarray, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(ndarray, f"__i{name}__", lambda self, other: apply(self, other, out=self))


ATTRIBUTES = ("shape", "strides", "dtype", "size", "ndim", "nbytes", "itemsize")
REDUCTIONS = ("sum", "prod", "mean", "min", "max", "any", "all", "cumsum", "argmin", "argmax")
UNARY_OPERATORS = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}

for _name in ATTRIBUTES:
    setattr(ndarray, _name, property(operator.attrgetter(f"_values.{_name}")))
for _name in REDUCTIONS:
    setattr(ndarray, _name, on_device(getattr(np, _name)))
for _name, _ufunc in UNARY_OPERATORS.items():
    setattr(ndarray, f"__{_name}__", on_device(_ufunc))
for _name, _ufunc in (COMPARISONS | ARITHMETIC).items():
    _define_binary_operator(_name, _ufunc)
