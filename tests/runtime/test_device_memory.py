"""Input that is already on the GPU, and a GPU that is short of memory."""

import contextlib
import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gpuforest.runtime import devices
from tests import gpus
from tests.emulator import arrays
from tests.forests import assert_same_trees, make_data, make_forest, votes


@pytest.fixture
def xp(cuda):
    return devices.open_gpu(None).xp


def used_bytes(xp):
    gc.collect()
    return arrays.pool.live_bytes if xp is arrays else xp.get_default_memory_pool().used_bytes()


@contextlib.contextmanager
def memory_limit(xp, n_bytes):
    """Allow this many more bytes than are in use."""
    limit = used_bytes(xp) + n_bytes
    pool = arrays.pool if xp is arrays else xp.get_default_memory_pool()
    if xp is not arrays:
        pool.free_all_blocks()
    set_limit = (lambda size: setattr(pool, "limit", size or None)) if xp is arrays else pool.set_limit
    set_limit(limit)
    try:
        yield
    finally:
        set_limit(0)


@pytest.mark.parametrize("n_classes", [0, 2, 10])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.float16])
def test_device_input_gives_the_same_forest_and_device_output(xp, n_classes, order, dtype):
    X, y = make_data(n_classes, 300)
    X, weights = (X * 10).astype(dtype, order), np.arange(300) % 3
    expected = make_forest(n_classes, device="cpu").fit(X, y, weights)
    forest = make_forest(n_classes).fit(xp.asarray(X), xp.asarray(y), xp.asarray(weights))
    assert forest.device_ == "cuda:0"
    assert_same_trees(forest, expected)
    np.testing.assert_array_equal(votes(forest, xp.asarray(X)[::2]).get(), votes(expected, X[::2]))
    np.testing.assert_array_equal(forest.predict(xp.asarray(X)).get(), expected.predict(X))
    assert isinstance(forest.predict(X), np.ndarray)


def test_device_input_never_visits_the_host(xp, monkeypatch):
    X, y = make_data(2, 20_000)
    gpu_class, sizes = type(devices.open_gpu(None).gpu), []
    download = gpu_class.download
    monkeypatch.setattr(gpu_class, "download", lambda *call: sizes.append(call[1].size) or download(*call))
    make_forest(2, max_depth=2).fit(xp.asarray(X), xp.asarray(y)).predict(xp.asarray(X))
    assert 0 < max(sizes) < 100


def test_the_cpu_takes_device_input_and_gives_device_output(xp):
    X, y = make_data(3, 100)
    forest = make_forest(3, device="cpu").fit(xp.asarray(X), xp.asarray(y))
    assert forest.device_ == "cpu"
    np.testing.assert_array_equal(forest.predict_proba(xp.asarray(X)).get(), forest.predict_proba(X))


def test_text_labels_come_back_on_the_host(xp):
    X, y = make_data(2, 100)
    forest = make_forest(2).fit(xp.asarray(X), np.array(["no", "yes"])[y])
    np.testing.assert_array_equal(forest.predict(xp.asarray(X)), forest.predict(X))


def test_a_forest_from_a_gpu_unpickles_and_predicts_without_one(cuda, monkeypatch):
    X, y = make_data(3, 200)
    forest = make_forest(3, device=cuda).fit(X, y)
    before = pickle.dumps(forest)
    expected = forest.predict_proba(X)
    assert len(pickle.dumps(forest)) == len(before)
    assert b"cupy" not in before

    def no_gpu(number):
        raise devices.NoGpuError("cupy is not installed")

    monkeypatch.setattr(devices, "open_gpu", no_gpu)
    np.testing.assert_array_equal(pickle.loads(before).predict_proba(X), expected)


def test_little_memory_shrinks_the_batch_and_changes_no_tree(xp):
    X, y = make_data(3, 3000)
    forest = make_forest(3, n_estimators=20, max_depth=5)
    expected = make_forest(3, n_estimators=20, max_depth=5, device="cpu").fit(X, y)
    with memory_limit(xp, 3_000_000):  # all 20 trees at once take over 4 MB
        assert_same_trees(forest.set_params(device="cuda").fit(X, y), expected)


def test_a_batch_that_fails_is_halved(xp, monkeypatch):
    monkeypatch.setattr("gpuforest_kernels.cuda.growing.grower.tree_bytes", lambda *_: 1)
    test_little_memory_shrinks_the_batch_and_changes_no_tree(xp)


