"""Choose where a job runs, and on how many threads."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import Array

from .warning import warn

Result = TypeVar("Result")

WORTH_THREADS = 0.003  # seconds on one core. Below this, starting threads costs more than they save
# Bins of up to this many bytes are not worth asking the system about.
ALWAYS_FITS = 2**26

INSTALL_HINT = (
    "It needs an NVIDIA driver and gpuforest's CUDA extra: in a checkout, run pip install '.[cuda13]', or '.[cuda12]' "
    "if nvidia-smi shows CUDA 12. Or use device='cpu'."
)
SHORTAGE = "has too little free memory"
_DLPACK_CUDA = 2, 13  # device memory, and managed memory


class NoGpuError(RuntimeError):
    """A GPU was asked for, and none can be used."""


class Choice(NamedTuple):
    backend: Backend
    reason: str


class Work(NamedTuple):
    """Rough estimates of a job's seconds, fitted to the measurements in docs/benchmarks.md."""

    one_core: float
    n_parts: int  # that threads can share
    gpu: float

    def on_cpu(self, n_threads: int) -> float:
        return self.one_core / min(n_threads, self.n_parts)


def fit_work(n_rows: int, n_features: int, n_trees: int, max_features: int) -> Work:
    one_core = n_rows * (n_features * 15e-9 + n_trees * (max_features + 5) * 25e-9)
    return Work(one_core, max(n_trees, 2), 0.025 + one_core / 125)


def predict_work(n_rows: int, n_features: int, n_trees: int) -> Work:
    return Work(n_rows * (n_features * 1e-9 + n_trees * 35e-9), n_rows, 0.01 + n_rows * n_features * 0.4e-9)


def gpu_holding(array: Any) -> int | None:
    """The number of the GPU that an array lives on, or None for anything on the host."""
    if not hasattr(type(array), "__dlpack_device__") or not hasattr(array, "shape"):
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind in _DLPACK_CUDA else None


def open_gpu(number: int | None) -> Backend:
    """The back end for a GPU (by default, CuPy's current one), or NoGpuError with the reason."""
    try:
        from gpuforest_kernels.cuda.gpu import Gpu

        gpu = Gpu(number)
        from gpuforest_kernels.cuda.backend import CudaBackend
    except ModuleNotFoundError as error:
        raise NoGpuError(f"{error.name} is not installed") from error
    except (ImportError, RuntimeError, OSError) as error:
        raise NoGpuError(str(error).strip()) from error
    return CudaBackend(gpu)


def adopt(array: Any) -> Any:
    """An array of any library on a GPU as a CuPy array that shares its memory. Anything else is returned as it is."""
    number = gpu_holding(array)
    if number is None:
        return array
    backend = _required_gpu(number, "The input is on a GPU")
    with backend.running():
        return array if isinstance(array, backend.xp.ndarray) else backend.xp.from_dlpack(array)


def send(array: Any, gpu: int | None) -> Any:
    """The array on the given GPU, or as it is if none is given."""
    if gpu is None:
        return array
    backend = open_gpu(gpu)
    with backend.running():
        return backend.upload(array)


def take(labels: Any, codes: Any) -> Any:
    """labels[codes], on the device of `codes` if the labels are numbers, and otherwise on the host."""
    gpu = gpu_holding(codes)
    if gpu is None:
        return labels[codes]
    backend = open_gpu(gpu)
    with backend.running():
        return backend.upload(labels)[codes] if labels.dtype.kind in "biuf" else labels[backend.download(codes)]


def move_arrays(value: Any, move: Callable[[Array], Array]) -> Any:
    """An array, or nested tuples with arrays among their items, with `move` applied to each array."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(move_arrays(item, move) for item in value)
    return move(value) if isinstance(value, np.ndarray) or gpu_holding(value) is not None else value


def _required_gpu(number: int | None, need: str) -> Backend:
    try:
        return open_gpu(number)
    except NoGpuError as error:
        raise NoGpuError(f"{need}, but no GPU can be used: {error}. {INSTALL_HINT}") from error


@functools.cache
def _usable_cores(process: int) -> int:
    """Within the process's affinity and its container's quota. Reading those is slow, so it is done once."""
    return joblib.cpu_count()


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _usable_cores(os.getpid())
    if share := os.environ.get("NUMBA_NUM_THREADS"):  # joblib tells its worker processes their share this way
        cores = min(cores, int(share))
    elif get_active_backend()[0].nesting_level:  # its other workers are not told
        cores = 1
    return max(cores + 1 + int(n_jobs or -1), 1)


def cpu_backend(n_jobs: int | None) -> Backend:
    return CpuBackend(count_threads(n_jobs))


def choose(device: str, n_jobs: int | None, work: Work, input_gpu: int | None, insist: bool) -> Choice:
    """The back end for a job. Unless told to `insist`, it is the CPU if the GPU that was asked for is not there."""
    cpu = cpu_backend(n_jobs if work.one_core > WORTH_THREADS else 1)
    if device == "cpu":
        return Choice(cpu, "device='cpu' was asked for")
    if device == "auto" and input_gpu is None and work.on_cpu(cpu.n_threads) < work.gpu:
        return Choice(cpu, "the job is too small to gain from a GPU")

    number = int(device.removeprefix("cuda:")) if ":" in device else input_gpu
    if device != "auto" and insist:
        return Choice(_required_gpu(number, f"device={device!r} was asked for"), f"device={device!r} was asked for")
    try:
        reason = "the input is there" if input_gpu is not None else "the job is large enough to gain from a GPU"
        return Choice(open_gpu(number), reason)
    except NoGpuError as error:
        return Choice(cpu, f"no GPU can be used: {error}")


def as_size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"


def describe_bins(shape: tuple[int, int], rank_bytes: int) -> str:
    return "the bins of {:,} rows x {:,} columns take {}".format(*shape, as_size(shape[0] * shape[1] * rank_bytes))


def refuse_oversize(shape: tuple[int, int], rank_bytes: int, backend: Backend) -> None:
    """Bins are dense, so those of a sparse table can be far larger than it is."""
    needed = shape[0] * shape[1] * rank_bytes
    if (needed > ALWAYS_FITS or backend.name != "cpu") and needed > (free := backend.free_bytes()):
        advice = ". Use fewer rows or columns" if backend.name == "cpu" else ""  # `run` adds a GPU's
        raise MemoryError(f"{describe_bins(shape, rank_bytes)}, and {as_size(free)} are free{advice}")


def run(job: Callable[[Backend], Result], choice: Choice, device: str, n_jobs: int | None) -> tuple[Result, Choice]:
    """The job's result, and where it ran. Under "auto", a job that does not fit on the GPU moves to the CPU."""
    try:
        with choice.backend.running():
            return job(choice.backend), choice
    except MemoryError as error:
        if choice.backend.name == "cpu":
            raise
        problem = f"{choice.backend.name} {SHORTAGE} ({_describe_shortage(error, choice.backend)})"
        if device != "auto":
            raise MemoryError(f"{problem}. Free some, use fewer rows or columns, or use device='cpu'.") from error
    warn(f"Running on the CPU, since {problem}.", RuntimeWarning)
    return run(job, Choice(cpu_backend(n_jobs), problem), device, n_jobs)


def _describe_shortage(error: MemoryError, backend: Backend) -> str:
    """CuPy says how much it wanted, but not how much there was."""
    if str(error).endswith("are free"):
        return str(error)
    with backend.running():
        return f"{str(error).rstrip('.')}, and {as_size(backend.free_bytes())} are free"


HOST = CpuBackend(1)
