"""A real cluster of several processes gives the forest of one machine."""

import copy
import os
import pickle
import re
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Future, KilledWorker, LocalCluster
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpuforest
import gpuforest.dask
from gpuforest.cli import parquet
from gpuforest.dask import cluster
from gpuforest.model.forest import Forest
from tests.cli.test_command_line import shell as shell
from tests.data.test_large_data import SHEET, outcome, write_folder
from tests.partitioned import AMOUNTS, CASES, CUTS, FRAME, LABELS, NUMBERS, WEIGHTS, cut, forest, learned, regressor

PATIENCE = 200  # seconds, for what takes one or two on an idle machine
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # or it takes port 8787 all the same
}

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture(scope="module", autouse=True)
def settings():
    """A LocalCluster gives up a worker that is slow to come back, and Dask turns booleans with None into text."""
    limits = "comm.timeouts.connect", "comm.timeouts.tcp", "deploy.lost-worker-timeout"
    patient = {f"distributed.{name}": f"{PATIENCE}s" for name in limits}
    with dask.config.set(patient | {"dataframe.convert-string": False}):
        yield


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit="4GB", **LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def lone_worker():
    """A worker in this process, which sees what a test patches."""
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **LOOPBACK) as local, Client(local) as client:
        yield client


def spread(rows, cuts=CUTS):
    if isinstance(rows, pd.DataFrame):
        return dd.from_map(lambda part: part, cut(rows, cuts), meta=rows[:0])
    return None if rows is None else da.from_array(rows, (tuple(np.diff(cuts)), *[2] * (rows.ndim - 1)))


def wait_until(is_so):
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def list_tasks(client):
    return set(client.run_on_scheduler(lambda dask_scheduler: list(map(str, dask_scheduler.tasks))))


@pytest.mark.parametrize("name", CASES)
def test_each_option_gives_the_forest_of_one_machine(client, name):
    model, X, y, weights = CASES[name]
    expected = clone(model).fit(X, y, weights)
    fitted = gpuforest.dask.fit(clone(model), spread(X), spread(y, [0, 77, 600]), spread(weights), client)
    assert learned(fitted) == learned(expected)
    assert fitted.device_reason_.endswith("(on 2 Dask workers)")


@pytest.mark.parametrize("X", [FRAME, sparse.csr_array(NUMBERS)], ids=["frame", "sparse"])
def test_local_data(client, X):
    fitted = gpuforest.dask.fit(forest(), X, LABELS, WEIGHTS, client)
    assert learned(fitted) == learned(forest().fit(X, LABELS, WEIGHTS))


def test_columns_with_more_values_than_levels_and_partitions_of_unknown_length(client):
    X = np.random.default_rng(0).lognormal(size=(160_000, 2))
    lazy, kept = da.from_array(X, (25_000, 2)), X[X[:, 0] > 0.2]
    lazy, model = lazy[lazy[:, 0] > 0.2], regressor(n_estimators=4, max_samples=2000)
    fitted = gpuforest.dask.fit(clone(model), lazy, lazy[:, 1], client=client)
    assert learned(fitted) == learned(model.fit(kept, kept[:, 1]))


def test_labels_and_weights_follow_the_index(client):
    shuffled = np.random.default_rng(0).permutation(len(FRAME))
    y, weights = pd.Series(LABELS).iloc[shuffled], dd.from_pandas(pd.Series(WEIGHTS)[::-1], 3, sort=False)
    fitted = gpuforest.dask.fit(forest(), dd.from_pandas(FRAME.iloc[shuffled], 4), y, weights, client)
    assert learned(fitted) == learned(forest().fit(FRAME, pd.Series(LABELS), WEIGHTS))


