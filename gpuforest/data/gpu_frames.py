"""cuDF's frames and series as CuPy arrays, which stay on the GPU."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_cudf

from gpuforest_kernels.layout import Array


def is_cudf(values: Any) -> bool:
    cudf = get_cudf()
    return cudf is not None and isinstance(values, cudf.Series | cudf.DataFrame)


def holds_numbers(dtype: Any) -> bool:
    """Or booleans. Decimals are left to the host, so that they round as those of any other library."""
    return getattr(dtype, "kind", None) in tuple("biuf")


def as_device_array(series: Any) -> Array:
    """A view of a series of numbers, or floats with NaN if it has nulls."""
    if not series.null_count:
        return series.to_cupy()
    return series.astype(np.float32 if series.dtype == np.float32 else np.float64).to_cupy(na_value=np.nan)


def unwrap(values: Any) -> Any:
    """A series or a frame of cuDF as a CuPy array if it is all numbers, or else as pandas'. Anything else as it is."""
    if not is_cudf(values):
        return values
    if values.ndim == 1:
        return as_device_array(values) if holds_numbers(values.dtype) else values.to_pandas()
    is_plain = all(holds_numbers(values[name].dtype) and not values[name].null_count for name in values.columns)
    return values.to_cupy() if is_plain else values.to_pandas()
