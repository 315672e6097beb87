"""Compare held-out scores with scikit-learn's, at both libraries' defaults and on the same splits."""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import joblib
import sklearn
import sklearn.ensemble

from bench import datasets
from bench.datasets import Dataset
from bench.report import markdown_table

SPLITS = 10
# A large set holds out enough rows for a few splits to give a steady mean.
LARGE_SET_ROWS = 200_000
LARGE_SET_SPLITS = 3
LOWEST_DIFFERENCE = -0.005
LOWEST_MEAN_DIFFERENCE = -0.001


class Comparison(NamedTuple):
    name: str
    ours: float
    peer: float

    @property
    def difference(self) -> float:
        return self.ours - self.peer


def seeds(data: Dataset) -> range:
    return range(LARGE_SET_SPLITS if len(data.y) > LARGE_SET_ROWS else SPLITS)


def held_out_score(module: Any, data: Dataset, seed: int, **parameters: Any) -> float:
    """Accuracy or R² of the module's forest on one split. Missing values stay NaN."""
    split = datasets.shuffled_split(data, seed)
    forest = module.RandomForestClassifier if data.task == "classification" else module.RandomForestRegressor
    model = forest(random_state=seed, **parameters).fit(split.X_train, split.y_train)
    return float(model.score(split.X_test, split.y_test))


def our_score(data: Dataset, threads: int, device: str) -> float:
    import gpuforest

    return fmean(held_out_score(gpuforest, data, seed, n_jobs=threads, device=device) for seed in seeds(data))


def peer_score(name: str, data: Dataset, threads: int, cache: Path | None) -> float:
    """scikit-learn's mean score. A cached split is reused only for the same data and version."""
    digest = hashlib.sha256(data.X.tobytes() + data.y.tobytes()).hexdigest()[:16]
    scores = []
    for seed in seeds(data):
        key = f"{name}, {data.task}, data {digest}, scikit-learn {sklearn.__version__}, seed {seed}"
        score = _read_cache(cache).get(key)
        if score is None:
            score = held_out_score(sklearn.ensemble, data, seed, n_jobs=threads)
            if cache:
                _add_to_cache(cache, key, score)
        scores.append(score)
    return fmean(scores)


def _read_cache(cache: Path | None) -> dict[str, float]:
    return json.loads(cache.read_text()) if cache and cache.exists() else {}


def _add_to_cache(cache: Path, key: str, score: float) -> None:
    """Replace the file whole, so that an interrupted run leaves it readable."""
    draft = cache.with_name(f"{cache.name}.{os.getpid()}")
    draft.write_text(json.dumps(_read_cache(cache) | {key: score}, indent=1))
    draft.replace(cache)


def shortfalls(comparisons: Sequence[Comparison]) -> list[str]:
    found = [
        f"{comparison.name} is {-comparison.difference:.4f} below scikit-learn; the limit is {-LOWEST_DIFFERENCE}."
        for comparison in comparisons
        if not comparison.difference >= LOWEST_DIFFERENCE  # a NaN score fails too
    ]
    mean = fmean(comparison.difference for comparison in comparisons)
    if mean < LOWEST_MEAN_DIFFERENCE:
        found.append(f"The mean is {-mean:.4f} below scikit-learn; the limit is {-LOWEST_MEAN_DIFFERENCE}.")
    return found


def table(comparisons: Sequence[Comparison]) -> str:
    mean = Comparison("mean", fmean(row.ours for row in comparisons), fmean(row.peer for row in comparisons))
    return markdown_table(
        ["data", "gpuforest", f"scikit-learn {sklearn.__version__}", "difference"],
        [[row.name, f"{row.ours:.4f}", f"{row.peer:.4f}", f"{row.difference:+.4f}"] for row in (*comparisons, mean)],
    )


def compare(files: Iterable[tuple[str, Path]], options: argparse.Namespace) -> list[Comparison]:
    comparisons = []
    for name, path in files:
        data = datasets.read_parquet(path, options.target, options.task)
        peer = peer_score(name, data, options.threads, options.peer_cache)
        progress = f"{name} ({data.task}, {len(seeds(data))} splits): scikit-learn {peer:.4f}"
        if not options.peer_only:
            comparison = Comparison(name, our_score(data, options.threads, options.device), peer)
            comparisons.append(comparison)
            progress += f", gpuforest {comparison.ours:.4f} ({comparison.difference:+.4f})"
        print(progress, file=sys.stderr, flush=True)
    return comparisons


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench.accuracy",
        description=__doc__,
        epilog=f"Exits with 1 if a set's difference is below {LOWEST_DIFFERENCE} or the mean difference is below "
        f"{LOWEST_MEAN_DIFFERENCE}.",
    )
    add = parser.add_argument
    add("--data", type=Path, nargs="+", required=True, metavar="PATH", help="Parquet files, or folders of them")
    add("--target", default="target", help="the label column (default: %(default)s)")
    add("--task", choices=["classification", "regression"], help="default: guessed, as by `python -m bench`")
    add("--device", default="auto", help="where gpuforest runs (default: %(default)s)")
    add("--threads", type=int, default=joblib.cpu_count(), help="default: every usable core")
    add("--peer-cache", type=Path, metavar="FILE", help="a JSON file that keeps scikit-learn's scores between runs")
    add("--peer-only", action="store_true", help="compute scikit-learn's scores and stop")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    try:
        files = datasets.find_parquet(options.data)
    except ValueError as error:
        parser.error(str(error))
    comparisons = compare(files.items(), options)
    if options.peer_only:
        return 0
    failures = shortfalls(comparisons)
    print(table(comparisons), "", *(failures or ["Every set and the mean are within the limits."]), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
