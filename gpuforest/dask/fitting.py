"""Fit an estimator to Dask's collections. X stays where it lies, and y and the weights come to the client."""

import warnings
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, default_client

from ..data.partitions import join_parts, outline
from ..data.tables import Table, read_table
from ..estimators.base import BaseTrees
from ..estimators.parameters import read_settings
from ..estimators.trees import BaseTree
from .cluster import explaining_deaths, find_workers, refuse_oversize, run_on

Trees = TypeVar("Trees", bound=BaseTrees)


def fit(estimator: Trees, X: Any, y: Any, sample_weight: Any = None, client: Client | None = None) -> Trees:
    """Fit the estimator on a cluster, and return it. It is then just as if its own `fit` had been given all the data.

    X, y and `sample_weight` are Dask arrays, frames or series, partitioned in any way, or anything that the
    estimator's own `fit` takes. Their rows are matched by position. `client` is the current one by default.
    """
    if getattr(type(estimator), "fit", None) not in (BaseTrees.fit, BaseTree.fit):
        raise TypeError(
            f"gpuforest.dask cannot fit a {type(estimator).__name__}. It takes gpuforest's random forests, extra "
            "trees and decision trees, but not a class with a `fit` of its own."
        )
    settings, client = read_settings(estimator, estimator._splitter), client or _current_client()
    workers = find_workers(client)
    if dask.is_dask_collection(X):
        X = by_rows(X)
        if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
            refuse_oversize(workers, X.shape, 1)
    with explaining_deaths():
        table, y, sample_weight = _read(client, X, y, sample_weight)
    return estimator._fit(settings, table, y, sample_weight, partial(run_on, client))


def _current_client() -> Client:
    try:
        return default_client()
    except ValueError:
        raise ValueError("There is no Dask client. Start one with distributed.Client(), or pass `client`.") from None


def by_rows(X: Any) -> Any:
    """A collection whose partitions each have all the columns."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError(f"X must be a Dask data frame, or a 2-D Dask array. Got {X!r:.200}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _read(client: Client, *given: Any) -> tuple[Table, Any, Any]:
    """The collections are computed together, so that what they share, such as a shuffle, is done once."""
    lazy = [item for item in given if dask.is_dask_collection(item)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Computing mixed collections")  # frames and arrays, which is no mistake here
        persisted = iter(client.persist(lazy) if lazy else ())
    X, *others = (next(persisted) if dask.is_dask_collection(item) else item for item in given)
    y, weights = (client.compute(item).result() if dask.is_dask_collection(item) else item for item in others)
    if not dask.is_dask_collection(X):
        return read_table(X), y, weights
    partitions = client.compute(list(X.to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed()))
    return join_parts(partitions, client.gather(client.map(outline, partitions))), y, weights
