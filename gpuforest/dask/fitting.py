"""Fit an estimator to Dask's collections. X stays where it lies, and y and the weights come to the client."""

import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, default_client, get_worker, worker_client

from ..data.partitions import join_parts, outline
from ..data.tables import Table, read_table
from ..estimators.base import BaseTrees
from ..estimators.parameters import read_settings
from ..estimators.trees import BaseTree
from .cluster import explaining_deaths, find_workers, refuse_oversize, run_on
from .pairing import index_of, pair_rows

Trees = TypeVar("Trees", bound=BaseTrees)


def fit(estimator: Trees, X: Any, y: Any, sample_weight: Any = None, client: Client | None = None) -> Trees:
    """Fit the estimator on a cluster, and return it. It is then just as if its own `fit` had been given all the data.

    X, y and `sample_weight` are Dask arrays, frames or series, partitioned in any way, or anything that the
    estimator's own `fit` takes. Their rows are paired by index where both have one, and otherwise by position.
    `client` is the current one by default.
    """
    if getattr(type(estimator), "fit", None) not in (BaseTrees.fit, BaseTree.fit):
        raise TypeError(
            f"gpuforest.dask cannot fit a {type(estimator).__name__}. It takes gpuforest's random forests, extra "
            "trees and decision trees, but not a class with a `fit` of its own."
        )
    settings = read_settings(estimator, estimator._splitter)
    # A task that waits for other tasks must give up its worker's thread, or they may never start.
    with worker_client() if _is_in_task() else nullcontext() as own_client:
        client = client or own_client or _current_client()
        workers = find_workers(client)
        if dask.is_dask_collection(X):
            X = by_rows(X)
            if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
                refuse_oversize(workers, X.shape, 1)
        with explaining_deaths():
            table, y, sample_weight = _read(client, X, y, sample_weight)
        return estimator._fit(settings, table, y, sample_weight, partial(run_on, client))


def _is_in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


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
    if dask.is_dask_collection(X):
        partitions = client.compute(list(X.to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed()))
        table: Table = join_parts(partitions, client.gather(client.map(outline, partitions)))
    else:
        table = read_table(X)
    if isinstance(X, dd.DataFrame) and (index_of(y) is not None or index_of(weights) is not None):
        first, *rest = (index for index in client.gather(client.map(index_of, partitions)) if len(index))
        index = first.append(rest)
    else:
        index = index_of(X)
    return table, pair_rows(y, "y", index), pair_rows(weights, "sample_weight", index)
