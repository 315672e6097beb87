"""What runs on a worker: a job as a task, on one thread or on the worker's GPU."""

import threading
from contextlib import nullcontext
from typing import Any, NamedTuple

from dask.sizeof import sizeof

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cache import source_hash
from gpuforest_kernels.layout import Array

from ..runtime import devices
from ..runtime.blocks import fill, slices
from ..runtime.devices import HOST
from ..training.executor import Job
from ..training.growing import Plan

# Jobs size their batches from a GPU's free memory, so a worker's threads take turns at it.
_GPU_TURN = threading.Lock()


class Terms(NamedTuple):
    """Those of the whole fit."""

    device: str
    work: devices.Work
    kernels: str  # the hash of the client's


class Done(NamedTuple):
    """What a task returns. Its arrays are on the host."""

    value: Any
    device: str = ""
    reason: str = ""


class Resident:
    """A plan that a worker keeps through a fit. It travels as host arrays, and is put on a device once."""

    def __init__(self, plan: Plan, placed: dict[str, Plan] | None = None) -> None:
        self.plan = plan
        self.placed = placed or {}
        self.lock = threading.Lock()

    def on(self, backend: Backend) -> Plan:
        with self.lock:
            if backend.name not in self.placed:
                self.placed[backend.name] = _place(self.plan, backend)
                self.plan = self.placed.get(HOST.name, self.plan)  # the host needs only one copy
            return self.placed[backend.name]

    def __reduce__(self) -> tuple:
        return Resident, (self.plan,)

    def __sizeof__(self) -> int:
        """So that Dask counts it."""
        return sum(map(sizeof, (*self.plan.training, *self.plan.sampling, *self.plan.rows)))


def with_bins(plan: Plan, bins: Array) -> Plan:
    return plan._replace(training=plan.training._replace(bins=bins))


def _lay_out(pieces: list[Array], backend: Backend) -> Array:
    """Stretches of rows as one table of bins, in the layout that the back end grows from."""
    n_rows, n_columns = sum(map(len, pieces)), pieces[0].shape[1]
    most = backend.block_cells // n_columns
    blocks = (backend.upload(piece[rows]) for piece in pieces for rows in slices(len(piece), most))
    return fill(backend.empty_bins(n_rows, n_columns, pieces[0].dtype), blocks)


def _place(plan: Plan, backend: Backend) -> Plan:
    training, sampling, rows = devices.move_arrays(with_bins(plan, None)[:3], backend.upload)
    moved = plan._replace(training=training, sampling=sampling, rows=rows)
    return with_bins(moved, _lay_out([plan.training.bins], backend))


def assemble(plan: Plan, *pieces: Done) -> Resident:
    plan = with_bins(plan, _lay_out([piece.value for piece in pieces], HOST))
    return Resident(plan, {HOST.name: plan})


def run_job(job: Job, terms: Terms, *arguments: Any) -> Done:
    if terms.kernels != source_hash():
        raise RuntimeError("A worker has another version of gpuforest than the client. Install the same one on all.")

    def run(backend: Backend) -> Any:
        with nullcontext() if backend.name == HOST.name else _GPU_TURN:
            result = job(*(_unwrap(argument, backend) for argument in arguments), backend)
            return devices.move_arrays(result, HOST.upload)

    choice = devices.choose(terms.device, 1, terms.work, None, insist=True)
    value, choice = devices.run(run, choice, terms.device, 1)
    return Done(value, choice.backend.name, choice.reason)


def _unwrap(argument: Any, backend: Backend) -> Any:
    if isinstance(argument, Resident):
        return argument.on(backend)
    return argument.value if isinstance(argument, Done) else argument
