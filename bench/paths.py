"""The CPU's other paths: one row, threads, ten times the rows, starting up, and running under load."""

import argparse
import itertools
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import GridSearchCV

import gpuforest
import gpuforest_kernels
from bench.datasets import Task, higgs_like
from bench.report import markdown_table
from gpuforest.runtime.devices import count_threads
from gpuforest_kernels.cpu import backend

Line = tuple[str, str, str]  # what, the measurement, and what it is set against

IRIS = """
import time
from {} import RandomForestClassifier
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
start = time.perf_counter()
assert (RandomForestClassifier(random_state=0).fit(X, y).predict(X) == y).all()
print(time.perf_counter() - start)
"""


def _forest(library: Any, task: Task, **parameters: Any) -> Any:
    kind = library.RandomForestClassifier if task == "classification" else library.RandomForestRegressor
    return kind(random_state=0, **parameters, **({"device": "cpu"} if library is gpuforest else {}))


def _microseconds(predict: Callable[[Any], Any], rows: Sequence[Any], n_calls: int) -> float:
    turns = itertools.cycle(rows)
    predict(rows[0])
    return median(timeit.repeat(lambda: predict(next(turns)), number=n_calls, repeat=5)) / n_calls * 1e6


def _onnx_predictor(model: Any, example: np.ndarray, n_threads: int) -> Callable[[Any], Any]:
    import onnxruntime
    import skl2onnx

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = n_threads
    graph = skl2onnx.to_onnx(model, example, options={"zipmap": False} if hasattr(model, "classes_") else None)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    return lambda row: session.run(None, {"X": row})


def one_row(options: argparse.Namespace) -> Iterator[Line]:
    tasks: list[Task] = ["classification", "regression"]
    for task in tasks:
        X, y = higgs_like(options.small_rows + 1000, task=task)
        rows, X, y = np.split(X[:1000], 1000), X[1000:], y[1000:]
        ours, theirs = (_forest(library, task).fit(X, y) for library in (gpuforest, ensemble))
        for name, some in ("the same row", rows[:1]), ("new rows", rows):
            onnx = min(_microseconds(_onnx_predictor(theirs, rows[0], n), some, 2000) for n in {1, count_threads(None)})
            own = _microseconds(ours.predict, some, 2000)
            yield f"one row from NumPy, {task}, {name}", f"{own:.1f} µs", f"ONNX Runtime: {onnx:.1f} µs"

        frame = pd.DataFrame(X).add_prefix("x")
        frames = [frame.iloc[row : row + 1] for row in range(50)]
        own, peer = (_microseconds(model.fit(frame, y).predict, frames, 50) for model in (ours, theirs))
        yield f"one row from pandas, {task}", f"{own:.0f} µs", f"scikit-learn: {peer:,.0f} µs, or {peer / own:.0f}x"


def _fit_seconds(X: np.ndarray, y: np.ndarray, n_threads: int, n_trees: int) -> tuple[float, float]:
    """The median fit's seconds, and the share of its processor time that was not spread over the threads.

    That is the calling thread's, less its own part of the jobs that all threads share.
    """
    forest, runs = _forest(gpuforest, "classification", n_jobs=n_threads, n_estimators=n_trees), []
    side_by_side, shared = backend._side_by_side, list[float]()

    def timed_side_by_side(function: Callable[[Any], Any], tasks: list[Any]) -> Iterator[Any]:
        def timed(task: Any) -> Any:
            start, result = time.thread_time(), function(task)
            shared.append((time.thread_time() - start) * (threading.current_thread() is threading.main_thread()))
            return result

        return side_by_side(timed, tasks)

    for _ in range(3):
        shared.clear()
        wall, own, total = time.perf_counter(), time.thread_time(), time.process_time()
        with mock.patch.object(backend, "_side_by_side", timed_side_by_side):
            forest.fit(X, y)
        serial = time.thread_time() - own - sum(shared)
        runs.append((time.perf_counter() - wall, serial / (time.process_time() - total)))
    return sorted(runs)[1]


