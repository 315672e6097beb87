"""A column's distinct values, and those that its type declares. Each library is asked in its own terms."""

from typing import Any

import narwhals as nw
import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.devices import HOST, gpu_holding


def is_missing(value: Any) -> bool:
    try:
        return value is None or (not isinstance(value, np.ndarray) and bool(value != value))
    except TypeError:  # pandas.NA
        return True


def as_arrow(series: nw.Series[Any]) -> Any:
    """The chunked array of an Arrow table's column, or of a pandas column with an ArrowDtype. Otherwise None."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    return native.array.__arrow_array__() if hasattr(native.dtype, "pyarrow_dtype") else None


def factorize(column: Any) -> tuple[list[Any], Array]:
    """A column's distinct values, and each row's place among them. A missing one has the place -1, or is among them.

    The places of a series of cuDF stay on its GPU.
    """
    if isinstance(column, nw.Series):
        return _factorize_series(column)
    if gpu_holding(column) is not None:
        return factorize(HOST.upload(column))
    if column.dtype.kind in "biufmM":
        values, places = np.unique(np.ma.getdata(column), return_inverse=True)
        values = values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "mM" else values
        return values.tolist(), np.where(np.ma.getmask(column), -1, places)
    rows = column.tolist()
    known = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(known), np.fromiter(map(known.__getitem__, rows), np.intp, len(rows))


def _factorize_series(series: nw.Series[Any]) -> tuple[list[Any], Array]:
    """Each library's own hashing is several times as fast as anything that they share."""
    native = series.to_native()
    if series.implementation.is_cudf():
        places, values = native.factorize()
        return values.to_pandas().tolist(), places.astype(np.int32)  # it may choose as few as 8 bits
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
    if (chunked := as_arrow(series)) is not None:
        return _factorize_arrow(chunked)
    places, values = (native if series.implementation.is_pandas() else series.to_pandas()).factorize()
    return values.tolist(), places


def _factorize_arrow(chunked: Any) -> tuple[list[Any], Array]:
    coded = chunked.dictionary_encode()
    if any(chunk.dictionary.null_count for chunk in coded.chunks):  # Arrow cannot unify such dictionaries
        coded = coded.cast(coded.type.value_type).dictionary_encode()
    coded = coded.combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()


def is_categorical(column: Any) -> bool:
    """Whether its type says so."""
    return isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)


def declared_values(column: Any) -> list[list[Any]]:
    """Those of an ordered categorical type, whether or not any row has them. Each Arrow chunk may list its own."""
    if not is_categorical(column):
        return []
    if (chunked := as_arrow(column)) is None:
        return [list(column.dtype.categories)] if column.dtype == nw.Enum else []
    dictionaries: list[Any] = []
    for chunk in chunked.chunks if chunked.type.ordered else ():
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            dictionaries.append(chunk.dictionary)
    return [dictionary.to_pylist() for dictionary in dictionaries]
