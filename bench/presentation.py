"""Time describe(), a tree as text and as a picture, the plots and the report, for a small forest and a large one.

python -m bench presentation [--rows 2000 200000] [--trees 100]
"""

import argparse
import contextlib
import io
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import matplotlib
import pandas as pd
from matplotlib import pyplot

from gpuforest import RandomForestClassifier, cli

from .datasets import higgs_like

ENOUGH_SECONDS, MOST_REPEATS = 1.0, 5  # a job is repeated until either is reached


def _fastest(job: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        times.append(timeit.timeit(job, number=1))
    return min(times)


def _save(ax: Any) -> None:
    ax.figure.savefig(io.BytesIO(), format="png")
    pyplot.close(ax.figure)


def _report(folder: Path, *tables: str) -> None:
    paths = [str(folder / name) for name in ("model.gpf", *tables)]
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["report", *paths, "--output", str(folder / "report.html")]):
            raise RuntimeError("gpuforest report failed.")


def prepare(n_rows: int, n_trees: int, folder: Path) -> tuple[str, dict[str, Callable[[], Any]]]:
    """A heading and the jobs. There are a quarter as many new rows as training rows."""
    values, labels = higgs_like(n_rows + n_rows // 4)
    table = pd.DataFrame(values).add_prefix("x")
    X, y = table[:n_rows], labels[:n_rows]
    forest = RandomForestClassifier(n_trees, oob_score=True, random_state=0, device="cpu").fit(X, y)
    forest.save(folder / "model.gpf")
    table.assign(label=labels)[:n_rows].to_parquet(folder / "training.parquet")
    table.assign(label=labels)[n_rows:].to_parquet(folder / "new.parquet")
    return f"{n_rows:,} rows, {forest.forest_.n_nodes:,} nodes", {
        "`describe()`": lambda: str(forest.describe()),
        "`to_text(max_depth=3)`": lambda: forest.to_text(max_depth=3),
        "`to_text()`": forest.to_text,
        "`plot_tree()`": lambda: _save(forest.plot_tree()),
        "`plot_importances()`": lambda: _save(forest.plot_importances()),
        "`plot_importances(X, y)`": lambda: _save(forest.plot_importances(X, y)),
        "`plot_oob_curve(X, y)`": lambda: _save(forest.plot_oob_curve(X, y)),
        "`report`, no table": lambda: _report(folder),
        "`report`, new rows": lambda: _report(folder, "new.parquet"),
        "`report`, training rows": lambda: _report(folder, "training.parquet"),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench presentation", description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 200_000], help="training rows of each forest")
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args(argv)
    matplotlib.use("agg")
    columns = {}
    for n_rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            heading, jobs = prepare(n_rows, options.trees, Path(folder))
            columns[heading] = {name: f"{_fastest(job) * 1e3:,.1f}" for name, job in jobs.items()}

    print(f"{options.trees} trees, {joblib.cpu_count()} cores. Pictures are saved as PNG.\n")
    print(f"| milliseconds | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}")
    for name in jobs:
        print(f"| {name} | {' | '.join(times[name] for times in columns.values())} |")


if __name__ == "__main__":
    main()
