"""Compile a kernel to NVVM IR with every index checked. All use of numba-cuda's private API is here."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
from llvmlite import ir
from numba.cuda import cgutils, compiler, dispatcher
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvvm
from numba.cuda.descriptor import cuda_target

COMPUTE_CAPABILITY = (9, 0)

_checked_internal_functions = {}  # Takes the place of numba-cuda's cache of its own helpers.


def compile_checked(function, signature):
    """Return the kernel's symbol, and the text of each IR module that it needs."""
    with global_compiler_lock, _without_a_device(), _checking_bounds():
        library, _ = compiler._compile_pyfunc_with_fixup(
            function, signature, device=False, abi="numba", cc=COMPUTE_CAPABILITY
        )
    # llvm_replace fills in the atomics that numba-cuda builds from compare-and-swap.
    return library._entry_name, [nvvm.llvm_replace(module) for module in library.llvm_strs]


@contextlib.contextmanager
def _without_a_device():
    """Compiling a helper asks the driver for the device, and the first compile needs a name that NumPy 2.5 dropped."""
    device = SimpleNamespace(compute_capability=COMPUTE_CAPABILITY)
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: device),
        mock.patch.object(np, "row_stack", getattr(np, "row_stack", None) or _row_stack, create=True),
    ):
        yield


def _row_stack(arrays):
    return np.vstack(arrays)


@contextlib.contextmanager
def _checking_bounds():
    """Check every index, including those of atomics, and keep the checked code apart from code for a real GPU.

    Numba keeps compiled helpers for the life of the process, keyed by the caller's flags. Setting a flag that real
    compiles never set stops each kind of compile from being handed the other's helpers.
    """
    item_pointer, make_flags = cgutils.get_item_pointer2, compiler.CUDAFlags

    def checked_item_pointer(*arguments, **keywords):
        return item_pointer(*arguments, **{**keywords, "boundscheck": True})

    def checked_flags(*arguments):
        flags = make_flags(*arguments)
        flags.release_gil = True  # It means nothing on a device, so it serves as a mark.
        return flags

    with (
        mock.patch.object(cgutils, "get_item_pointer2", checked_item_pointer),
        mock.patch.object(cgutils, "do_boundscheck", _emit_bounds_check),
        mock.patch.object(compiler, "CUDAFlags", checked_flags),
        mock.patch.object(cuda_target.target_context, "cached_internal_func", _checked_internal_functions),
    ):
        yield


def _emit_bounds_check(context, builder, index, length, axis=None):
    check_type = ir.FunctionType(ir.VoidType(), [index.type, length.type])
    builder.call(cgutils.get_or_insert_function(builder.module, check_type, "emulated.check_index"), [index, length])
