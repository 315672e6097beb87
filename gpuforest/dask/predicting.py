"""Predict partition by partition, lazily."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, default_client
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import Array

from ..data.schema import check_columns
from ..data.tables import Table, read_table
from ..model.fitted import output_classes
from ..runtime.devices import HOST
from .cluster import submit
from .fitting import by_rows


def predict(estimator: Any, X: Any, client: Client | None = None) -> Any:
    """The estimator's `predict`, lazily, with X's partitions.

    For a Dask data frame it is a series with X's index, or with several outputs or quantiles a frame. Otherwise it is
    a Dask array.
    """
    check_is_fitted(estimator)
    labels = np.concatenate(output_classes(estimator)) if is_classifier(estimator) else np.zeros(1)
    sizes = getattr(estimator, "n_outputs_", 1), np.size(getattr(estimator, "default_quantiles", 0.5))
    example = np.tile(labels[:1], (1, *(size for size in sizes if size > 1)))
    if example.ndim > 2 and isinstance(X, dd.DataFrame):
        raise ValueError("A frame cannot hold several quantiles of several outputs. Set default_quantiles to one.")
    return _by_partition(estimator, X, _predict, example, client)


def predict_proba(estimator: Any, X: Any, client: Client | None = None) -> Any:
    """The estimator's `predict_proba`, lazily, with X's partitions. With several outputs, a list of such results.

    For a Dask data frame it is a frame with X's index and a column for each class. Otherwise it is a Dask array.
    """
    if not is_classifier(estimator):
        raise TypeError(f"predict_proba needs a classifier. Got a {type(estimator).__name__}.")
    check_is_fitted(estimator)
    classes = output_classes(estimator)
    shares = _by_partition(estimator, X, _predict_shares, np.zeros((1, sum(map(len, classes)))), client)
    outputs, start = [], 0
    for labels in classes:
        span, start = range(start, start + len(labels)), start + len(labels)
        if isinstance(shares, da.Array):
            outputs.append(shares[:, span.start : span.stop])
        else:
            outputs.append(shares.map_partitions(_name_classes, list(span), labels.tolist()))
    return outputs if len(outputs) > 1 else outputs[0]


def _name_classes(shares: pd.DataFrame, places: list[int], labels: list[Any]) -> pd.DataFrame:
    return shares[places].set_axis(labels, axis=1)


def _predict(estimator: Any, X: Any) -> Array:
    return HOST.upload(estimator.predict(X))


def _predict_shares(estimator: Any, X: Any) -> Array:
    """Of all outputs, side by side."""
    shares = estimator.predict_proba(X)
    return np.hstack(list(map(HOST.upload, shares))) if isinstance(shares, list) else HOST.upload(shares)


def _by_partition(estimator: Any, X: Any, method: Callable[..., Array], example: Array, client: Client | None) -> Any:
    """`example` has the form of the result for one row."""
    for_array, width = partial(_for_array, method, example), example.shape[1:]
    if not dask.is_dask_collection(X):
        n_rows = read_table(X).shape[0]
        result = dask.delayed(for_array)(dask.delayed(X, traverse=False), _send(estimator, client))
        return da.from_delayed(result, (n_rows, *width), meta=example[:0])
    X = by_rows(X)
    check_columns(_outline(X), estimator)
    model = _send(estimator, client)
    if isinstance(X, dd.DataFrame):
        meta = _as_pandas(example, None)[:0].set_axis(X._meta.index)
        return X.map_partitions(partial(_for_frame, for_array, meta), model, meta=meta, enforce_metadata=False)
    axes: dict[str, Any] = {"new_axis": list(range(2, example.ndim))} if width else {"drop_axis": 1}
    chunks = X.chunks[0], *((size,) for size in width)
    return da.map_blocks(for_array, X, model, chunks=chunks, dtype=example.dtype, meta=example[:0], **axes)


def _outline(X: Any) -> Table:
    """A table with X's columns, from the rows that Dask makes up. It cannot know what a column of objects holds."""
    if not isinstance(X, dd.DataFrame):
        return Table(None, (1, X.shape[1]), np.float64)
    sample = X._meta_nonempty.copy()
    for label in sample.columns[sample.dtypes == np.dtype(object)]:
        sample[label] = None
    return read_table(sample)


def _send(estimator: Any, client: Client | None) -> Any:
    """A twin of the estimator, which a later fit does not change, once for all tasks. Each of those has one thread."""
    twin = copy.copy(estimator)
    if getattr(twin, "n_jobs", 1) is None:
        twin.n_jobs = 1
    try:
        client = client or default_client()
    except ValueError:
        return dask.delayed(twin, traverse=False)
    return dask.delayed(submit(client, "model", partial(copy.copy, twin)))


def _for_array(method: Callable[..., Array], example: Array, X: Any, estimator: Any) -> Array:
    return example[:0] if getattr(X, "shape", [1])[0] == 0 else method(estimator, X)


def _for_frame(for_array: Callable[..., Array], meta: Any, X: pd.DataFrame, estimator: Any) -> Any:
    return _as_pandas(for_array(X, estimator), X.index) if len(X) else meta


def _as_pandas(values: Array, index: Any) -> Any:
    return pd.Series(values, index, name="prediction") if values.ndim == 1 else pd.DataFrame(values, index)
