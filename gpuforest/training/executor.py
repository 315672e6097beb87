"""Where the heavy steps of a fit run: `Executor` is this process, and `gpuforest.dask` has one that is a cluster.

A *job* is a function whose last argument is a back end. Starting one gives a *handle* to its result, which other jobs
take as an argument. Here a handle is the result itself, and jobs run one by one as their results are wanted.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..data.partitions import PartedTable, visit_part
from ..data.tables import Table
from ..model.forest import Forest
from ..runtime import devices
from ..runtime.blocks import stack
from ..runtime.progress import Progress
from .growing import Plan, grow_forest
from .settings import Settings

Job = Callable[..., Any]
Handle = Any


class Executor:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.name = backend, backend.name

    def start(self, job: Job, *arguments: Any) -> Handle:
        return job(*arguments, self.backend)

    def share(self, value: Any) -> Handle:
        """A handle to a large value that many jobs need."""
        return value

    def results(self, handles: Iterable[Handle]) -> Iterator[Any]:
        return iter(handles)

    def combine(self, merge: Job, handles: Iterable[Handle]) -> Any:
        """The results as one. How they are paired must not matter to `merge`."""
        return reduce(lambda first, second: merge(first, second, self.backend), handles)

    def visit(self, table: Table, job: Job, *shared: Any, by_row: tuple[Array | None, ...] = ()) -> Iterator[Handle]:
        """job(part, *shared, *by_row, backend) for each part of a table, in order.

        The last axis of each array in `by_row` runs along the table's rows, and a part gets its own stretch of it.
        """
        if not isinstance(table, PartedTable):
            yield job(table, *shared, *by_row, self.backend)
            return
        coding, *handles = map(self.share, ((table.columns, table.means), *shared))
        for rows, part in table.spans():
            stretches = (None if array is None else array[..., rows] for array in by_row)
            first_row = None if table.first_row is None else table.first_row + rows.start
            yield self.start(visit_part, job, *part, first_row, coding, *handles, *stretches)

    def divide(self, job: Job, shared: Handle, seeds: Array, step: int = 1) -> Iterator[Any]:
        """The results of job(shared, some seeds, backend) over all seeds. Each start is a multiple of `step`."""
        yield job(shared, seeds, self.backend)

    def refuse_oversize(self, shape: tuple[int, int], rank_bytes: int) -> None:
        devices.refuse_oversize(shape, rank_bytes, self.backend)

    def stack_bins(self, pieces: Iterator[Handle], n_rows: int) -> Handle:
        return stack(pieces, n_rows, lambda shape, dtype: self.backend.empty_bins(shape[0], shape[1], dtype))

    def place(self, plan: Plan) -> Handle:
        """A handle to a plan, whose bins are a handle from `stack_bins`."""
        return plan

    def grow(self, plan: Handle, seeds: Array, progress: Progress) -> Forest:
        return grow_forest(plan, seeds, self.backend, progress)


# Runs a whole fit at some executor, and returns its result, the device that grew the trees, and why that one did.
Runner = Callable[[Callable[[Executor], Any], Settings, devices.Work, int | None], tuple[Any, str, str]]


def run_here(
    fit: Callable[[Executor], Any], settings: Settings, work: devices.Work, input_gpu: int | None
) -> tuple[Any, str, str]:
    choice = devices.choose(settings.device, settings.n_jobs, work, input_gpu, insist=True)
    result, choice = devices.run(lambda backend: fit(Executor(backend)), choice, settings.device, settings.n_jobs)
    return result, choice.backend.name, choice.reason
