"""Check and code new rows, and run a job on them on the right device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend, Result
from gpuforest_kernels.layout import Array

from ..data.schema import check_columns, match_fitted
from ..data.tables import Table, read_table
from ..model.fitted import Fitted
from ..runtime import devices
from ..runtime.blocks import slices

# The votes on a stretch of rows, and the few arrays that are made from them, take about this many blocks of float64.
VOTE_BLOCKS = 4

ArraysJob = Callable[[Table, Backend], list[Array]]


def read_rows(model: Fitted, X: Any) -> Table:
    """X as the trees see it."""
    table = read_table(X)
    check_columns(table, model)
    return match_fitted(table, model, model.forest_.columns).with_means(model.forest_.means)


def run_on_rows(model: Fitted, table: Table, job: Callable[[Table, Backend], Result]) -> Result:
    work = devices.predict_work(*table.shape, model.forest_.n_trees)
    choice = devices.choose(model.device, model.n_jobs, work, table.gpu, insist=False)
    return devices.run(lambda backend: job(table.on(backend), backend), choice, model.device, model.n_jobs)[0]


def predict_whole(model: Fitted, table: Table, job: ArraysJob) -> list[Array]:
    """The job's arrays, on the device that the table came from."""

    def run(table: Table, backend: Backend) -> list[Array]:
        results = job(table, backend)
        if table.gpu is not None:
            return results
        return [result if isinstance(result, np.ndarray) else backend.download(result) for result in results]

    return [devices.send(result, table.gpu) for result in run_on_rows(model, table, run)]


def predict_by_stretch(model: Fitted, table: Table, job: ArraysJob) -> list[Array]:
    """Likewise, for results with a row for each of the table's. Only those take memory for all rows at once."""

    def in_stretches(table: Table, backend: Backend) -> list[Array]:
        n_rows = table.shape[0]
        most = VOTE_BLOCKS * backend.block_cells // (model.forest_.n_votes + 4)
        if n_rows <= most:
            return job(table, backend)
        home = devices.HOST if table.gpu is None else backend
        wholes: list[Array] = []
        for rows in slices(n_rows, most):
            results = job(table.only(range(n_rows)[rows]), backend)
            wholes = wholes or [home.xp.empty((n_rows, *result.shape[1:]), result.dtype) for result in results]
            for whole, result in zip(wholes, results, strict=True):
                whole[rows] = home.upload(result)
        return wholes

    return predict_whole(model, table, in_stretches)