def test_ordered_levels_zones_and_labels_reach_the_model(client):
    grades = pd.Categorical(FRAME["plot"] // 10, range(12, -1, -1), ordered=True)
    X = pd.DataFrame({7: grades, 3: FRAME["sown"].dt.tz_localize("Asia/Tokyo"), 5: AMOUNTS.astype(str)})
    model = regressor(monotonic_cst={7: 1})
    fitted = gpuforest.dask.fit(clone(model), spread(X), AMOUNTS, client=client)
    assert fitted.forest_.ordered == (0,) and learned(fitted) == learned(model.fit(X, AMOUNTS))
    with pytest.raises(ValueError, match="3 is where 7 was"):
        gpuforest.dask.predict(fitted, spread(X[[3, 7, 5]]), client)
    X[3] = X[3].dt.tz_localize(None)
    with pytest.warns(UserWarning, match="Column 3 of X has no time zone"):
        gpuforest.dask.predict(fitted, spread(X), client)


def test_fits_inside_tasks_that_take_every_thread(client):
    def fit(model, X, y):
        return gpuforest.dask.fit(model, da.from_array(X, (200, -1)), y)

    tasks = [client.submit(fit, forest(), NUMBERS, LABELS, pure=False) for _ in range(4)]
    expected = learned(forest().fit(NUMBERS, LABELS))
    assert all(learned(task.result(PATIENCE)) == expected for task in tasks)


def test_a_shuffle_keeps_each_row_with_its_label(client):
    frame = dd.from_pandas(FRAME[["plot", "fine"]].assign(target=FRAME["plot"] % 2), npartitions=8)
    with client.as_current():
        frame = frame.shuffle("fine", shuffle_method="p2p")
        model = gpuforest.dask.fit(gpuforest.DecisionTreeRegressor(), frame[["plot"]], frame["target"], client=client)
    assert_array_equal(model.predict(FRAME[["plot"]]), FRAME["plot"] % 2)


def test_a_warm_start_moves_between_a_machine_and_a_cluster(client):
    model = forest(n_estimators=20, warm_start=True).fit(FRAME, LABELS)
    gpuforest.dask.fit(model.set_params(n_estimators=27), spread(FRAME), LABELS, client=client)
    assert learned(model) == learned(forest(warm_start=True).fit(FRAME, LABELS))
    here = copy.copy(model.set_params(n_estimators=30, oob_score=False)).fit(FRAME[::-1], LABELS)
    gpuforest.dask.fit(model, spread(FRAME[::-1]), LABELS, client=client)
    assert_array_equal(model.predict_proba(FRAME), here.predict_proba(FRAME))


def test_x_stays_on_the_workers_and_the_trees_are_divided_and_nothing_is_left(client, capsys, monkeypatch):
    def note(fetch):
        return lambda *call, **options: fetched.append(result := fetch(*call, **options)) or result

    def has_come(values):
        return values.tobytes() in pickle.dumps(fetched)

    X, fetched = spread(NUMBERS), []
    monkeypatch.setattr(Future, "result", note(Future.result))
    monkeypatch.setattr(Client, "gather", note(Client.gather))
    before = list_tasks(client)
    gpuforest.dask.fit(forest(verbose=1), X, LABELS, client=client)
    assert re.search(r"2 Dask workers.*grew 27 of 27 trees", capsys.readouterr().err)
    batches = [done.value for done in fetched if isinstance(getattr(done, "value", None), Forest)]
    assert sorted(batch.n_trees for batch in batches) == [6, 7, 7, 7]  # one for each thread
    wait_until(lambda: list_tasks(client) <= before)
    assert not has_come(NUMBERS[-1])
    client.compute(X).result()
    assert has_come(NUMBERS[-1])


def test_a_worker_that_is_killed_while_it_grows_trees_changes_nothing(client, monkeypatch, tmp_path):
    """It is the one that made the bins. The other has them only if they have been sent by then."""
    grow, assemble = cluster.grow_forest, cluster.assemble

    def assemble_and_sign(*arguments):
        if not any(tmp_path.iterdir()):
            (tmp_path / str(os.getpid())).touch()
        return assemble(*arguments)

    def grow_or_die(*arguments):
        if (tmp_path / str(os.getpid())).exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return grow(*arguments)

    before = set(client.run(os.getpid).values())
    monkeypatch.setattr(cluster, "assemble", assemble_and_sign)
    monkeypatch.setattr(cluster, "grow_forest", grow_or_die)
    fitted = gpuforest.dask.fit(forest(), spread(FRAME), spread(LABELS), WEIGHTS, client)
    assert learned(fitted) == learned(forest().fit(FRAME, LABELS, WEIGHTS))
    client.wait_for_workers(2, PATIENCE)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_a_task_that_kills_every_worker_is_named():
    death = KilledWorker("gpuforest_assemble-1", None, 3)
    with pytest.raises(RuntimeError, match=r"gpuforest_assemble-1 died.*memory"), cluster.explaining_deaths():
        raise death


def test_bins_that_exceed_a_worker_are_refused_before_any_is_read(client):
    X = da.empty((10**7, 1000), chunks=(10**6, -1)).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))
    with pytest.raises(MemoryError, match=r"10,000,000 rows x 1,000 columns take 10\.0 GB.*tcp://127.* has 4\.0 GB"):
        gpuforest.dask.fit(forest(), X, da.zeros(10**7), client=client)


