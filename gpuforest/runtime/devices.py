"""Choose where a job runs, and on how many threads."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from gpuforest_kernels.backend import Backend, KernelError
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import Array

from .start_up import start_up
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

_faults: dict[str, str] = {}  # why a GPU could not run a kernel, so that later jobs need not wait to find out


class NoGpuError(RuntimeError):
    """A GPU was asked for, and none can be used."""


class Choice(NamedTuple):
    backend: Backend
    reason: str
    is_required: bool = False  # whether a GPU that turns out to be unusable is an error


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


@contextlib.contextmanager
def _as_no_gpu() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoGpuError(f"{error.name} is not installed") from error
    except (ImportError, RuntimeError, OSError) as error:
        raise NoGpuError(str(error).strip()) from error
    except Exception as error:  # packages that do not fit together can raise anything
        raise NoGpuError(f"the CUDA packages failed to start ({type(error).__name__}: {error})") from error


def reach_gpu(number: int | None) -> Any:
    """A GPU as the home of arrays, which takes only CuPy. So the CPU can serve its input where our kernels cannot."""
    with _as_no_gpu():
        from gpuforest_kernels.cuda.gpu import Gpu

        return Gpu(number)


def open_gpu(number: int | None) -> Backend:
    """The back end for a GPU (by default, CuPy's current one), or NoGpuError with the reason."""
    gpu = reach_gpu(number)
    with _as_no_gpu():
        from gpuforest_kernels.cuda import toolchain

        toolchain.check()
        gpu.check()
        from gpuforest_kernels.cuda.backend import CudaBackend
    start_up.is_done = True
    backend = CudaBackend(gpu)
    if backend.name in _faults:
        raise NoGpuError(_faults[backend.name])
    return backend


def _refusal(need: str, cause: Exception) -> NoGpuError:
    return NoGpuError(f"{need}, but no GPU can be used: {cause}. {INSTALL_HINT}")


def adopt(array: Any) -> Any:
    """An array of any library on a GPU as a CuPy array that shares its memory. Anything else is returned as it is."""
    number = gpu_holding(array)
    if number is None:
        return array
    try:
        gpu = reach_gpu(number)
    except NoGpuError as error:
        raise _refusal("The input is on a GPU", error) from error
    with gpu.selected():
        return array if isinstance(array, gpu.xp.ndarray) else gpu.xp.from_dlpack(array)


def send(array: Any, number: int | None) -> Any:
    """The array on the given GPU, or as it is if none is given."""
    if number is None:
        return array
    gpu = reach_gpu(number)
    with gpu.selected():
        return gpu.upload(array)


def take(labels: Any, codes: Any) -> Any:
    """labels[codes], on the device of `codes` if the labels are numbers, and otherwise on the host."""
    number = gpu_holding(codes)
    if number is None:
        return labels[codes]
    gpu = reach_gpu(number)
    with gpu.selected():
        return gpu.upload(labels)[codes] if labels.dtype.kind in "biuf" else labels[gpu.download(codes)]


def move_arrays(value: Any, move: Callable[[Array], Array]) -> Any:
    """An array, or nested tuples with arrays among their items, with `move` applied to each array."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(move_arrays(item, move) for item in value)
    return move(value) if isinstance(value, np.ndarray) or gpu_holding(value) is not None else value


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
    elif (outermost := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        cores = min(cores, int(outermost) or cores)  # OpenMP too ignores what is not a count
    return max(cores + 1 + int(n_jobs or -1), 1)


def cpu_backend(n_jobs: int | None) -> Backend:
    return CpuBackend(count_threads(n_jobs))


def choose(device: str, n_jobs: int | None, work: Work, input_gpu: int | None, insist: bool) -> Choice:
    """The back end for a job. Unless told to `insist`, it is the CPU if the GPU that was asked for is not there."""
    cpu = cpu_backend(n_jobs if work.one_core > WORTH_THREADS else 1)
    if device == "cpu":
        return Choice(cpu, "device='cpu' was asked for")
    if device == "auto" and input_gpu is None and not start_up.is_worth_it(work.on_cpu(cpu.n_threads) - work.gpu):
        return Choice(cpu, "the job is too small to gain from a GPU")

    number = int(device.removeprefix("cuda:")) if ":" in device else input_gpu
    is_required, asked = device != "auto" and insist, f"device={device!r} was asked for"
    try:
        reason = "the input is there" if input_gpu is not None else "the job is large enough to gain from a GPU"
        return Choice(open_gpu(number), asked if is_required else reason, is_required)
    except NoGpuError as error:
        if is_required:
            raise _refusal(asked, error) from error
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
    """The job's result, and where it ran. Under "auto", a job that the GPU cannot hold or run moves to the CPU."""
    try:
        with choice.backend.running():
            return job(choice.backend), choice
    except KernelError as error:
        _faults[choice.backend.name] = str(error)
        if choice.is_required:
            raise _refusal(choice.reason, error) from error
        problem = f"no GPU can be used: {error}"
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