def test_too_little_memory_is_named_and_leaks_nothing(xp, monkeypatch):
    X, y = make_data(2, 3000)
    before = used_bytes(xp)
    with memory_limit(xp, 50_000):
        with pytest.raises(MemoryError, match=r"cuda:0 has too little free memory.*device='cpu'"):
            make_forest(2, device="cuda").fit(X, y)
        monkeypatch.setattr(devices.Work, "on_cpu", lambda *_: 1e9)
        with pytest.warns(RuntimeWarning, match="Running on the CPU"):
            assert make_forest(2).fit(X, y).device_ == "cpu"
    assert used_bytes(xp) == before


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_a_table_that_is_larger_than_the_gpu_is_sent_in_blocks(xp, convert):
    X, y = make_data(2, 8000, n_columns=128, two_bytes=False, missing=True)
    X, weights = convert(X.astype(np.float64)), np.arange(8000) % 50
    forest = make_forest(2, n_estimators=12, max_depth=2, max_samples=500, oob_score=True)
    expected = clone(forest).set_params(device="cpu").fit(X, y, weights)
    with memory_limit(xp, 3_000_000):  # X takes 8 MB, and its bins 1 MB
        assert_same_trees(forest.set_params(device="cuda").fit(X, y, weights), expected)
        np.testing.assert_array_equal(forest.predict_proba(X), expected.predict_proba(X))
    np.testing.assert_array_equal(forest.oob_decision_function_, expected.oob_decision_function_)


def test_x_has_left_the_gpu_when_the_trees_grow(xp, monkeypatch):
    from gpuforest_kernels.cuda.backend import CudaBackend

    (X, y), used, grow = make_data(2, 4000, n_columns=128, two_bytes=False), [], CudaBackend.grow
    monkeypatch.setattr(CudaBackend, "grow", lambda *call: used.append(used_bytes(xp)) or grow(*call))
    before = used_bytes(xp)
    make_forest(2, max_depth=1, device="cuda").fit(X, y)
    assert X.size < used[0] - before < X.nbytes / 2


@pytest.mark.parametrize("is_on_gpu", [False, True])
def test_votes_are_counted_in_stretches(xp, is_on_gpu):
    X, y = make_data(100, 3000)
    forest = make_forest(100, max_depth=2, device="cpu").fit(X, y)
    expected, given = forest.predict(X), xp.asarray(X) if is_on_gpu else X
    with memory_limit(xp, 1_000_000):  # all votes at once take 2.4 MB
        predicted = forest.set_params(device="cuda").predict(given)
    np.testing.assert_array_equal(predicted.get() if is_on_gpu else predicted, expected)


@pytest.mark.parametrize(
    ("n_columns", "n_bytes", "need"),
    [
        (128, 2_000_000, r"the bins of 20,000 rows x 128 columns take 2\.6 MB"),
        (7, 1_300_000, r"one tree needs about 2\.\d MB"),
        (7, 20_000, r"allocating [\d,]+ bytes.*"),
    ],
)
def test_cuda_says_how_much_is_needed_and_how_much_is_free(xp, n_columns, n_bytes, need):
    X, y = make_data(2, 20_000, n_columns, two_bytes=False)
    with memory_limit(xp, n_bytes), pytest.raises(MemoryError, match=rf"{need}, and [01]\.\d MB are free"):
        make_forest(2, device="cuda").fit(X, y)


def test_fits_in_a_loop_leak_no_device_memory(xp):
    X, y = make_data(3, 200)
    before = used_bytes(xp)
    for _ in range(5 if gpus.why_no_gpu() else 200):
        make_forest(3, device="cuda").fit(X, y).predict(X)
    assert used_bytes(xp) == before


def test_a_gpu_that_is_not_there_is_named(cuda):
    with pytest.raises(RuntimeError, match="no GPU number 99"):
        make_forest(2, device="cuda:99").fit(*make_data(2, 50))


@pytest.mark.hardware
def test_cupy_input_on_another_stream(xp):
    X, y = make_data(3, 300_000)
    expected = make_forest(3, device="cpu").fit(X, y)
    with xp.cuda.Stream(non_blocking=True):
        on_device = xp.asarray(-X)
        for _ in range(501):  # work that is still queued when the fit starts
            on_device = -on_device
        forest = make_forest(3).fit(on_device, y)
        shares = forest.predict_proba(on_device).get()
        assert_same_trees(make_forest(3, device="cuda").fit(X, y), expected)
    assert_same_trees(forest, expected)
    np.testing.assert_array_equal(shares, expected.predict_proba(X))


@pytest.mark.hardware
def test_torch_tensors_on_another_stream(xp):
    torch = pytest.importorskip("torch")
    X, y = make_data(3, 300_000)
    expected = make_forest(3, device="cpu").fit(X, y)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor, labels = torch.from_numpy(-X).cuda(), torch.from_numpy(y).cuda()
        torch.cuda._sleep(10**9)  # so that the next line has not run when the fit starts
        tensor = -tensor
        forest = make_forest(3).fit(tensor, labels)
        shares = torch.from_dlpack(forest.predict_proba(tensor)).cpu().numpy()
    assert_same_trees(forest, expected)
    np.testing.assert_array_equal(shares, expected.predict_proba(X))
