"""Check y and sample_weight, and turn them into numbers on the back end's device."""

import datetime as dt
import re
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils.multiclass import type_of_target

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..runtime.devices import HOST, adopt, gpu_holding
from ..runtime.warning import warn
from .columns import NUMBERS
from .distinct import is_missing
from .gpu_frames import unwrap
from .levels import as_level
from .times import DURATIONS, seconds, seconds_of_objects

# Squared errors, and sums of weights, must stay finite.
MAX_MAGNITUDE = 1e150


class Targets(NamedTuple):
    values: Array  # rows x outputs: floats, or each label's place among its output's classes
    classes: list[Array]  # on the host, sorted, for each output. Empty for regression


def as_given(values: Array) -> Array:
    """Rows x outputs as users see it: flat if there is one output."""
    return values[:, 0] if values.shape[1] == 1 else values


def _on_host(values: Any) -> Array:
    """NumPy has no type for Polars' widest integers, and Arrow hands it some level for each null of a dictionary."""
    if nw.dependencies.is_polars_series(values) or nw.dependencies.is_polars_dataframe(values):
        frame = values.to_frame() if nw.dependencies.is_polars_series(values) else values
        if any(dtype in (nw.Int128, nw.UInt128) for dtype in nw.from_native(frame).schema.dtypes()):
            return np.array(frame.rows(), object).reshape(values.shape)
    elif nw.dependencies.is_pyarrow_table(values) and values.num_columns:
        return np.column_stack([_on_host(column) for column in values.columns])
    elif nw.dependencies.is_pyarrow_chunked_array(values) and values.null_count:
        return np.array(values.to_pylist(), object)
    return np.asarray(values)


def for_metrics(y: Any, are_labels: bool) -> Any:
    """y as a fit reads it, in a form that scikit-learn's metrics can compare with predictions."""
    y = unwrap(y)
    if y is None or issparse(y) or np.ma.isMaskedArray(y):
        return y
    if gpu_holding(y) is not None:
        return HOST.upload(adopt(y))
    array = _on_host(y) if are_labels else _in_seconds(_on_host(y))
    return _as_numbers(array.ravel()).reshape(array.shape) if array.dtype == object and array.size else array


def _in_seconds(array: Array) -> Array:
    """Durations and dates as in X, whatever unit they are stored in."""
    if array.dtype.kind in "mM":
        return seconds(array)
    if array.dtype != object or not any(map(_is_time, np.ravel(array[:1]))):
        return array
    columns = array.reshape(len(array), -1).T
    amounts = [seconds_of_objects(column) if _is_time(column[0]) else column for column in columns]
    return np.column_stack(amounts).reshape(array.shape)


def _is_time(value: Any) -> bool:
    return isinstance(value, (*DURATIONS, dt.date, np.datetime64))


