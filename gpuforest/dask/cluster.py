"""A Dask cluster as the executor of a fit. A handle is a future.

Nothing is scattered: every result comes from a task whose inputs the scheduler knows, so Dask can make again whatever
a lost worker held.
"""

import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import dask
from distributed import Client, Future, KilledWorker

from gpuforest_kernels.cache import source_hash
from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from ..runtime import devices
from ..runtime.blocks import slices
from ..runtime.progress import Progress
from ..runtime.warning import warn
from ..training.executor import Executor, Handle, Job
from ..training.growing import Plan, grow_forest, join_forests
from ..training.settings import Settings
from .workers import Done, Terms, assemble, run_job, with_bins

# A worker holds the bins twice while it lays them out, and Dask pauses one that uses 80% of its limit.
ROOM_FOR_BINS = 2 / 0.8
# The trees are cut into at most this many tasks for each thread, so that a slow worker can hand some over. A task has
# its costs, so none is cut shorter than this many seconds of one core, as `devices.fit_work` estimates them.
TASKS_PER_THREAD = 12
TASK_SECONDS = 2.0


def submit(client: Client, name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
    """Large values are in the graph on purpose, so Dask's warning of that is off."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(function, *arguments, key=f"gpuforest_{name.strip('_')}-{uuid.uuid4().hex}", **options)


@contextmanager
def explaining_deaths() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise RuntimeError(
            f"Each worker that tried the task {error.task} died, most likely for want of memory. See the workers' "
            "logs, and give them more memory or fewer threads."
        ) from error


def find_workers(client: Client) -> dict[str, Any]:
    if workers := client.scheduler_info(n_workers=-1)["workers"]:
        return workers
    raise RuntimeError("The cluster has no workers. Start some, or wait for them with client.wait_for_workers.")


def connect(address: str) -> Client:
    try:
        return Client(address)
    except OSError as error:
        raise RuntimeError(f"No Dask scheduler answers at {address}: {error}") from error


def map_on(client: Client, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """As `map`, on the workers."""
    find_workers(client)
    with explaining_deaths():
        return client.gather([submit(client, "map", partial(function, item)) for item in items])


def refuse_oversize(workers: dict[str, Any], shape: tuple[int, int], rank_bytes: int) -> None:
    needed = ROOM_FOR_BINS * shape[0] * shape[1] * rank_bytes
    for address, worker in workers.items():
        if needed > (worker["memory_limit"] or needed):
            raise MemoryError(
                f"Every worker holds all the bins, and {devices.describe_bins(shape, rank_bytes)}. That needs a memory "
                f"limit of {devices.as_size(needed)}, and {address} has {devices.as_size(worker['memory_limit'])}. "
                "Start fewer workers with more memory each, or use fewer rows or columns."
            )


def run_on(
    client: Client, fit: Callable[[Executor], Any], settings: Settings, work: devices.Work, _: int | None
) -> tuple[Any, str, str]:
    """Given a client, this is a `executor.Runner`."""
    cluster = Cluster(client, settings, work)
    try:
        with explaining_deaths():
            result = fit(cluster)
    except BaseException:
        client.cancel(list(cluster.futures))  # a traceback would keep them alive, and the workers busy
        raise
    names, reasons = (sorted(set(column)) for column in zip(*cluster.choices, strict=True))
    for reason in (reason for reason in reasons if devices.SHORTAGE in reason):
        warn(f"A worker ran on its CPU, since {reason}.", RuntimeWarning)
    return result, ", ".join(names), f"{'; '.join(reasons)} (on {cluster.name})"


class Cluster(Executor):
    """Its own back end is the client's CPU, which reads y and any X that is local."""

    def __init__(self, client: Client, settings: Settings, work: devices.Work) -> None:
        super().__init__(devices.cpu_backend(settings.n_jobs))
        self.client, self.workers = client, find_workers(client)
        self.name = f"{len(self.workers):,} Dask worker{'s' * (len(self.workers) > 1)}"
        self.terms = Terms(settings.device, work, source_hash())
        self.futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self.choices: set[tuple[str, str]] = set()  # the devices that jobs ran on, and why

    def _submit(self, name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        self.futures.add(future := submit(self.client, name, function, *arguments, **options))
        return future

    def start(self, job: Job, *arguments: Any, **options: Any) -> Handle:
        return self._submit(job.__name__, partial(run_job, job, self.terms), *arguments, **options)

    def share(self, value: Any) -> Handle:
        return self._submit("share", partial(Done, value))

    def results(self, handles: Iterable[Handle]) -> Iterator[Any]:
        """All jobs are started at once. The workers can drop each result once it has been fetched."""
        waiting = deque(handles)
        del handles
        while waiting:
            result = waiting.popleft()
            if isinstance(result, Future):
                result, device, reason = result.result()
                self.choices.add((device, reason))
            yield result

    def combine(self, merge: Job, handles: Iterable[Handle]) -> Any:
        """Neighbours are merged on the workers, pair by pair."""
        level = list(handles)
        while len(level) > 1:
            pairs = (level[first : first + 2] for first in range(0, len(level), 2))
            level = [self.start(merge, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return next(self.results(level))

    def divide(self, job: Job, shared: Handle, seeds: Array, step: int = 1) -> Iterator[Any]:
        """Tasks are dealt out in turn, since Dask would keep them all where `shared` is. It may still move them.

        Their results are wanted in order, and without priorities a worker would start with its last.
        """
        threads = sorted(
            (turn, address) for address, worker in self.workers.items() for turn in range(worker["nthreads"])
        )
        n_tasks = int(min(max(self.terms.work.one_core // TASK_SECONDS, 1), TASKS_PER_THREAD * len(threads)))
        n_steps, futures = -(-len(seeds) // step), []
        for index, some in enumerate(slices(n_steps, -(-n_steps // n_tasks), len(threads))):
            place = {"workers": [threads[index % len(threads)][1]], "allow_other_workers": True, "priority": -index}
            futures.append(self.start(job, shared, seeds[some.start * step : some.stop * step], **place))
        return self.results(futures)

    def refuse_oversize(self, shape: tuple[int, int], rank_bytes: int) -> None:
        refuse_oversize(self.workers, shape, rank_bytes)

    def stack_bins(self, pieces: Iterator[Handle], n_rows: int) -> Handle:
        return [piece if isinstance(piece, Future) else self.share(piece) for piece in pieces]

    def place(self, plan: Plan) -> Handle:
        settings = replace(plan.settings, n_jobs=1, oob_score=False, random_state=None)  # a task has one thread
        rest = with_bins(plan._replace(settings=settings), None)
        return self._submit("assemble", partial(assemble, rest), *plan.training.bins)

    def grow(self, plan: Handle, seeds: Array, progress: Progress) -> Forest:
        return join_forests(self.divide(grow_forest, plan, seeds), len(seeds), progress)
