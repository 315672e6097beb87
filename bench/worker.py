"""The process that measures one library on one case: `python -m bench.worker FOLDER`."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from bench.datasets import Split
from bench.libraries import LIBRARIES, Library, Settings
from bench.memory import PeakMemory
from bench.result import Result

ARRAYS = ("X_train", "y_train", "X_test", "y_test")
# Quick, yet enough rows to reach the code for large nodes and for columns with many distinct values.
WARM_UP_ROWS = 5_000
WARM_UP_TREES = 2


def write_split(folder: Path, split: Split) -> None:
    for name in ARRAYS:
        np.save(folder / f"{name}.npy", getattr(split, name))


def write_result(folder: Path, result: Result) -> None:
    """Replace the file whole, since a timeout can end the worker at any moment."""
    draft = folder / "result.draft"
    draft.write_bytes(pickle.dumps(result))
    draft.replace(folder / "result.pickle")


def read_result(folder: Path) -> Result:
    return pickle.loads((folder / "result.pickle").read_bytes())


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = perf_counter()
    value = function(*arguments)
    return perf_counter() - start, value


def warm_up(library: Library, settings: Settings, split: Split) -> float:
    """Time a tiny fit and prediction, which pay for compiling, loading kernels and starting the device."""
    rows = np.arange(min(WARM_UP_ROWS, len(split.y_train)))
    if split.task == "classification":
        rows = np.union1d(rows, np.unique(split.y_train, return_index=True)[1])  # a row of every class
    model = library.build(replace(settings, trees=WARM_UP_TREES))
    fit_seconds, _ = timed(model.fit, split.X_train[rows], split.y_train[rows])
    library.verify(model)
    predict_seconds, _ = timed(model.predict, split.X_test[:WARM_UP_ROWS])
    return fit_seconds + predict_seconds


def measure(result: Result, split: Split) -> Iterator[Result]:
    """Fill in the result, and yield it after each fit. The first fit also gives every other figure."""
    library = LIBRARIES[result.library]
    result.first_call_seconds = warm_up(library, result.settings, split)
    for repeat in range(result.repeats):
        model = library.build(result.settings)
        gc.collect()
        with PeakMemory() as peak:
            result.fit_seconds.append(timed(model.fit, split.X_train, split.y_train)[0])
        library.verify(model)
        if repeat == 0:
            result.peak_bytes = peak.bytes
            _measure_predictions(result, model, split)
            result.nodes = int(library.count_nodes(model))
        yield result


def _measure_predictions(result: Result, model: Any, split: Split) -> None:
    for _ in range(result.repeats):
        seconds, predicted = timed(model.predict, split.X_test)
        result.predict_seconds.append(seconds)
    metric = accuracy_score if split.task == "classification" else r2_score
    result.score = float(metric(split.y_test, predicted))


def main(folder: Path) -> None:
    result = read_result(folder)
    split = Split(**{name: np.load(folder / f"{name}.npy") for name in ARRAYS}, task=result.settings.task)
    try:
        for progress in measure(result, split):
            write_result(folder, progress)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        write_result(folder, replace(result, error=f"{type(error).__name__}: {first_line}"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
