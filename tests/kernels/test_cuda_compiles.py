"""Every kernel compiles to machine code for the oldest and a recent GPU, rounds as the CPU does, and spills nothing."""

import importlib
import inspect
import pkgutil
import re

import numpy as np
import pytest

import gpuforest_kernels.cuda
from gpuforest_kernels.cuda import gpu, toolchain
from tests.forests import make_data, make_forest, votes

pytest.importorskip("numba_cuda")


def all_kernels():
    """A kernel's first parameter is the number of its tasks."""
    for module in pkgutil.walk_packages(gpuforest_kernels.cuda.__path__, "gpuforest_kernels.cuda."):
        for function in vars(importlib.import_module(module.name)).values():
            if inspect.isfunction(function) and function.__module__ == module.name:
                source = inspect.getsource(function)
                if re.match(r"def [a-z]\w*\(\s*n_\w+: int", source) and "-> None" in source:
                    yield function


LAUNCHES = {}


@pytest.fixture
def launches(cuda, monkeypatch):
    """The argument types with which real fits and predictions launch each kernel."""
    if not LAUNCHES:
        run = gpu.Gpu.run

        def record(self, kernel, types, *launch):
            LAUNCHES.setdefault(kernel, types)
            run(self, kernel, types, *launch)

        monkeypatch.setattr(gpu.Gpu, "run", record)
        monkeypatch.setattr("gpuforest_kernels.cuda.growing.grower.SORTED_TABLE_BYTES", 0)
        monkeypatch.setattr("gpuforest_kernels.cuda.growing.grower.SORTED_STRIPES", 0)
        X, y = make_data(3, n_rows=8000)
        forest = make_forest(3, n_estimators=1, max_depth=9, device=cuda).fit(X, y)
        make_forest(3, n_estimators=1, max_depth=2, device=cuda).fit(X[:99], np.stack([y, y], axis=1)[:99])
        make_forest(3, n_estimators=1, categorical_features=[3], device=cuda).fit(X[:99], y[:99])
        votes(forest, X[:9]), votes(forest, X[:9].astype(np.float64))
    return LAUNCHES


def assembler_report(ptx, capability):
    from cuda.bindings import nvjitlink

    options = ["-arch=sm_{}{}".format(*capability), "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel.ptx")
    nvjitlink.complete(linker)
    log = bytearray(nvjitlink.get_info_log_size(linker))
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    return log.decode()


def test_every_kernel_that_is_launched_is_checked(launches):
    assert set(launches) == set(all_kernels())


@pytest.mark.parametrize("capability", [gpu.OLDEST_CAPABILITY, (9, 0)], ids="sm_{0[0]}{0[1]}".format)
@pytest.mark.parametrize("kernel", list(all_kernels()), ids=lambda kernel: kernel.__name__)
def test_kernel_compiles(launches, kernel, capability):
    ptx = toolchain.compile_ptx(kernel, tuple(map(toolchain.numba_type, launches[kernel])), capability)
    assert f".entry {kernel.__name__}(" in ptx
    # The assembler may fuse any float product or sum that does not name its rounding.
    assert not re.findall(r"\b(?:fma\.\S+|mad\.\S*f\d\d|(?:mul|add|sub)\.f\d\d|\S+\.(?:approx|ftz|full)\.\S+)", ptx)
    assert toolchain.assemble(ptx, capability).startswith(b"\x7fELF")
    report = assembler_report(ptx, capability)
    print(re.findall(r"Used \d+ registers.*", report))
    assert "0 bytes stack frame, 0 bytes spill stores" in report