def test_bins_are_refused_when_they_prove_to_take_two_bytes(client, monkeypatch):
    monkeypatch.setattr(cluster, "ROOM_FOR_BINS", 4e9 / FRAME.size / 1.5)
    with pytest.raises(MemoryError, match="600 rows x 6 columns"):
        gpuforest.dask.fit(forest(), spread(FRAME), LABELS, client=client)
    gpuforest.dask.fit(forest(max_bins=200), spread(FRAME.assign(soil=0)), LABELS, client=client)


def with_last(column, value):
    changed = FRAME.astype({column: object})
    changed.loc[CUTS[-2] :, column] = value
    return changed


@pytest.mark.parametrize(
    ("X", "y", "error", "words"),
    [
        (lambda: spread(NUMBERS).map_blocks(lambda _: {}["disk"], meta=NUMBERS[:0]), LABELS, KeyError, "disk"),
        (lambda: spread(with_last("size", np.inf)), LABELS, ValueError, "infinity in column 'size'"),
        (lambda: spread(with_last("plot", "a")), LABELS, TypeError, r"'plot'.*partitions \(category, number\)"),
        (lambda: spread(FRAME), LABELS[1:], ValueError, "X has 600 rows, and y has 599"),
        (lambda: spread(FRAME[:0], [0, 0, 0]), [], ValueError, "X is empty"),
        (lambda: spread(AMOUNTS), LABELS, ValueError, "2-D Dask array"),
    ],
)
def test_bad_data_gives_its_cause_and_leaves_the_estimator_unfitted(client, X, y, error, words):
    model = forest()
    with pytest.raises(error, match=words):
        gpuforest.dask.fit(model, X(), y, client=client)
    assert not hasattr(model, "forest_")


def test_a_task_that_fails_gives_its_cause_and_ends_the_others(client):
    before = list_tasks(client)
    with pytest.raises(RuntimeError, match="device='cuda:99' was asked for") as caught:
        gpuforest.dask.fit(forest(device="cuda:99"), NUMBERS, LABELS, client=client)
    wait_until(lambda: list_tasks(client) <= before)
    assert caught.tb  # which holds the futures


def test_workers_with_other_kernels_are_refused(client, monkeypatch):
    monkeypatch.setattr(cluster, "source_hash", lambda: "other")
    with pytest.raises(RuntimeError, match="another version of gpuforest"):
        gpuforest.dask.fit(forest(), NUMBERS, LABELS, client=client)


def test_what_cannot_be_fitted_is_named():
    class Own(gpuforest.RandomForestClassifier):
        def fit(self, X, y):
            return super().fit(X, y)

    for model in Own(), gpuforest.ID3Classifier():
        with pytest.raises(TypeError, match=f"cannot fit a {type(model).__name__}"):
            gpuforest.dask.fit(model, NUMBERS, LABELS)
    with pytest.raises(ValueError, match="no Dask client"):
        gpuforest.dask.fit(forest(), NUMBERS, LABELS)
    with (
        LocalCluster(n_workers=0, processes=False, **LOOPBACK) as empty,
        Client(empty),
        pytest.raises(RuntimeError, match="no workers"),
    ):
        gpuforest.dask.fit(forest(), NUMBERS, LABELS)


@pytest.mark.parametrize("name", ["table", "weighted votes"])
def test_a_worker_with_a_gpu_gives_the_same_forest(cuda, lone_worker, name):
    model, X, y, weights = CASES[name]
    fitted = gpuforest.dask.fit(clone(model).set_params(device=cuda, max_depth=3), spread(X), y, weights)
    assert fitted.device_ == "cuda:0"
    assert learned(fitted) == learned(clone(model).set_params(device="cpu", max_depth=3).fit(X, y, weights))


def test_a_worker_whose_gpu_is_full_says_so_and_takes_its_cpu(cuda, lone_worker, monkeypatch):
    def refuse(*_):
        raise MemoryError("out of memory")

    monkeypatch.setattr("gpuforest_kernels.cuda.backend.CudaBackend.empty_bins", refuse)
    monkeypatch.setattr(gpuforest.runtime.devices.Work, "on_cpu", lambda *_: 1e9)
    with pytest.warns(RuntimeWarning) as caught:
        fitted = gpuforest.dask.fit(forest(oob_score=False), NUMBERS, LABELS)
    assert any("A worker ran on its CPU, since cuda:0 has too little" in str(own.message) for own in caught)
    assert fitted.device_ == "cpu"


