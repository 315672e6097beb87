"""Turn a kernel and its arguments into machine code and parameter words. All use of numba-cuda's internals is here.

numba-cuda only compiles; CuPy loads and launches the result. That keeps a launch to microseconds, lets compiled
kernels be cached like the CPU's, and allows fused multiply-adds to be switched off.
"""

import functools
import importlib.metadata
import re
import struct
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from numba import from_dtype, types

from ..compiler.compilation import Function

# Every kernel runs in blocks of this many threads, and gives each warp or each thread a task of its own.
BLOCK_THREADS = 128
OLDEST_NUMBA_CUDA = "0.30.4"

_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}


class Constant(int):
    """An argument whose value is compiled into the kernel, so that code for its other values takes no registers."""


def require(package: str, found: str, oldest: str) -> None:
    if list(map(int, re.findall(r"\d+", found))) < list(map(int, oldest.split("."))):
        raise RuntimeError(f"{package} {found} is installed, and {oldest} or later is needed")


@functools.cache
def check() -> None:
    """Raises, with the reason, if numba-cuda is absent or too old. Nothing of it is imported."""
    require("numba-cuda", importlib.metadata.version("numba-cuda"), OLDEST_NUMBA_CUDA)


def flatten(argument: Any, words: list[int]) -> Any:
    """Append `argument` to `words` as Numba lays out kernel parameters, and return a key that stands for its type."""
    if isinstance(argument, tuple):
        return type(argument), *[flatten(member, words) for member in argument]
    if type(argument) is Constant:
        words.append(int(argument))
        return int(argument)
    if type(argument) in _SCALARS:
        words.append(struct.unpack("q", struct.pack("d", argument))[0] if type(argument) is float else argument)
        return type(argument)
    words += 0, 0, argument.size, argument.itemsize, argument.data.ptr, *argument.shape, *argument.strides
    return argument.dtype, argument.ndim, "C" if argument.ndim == 1 and argument.flags.c_contiguous else "A"


def numba_type(key: Any) -> types.Type:
    """The type that a key from `flatten` stands for."""
    if not isinstance(key, tuple):
        return types.literal(key) if isinstance(key, int) else _SCALARS[key]
    if isinstance(key[0], np.dtype):
        return types.Array(from_dtype(key[0]), *key[1:])
    members = [numba_type(member) for member in key[1:]]
    return types.Tuple(members) if key[0] is tuple else types.NamedTuple(members, key[0])


def compile_ptx(kernel: Function, signature: tuple[types.Type, ...], capability: tuple[int, int]) -> str:
    """PTX in which every float operation rounds by itself, as it does on the CPU."""
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 asks for it while it loads, and NumPy 2.5 has dropped it
        vars(np)["row_stack"] = np.vstack
    from numba.core.compiler_lock import global_compiler_lock
    from numba.cuda.compiler import _compile_pyfunc_with_fixup

    # To compile a helper, numba-cuda would open a context of its own on the first GPU, only to ask its capability.
    device = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device):
        library, _ = _compile_pyfunc_with_fixup(
            kernel, signature, device=False, abi="numba", cc=capability, launch_bounds=BLOCK_THREADS
        )
        library._nvvm_options = {**library._nvvm_options, "fma": False}
        return library.get_asm_str(capability).replace(library._entry_name, kernel.__name__)


def assemble(ptx: str, capability: tuple[int, int]) -> bytes:
    """Machine code for one kind of GPU. Unlike PTX, it loads on a driver that is older than the toolkit."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)


@functools.cache
def version() -> str:
    """Of what compiles the kernels. Code from CUDA 13 does not load under a CUDA 12 driver."""
    return " ".join(map(importlib.metadata.version, ("numba-cuda", "cuda-bindings")))
