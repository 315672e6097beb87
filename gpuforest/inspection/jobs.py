"""Run a question about some rows on the device that would predict for them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpuforest_kernels.backend import Backend, Result, Task
from gpuforest_kernels.layout import Array

from ..blocks import slices
from ..progress import Progress
from ..tables import Table

# Tasks that each thread may finish before their results are used. More would only hold more memory.
TASKS_AHEAD = 8


def answer(model: Any, X: Any, job: Callable[[Table, Backend, Progress], Result]) -> Result:
    """The job's result, as it is. X is checked and coded as for `predict`."""
    results = []

    def keep(table: Table, backend: Backend) -> list[Array]:
        results.append(job(table, backend, Progress(bool(model.verbose), backend.name)))
        return []

    model._walk(X, keep)
    return results[0]


def in_turns(function: Callable[[Task], Result], tasks: Sequence[Task], backend: Backend) -> Iterator[Result]:
    """As `backend.map`, for results that are too large to keep all at once."""
    for some in slices(len(tasks), TASKS_AHEAD * backend.n_threads):
        yield from backend.map(function, tasks[some])