@pytest.mark.parametrize("name", ["table", "balanced", "outputs", "extra trees", "one tree"])
def test_predictions_are_those_of_the_estimator(client, name):
    model, X, y, _ = CASES[name]
    model, lazy = clone(model).fit(X, y), spread(X)
    pairs = [(gpuforest.dask.predict(model, lazy, client), model.predict(X))]
    if hasattr(model, "classes_"):
        ours, theirs = gpuforest.dask.predict_proba(model, lazy, client), model.predict_proba(X)
        pairs += zip(ours, theirs, strict=True) if model.n_outputs_ > 1 else [(ours, theirs)]
    for result, expected in pairs:
        assert result.npartitions == len(CUTS) - 1 and result.ndim == expected.ndim
        assert_array_equal(client.compute(result).result(), expected)


def test_predictions_are_lazy_and_need_no_cluster():
    X = FRAME.set_axis(FRAME.index * 2 + 5)
    model = forest().fit(X, LABELS)
    expected = pd.DataFrame(model.predict_proba(X), X.index, model.classes_.tolist())
    shares, local = gpuforest.dask.predict_proba(model, spread(X)), gpuforest.dask.predict_proba(model, X)
    failing = gpuforest.dask.predict(model, spread(X.assign(size=np.inf)))
    model.fit(X, LABELS[::-1])
    pd.testing.assert_frame_equal(shares.compute(), expected)
    assert_array_equal(local.compute(), expected)
    with pytest.raises(ValueError, match="infinity"):
        failing.compute()


def test_a_prediction_that_cannot_work_is_refused_at_once():
    with pytest.raises(NotFittedError):
        gpuforest.dask.predict(forest(), spread(NUMBERS))
    with pytest.raises(TypeError, match="needs a classifier"):
        gpuforest.dask.predict_proba(regressor().fit(NUMBERS, AMOUNTS), spread(NUMBERS))
    with pytest.raises(ValueError, match="yet now missing:\n- soil"):
        gpuforest.dask.predict(forest().fit(FRAME, LABELS), spread(FRAME).drop(columns="soil"))


def test_the_command_trains_on_a_cluster(client, shell, monkeypatch):
    scheduler = "--scheduler", client.scheduler.address
    write_folder(SHEET)
    SHEET.to_csv("data.csv", index=False)
    assert outcome(shell, "data.csv", *scheduler) == outcome(shell, "data.csv")
    expected, stretches, read = outcome(shell, "folder"), [], parquet.read_rows
    monkeypatch.setattr(parquet, "read_rows", lambda *call: stretches.append(call[1]) or read(*call))
    assert outcome(shell, "folder", *scheduler) == expected and "on 2 Dask workers" in shell.out
    assert stretches == [range(1)]  # the client has read only the start of the first file


def test_the_command_names_a_scheduler_that_has_gone(shell):
    with LocalCluster(n_workers=0, processes=False, **LOOPBACK) as local:
        address = local.scheduler_address
    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        assert shell.train("a,label\n1,2\n", "--scheduler", address) == 1
    assert f"No Dask scheduler answers at {address}" in shell.error


def test_without_dask_the_module_says_what_to_install():
    script = "import sys; sys.modules['dask'] = None; import gpuforest.dask"
    assert (
        "pip install '.[dask]'" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("quantiles", [0.5, "mean", [0.5], [0.1, 0.5, 0.9]], ids=str)
@pytest.mark.parametrize("y", [AMOUNTS, np.c_[AMOUNTS, -AMOUNTS]], ids=["one output", "two outputs"])
@pytest.mark.parametrize("X", [NUMBERS, FRAME], ids=["array", "frame"])
def test_lazy_quantiles_have_the_shape_of_the_estimators(X, y, quantiles):
    model = gpuforest.RandomForestQuantileRegressor(5, default_quantiles=quantiles).fit(X, y)
    expected = model.predict(X)
    if X is FRAME and expected.ndim == 3:
        with pytest.raises(ValueError, match="several quantiles of several outputs"):
            gpuforest.dask.predict(model, spread(X))
        return
    for lazy in gpuforest.dask.predict(model, spread(X)), gpuforest.dask.predict(model, X):
        assert lazy.shape[1:] == expected.shape[1:]
        assert_array_equal(lazy.compute(), expected)


def test_shares_of_classes_that_are_not_text_can_be_written_as_documented(tmp_path):
    model = forest().fit(FRAME, AMOUNTS > 0)
    gpuforest.dask.predict_proba(model, spread(FRAME)).rename(columns=str).to_parquet(tmp_path)
    assert_array_equal(pd.read_parquet(tmp_path)[["False", "True"]], model.predict_proba(FRAME))
