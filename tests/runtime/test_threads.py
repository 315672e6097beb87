"""Threads change nothing but the speed, and the forest is at home in other people's threads and processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.runtime import devices
from gpuforest_kernels.cpu import backend

HANG_SECONDS = 300  # only so that a deadlock fails the test instead of stalling it

X = np.random.default_rng(0).normal(size=(1000, 6))
Y = X[:, 0] + X[:, 1] * X[:, 2]
X[::9, 1] = np.nan


@pytest.fixture(autouse=True)
def threads_for_any_job(monkeypatch):
    monkeypatch.setattr(devices, "WORTH_THREADS", 0)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(devices, "_usable_cores", lambda process: 8)


@pytest.mark.filterwarnings("ignore:.*out of bag")
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("y", [Y, Y > 0, Y.round()], ids=["regression", "two classes", "many classes"])
def test_every_bit_is_the_same_at_any_thread_count_and_task_size(y, bootstrap, monkeypatch):
    estimator = RandomForestRegressor if y is Y else RandomForestClassifier

    def outcome(n_jobs):
        model = estimator(13, min_samples_leaf=2, bootstrap=bootstrap, oob_score=bootstrap, random_state=0)
        model.set_params(n_jobs=n_jobs, device="cpu").fit(X, y, np.abs(X[:, 5]))
        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        return joblib.hash((fitted, getattr(model, "predict_proba", model.predict)(X), model.feature_importances_))

    expected = outcome(1)
    assert [outcome(n_jobs) for n_jobs in (2, 3, 16, None)] == [expected] * 4
    monkeypatch.setattr(backend, "ROWS_PER_TASK", 1)
    assert outcome(1) == outcome(4) == expected


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 8), (-1, 8), (-2, 7), (-100, 1), (1, 1), (20, 20)])
def test_n_jobs_counts_as_in_joblib_but_none_is_every_core(n_jobs, expected, eight_cores):
    assert devices.count_threads(n_jobs) == expected


@pytest.mark.parametrize(("value", "expected"), [("3", 3), (" 4,2", 4), ("64", 8), ("0", 8), ("", 8), ("many", 8)])
def test_omp_num_threads_lowers_the_default_and_not_a_count_that_is_given(value, expected, eight_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert [devices.count_threads(n_jobs) for n_jobs in (None, -2, 5)] == [expected, expected - 1, 5]
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    assert devices.count_threads(None) == 6


def test_by_default_every_usable_core_is_used():
    assert devices.count_threads(None) == joblib.cpu_count()


def test_a_worker_process_takes_only_its_share_of_the_cores():
    def count():
        devices._usable_cores = lambda process: 8
        return devices.count_threads(None), devices.count_threads(5)

    with joblib.parallel_config("loky", inner_max_num_threads=3, idle_worker_timeout=1):
        assert joblib.Parallel(2)([joblib.delayed(count)()]) == [(3, 5)]


def test_worker_threads_together_take_no_more_than_every_core(eight_cores):
    counts = joblib.Parallel(2, backend="threading")(joblib.delayed(devices.count_threads)(None) for _ in range(2))
    assert min(counts) >= 1 and sum(counts) <= 8


def test_a_joblib_loop_of_one_job_leaves_every_core_to_the_forest(eight_cores):
    """GridSearchCV and cross_val_score run in such a loop by default."""
    assert joblib.Parallel(None)([joblib.delayed(devices.count_threads)(None)]) == [8]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_and_fits_as_its_parent(device):
    model = RandomForestRegressor(5, random_state=0, n_jobs=2, device=device).fit(X, Y)
    expected = model.predict(X)

    def repeat():
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.set_params(device="auto").fit(X, Y).predict(X), expected)

    child = multiprocessing.get_context("fork").Process(target=repeat)
    child.start()
    child.join(HANG_SECONDS)
    child.kill()
    assert child.exitcode == 0


def test_eight_threads_predict_at_once(device):
    model = RandomForestClassifier(5, min_samples_leaf=3, random_state=0, n_jobs=2, device=device).fit(X, Y.round())
    parts = [X[start : start + 200] for start in range(0, 800, 25)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.predict_proba, parts, timeout=HANG_SECONDS))
    assert_array_equal(answers, [model.set_params(device="cpu").predict_proba(part) for part in parts])


def test_four_threads_fit_at_once(device):
    def grow(seed, device=device):
        model = clone(template).set_params(random_state=seed, device=device)
        return joblib.hash(model.fit(X, Y).forest_)

    template = RandomForestRegressor(3, n_jobs=2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grow, range(8), timeout=HANG_SECONDS)) == [grow(seed, "cpu") for seed in range(8)]
