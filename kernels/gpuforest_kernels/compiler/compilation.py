"""How functions are compiled: `inline` for the steps of any kernel, `cpu_kernel` for what Python calls."""

import copy
import gc
import inspect
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.extending import overload, register_jitable

from .. import cache

Function = Callable[..., Any]

# Kernels never allocate, so they need no reference counts, and they never raise, not even on division by zero.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's passes for features that no step uses. They take a tenth of its time.
_NEEDLESS_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "DeadBranchPrune"),
    *("RewriteSemanticConstants", "RewriteDynamicRaises", "FindLiterallyCalls", "LiteralUnroll", "NopythonRewrites"),
    *("LiteralPropagationSubPipelinePass", "NoPythonSupportedFeatureValidation"),
}


def inline(function: Function) -> Function:
    """Make `function` callable from kernels of either device, at no cost per call."""
    return register_jitable(**_step_options())(function)


def optional(function: Function) -> Function:
    """As `inline`. But where its first argument is None, the step is not compiled, and returns its last argument."""

    @overload(function, jit_options=_step_options(), strict=False)
    def choose(*types: Any) -> Function:
        return (lambda *arguments: arguments[-1]) if types[0] == numba.types.none else function

    return function


def _step_options() -> dict[str, Any]:
    return {"forceinline": True, "pipeline_class": _StepCompiler, **OPTIONS}


def cpu_kernel(function: Function, allocates: bool = False) -> Any:
    """Compile `function` on its first call, into serial code that releases the GIL."""
    dispatcher = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **OPTIONS | {"_nrt": allocates})(function)
    dispatcher._cache = _DispatcherCache(function.__name__, inspect.getclosurevars(function).nonlocals)
    return dispatcher


def strided_cpu_kernel(function: Function) -> Function:
    """As `cpu_kernel`, but compiled once for tables in any order. Numba would compile for rows, columns and slices."""
    dispatcher, compiled = cpu_kernel(function), dict[Any, Function]()

    def call(*arguments: Any) -> Any:
        if (key := _kinds(arguments)) not in compiled:
            types = map(numba.typeof, arguments)
            signature = tuple(kind.copy(layout="A") if getattr(kind, "ndim", 0) == 2 else kind for kind in types)
            compiled[key] = dispatcher.compile(signature)
        return compiled[key](*arguments)

    return call


def _kinds(value: Any) -> Any:
    """All that a value's Numba type follows from, but a table's order. `typeof` is too slow to call each time."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.writeable, value.ndim == 2 or value.flags.c_contiguous
    return tuple(map(_kinds, value)) if isinstance(value, tuple) else type(value)


def allocating_cpu_kernel(function: Function) -> Function:
    """As `cpu_kernel`, with the reference counts that lists and heaps need."""
    return cpu_kernel(function, allocates=True)


def allocating_step(function: Function) -> Function:
    """Make `function` callable from such kernels too. Unlike an `inline` step, it may return an array to them."""
    return register_jitable(function)


class _StepLibrary(JITCodeLibrary):
    """Numba would optimise and assemble every step with all that it calls, though only its inlined copies ever run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Function) -> CompileResult:
        """Compiling makes millions of objects and frees few, so looking for garbage among them is time lost."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if not gc.get_freeze_count():  # count them as old, or the next collection would go through them all
                gc.freeze()
                gc.unfreeze()
            if was_collecting:
                gc.enable()


class _StepCompiler(Compiler):
    def compile_extra(self, function: Function) -> CompileResult:
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen.set_env = lambda *_: None  # which would write to the step's machine code
        self.state.library = _StepLibrary(codegen, function.__qualname__)
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].__name__ not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class _DispatcherCache(NullCache):
    """Stands in for Numba's `cache=True`, which serves stale code once a helper in another file has changed."""

    def __init__(self, name: str, constants: Mapping[str, Any]) -> None:
        self.name, self.constants = name, constants

    def _entry(self, arguments: Any, codegen: Any) -> Path:
        return cache.entry(
            self.name, self.constants, str(tuple(arguments)), codegen.magic_tuple(), numba.config.BOUNDSCHECK
        )

    def load_overload(self, arguments: Any, context: Any) -> Any:
        context.refresh()
        stored = cache.read(self._entry(arguments, context.codegen()))
        return None if stored is None else CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, arguments: Any, result: Any) -> None:
        cache.write(self._entry(arguments, result.codegen), serialize.dumps(result._reduce()))


Array = Any  # a NumPy array for the CPU, a CuPy array for a GPU
