import functools
import inspect
import re

import pytest

from . import gpus

# Beside the tests on the emulator or a GPU, the fast tier leaves out those whose ids start so, and
# those that start processes or trace memory.
SLOW = (
    *("tests/accel/", "tests/bench/", "tests/dask/", "tests/data/test_large_data", "tests/estimators/test_ensembles"),
    *("tests/kernels/test_cpu_vectors", "tests/kernels/test_cuda_", "tests/kernels/test_emulator"),
)
_COSTLY = re.compile(r"subprocess|multiprocessing|Client\(|Parallel\(|GridSearchCV|tracemalloc")
_source = functools.cache(inspect.getsource)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip or emulate, without a GPU")
    parser.addoption("--huge", action="store_true", help="also run the tests that take gigabytes")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of the fast tier, which is pytest -m 'not slow'")
    config.addinivalue_line("markers", "heavy: too slow for the emulator; runs on the CPU and on a real GPU")
    config.addinivalue_line("markers", "huge: takes gigabytes; runs only with --huge")
    config.addinivalue_line("markers", "hardware: means something only on a real GPU")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    for item in items:
        parameters = getattr(item, "callspec", None)
        is_on_gpu = "cuda" in item.fixturenames or (parameters and parameters.params.get("device") == "cuda")
        if is_on_gpu or _COSTLY.search(_source(item.function)) or item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)
    if not config.getoption("--huge"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("huge")])
        items[:] = [item for item in items if not item.get_closest_marker("huge")]


@pytest.fixture
def cuda(request, monkeypatch):
    """The device "cuda", on a real GPU if there is one, and otherwise emulated."""
    if reason := gpus.why_no_gpu():
        if request.config.getoption("--require-gpu"):
            pytest.fail(f"no GPU can be used: {reason}")
        if any(map(request.node.get_closest_marker, ("heavy", "huge", "hardware"))):
            pytest.skip(f"needs a real GPU: {reason}")
        if reason := gpus.why_no_emulator():
            pytest.skip(reason)
        monkeypatch.setattr("gpuforest_kernels.cuda.gpu.Gpu", gpus.EmulatedGpu)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