def threads(options: argparse.Namespace) -> Iterator[Line]:
    X, y = higgs_like(options.rows)
    _fit_seconds(X, y, 2, 2)
    for n_rows in options.rows // 10, options.rows:
        (one, _), (two, serial) = (_fit_seconds(X[:n_rows], y[:n_rows], n_threads, 100) for n_threads in (1, 2))
        yield f"2 threads against 1, {n_rows:,} rows", f"{one / two:.2f}x", f"{two:.2f} s against {one:.2f} s"
        yield f"work on one thread, {n_rows:,} rows", f"{serial:.1%}", "of the processor time"


def growth(options: argparse.Namespace) -> Iterator[Line]:
    X, y = higgs_like(10 * options.rows)
    sizes = [options.rows // 10, options.rows, 10 * options.rows]
    seconds = [_fit_seconds(X[:n_rows], y[:n_rows], 2, 20)[0] for n_rows in sizes]
    for (fewer, more), (short, long) in zip(itertools.pairwise(sizes), itertools.pairwise(seconds), strict=True):
        expected = 10 * math.log(more) / math.log(fewer)
        yield f"from {fewer:,} to {more:,} rows", f"{long / short:.1f}x the time", f"n log n: {expected:.1f}x"


def _start_iris(library: str = "gpuforest", **environment: str) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", "-c", IRIS.format(library)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def _finish(process: subprocess.Popen[str]) -> float:
    """The seconds of its fit and prediction."""
    output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"A process ended with status {process.returncode}.")
    return float(output)


def starting(options: argparse.Namespace) -> Iterator[Line]:
    def run(library: str, cache: str) -> tuple[float, float]:
        start = time.perf_counter()
        return _finish(_start_iris(library, GPUFOREST_CACHE=cache)), time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        work, whole = run("gpuforest", cache)
        yield "the first fit and prediction ever", f"{work:.1f} s", f"{whole:.1f} s with Python and the imports"
        runs = [[run(library, cache)[1] for library in ("gpuforest", "sklearn.ensemble")] for _ in range(5)]
    own, peer = np.median(runs, axis=0)
    yield "a new process: import, fit Iris, predict", f"{own:.2f} s", f"scikit-learn: {peer:.2f} s"


def load(options: argparse.Namespace) -> Iterator[Line]:
    """Each raises if a process fails."""
    with tempfile.TemporaryDirectory() as folder:
        slowest = max(map(_finish, [_start_iris(GPUFOREST_CACHE=f"{folder}/cache") for _ in range(8)]))
        reused = _finish(_start_iris(GPUFOREST_CACHE=f"{folder}/cache"))
        yield "8 processes on an empty cache", f"all done in {slowest:.0f} s", f"the next takes {reused:.1f} s"

        install = Path(folder, "install")
        for package in gpuforest, gpuforest_kernels:
            shutil.copytree(package.__path__[0], install / package.__name__)
        for path in install, *install.rglob("*"):
            path.chmod(0o555)
        before = sorted(install.rglob("*"))
        blocked = str(install / "gpuforest" / "__init__.py")  # a file in the cache's way stops even the superuser
        seconds = _finish(_start_iris(PYTHONPATH=str(install), PYTHONDONTWRITEBYTECODE="1", GPUFOREST_CACHE=blocked))
        n_written = len(list(install.rglob("*"))) - len(before)
        yield "a read-only install with no cache", f"{seconds:.1f} s", f"{n_written} files written"

    forest, grid = _forest(gpuforest, "classification"), {"max_depth": [8, None]}
    search = GridSearchCV(forest, grid, scoring=lambda model, X, y: count_threads(model.n_jobs), n_jobs=2, cv=2)
    most = search.fit(*higgs_like(options.small_rows)).cv_results_["mean_test_score"].max()
    yield "inside GridSearchCV(n_jobs=2)", f"{most:.0f} thread(s) a worker", f"{count_threads(None)} cores"


PARTS = {"one-row": one_row, "threads": threads, "growth": growth, "starting": starting, "load": load}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench paths", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--rows", type=int, default=200_000, help="for threads and growth (default: %(default)s)")
    parser.add_argument("--small-rows", type=int, default=5000, help="for one row and load (default: %(default)s)")
    options = parser.parse_args(argv)
    print(
        markdown_table(
            ["path", "measured", "beside"], [line for part in options.parts for line in PARTS[part](options)]
        )
    )


if __name__ == "__main__":
    main()
