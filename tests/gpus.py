"""What stands behind device="cuda" in the tests: a real GPU where there is one, and otherwise the emulator."""

import contextlib
import functools
import importlib.util
import platform
import shutil

import numpy as np

from gpuforest.runtime import devices
from gpuforest_kernels import cache
from gpuforest_kernels.cuda import toolchain
from gpuforest_kernels.cuda.gpu import Gpu

from .emulator import FINGERPRINT, arrays


@functools.cache
def why_no_gpu():
    try:
        devices.open_gpu(None)
    except devices.NoGpuError as error:
        return str(error)
    return None


def why_no_emulator():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which("cc"):
        return "the emulator needs x86-64 Linux and a C compiler"
    return None if importlib.util.find_spec("numba_cuda") else "numba-cuda is not installed"


class EmulatedGpu(Gpu):
    """Runs the real kernels, under the real host loop, over host memory."""

    xp = arrays
    reverse = False  # the order of blocks, warps and lanes

    def __init__(self, number):
        if number:
            raise RuntimeError(f"there is no GPU number {number}, as CUDA sees 1")
        self.number = 0

    def check(self):
        pass

    def selected(self):
        return contextlib.nullcontext()

    def free_bytes(self):
        return (arrays.pool.limit or 2**32) - arrays.pool.live_bytes

    def run(self, kernel, types, n_blocks, words):
        _load(kernel, types)(n_blocks, toolchain.BLOCK_THREADS, np.array(words, np.int64).view(np.uint64), self.reverse)

    def upload(self, array):
        return arrays.asarray(array)

    def download(self, array, out=None):
        return array.get(out=out)


@functools.cache
def _load(kernel, types):
    from .emulator.kernels import load

    signature = tuple(map(toolchain.numba_type, types))
    return load(kernel, signature, cache.entry(f"emulated-{kernel.__name__}", str(signature), FINGERPRINT))
