"""Check y and sample_weight, and turn them into numbers on the back end's device."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from .devices import adopt, gpu_holding

# Squared errors, and sums of weights, must stay finite.
MAX_MAGNITUDE = 1e150


class Labels(NamedTuple):
    classes: Array  # on the host, sorted
    codes: Array  # each row's place among them


def _read_vector(values: Any, name: str, n_rows: int) -> Array:
    """One value per row, left on the device where it is."""
    if values is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop those rows.")
    on_gpu = gpu_holding(values) is not None
    values = adopt(values) if on_gpu else np.asarray(values)
    if name == "y" and values.ndim == 2 and values.shape[1] == 1:
        values = values.ravel() if on_gpu else column_or_1d(values, warn=True)
    if values.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, with one value per row. Got the shape {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(f"Found inconsistent numbers of samples: X has {n_rows} rows, and {name} has {len(values)}.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    return values


def _read_numbers(values: Any, name: str, n_rows: int, backend: Backend) -> Array:
    values = _read_vector(values, name, n_rows)
    try:
        values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    values = backend.upload(values)
    _refuse_non_finite(values, name, backend)
    if float(abs(values).max()) > MAX_MAGNITUDE:
        raise ValueError(f"{name} has values beyond ±{MAX_MAGNITUDE:g}. Scale it down.")
    return values


def _refuse_non_finite(values: Array, name: str, backend: Backend) -> None:
    finite = backend.xp.isfinite(values)
    if not finite.all():
        row = int((~finite).argmax())
        what = "NaN" if backend.xp.isnan(values[row]) else "infinity"
        raise ValueError(f"Input {name} contains {what}, first in row {row}. Drop or mend such rows.")


def read_targets(y: Any, n_rows: int, backend: Backend) -> Array:
    return _read_numbers(y, "y", n_rows, backend) + 0.0  # -0.0 becomes 0.0, so that the least target is one value


def read_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _read_numbers(sample_weight, "sample_weight", n_rows, backend).astype(np.float64, copy=False)
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise ValueError(f"Negative values in sample_weight, first in row {row}. Use 0 to leave a row out.")
    if weights.max() == 0:
        raise ValueError("sample_weight is zero in every row. At least one must be a non-zero number.")
    return weights


def read_labels(y: Any, n_rows: int, backend: Backend) -> Labels:
    y = _read_vector(y, "y", n_rows)
    if y.dtype.kind in "biuf" and y.itemsize <= 8 and y.dtype.isnative:
        y = backend.upload(y)
        if y.dtype.kind == "f":
            _refuse_non_finite(y, "y", backend)
        classes = backend.xp.unique(y)
        labels = Labels(backend.download(classes), backend.xp.searchsorted(classes, y))
    else:
        classes, codes = _code_objects(y)
        labels = Labels(classes, backend.upload(codes))

    twice = np.tile(labels.classes, 2)  # or scikit-learn warns that each class has one row
    kind = "multiclass" if twice.dtype.kind == "T" else type_of_target(twice, input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. A classifier needs classes; for numbers, use a regressor.")
    return labels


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
