"""The benchmark's data, bookkeeping and command lines. Nothing here asserts a time."""

import gzip
import json
import mmap
import struct

import numpy as np
import pandas as pd
import pytest

from bench import accuracy, cases, datasets, memory, report, runner, worker
from bench.__main__ import main
from bench.accuracy import Comparison
from bench.libraries import LIBRARIES, Settings
from bench.result import Result


@pytest.fixture
def table(tmp_path):
    X, y = datasets.higgs_like(100)
    path = tmp_path / "table.parquet"
    pd.DataFrame({"number": X[:, 0], "word": ["b", "a", None, "c"] * 25, "target": y}).to_parquet(path)
    return path


def test_generated_data_do_not_depend_on_the_thread_count(monkeypatch):
    def generate(threads):
        monkeypatch.setattr(datasets.joblib, "cpu_count", lambda: threads)
        return datasets.higgs_like(2 * datasets.BLOCK_ROWS + 5, columns=30)

    (X, y), (other_X, other_y) = generate(1), generate(3)
    assert np.array_equal(X, other_X) and np.array_equal(y, other_y)
    assert X.dtype == np.float32 and X.flags.c_contiguous
    assert not np.array_equal(X[0], X[datasets.BLOCK_ROWS])


def test_generated_classes_are_cut_from_the_regression_target():
    _, signal = datasets.higgs_like(1000, task="regression")
    assert np.array_equal(datasets.higgs_like(1000)[1], signal > 0)
    assert np.array_equal(datasets.higgs_like(1000, n_classes=10)[1][signal.argsort()], np.arange(1000) // 100)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["no", "yes"], "classification"),
        (pd.Categorical([0.5, 1.5]), "classification"),
        ([True, False], "classification"),
        ([1.0, 2.0], "classification"),
        ([0.5, 1.0], "regression"),
        (range(datasets.MOST_CLASSES + 1), "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, task):
    assert datasets.guess_task(pd.Series(labels)) == task


def test_strings_become_codes_and_missing_values_are_filled_only_for_timing(table):
    np.testing.assert_array_equal(datasets.read_parquet(table).X[:4, 1], [1, 0, np.nan, 2])
    (case,) = cases.from_files([table.parent])
    split = case.load()
    assert (len(split.y_train), len(split.y_test)) == (80, 20)
    assert np.isfinite(split.X_train).all() and np.isfinite(split.X_test).all()


def test_fashion_mnist_is_read_from_idx_files(tmp_path):
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 2, 2, 2) + bytes(range(8))
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I2B", 0x801, 2, 9, 3)))
    X, y, _ = datasets.read_fashion_mnist(tmp_path)
    assert X.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]] * 2
    assert y.tolist() == [9, 3] * 2


def test_names_select_among_files_or_add_to_them():
    files = [cases.Case(name, cases.generated(10)) for name in ("a", "b")]
    assert [case.name for case in cases.select(["rows-500"], files)] == ["a", "b", "rows-500"]
    assert [case.name for case in cases.select(["b", "rows-500"], files)] == ["b", "rows-500"]
    with pytest.raises(ValueError, match="No case is called c"):
        cases.select(["c"], files)


def test_options_are_selected_as_a_group():
    assert cases.select(["options", "oob-small"]) == list(cases.OPTION_CASES)
    assert not {case.name for case in cases.select([])} & {"oob-small", "higgs-1m-oob", "higgs-1m-classes-100"}


@pytest.mark.filterwarnings("ignore::UserWarning")  # two trees leave some rows with no out-of-bag score
@pytest.mark.parametrize(
    ("case", "name"),
    [
        pytest.param(case, name, id=f"{case.name}-{name}")
        for case in cases.OPTION_CASES
        for name in ("gpuforest-cpu", "sklearn", "sklearnex")
        if case.name.endswith("-small") and LIBRARIES[name].supports(case.option)
    ],
)
def test_each_library_runs_the_options_that_it_is_listed_for(case, name):
    pytest.importorskip(LIBRARIES[name].modules[0])
    split = case.load()
    settings = Settings(split.task, split.X_train.shape[1], 2, case.max_depth, 1, case.option)
    assert LIBRARIES[name].build(settings).get_params().items() >= case.option.parameters.items()
    (result,) = worker.measure(Result(case.name, name, settings, 0, 0, repeats=1), split)
    assert result.nodes > 0 and np.isfinite(result.score)


