"""Compare held-out scores with scikit-learn's, at both libraries' defaults and on the same splits.

On codes we are set beside scikit-learn on the same codes. On a frame, beside the better of that and of scikit-learn on
`TargetEncoder`'s columns. Classes are also scored by balanced accuracy, which sees rare ones.
"""

import argparse
import hashlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import joblib
import numpy as np
import sklearn
import sklearn.ensemble
from sklearn.compose import make_column_transformer
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from bench import datasets
from bench.datasets import Dataset
from bench.hard_tables import TABLE_SPLITS, TABLES
from bench.report import markdown_table

SPLITS = 10
# A large set holds out enough rows for a few splits to give a steady mean.
LARGE_SET_ROWS = 200_000
LARGE_SET_SPLITS = 3
LOWEST_DIFFERENCE = -0.005
LOWEST_MEAN_DIFFERENCE = -0.001  # these two on codes
LOWEST_ON_FRAMES = -0.01
LOWEST_ON_GENERATED = -0.03

Scores = dict[str, float]  # by metric


class Comparison(NamedTuple):
    name: str
    ours: float
    peer: float
    lowest: float = LOWEST_DIFFERENCE

    @property
    def difference(self) -> float:
        return self.ours - self.peer


def held_out_scores(model: Any, data: Dataset, seed: int) -> Scores:
    """On one split. Missing values stay NaN."""
    split = datasets.shuffled_split(data, seed)
    predicted = model.fit(split.X_train, split.y_train).predict(split.X_test)
    if data.task == "regression":
        return {"R²": r2_score(split.y_test, predicted)}
    balanced = balanced_accuracy_score(split.y_test, predicted)
    return {"accuracy": accuracy_score(split.y_test, predicted), "balanced": balanced}


def _forest(module: Any, data: Dataset, seed: int, **parameters: Any) -> Any:
    forest = module.RandomForestClassifier if data.task == "classification" else module.RandomForestRegressor
    return forest(random_state=seed, **parameters)


def peer_scores(data: Dataset, encoded: list[int], seed: int, threads: int, cache: Path | None) -> Scores:
    """On codes, of which these columns go through `TargetEncoder`. The cache is for the same data and version."""
    digest = hashlib.sha256(data.X.tobytes() + data.y.tobytes()).hexdigest()[:16]
    key = f"{data.task}, data {digest}, encoded {encoded}, scikit-learn {sklearn.__version__}, seed {seed}"
    if scores := _read_cache(cache).get(key):
        return scores
    encoder = TargetEncoder(
        target_type="continuous" if data.task == "regression" else "auto", cv=KFold(shuffle=True, random_state=seed)
    )
    steps = [make_column_transformer((encoder, encoded), remainder="passthrough")] if encoded else []
    scores = held_out_scores(make_pipeline(*steps, _forest(sklearn.ensemble, data, seed, n_jobs=threads)), data, seed)
    if cache:
        _add_to_cache(cache, key, scores)
    return scores


def _read_cache(cache: Path | None) -> dict[str, Scores]:
    return json.loads(cache.read_text()) if cache and cache.exists() else {}


def _add_to_cache(cache: Path, key: str, scores: Scores) -> None:
    """Replace the file whole, so that an interrupted run leaves it readable."""
    draft = cache.with_name(f"{cache.name}.{os.getpid()}")
    draft.write_text(json.dumps(_read_cache(cache) | {key: scores}, indent=1))
    draft.replace(cache)


def shortfalls(comparisons: Sequence[Comparison]) -> list[str]:
    found = [
        f"{comparison.name} is {-comparison.difference:.4f} below scikit-learn; the limit is {-comparison.lowest}."
        for comparison in comparisons
        if not comparison.difference >= comparison.lowest  # a NaN score fails too
    ]
    mean = fmean([row.difference for row in comparisons if row.lowest == LOWEST_DIFFERENCE] or [0])
    if mean < LOWEST_MEAN_DIFFERENCE:
        found.append(f"The mean is {-mean:.4f} below scikit-learn; the limit is {-LOWEST_MEAN_DIFFERENCE}.")
    return found


def table(comparisons: Sequence[Comparison]) -> str:
    return markdown_table(
        ["data", "gpuforest", f"scikit-learn {sklearn.__version__}", "difference"],
        [[row.name, f"{row.ours:.4f}", f"{row.peer:.4f}", f"{row.difference:+.4f}"] for row in comparisons],
    )


def compare(name: str, splits: list[Dataset], is_real: bool, options: argparse.Namespace) -> Iterator[Comparison]:
    """`splits` has the frame to draw each from."""
    import gpuforest

    runs: dict[str, list[Scores]] = defaultdict(list)
    for seed, frame in enumerate(splits):
        codes = datasets.as_codes(frame)
        text = [index for index, (_, column) in enumerate(frame.X.items()) if not datasets.is_numeric(column)]
        for way, encoded in {"peer": [], **({"encoded": text} if text else {})}.items():
            runs[way].append(peer_scores(codes, encoded, seed, options.threads, options.peer_cache))
        ours = _forest(gpuforest, frame, seed, n_jobs=options.threads, device=options.device)
        for way, data in {"frame": frame, **({"codes": codes} if is_real else {})}.items():
            runs[way] += [] if options.peer_only else [held_out_scores(ours, data, seed)]
    for metric in runs["frame"][0] if runs["frame"] else ():
        means = {way: fmean(scores[metric] for scores in run) for way, run in runs.items()}
        if is_real and metric != "balanced":
            yield Comparison(f"{name}, codes, {metric}", means["codes"], means["peer"])
        best, lowest = (
            max(means["peer"], means.get("encoded", -np.inf)),
            LOWEST_ON_FRAMES if is_real else LOWEST_ON_GENERATED,
        )
        yield Comparison(f"{name}, frame, {metric}", means["frame"], best, lowest)


def compare_all(files: dict[str, Path], options: argparse.Namespace) -> Iterator[Comparison]:
    for name, path in files.items():
        frame = datasets.read_frame(path, options.target, options.task)
        yield from compare(
            name, [frame] * (LARGE_SET_SPLITS if len(frame.y) > LARGE_SET_ROWS else SPLITS), True, options
        )
    for name, make in TABLES.items() if options.generated else ():
        yield from compare(
            name,
            [make(np.random.default_rng([1, seed])) for seed in range(TABLE_SPLITS.get(name, SPLITS))],
            False,
            options,
        )


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench.accuracy",
        description=__doc__,
        epilog="Exits with 1 if a difference is beyond its limit.",
    )
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[], metavar="PATH", help="Parquet files, or folders of them")
    add("--generated", action="store_true", help="also the tables of bench/hard_tables.py")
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
    if not (files or options.generated):
        parser.error("Give --data, --generated or both.")
    comparisons = []
    for comparison in compare_all(files, options):
        comparisons.append(comparison)
        print(f"{comparison.name}: {comparison.difference:+.4f}", file=sys.stderr, flush=True)
    if options.peer_only:
        return 0
    failures = shortfalls(comparisons)
    print(table(comparisons), "", *(failures or ["Every set and the mean are within the limits."]), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
