"""Where numba-cuda, CuPy or the driver is old or broken, "auto" takes the CPU and says why, and "cuda" raises."""

import contextlib
import importlib.metadata
import sys
from types import ModuleType, SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

from gpuforest.runtime import devices
from gpuforest_kernels.cuda import gpu, toolchain
from tests.emulator import arrays
from tests.training.test_same_forest import assert_same_trees, make_data, make_forest

pytest.importorskip("numba_cuda")
X, Y = make_data(2, 100)


class Device(contextlib.nullcontext):
    id, compute_capability = 0, "90"


def fail(error):
    def call(*arguments):
        raise error

    return call


@pytest.fixture
def cupy(monkeypatch):
    """The emulator's arrays under CuPy's name, for the real `Gpu`. It works until a kernel is to be loaded."""
    module = ModuleType("cupy")
    module.__getattr__, module.__version__ = lambda name: getattr(arrays, name), "14.2.0"
    runtime = SimpleNamespace(getDeviceCount=lambda: 1)
    module.cuda = SimpleNamespace(runtime=runtime, Device=Device, Module=lambda: SimpleNamespace(load=None))
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setattr(arrays.ndarray, "device", Device, raising=False)
    monkeypatch.setattr(gpu.Gpu, "free_bytes", lambda _: 2**32)
    monkeypatch.setattr(gpu.Gpu, "upload", lambda _, array: arrays.asarray(array))
    monkeypatch.setattr(gpu, "_loaded", {})
    monkeypatch.setattr(devices, "_faults", {})
    monkeypatch.setattr(devices.Work, "on_cpu", lambda *_: 1e9)
    toolchain.check.cache_clear()
    yield module
    toolchain.check.cache_clear()


BEFORE_THE_JOB = {
    "numba-cuda 0.19.1 is installed, and 0.30.4 or later": ("importlib.metadata.version", lambda _: "0.19.1"),
    "numba-cuda is not installed": (
        "importlib.metadata.version",
        fail(importlib.metadata.PackageNotFoundError("numba-cuda")),
    ),
    "CuPy 13.3.0 is installed, and 14.0 or later": ("cupy.__version__", "13.3.0"),
    "failed to load libnvrtc": ("cupy.arange", fail(RuntimeError("CuPy failed to load libnvrtc.so.13"))),
    "ValueError: numpy.dtype size changed": ("cupy.arange", fail(ValueError("numpy.dtype size changed"))),
    "compute capability is 6.0, and 7.5": (f"{__name__}.Device.compute_capability", "60"),
}
DURING_THE_JOB = {
    "AttributeError: no NPDatetime": ("gpuforest_kernels.cuda.gpu.machine_code", fail(AttributeError("no NPDatetime"))),
    "CUDA_ERROR_INVALID_IMAGE": ("cupy.cuda.Module", fail(RuntimeError("CUDA_ERROR_INVALID_IMAGE"))),
}
FAULTS = BEFORE_THE_JOB | DURING_THE_JOB


@pytest.fixture(params=FAULTS)
def cause(request, cupy, monkeypatch):
    monkeypatch.setattr(*FAULTS[request.param])
    return request.param


@pytest.mark.parametrize("place", [lambda array: array, arrays.asarray], ids=["host input", "device input"])
def test_auto_takes_the_cpu_and_says_why(cause, place, recwarn):
    expected = make_forest(2, device="cpu").fit(X, Y)
    for _ in range(2):
        forest = make_forest(2).fit(place(X), place(Y))
        assert forest.device_ == "cpu" and cause in forest.device_reason_
        assert_same_trees(forest, expected)
        assert_array_equal(arrays.asnumpy(forest.predict(place(X))), expected.predict(X))
    assert sum("Running on the CPU" in str(one.message) for one in recwarn) == (cause in DURING_THE_JOB)


def test_cuda_names_the_cause_and_the_mend(cause):
    for _ in range(2):
        with pytest.raises(devices.NoGpuError, match=f"'cuda' was asked for, but no GPU.*{cause}.*device='cpu'"):
            make_forest(2, device="cuda").fit(X, Y)


@pytest.mark.filterwarnings("ignore:Running on the CPU")
def test_a_model_for_cuda_predicts_on_the_cpu(cause):
    forest = make_forest(2, device="cpu").fit(X, Y)
    expected = forest.predict_proba(X)
    assert_array_equal(forest.set_params(device="cuda").predict_proba(X), expected)


def test_a_gpu_that_was_too_full_to_load_a_kernel_is_tried_again(cupy):
    cupy.cuda.Module = fail(RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"))
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="too little free memory"):
            make_forest(2).fit(X, Y)
