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

from bench.datasets import Split, sample_weights
from bench.libraries import LIBRARIES, Library, Settings
from bench.memory import PeakMemory
from bench.result import Result

# Quick, yet enough rows to reach every kernel: those for large nodes, and for columns with many distinct values.
WARM_UP_ROWS = 10_000
WARM_UP_TREES = 2


def write_split(folder: Path, split: Split) -> None:
    with (folder / "split.pickle").open("wb") as file:
        pickle.dump(split, file, protocol=5)  # which writes arrays without copying them


def read_split(folder: Path) -> Split:
    with (folder / "split.pickle").open("rb") as file:
        return pickle.load(file)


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


def fit_arguments(settings: Settings, X: Any, y: np.ndarray) -> tuple[Any, ...]:
    return (X, y, sample_weights(len(y))) if settings.option.weighted else (X, y)


def warm_up(library: Library, settings: Settings, split: Split) -> float:
    """Time a tiny fit and prediction, which pay for compiling, loading kernels and starting the device.

    Kernels are compiled for each kind of input, so it has the case's own data, weights and parameters.
    """
    rows = np.arange(min(WARM_UP_ROWS, len(split.y_train)))
    if split.task == "classification":
        rows = np.union1d(rows, np.unique(split.y_train, return_index=True)[1])  # a row of every class
    model = library.build(replace(settings, trees=WARM_UP_TREES))
    fit_seconds, _ = timed(model.fit, *fit_arguments(settings, split.X_train[rows], split.y_train[rows]))
    library.verify(model)
    predict_seconds, _ = timed(model.predict, split.X_test[:WARM_UP_ROWS])
    return fit_seconds + predict_seconds


def measure(result: Result, split: Split) -> Iterator[Result]:
    """Fill in the result, and yield it after each fit. The first fit also gives every other figure."""
    library = LIBRARIES[result.library]
    result.first_call_seconds = warm_up(library, result.settings, split)
    arguments = fit_arguments(result.settings, split.X_train, split.y_train)
    for repeat in range(result.repeats):
        model = library.build(result.settings)
        gc.collect()
        with PeakMemory() as peak:
            result.fit_seconds.append(timed(model.fit, *arguments)[0])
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
        if split.task == "classification":
            result.predict_proba_seconds.append(timed(model.predict_proba, split.X_test)[0])
    metric = accuracy_score if split.task == "classification" else r2_score
    result.score = float(metric(split.y_test, predicted))


def main(folder: Path) -> None:
    result = read_result(folder)
    split = read_split(folder)
    try:
        for progress in measure(result, split):
            write_result(folder, progress)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        write_result(folder, replace(result, error=f"{type(error).__name__}: {first_line}"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