def _read_array(values: Any, name: str, n_rows: int) -> Array:
    """Rows x columns, left on the device where it is."""
    if values is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if issparse(values):
        what = "A sparse multilabel-indicator for y" if name == "y" else f"A sparse {name}"
        raise ValueError(f"{what} is not supported. Use {name}.toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop those rows.")
    given = unwrap(values)
    values = _on_host(given) if gpu_holding(given) is None else adopt(given)
    is_text_list = values.dtype.kind == "U" and isinstance(given, list | tuple)
    if is_text_list and any(label != label for label in np.array(given, object).flat):  # NumPy has made NaN into text
        raise ValueError(f"Input {name} contains NaN. Drop or mend such rows.")
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise ValueError(f"Input {name} contains NaT. Drop or mend such rows.")
    if values.ndim != 1 and (name != "y" or values.ndim != 2 or values.shape[1] == 0):
        expected = "a 1d array, or a 2d one with a column per output" if name == "y" else "a 1d array"
        raise ValueError(f"{name} should be {expected}. Got the shape {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} has {len(values)}.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    return values.reshape(n_rows, -1)


def _read_numbers(values: Any, name: str, n_rows: int, backend: Backend) -> Array:
    values = _read_array(values, name, n_rows)
    if name == "y" and values.dtype.kind in "mM" and np.datetime_data(values.dtype) != ("s", 1):
        warn(
            f"y holds {values.dtype}, and is predicted in seconds. scikit-learn's metrics would read it in its own "
            "unit, so pass seconds yourself, as with y.dt.total_seconds()."
        )
    values = _in_seconds(values)
    try:
        values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    values = backend.upload(values)
    if not float(abs(values).max()) <= MAX_MAGNITUDE:
        _refuse_non_finite(values.sum(axis=1, dtype=np.float64), name, backend)
        raise ValueError(f"{name} has values beyond ±{MAX_MAGNITUDE:g}. Scale it down.")
    return values


def _refuse_non_finite(values: Array, name: str, backend: Backend) -> None:
    finite = backend.xp.isfinite(values)
    if not finite.all():
        row = int((~finite).argmax())
        what = "NaN" if backend.xp.isnan(values[row]) else "infinity"
        raise ValueError(f"Input {name} contains {what}, first in row {row}. Drop or mend such rows.")


def read_targets(y: Any, n_rows: int, are_counts: bool, backend: Backend) -> Targets:
    values = _read_numbers(y, "y", n_rows, backend) + 0.0  # -0.0 becomes 0.0, so that the least target is one value
    if are_counts and values.min() < 0:
        raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
    if are_counts and values.max() == 0:
        raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
    return Targets(values, [])


def read_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _read_numbers(sample_weight, "sample_weight", n_rows, backend).astype(np.float64).ravel()
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise ValueError(f"Negative values in sample_weight, first in row {row}. Use 0 to leave a row out.")
    if weights.max() == 0:
        raise ValueError("sample_weight is zero in every row. At least one must be a non-zero number.")
    return weights


def read_labels(y: Any, n_rows: int, backend: Backend) -> Targets:
    y = _read_array(y, "y", n_rows)
    classes, codes = zip(*(_code_labels(y[:, output], backend) for output in range(y.shape[1])), strict=True)
    return Targets(backend.xp.stack(codes, axis=1) if len(codes) > 1 else codes[0][:, None], list(classes))


def narrowed(labels: Targets) -> Targets:
    """With codes of as few bytes as will do, for a fit to keep beside its bins."""
    return labels._replace(values=labels.values.astype(np.min_scalar_type(-max(map(len, labels.classes)))))


def _code_labels(y: Array, backend: Backend) -> tuple[Array, Array]:
    y = _as_numbers(y) if y.dtype == object else y
    if y.dtype.kind in "biuf" and y.itemsize <= 8 and y.dtype.isnative:
        y = backend.upload(y)
        if y.dtype.kind == "f":
            _refuse_non_finite(y, "y", backend)
        distinct = backend.xp.unique(y)
        classes, codes = backend.download(distinct), backend.xp.searchsorted(distinct, y)
    else:
        classes, codes = _code_objects(y)

    if classes.dtype.kind not in "biuUT":
        kind = type_of_target(np.tile(classes, 2), input_name="y")  # twice, or it warns that each class has one row
        if kind not in ("binary", "multiclass"):
            mend = (
                "for numbers, use a regressor" if kind == "continuous" else "convert y with astype(str) or astype(int)"
            )
            raise ValueError(f"Unknown label type: {kind}. A classifier needs classes; {mend}.")
    return classes, backend.upload(codes)


def _as_numbers(labels: Array) -> Array:
    """If that is what they all are. A frame's columns come as objects if they are nullable or of several types."""
    if not isinstance(labels[0], NUMBERS) or any(is_missing(label) for label in set(labels.tolist())):
        return labels
    numbers = np.array(labels.tolist())
    return numbers if numbers.dtype.kind in "biuf" and (numbers.astype(object) == labels).all() else labels


def weigh_classes(
    class_weight: Any, targets: Targets, weights: Array | None, by_weight: bool, backend: Backend
) -> Array:
    """The rows' weights times their classes'. With `by_weight`, "balanced" evens out the weights and not the rows."""
    n_outputs = len(targets.classes)
    per_output = class_weight if isinstance(class_weight, list) else [class_weight] * n_outputs
    is_malformed = isinstance(class_weight, list) and not all(isinstance(given, dict) for given in class_weight)
    if is_malformed or len(per_output) != n_outputs or (isinstance(class_weight, dict) and n_outputs > 1):
        raise ValueError(f"y has {n_outputs} output(s), so class_weight needs a list with a dict for each.")

    result = backend.xp.ones(len(targets.values)) if weights is None else weights
    for output, (given, classes) in enumerate(zip(per_output, targets.classes, strict=True)):
        codes = targets.values[:, output]
        if isinstance(given, str):  # summed on the host, where floats always add up in one order
            host_weights = backend.download(weights) if by_weight and weights is not None else None
            totals = np.bincount(backend.download(codes), host_weights, len(classes))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        else:
            factors = _class_factors(given, classes)
        if not ((factors >= 0) & (factors <= MAX_MAGNITUDE)).all():
            raise ValueError(f"class_weight must hold finite numbers of at least 0. Got {given!r}.")
        result = result * backend.upload(factors)[codes]
    if not 0 < float(result.max()) <= MAX_MAGNITUDE:
        raise ValueError("With class_weight, every row has a weight of zero, or some row's is too large.")
    return result


def _class_factors(given: dict[Any, Any], classes: Array) -> Array:
    """A class that is not given weighs 1. As in scikit-learn, the key 3 also serves for the label "3"."""
    keys = [label if label in given else _as_integer(label) for label in classes]
    absent = classes[[key not in given for key in keys]].tolist()
    if absent and (spare := [key for key in given if key not in keys]):
        raise ValueError(f"The classes, {absent}, are not in class_weight, and its keys {spare} are not in y.")
    return np.array([given.get(key, 1) for key in keys], np.float64)


def _as_integer(label: Any) -> Any:
    return int(label) if isinstance(label, str | bytes) and re.fullmatch(r"[+-]?\d+", as_level(label)) else label


def _code_objects(y: Array) -> tuple[Array, Array]:
    """As np.unique with its inverse, but by hashing: sorting every row's string would take longer than a fit."""
    labels = y.tolist()
    try:
        distinct = set(labels)
        if any(label is None or label != label for label in distinct):
            raise TypeError("some are missing (None or NaN)")
        classes = sorted(distinct)
    except TypeError as error:
        raise ValueError(
            f"y's labels must be of one kind, with none missing. Mend or drop those rows: {error}"
        ) from error
    codes = {label: code for code, label in enumerate(classes)}
    return np.array(classes, y.dtype), np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels))
