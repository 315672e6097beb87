"""One GPU: its array module, its memory, and the launching of kernels. All other use of CuPy goes through `xp`."""

import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .. import cache
from ..backend import KernelError
from ..compiler.compilation import Function
from ..layout import Array
from . import free_memory, toolchain

OLDEST_CAPABILITY = (7, 5)
OLDEST_CUPY = "14.0"  # the first to store and copy records
WARP = 32

# Large copies pass through pinned memory in pieces, on several threads. One thread copies host memory at a fifth of
# the bus's speed, and takes page faults in a new array more slowly still.
PIECE_BYTES = 2**22
COPY_THREADS = 8

_loaded: dict[Hashable, Any] = {}


class Gpu:
    def __init__(self, number: int | None) -> None:
        """Raises ImportError or RuntimeError, with the reason, if the GPU's arrays cannot be reached."""
        import cupy

        n_gpus = cupy.cuda.runtime.getDeviceCount()
        if (number or 0) >= n_gpus:
            raise RuntimeError(f"there is no GPU number {number or 0}, as CUDA sees {n_gpus}")
        self.xp = cupy
        self.number: int = cupy.cuda.Device(number).id
        self.capability = divmod(int(cupy.cuda.Device(number).compute_capability), 10)

    def check(self) -> None:
        """Raises, with the reason, if the GPU or CuPy cannot do a job."""
        if self.capability < OLDEST_CAPABILITY:
            raise RuntimeError("the GPU's compute capability is {}.{}, and 7.5 is needed".format(*self.capability))
        toolchain.require("CuPy", self.xp.__version__, OLDEST_CUPY)
        _try_cupy(self.xp, self.number)

    def selected(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.number)

    def free_bytes(self) -> int:
        return free_memory.free_bytes(self.xp)

    def per_warp(self, kernel: Function, n_tasks: int, *arguments: Any) -> None:
        """Launch kernel(n_tasks, *arguments) on the current stream, with at least a warp for each task."""
        self._launch(kernel, n_tasks * WARP, (int(n_tasks), *arguments))

    def per_thread(self, kernel: Function, n_tasks: int, *arguments: Any) -> None:
        self._launch(kernel, n_tasks, (int(n_tasks), *arguments))

    def _launch(self, kernel: Function, n_threads: int, arguments: tuple) -> None:
        if n_threads:
            words: list[int] = []
            types = tuple(toolchain.flatten(argument, words) for argument in arguments)
            self.run(kernel, types, -(-int(n_threads) // toolchain.BLOCK_THREADS), words)

    def run(self, kernel: Function, types: tuple, n_blocks: int, words: list[int]) -> None:
        key = self.number, kernel, types
        if key not in _loaded:
            _loaded[key] = self._load(kernel, types)
        _loaded[key]((n_blocks,), (toolchain.BLOCK_THREADS,), tuple(words))

    def _load(self, kernel: Function, types: tuple) -> Any:
        try:
            module = self.xp.cuda.Module()
            module.load(machine_code(kernel, types, self.capability))
            return module.get_function(kernel.__name__)
        except Exception as error:  # a broken compiler or driver can raise anything
            if isinstance(error, MemoryError) or "CUDA_ERROR_OUT_OF_MEMORY" in str(error):
                raise MemoryError(f"a kernel could not be loaded: {error}") from error
            raise KernelError(f"a kernel failed to compile or load ({type(error).__name__}: {error})") from error

    def upload(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray):
            return array if array.device.id == self.number else array.copy()
        if array.ndim == 2 and array.flags.fnc:
            return self.upload(array.T).T
        if array.nbytes <= PIECE_BYTES:
            return self.xp.asarray(array)
        result = self.xp.empty(array.shape, array.dtype)

        def send(part: slice, pinned: Array, stream: Any) -> None:
            np.copyto(_opaque(pinned), _opaque(array[part]))
            result[part].set(pinned, stream)
            stream.synchronize()

        self._in_pieces(result, send)
        return result

    def download(self, array: Array, out: Array | None = None) -> Array:
        array = self.xp.ascontiguousarray(array) if not array.flags.c_contiguous else array
        result = np.empty(array.shape, array.dtype) if out is None else out
        if array.nbytes <= PIECE_BYTES:
            return array.get(out=result) if array.size else result

        def fetch(part: slice, pinned: Array, stream: Any) -> None:
            array[part].get(stream, out=pinned)
            np.copyto(_opaque(result[part]), _opaque(pinned))

        self._in_pieces(array, fetch)
        return result

    def _in_pieces(self, array: Array, copy: Callable[[slice, Array, Any], None]) -> None:
        """Call `copy` on each piece of a device array, with pinned memory of its shape and the caller's stream."""
        import cupyx

        stream, per_thread = self.xp.cuda.get_current_stream(), threading.local()
        step = max(PIECE_BYTES * len(array) // array.nbytes, 1)

        def copy_piece(start: int) -> None:
            with self.selected():
                if not hasattr(per_thread, "pinned"):
                    per_thread.pinned = cupyx.empty_pinned((step, *array.shape[1:]), array.dtype)
                copy(slice(start, start + step), per_thread.pinned[: len(array) - start], stream)

        with ThreadPoolExecutor(COPY_THREADS) as pool:
            list(pool.map(copy_piece, range(0, len(array), step)))


@functools.cache
def _try_cupy(cupy: Any, number: int) -> None:
    """CuPy looks for its own compiler, and meets the driver, only when it first computes."""
    with cupy.cuda.Device(number):
        cupy.arange(2).get()


def _opaque(array: Array) -> Array:
    """NumPy copies records field by field, unless it cannot see the fields."""
    return array.view(f"V{array.itemsize}") if array.dtype.fields else array


def machine_code(kernel: Function, types: tuple, capability: tuple[int, int]) -> bytes:
    signature = tuple(map(toolchain.numba_type, types))
    entry = cache.entry(f"cuda-{kernel.__name__}", str(signature), capability, toolchain.version())
    code = cache.read(entry)
    if code is None:
        code = toolchain.assemble(toolchain.compile_ptx(kernel, signature, capability), capability)
        cache.write(entry, code)
    return code
