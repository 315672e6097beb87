"""Build scheduler.c and run launches through it."""

import ctypes
import functools
import subprocess
import tempfile
import threading
from pathlib import Path

import llvmlite.binding as llvm

SOURCE = Path(__file__).with_name("scheduler.c")
MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024

_one_at_a_time = threading.RLock()  # The scheduler's state, and each kernel's shared memory, are global.


def library():
    """The compiled scheduler, with its symbols made visible to kernels."""
    with _one_at_a_time:
        return _build()


@functools.cache
def _build():
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/scheduler.so"
        # Switching stacks by hand is incompatible with a shadow stack.
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-fcf-protection=none", "-o", path, SOURCE], check=True)
        llvm.load_library_permanently(path)
        loaded = ctypes.CDLL(path)
    loaded.scheduler_launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int] * 3
    loaded.scheduler_launch.restype = ctypes.c_char_p
    return loaded


def launch(run_thread, poison_shared, words, blocks, threads, reverse):
    """Run a grid, given the addresses of its two functions and its arguments. Return a fault's description or None."""
    if not (1 <= blocks <= MAX_BLOCKS and 1 <= threads <= MAX_THREADS):
        return f"invalid launch of {blocks} blocks of {threads} threads"
    with _one_at_a_time:
        fault = library().scheduler_launch(run_thread, poison_shared, words, blocks, threads, bool(reverse))
    return fault and fault.decode()
