"""Bad input gets an error that names the cause and the mend, and a fit that fails changes nothing."""

import json
import os
import pickle
import re
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.runtime import devices
from gpuforest_kernels.cpu.backend import CpuBackend

X = np.random.default_rng(0).random((40, 3))
Y = np.arange(40.0) % 3
FRAME = pd.DataFrame(X, columns=["age", "height", "weight"])


@pytest.fixture(params=[RandomForestClassifier, RandomForestRegressor])
def model(request):
    return request.param(3, random_state=0, device="cpu")


def replaced(array, where, value, dtype=np.float64):
    array = np.array(array, dtype)
    array[where] = value
    return array


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_infinity_in_x(model, infinity, dtype, device):
    bad = replaced(X, (31, 2), infinity, dtype)
    model.set_params(device=device)
    with pytest.raises(
        ValueError, match=r"X contains infinity in column 2\. Replace it with a finite number, or .*NaN"
    ):
        model.fit(bad, Y)
    with pytest.raises(ValueError, match="X contains infinity in column 2"):
        model.fit(X, Y).predict(bad)
    with pytest.raises(ValueError, match="X contains infinity in column 'weight'"):
        model.fit(pd.DataFrame(bad, columns=FRAME.columns), Y)


@pytest.mark.heavy
def test_infinity_among_more_values_than_bins(device):
    bad = replaced(np.random.default_rng(0).random((100_000, 9)), (77_777, 6), np.inf)
    with pytest.raises(ValueError, match="X contains infinity in column 6"):
        RandomForestRegressor(1, device=device).fit(bad, bad[:, 0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[:0], r"X is empty: 0 sample\(s\)"),
        (X[:, :0], r"X is empty: 0 feature\(s\)"),
        (FRAME[:0], r"X is empty: 0 sample\(s\)"),
        (FRAME[[]], r"X is empty: 0 feature\(s\)"),
        (X[:, 0], r"(?s)Expected 2D array, got 1D.*Reshape"),
        (X[:, :, None], "array with dim 3"),
        (X + 1j, "Complex data not supported"),
        (FRAME.set_axis(["age", "age", "weight"], axis=1), "(?s)unique column names.*'age' 2 times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_x_that_is_not_a_table_of_numbers(model, bad, message):
    with pytest.raises(ValueError, match=message):
        model.fit(bad, Y[: len(bad)])
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y).predict(bad)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (sparse.coo_array(X[:, 0]), "2-D matrix of real numbers. Got a 1-D one"),
        (sparse.csr_array(X + 1j), "2-D matrix of real numbers. Got .* complex128"),
        (sparse.csr_array(X[:, :0]), r"X is empty: 0 feature\(s\)"),
        (sparse.csc_array(replaced(X, (31, 2), np.inf)), "X contains infinity in column 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sparse_x(model, bad, message):
    with pytest.raises(ValueError, match=message):
        model.fit(bad, Y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y).predict(bad)


def test_x_as_a_matrix(model):
    with pytest.raises(TypeError, match=r"np.matrix is not supported.*np.asarray"):
        model.fit(X.view(np.matrix), Y)


def test_column_names_of_mixed_types(model):
    with pytest.raises(TypeError, match=r"all strings or none.*astype\(str\)"):
        model.fit(FRAME.rename(columns={"age": 0}), Y)


def test_more_rows_than_an_index_can_hold(model):
    endless = np.broadcast_to(np.uint8(0), (2**30, 1))
    with pytest.raises(ValueError, match=r"X has 1,073,741,824 rows.*at most 1,073,741,823\. Fit on a sample"):
        model.fit(endless, endless[:, 0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "requires y to be passed"),
        (replaced(Y, 7, np.nan), "y contains NaN, first in row 7. Drop or mend"),
        (replaced(Y, 7, -np.inf), "y contains infinity, first in row 7. Drop or mend"),
        (pd.Series(replaced(Y, 7, np.nan)).astype("Int64"), "y contains NaN, first in row 7"),
        (np.ma.masked_equal(Y, 1), "y has masked values. Drop those rows"),
        (Y[:39], "X has 40 rows, and y has 39"),
        (Y.reshape(40, 1, 1), r"y should be a 1d array, or a 2d one .* Got the shape \(40, 1, 1\)"),
        (X[:, :0], r"y should be a 1d array, or a 2d one .* Got the shape \(40, 0\)"),
        (np.column_stack([Y, replaced(Y, 7, np.nan)]), "y contains NaN, first in row 7"),
        (sparse.csr_array(Y[:, None]), r"A sparse multilabel-indicator for y is not supported. Use y.toarray\(\)"),
        (Y + 1j, "Complex data not supported in y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_y(model, bad, message, device):
    with pytest.raises(ValueError, match=message):
        model.set_params(device=device).fit(X, bad)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[:, 0], "Unknown label type: continuous.*use a regressor"),
        (["a", "b", "a", None] * 10, "none missing. Mend or drop those rows"),
        (pd.Series(["a", "b", "a", None] * 10, dtype="str"), "none missing. Mend or drop those rows"),
        (pd.Series(["a", "b", "a", None] * 10, dtype="string"), "none missing. Mend or drop those rows"),
        (np.array(["a", 1] * 20, object), "labels must be of one kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_labels(bad, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(device="cpu").fit(X, bad)


@pytest.mark.parametrize(
    ("bad", "message"), [(["a", "b"] * 20, "y must hold numbers"), (Y * 1e200, r"y has values beyond.*Scale it down")]
)
def test_bad_targets(bad, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(device="cpu").fit(X, bad)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (replaced(Y, 5, -1e-9), "Negative values in sample_weight, first in row 5. Use 0 to leave a row out"),
        (-1, "Negative values in sample_weight"),
        (replaced(Y, 5, np.nan), "sample_weight contains NaN, first in row 5"),
        (replaced(Y, 5, np.inf), "sample_weight contains infinity, first in row 5"),
        (Y * 1e200, "sample_weight has values beyond.*Scale it down"),
        (Y * 0, "sample_weight is zero in every row"),
        (Y[:39], "X has 40 rows, and sample_weight has 39"),
        (X, "sample_weight should be a 1d array"),
        (["heavy"] * 40, "sample_weight must hold numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights(model, bad, message, device):
    with pytest.raises(ValueError, match=message):
        model.set_params(device=device).fit(X, Y, bad)


@pytest.mark.parametrize(
    ("name", "allowed", "values"),
    [
        ("n_estimators", "an int of at least 1", [0, 10.0, True, None]),
        ("criterion", "'(gini|squared_error)'", ["mse", "", None, 0]),
        ("max_depth", "None or an int of at least 1", [0, -1, 2.5]),
        ("min_samples_split", "an int of at least 2, or a float", [1, 0.0, 1.5, None]),
        ("min_samples_leaf", "an int of at least 1, or a float", [0, 1.0, np.nan]),
        ("max_features", "'sqrt', 'log2', None", ["auto", 0, 1.5, [1]]),
        ("bootstrap", "True or False", ["yes", 1]),
        ("max_samples", "None, an int of at least 1, or a positive float", [0, 0.0, np.inf, "all"]),
        ("oob_score", "True", ["acuracy", 1]),
        ("n_jobs", "None or an int other than 0", [0, 1.5]),
        ("random_state", "None, an int from 0", [-1, 2**32, "seed", np.random.default_rng(0)]),
        ("verbose", "a bool or an int", [-1, "loud"]),
        ("max_bins", "an int from 2 to 65535", [1, 65536, 255.0]),
        ("device", "'auto', 'cpu', 'cuda' or 'cuda:N'", ["gpu", "cuda:", "cuda:-1", "cpu:0", 0, None]),
    ],
)
def test_bad_parameters(model, name, allowed, values):
    for value in values:
        message = f"'{name}' parameter of {type(model).__name__} must be {allowed}.*Got {re.escape(repr(value))}"
        with pytest.raises(ValueError, match=message):
            model.set_params(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap=True.*oob_score=False"),
        ({"bootstrap": False, "max_samples": 0.5}, "cannot be set if `bootstrap=False`.*max_samples=None"),
        ({"max_samples": 2**30}, "max_samples asks for 1,073,741,824 draws.*Lower it"),
        ({"max_samples": 1e308}, "max_samples asks for .* draws.*Lower it"),
    ],
)
def test_parameters_that_cannot_be_met(model, parameters, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, Y)


def test_the_wrong_columns(model):
    with pytest.raises(ValueError, match=r"X has 2 features, but RandomForest\w+ is expecting 3"):
        model.fit(X, Y).predict(X[:, :2])
    with pytest.warns(UserWarning, match="X has feature names, but .* was fitted without"):
        model.predict(FRAME)
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- mass\n.*yet now missing:\n- weight\n"):
        model.fit(FRAME, Y).predict(FRAME.rename(columns={"weight": "mass"}))
    with pytest.warns(UserWarning, match="X does not have valid feature names") as caught:
        model.predict(X)
    assert caught[0].filename == __file__


def test_use_before_fit(model):
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        model.predict(X)
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        _ = model.feature_importances_


@pytest.mark.parametrize("was_fitted", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [(X[:, 0], Y), (X[:, :2], Y[1:]), (X[:, :2], Y + 5, -Y), (replaced(X[:, :2], 39, np.inf), Y + 5)],
    ids=["shape", "y", "weights", "infinity"],
)
def test_a_failed_fit_changes_nothing(model, was_fitted, arguments, device):
    model.set_params(device=device)
    before = pickle.dumps(model.fit(FRAME, Y) if was_fitted else model)
    with pytest.raises(ValueError):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


def test_a_warning_raised_as_an_error_changes_nothing(model):
    before = pickle.dumps(model.fit(FRAME, Y).set_params(oob_score=True))
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="out of bag"):
        model.fit(X[:, :2], Y + 5)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("stage", ["binned", "grew", "scored"])
def test_an_interrupted_fit_changes_nothing(model, stage, monkeypatch, device):
    class Interrupter:
        def write(self, news):
            if stage in news:
                raise KeyboardInterrupt

    expected = model.set_params(device=device).fit(FRAME, Y).predict(FRAME)
    before = pickle.dumps(model.set_params(verbose=1, oob_score=True, n_estimators=40, n_jobs=2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "stderr", Interrupter())
        model.fit(X[:, :2], Y + 5)
    assert pickle.dumps(model) == before
    assert_array_equal(model.predict(FRAME), expected)


@pytest.fixture
def full_gpu(monkeypatch):
    class FullGpu(CpuBackend):
        name = "cuda:0"

        def empty_bins(self, *_):
            raise MemoryError("out of memory allocating 120 bytes")

    monkeypatch.setattr(devices, "open_gpu", lambda number: FullGpu(1))
    monkeypatch.setattr(devices.Work, "on_cpu", lambda *_: 1e9)


def test_too_little_device_memory_is_an_error_if_the_gpu_was_asked_for(model, full_gpu):
    with pytest.raises(MemoryError, match=r"cuda:0 has too little free memory.*120 bytes.*fewer rows.*device='cpu'"):
        model.set_params(device="cuda").fit(X, Y)


def test_too_little_device_memory_moves_auto_to_the_cpu(model, full_gpu):
    expected = joblib.hash(model.fit(X, Y).forest_)
    with pytest.warns(RuntimeWarning, match="Running on the CPU, since cuda:0 has too little free memory"):
        model.set_params(device="auto").fit(X, Y)
    assert model.device_ == "cpu" and "too little free memory" in model.device_reason_
    assert joblib.hash(model.forest_) == expected


def test_a_gpu_that_does_not_exist():
    with pytest.raises(RuntimeError, match=r"(?s)device='cuda:99' was asked for, but no GPU can be used.*device='cpu'"):
        RandomForestRegressor(1, device="cuda:99").fit(X, Y)


# Each machine is a process of its own, which has not yet seen a GPU or an emulator.
NO_CUPY = """
import sys
sys.modules["cupy"] = None
"""
NO_DRIVER = """
import sys, types

class CUDARuntimeError(RuntimeError):
    pass

class Driverless(types.ModuleType):
    '''As CuPy, it imports, and every call then fails.'''

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return CUDARuntimeError if name.endswith("Error") else type("ndarray", (), {}) if name == "ndarray" else self

    def __call__(self, *arguments, **options):
        raise CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")

sys.modules.update(dict.fromkeys(["cupy", "cupy.cuda", "cupy.cuda.runtime"], Driverless("cupy")))
"""
TRY_EACH_DEVICE = """
import json
from gpuforest import RandomForestClassifier
from gpuforest.runtime import devices

devices.Work.on_cpu = lambda *_: 1e9
X, y, seen = [[0.0], [1.0]], [0, 1], {}
try:
    RandomForestClassifier(1, device="cuda").fit(X, y)
except RuntimeError as error:
    seen["error"] = str(error)
model = RandomForestClassifier(1, bootstrap=False).fit(X, y)
seen["auto"] = model.device_, model.device_reason_
seen["predictions"] = [model.set_params(device=device).predict(X).tolist() for device in ("auto", "cuda")]
print(json.dumps(seen))
"""


@pytest.mark.parametrize(
    ("machine", "cause"),
    [(NO_CUPY, "cupy is not installed"), (NO_DRIVER, "cudaErrorInsufficientDriver")],
    ids=["no CuPy", "no driver"],
)
def test_without_a_usable_gpu_cuda_says_why_and_auto_takes_the_cpu(machine, cause):
    command, environment = [sys.executable, "-c", machine + TRY_EACH_DEVICE], os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    seen = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert seen["predictions"] == [[0, 1], [0, 1]]
    assert seen["auto"][0] == "cpu"
    assert re.search(r"(?s)no GPU can be used.*pip install.*cuda13.*cuda12.*device='cpu'", seen["error"])
    assert cause in seen["error"] and cause in seen["auto"][1]


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (RandomForestRegressor, pd.to_timedelta([5, None] * 20, "s"), "y contains NaT"),
        (RandomForestClassifier, ["a", np.nan] * 20, "y contains NaN"),
        (RandomForestClassifier, pd.cut(np.arange(40), 2), r"convert y with astype\(str\)"),
    ],
)
def test_targets_that_numpy_would_misread(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator(1, device="cpu").fit(X, y)


def test_a_lazy_frame_is_told_to_be_collected():
    with pytest.raises(TypeError, match=r"X.collect\(\)"):
        RandomForestRegressor(1).fit(pytest.importorskip("polars").LazyFrame({"a": [1, 2]}), [0, 1])


def test_a_fraction_of_small_weights_warns_of_its_few_draws():
    with pytest.warns(UserWarning, match="draws only 1 row"):
        RandomForestRegressor(1, max_samples=0.5, device="cpu").fit(X, Y, np.full(len(Y), 1 / len(Y)))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_more_classes_than_a_histogram_holds_are_refused():
    with pytest.raises(ValueError, match="1,000,001 classes, and a forest takes at most 1,000,000"):
        RandomForestClassifier().fit(np.zeros((1_000_001, 1)), np.arange(1_000_001))
