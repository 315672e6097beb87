"""Compare the size and the loading time of a model file with scikit-learn's pickle and, if installed, YDF's model.

python -m bench.model_files [--data FOLDER]
"""

import argparse
import importlib.util
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import sklearn.ensemble

import gpuforest

from .datasets import Dataset, find_parquet, higgs_like, read_parquet

REPEATS = 5


class Cost(NamedTuple):
    size: int  # bytes
    save: float  # seconds
    load: float


def _seconds(job: Callable[[], Any], repeats: int = 1) -> float:
    """The fastest run, not counting the time to free its result."""
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), job()
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def _fit(library: Any, data: Dataset, settings: dict[str, Any]) -> Any:
    forest = library.RandomForestRegressor if data.task == "regression" else library.RandomForestClassifier
    return forest(random_state=0, n_jobs=-1, **settings).fit(data.X, data.y)


def ours(data: Dataset, settings: dict[str, Any], path: Path) -> Cost:
    model = _fit(gpuforest, data, settings)
    save = _seconds(lambda: model.save(path))
    return Cost(path.stat().st_size, save, _seconds(lambda: gpuforest.load(path), REPEATS))


def scikit_learn(data: Dataset, settings: dict[str, Any], path: Path) -> Cost:
    def load() -> Any:
        with path.open("rb") as file:
            return pickle.load(file)

    model = _fit(sklearn.ensemble, data, settings)
    with path.open("wb") as file:
        save = _seconds(lambda: pickle.dump(model, file, pickle.HIGHEST_PROTOCOL))
    return Cost(path.stat().st_size, save, _seconds(load, REPEATS))


def yggdrasil(data: Dataset, settings: dict[str, Any], path: Path) -> Cost:
    import ydf

    ydf.verbose(0)
    is_regression, n_features = data.task == "regression", data.X.shape[1]
    model = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.REGRESSION if is_regression else ydf.Task.CLASSIFICATION,
        num_trees=settings["n_estimators"],
        max_depth=-1,
        min_examples=settings["min_samples_leaf"],
        num_candidate_attributes=n_features if is_regression else int(n_features**0.5),
        winner_take_all=False,
        compute_oob_performances=False,
    ).train({f"x{index}": column for index, column in enumerate(data.X.T.copy())} | {"y": data.y})
    save = _seconds(lambda: model.save(str(path)))
    return Cost(sum(file.stat().st_size for file in path.iterdir()), save, _seconds(lambda: ydf.load_model(str(path))))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.model_files", description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="Parquet files, or folders of them")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--min-samples-leaf", type=int, default=1)
    options = parser.parse_args(arguments)
    datasets = {name: read_parquet(path) for name, path in find_parquet(options.data).items()}
    datasets = datasets or {"higgs-like": Dataset(*higgs_like(20_000), "classification")}
    libraries = {"gpuforest": ours, "scikit-learn": scikit_learn}
    if importlib.util.find_spec("ydf"):
        libraries["YDF"] = yggdrasil

    settings = {"n_estimators": options.trees, "min_samples_leaf": options.min_samples_leaf}
    print(f"{settings}, {joblib.cpu_count()} cores. Ratios are to gpuforest.\n")
    print("| data | library | MB | ratio | save, ms | load, ms | ratio |\n|---|---|--:|--:|--:|--:|--:|")
    for name, data in datasets.items():
        costs: list[Cost] = []
        for library, measure in libraries.items():
            with tempfile.TemporaryDirectory() as folder:
                costs.append(cost := measure(data, settings, Path(folder, "model")))
            size = f"{cost.size / 1e6:.1f} | {cost.size / costs[0].size:.1f}"
            times = f"{cost.save * 1e3:.0f} | {cost.load * 1e3:.0f} | {cost.load / costs[0].load:.1f}"
            print(f"| {name} | {library} | {size} | {times} |", flush=True)


if __name__ == "__main__":
    main()