def test_a_peer_is_left_out_of_an_option_that_it_lacks(tmp_path):
    raw = tmp_path / "raw.json"
    options = "--cases sparse-small single-tree-small --libraries sklearnex sklearn --trees 2 --repeats 1 --threads 1"
    assert main(["--json", str(raw), *options.split()]) == 0
    found = [(row["library"], row["settings"]["trees"], row["error"]) for row in json.loads(raw.read_text())["results"]]
    assert found == [("sklearn", 2, None), ("sklearn", 1, None)]


def test_the_lead_is_over_the_fastest_outside_peer_that_finished():
    def result(library, fit, predict, error=None):
        settings = Settings("regression", 1, 1, None, 1)
        return Result("case", library, settings, 4, 1, 1, fit_seconds=[fit], predict_seconds=[predict], error=error)

    results = [
        result("gpuforest-cpu", 1, 1),
        result("sklearn", 8, 2),
        result("sklearnex", 4, 3),
        result("xgboost-cpu", 0.1, 0.1, error="out of memory"),
        result("cuml", 0.1, 0.1),
    ]
    (fit,), (predict,) = (report.leads(results, "gpuforest-cpu", "cpu", stage) for stage in report.STAGES[:2])
    assert (fit.peer.library, fit.ratio) == ("sklearnex", 4)
    assert (predict.peer.library, predict.ratio) == ("sklearn", 2)


def test_peak_memory_counts_what_was_freed_again():
    if not memory._reset_high_water_mark():
        pytest.skip("this system has no exact high-water mark")
    with memory.PeakMemory() as peak, mmap.mmap(-1, 2**26) as pages:  # the heap might have had so much to spare
        np.frombuffer(pages, np.uint8).fill(1)
    assert peak.bytes > 2**25


def test_a_run_reports_each_library_and_keeps_the_raw_numbers(table, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    raw = tmp_path / "raw.json"
    options = "--libraries sklearn cuml --trees 3 --max-depth 1 --repeats 2 --threads 1"
    assert main(["--data", str(table), "--json", str(raw), *options.split()]) == 0
    finished, failed = json.loads(raw.read_text())["results"]
    assert finished["nodes"] == 9 and len(finished["fit_seconds"]) == len(finished["predict_seconds"]) == 2
    assert f"| table | cuml | failed: {failed['error'][:10]}" in capsys.readouterr().out


def test_a_library_that_runs_out_of_time_fails():
    (result,) = runner.run_case(cases.Case("tiny", cases.generated(10)), ["sklearn"], 1, 1, timeout=0.001)
    assert "timed out" in result.error


def test_accuracy_has_a_limit_for_each_set_and_one_for_the_mean():
    assert not accuracy.shortfalls([Comparison("a", 0.896, 0.9), Comparison("b", 0.903, 0.9)])
    (one_set,) = accuracy.shortfalls([Comparison("a", 0.894, 0.9), Comparison("b", 0.91, 0.9)])
    (mean,) = accuracy.shortfalls([Comparison("a", 0.898, 0.9)])
    assert one_set.startswith("a is 0.0060 below") and mean.startswith("The mean is 0.0020 below")


def test_cached_peer_scores_are_reused_only_for_the_same_data(table, tmp_path, monkeypatch):
    data, cache = datasets.read_parquet(table), tmp_path / "scores.json"
    monkeypatch.setattr(accuracy, "held_out_scores", lambda *arguments: {"accuracy": 0.5})
    assert accuracy.peer_scores(data, [], 0, 1, cache) == {"accuracy": 0.5}
    monkeypatch.setattr(accuracy, "held_out_scores", lambda *arguments: {"accuracy": 0.75})
    assert accuracy.peer_scores(data, [], 0, 1, cache) == {"accuracy": 0.5}
    assert accuracy.peer_scores(data._replace(y=1 - data.y), [], 0, 1, cache) == {"accuracy": 0.75}


def test_a_frame_is_set_beside_the_better_of_codes_and_encoded_columns(table, monkeypatch):
    def peer_scores(data, encoded, *_):
        return {"accuracy": 0.75 if encoded == [1] else 0.5, "balanced": 0.25 if encoded else 0.375}

    monkeypatch.setattr(accuracy, "peer_scores", peer_scores)
    rows = accuracy.compare("t", [datasets.read_frame(table)], True, accuracy.make_parser().parse_args([]))
    expected = {"t, codes, accuracy": 0.5, "t, frame, accuracy": 0.75, "t, frame, balanced": 0.375}
    assert {row.name: row.peer for row in rows} == expected
