"""Load a numba-cuda kernel as a function that runs on the CPU."""

import ctypes
import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np

from . import FINGERPRINT, native, nvvm_ir, scheduler

__all__ = ["FINGERPRINT", "load"]

CHECKSUM_BYTES = hashlib.sha256().digest_size


def load(function, signature, cache: Path | None = None):
    """Compile a plain Python kernel for a tuple of Numba types, and return `run(blocks, threads, words, reverse)`.

    The object code is kept in the file `cache`, if one is given. Its name must change with the kernel, its helpers and
    the signature. A file that is damaged, or that another version of the emulator wrote, is replaced.
    """
    code = _read_cache(cache) if cache else None
    if code is None:
        code = native.compile_object(*nvvm_ir.compile_checked(function, tuple(signature)))
        if cache:
            _write_cache(cache, code)
    return Kernel(function.__name__, code)


class Kernel:
    """A kernel's object code, loaded into this process."""

    def __init__(self, name, code):
        scheduler.library()  # The object code refers to its symbols.
        self.name = name
        self._engine = native.load_object(code)
        self._run_thread = self._engine.get_function_address("run_thread")
        self._poison_shared = self._engine.get_function_address("poison_shared")
        self._word_count = ctypes.CFUNCTYPE(ctypes.c_int32)(self._engine.get_function_address("word_count"))()

    def __call__(self, blocks: int, threads: int, words: np.ndarray, reverse: bool = False):
        """Run a one-dimensional launch, and raise RuntimeError at the first fault.

        `words` holds one uint64 per parameter, with narrower values in its low bytes. An array is
        `0, 0, size, itemsize, address, *shape, *strides`, and a tuple is its members in turn. `reverse` runs blocks,
        warps and lanes last to first, which exposes code that relies on their order.
        """
        if words.dtype != np.uint64 or words.shape != (self._word_count,):
            raise TypeError(f"{self.name} takes {self._word_count} uint64 words, got {words.shape} of {words.dtype}")
        words = np.ascontiguousarray(words)
        fault = scheduler.launch(self._run_thread, self._poison_shared, words.ctypes.data, blocks, threads, reverse)
        if fault:
            raise RuntimeError(f"kernel {self.name}: {fault}")


def _checksum(code):
    return hashlib.sha256(FINGERPRINT.encode() + code).digest()


def _read_cache(path):
    """The object code in a cache file, or None. It is checked first because LLVM aborts on a damaged object."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return code if checksum == _checksum(code) else None


def _write_cache(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as file:
        file.write(_checksum(code) + code)
    os.replace(file.name, path)
