"""Time a fit through each way in, on a table and on a tenth of it: `python -m bench.ways_in [--data FILE]`."""

import argparse
import contextlib
import gc
import io
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from bench import datasets, machine, report
from bench.memory import PeakMemory
from bench.worker import timed

CODES = "NumPy codes"
# Each way, with the package that it needs.
WAYS = {CODES: "numpy", "pandas": "pandas", "Polars": "polars", "command, CSV": "duckdb", "command, Parquet": "duckdb"}
GROWTH = 10
STRING_LEVELS = 3, 16, 100, 4000  # as in a table of flights: airport, carrier, destination, plane
LEGEND = (
    "Times are medians, after a first fit that loads the kernels. Every way splits the same columns as categories. "
    "The command also reads the file, ranks the features and saves the model; starting Python is left out. "
    "Peak memory is resident host memory beyond what the process held before the fit, and a data frame is held before."
)


def generate(rows: int) -> pd.DataFrame:
    X, y = datasets.higgs_like(rows)
    frame = pd.DataFrame({f"number_{index}": X[:, index].astype(np.float64).round(3) for index in range(4, 11)})
    for index, levels in enumerate(STRING_LEVELS):
        names = np.array([f"level {level}" for level in np.random.default_rng(index).permutation(levels)], object)
        frame[f"string_{index}"] = names[X[:, index].argsort().argsort() * levels // rows]
    return frame.assign(target=y)


def prepare(way: str, path: Path, options: argparse.Namespace) -> Callable[[], Any]:
    """A fit, with its input in the form that the way starts from."""
    from gpuforest.cli import main as command
    from gpuforest.cli.options import ESTIMATORS, flag

    parameters = {"n_estimators": options.trees, "random_state": 0, "device": options.device}
    if way.startswith("command"):
        data = path.with_suffix(".csv") if way.endswith("CSV") else path
        arguments = ["train", str(data), "--target", options.target, "--task", options.task, "--no-oob-score"]
        arguments += [f"--output={path.with_suffix('.gpf')}", *(f"{flag(k)}={v}" for k, v in parameters.items())]

        def run() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                if command(arguments):
                    raise RuntimeError(f"gpuforest {' '.join(arguments)} failed")

        return run

    X: Any = pd.read_parquet(path)
    y = X.pop(options.target).to_numpy()
    if way == CODES:
        parameters["categorical_features"] = [i for i, dtype in enumerate(X.dtypes) if dtype.kind == "O"] or None
        X = datasets.read_parquet(path, options.target, options.task).X
    elif way == "Polars":
        import polars

        X = polars.read_parquet(path).drop(options.target)
    return lambda: ESTIMATORS["random-forest"][options.task](**parameters).fit(X, y)


def measure(way: str, path: Path, warm_up_path: Path, options: argparse.Namespace) -> tuple[float, int]:
    """Seconds, and the peak bytes of the first fit, before the allocators hold memory of its size."""
    prepare(way, warm_up_path, options)()
    fit, seconds, peaks = prepare(way, path, options), [], []
    for _ in range(options.repeats):
        gc.collect()
        with PeakMemory() as peak:
            seconds.append(timed(fit)[0])
        peaks.append(peak.bytes)
    return median(seconds), peaks[0]


def _write_tables(options: argparse.Namespace, folder: Path) -> dict[Path, int]:
    """A table to warm up on, the small one and the large one, with their rows."""
    frame = pd.read_parquet(options.data) if options.data else generate(options.rows)
    frame = frame.sample(frac=1, random_state=0)
    options.task = datasets.guess_task(frame[options.target])
    sizes = {"warm-up": min(len(frame), 5000), "small": len(frame) // GROWTH, "large": len(frame)}
    for name, rows in sizes.items():
        frame[:rows].to_parquet(folder / f"{name}.parquet", index=False)
        frame[:rows].to_csv(folder / f"{name}.csv", index=False)
    return {folder / f"{name}.parquet": rows for name, rows in sizes.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ways_in", description=__doc__)
    parser.add_argument("--data", type=Path, help="a Parquet file (default: a generated table with strings)")
    parser.add_argument("--target", default="target")
    parser.add_argument("--rows", type=int, default=300_000, help="of the generated table")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)

    lines, baseline = [], dict[int, float]()
    with tempfile.TemporaryDirectory(prefix="gpuforest-bench-") as folder:
        (warm_up, _), *tables = _write_tables(options, Path(folder)).items()
        for path, rows in tables:
            for way in (way for way, package in WAYS.items() if find_spec(package)):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, peak = process.submit(measure, way, path, warm_up, options).result()
                ratio = seconds / baseline.setdefault(rows, seconds)
                lines.append([way, f"{rows:,}", report.duration(seconds), f"{ratio:.2f}", f"{peak / 2**20:,.0f} MiB"])
                print(", ".join(lines[-1]), file=sys.stderr, flush=True)
    table = report.markdown_table(["way in", "rows", "fit", f"over {CODES}", "peak memory"], lines)
    print(report.machine_list(machine.describe()), table, f"{options.trees} trees. {LEGEND}", sep="\n\n")


if __name__ == "__main__":
    main()
