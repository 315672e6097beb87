"""Run a question about some rows on the device that would predict for them."""

from collections.abc import Callable
from typing import Any

from gpuforest_kernels.backend import Backend, Result
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..runtime.progress import Progress


def answer(model: Any, X: Any, job: Callable[[Table, Backend, Progress], Result]) -> Result:
    """The job's result, as it is. X is checked and coded as for `predict`."""
    results = []

    def keep(table: Table, backend: Backend) -> list[Array]:
        results.append(job(table, backend, Progress(bool(model.verbose), backend.name)))
        return []

    model._walk(X, keep)
    return results[0]
