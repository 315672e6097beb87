"""Data larger than memory, and clusters: private memory on disk-backed tables, and the speed of Dask workers.

  disk     the peak private memory of training on a memory map and on Parquet, and of predicting from each
  costs    the memory that one more row, column, thread or tree takes, from fits that differ in just that
  scaling  one process against clusters of one-thread workers, on the same fit

Memory is Linux's RssAnon, which leaves out the pages of mapped files. It is sampled from outside the process.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np

import gpuforest
from gpuforest.runtime.blocks import slices

from .report import markdown_table

SAMPLE_SECONDS = 0.005
STRETCH_ROWS = 2**20  # generated at a time, and in each of Parquet's row groups, as pyarrow's are by default
RANK_BYTES = 2  # every generated column has more than 256 values
COST_ROWS, COST_COLUMNS, COST_TREES = 10_000_000, 20, 4


class Run(NamedTuple):
    peak_bytes: int
    seconds: float


def stretch(rows: slice, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal columns, and two classes that depend noisily on three of them."""
    rng = np.random.default_rng(rows.start)
    X = rng.standard_normal((rows.stop - rows.start, n_columns), np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(len(X)) > 0).astype(np.int64)


def write_arrays(folder: Path, n_rows: int, n_columns: int) -> None:
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n_rows, n_columns))
    y = np.empty(n_rows, np.int64)
    for rows in slices(n_rows, STRETCH_ROWS):
        X[rows], y[rows] = stretch(rows, n_columns)
    np.save(folder / "y.npy", y)


def write_parquet(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    names = [*(f"x{index}" for index in range(X.shape[1])), "target"]
    schema = pa.table([*X[:1].T, y[:1]], names).schema
    with pyarrow.parquet.ParquetWriter(folder / "data.parquet", schema, use_dictionary=False) as file:
        for rows in slices(len(X), STRETCH_ROWS):
            file.write_table(pa.table([*X[rows].T, y[rows]], names))


def watch(*arguments: Any) -> Run:
    """Run Python with these arguments to its end."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, 1024 * int(found[1]) if found else 0)
            time.sleep(SAMPLE_SECONDS)
    if process.returncode:
        raise RuntimeError(f"{arguments} ended with the status {process.returncode}")
    return Run(peak, time.perf_counter() - start)


def use_map(folder: str, job: str) -> None:
    """In a process of its own: fit with the parameters in `job`, or predict if there are none."""
    X, path, parameters = np.load(Path(folder, "X.npy"), mmap_mode="r"), Path(folder, "map.gpf"), json.loads(job)
    if not parameters:
        gpuforest.load(path).predict_proba(X)
        return
    chosen = slice(parameters.pop("n_rows", None)), slice(parameters.pop("n_columns", None))
    y = np.load(Path(folder, "y.npy"), mmap_mode="r")[chosen[0]]
    gpuforest.RandomForestClassifier(random_state=0, device="cpu", **parameters).fit(X[chosen], y).save(path)


def watch_map(folder: Path, **parameters: Any) -> Run:
    program = "import sys; from bench.large_data import use_map; use_map(*sys.argv[1:])"
    return watch("-W", "ignore", "-c", program, folder, json.dumps(parameters))


def measure_disk(folder: Path, options: argparse.Namespace) -> str:
    write_arrays(folder, options.rows, options.columns)
    write_parquet(folder)
    forest = {"n_estimators": options.trees, "max_depth": options.max_depth, "n_jobs": options.threads}
    watch_map(folder, n_rows=1000, oob_score=True, **forest)  # compiling takes memory too
    flags = [word for name, value in forest.items() for word in (f"--{name.replace('_', '-')}", value)]
    data, model, command = folder / "data.parquet", folder / "parquet.gpf", ("-W", "ignore", "-m", "gpuforest")
    bins, output = options.rows * options.columns * RANK_BYTES, ("--device", "cpu", "--output")

    def runs() -> Iterator[tuple[str, int, Run]]:
        yield "`fit` on a memory map, with the out-of-bag score", bins, watch_map(folder, oob_score=True, **forest)
        yield "`predict_proba` on it", 0, watch_map(folder)
        train = "train", data, "--target", "target", "--random-state", 0, *flags, *output, model
        yield "`gpuforest train` on Parquet", bins, watch(*command, *train)
        yield (
            "`gpuforest predict --proba`",
            0,
            watch(*command, "predict", model, data, "--proba", *output, folder / "p.pq"),
        )

    rows = [
        (name, f"{run.peak_bytes / 1e9:.2f}", f"{(run.peak_bytes - own) / 1e9:.2f}", f"{run.seconds:.0f}")
        for name, own, run in runs()
    ]
    title = f"{options.rows:,} x {options.columns} float32, {options.trees} trees of depth {options.max_depth}"
    return markdown_table((f"{title}, {options.threads} threads", "private GB", "beyond the bins", "s"), rows)


def measure_costs(folder: Path, options: argparse.Namespace) -> str:
    n_rows, n_columns = min(options.rows, COST_ROWS), min(options.columns, COST_COLUMNS)
    write_arrays(folder, 2 * n_rows, 2 * n_columns)
    usual = {"n_rows": n_rows, "n_columns": n_columns, "n_estimators": COST_TREES, "max_features": 4, "n_jobs": 1}

    def peak(**changes: Any) -> int:
        return watch_map(folder, **usual | {"max_depth": options.max_depth} | changes).peak_bytes

    peak(n_rows=1000)  # compiling takes memory too
    least, base, longer = peak(n_rows=1000), peak(), peak(n_rows=2 * n_rows)
    per_value = (peak(n_columns=2 * n_columns) - base) / n_rows / n_columns
    per_thread = (peak(n_rows=2 * n_rows, n_jobs=2) - longer) / (2 * n_rows)
    per_row = (longer - base) / n_rows - RANK_BYTES * n_columns
    per_leaf = _bytes_per_leaf(folder, min(n_rows, 100_000), usual)
    rows = [
        ("the process, with a tiny fit", f"{least / 1e6:,.0f} MB"),
        ("each row of each column, with two-byte bins", f"{per_value:.1f} bytes"),
        ("each row, beyond its bins, with one thread", f"{per_row:.0f} bytes"),
        ("each row, for each further thread", f"{per_thread:.0f} bytes"),
        ("each leaf of each tree, with saving the model", f"{per_leaf:.0f} bytes"),
    ]
    return markdown_table((f"around {n_rows:,} x {n_columns}, two classes, depth {options.max_depth}", "private"), rows)


def _bytes_per_leaf(folder: Path, n_rows: int, usual: dict[str, Any]) -> float:
    found = []
    for n_trees in 100, 300:
        run = watch_map(folder, **usual | {"n_rows": n_rows, "n_estimators": n_trees, "n_jobs": None})
        found.append((run.peak_bytes, len(gpuforest.load(folder / "map.gpf").forest_.trees.leaf_weights)))
    return (found[1][0] - found[0][0]) / (found[1][1] - found[0][1])


def time_cluster(model: Any, n_workers: int, X: np.ndarray, y: np.ndarray) -> float:
    """From partitions that lie on the workers, whose kernels are loaded, to the forest on the client."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from gpuforest.dask import fit

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = LocalCluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=quiet)
    with local, Client(local) as client:
        client.run(_warm_up)
        pieces = [X[rows] for rows in slices(len(X), len(X) // 4 + 1)]
        futures = zip(client.scatter(pieces), pieces, strict=True)
        lazy = da.concatenate([da.from_delayed(own, piece.shape, piece.dtype) for own, piece in futures]).persist()
        wait(lazy)
        start = time.perf_counter()
        fit(model, lazy, y, client=client)
        return time.perf_counter() - start


def _warm_up() -> None:
    import gpuforest.dask

    gpuforest.RandomForestClassifier(2, device="cpu").fit(*stretch(slice(0, 1000), 3))


def measure_scaling(_: Path, options: argparse.Namespace) -> str:
    X, y = stretch(slice(0, options.scaling_rows), options.scaling_columns)
    model = gpuforest.RandomForestClassifier(options.scaling_trees, max_depth=options.max_depth, random_state=0)
    model.set_params(device="cpu", n_jobs=options.threads)
    _warm_up()
    start = time.perf_counter()
    expected = model.fit(X, y).forest_.trees.nodes.tobytes()
    seconds = {f"one process, {options.threads} threads": time.perf_counter() - start}
    for n_workers in sorted({1, options.threads}):
        seconds[f"{n_workers} x a worker of one thread"] = time_cluster(model, n_workers, X, y)
        if model.forest_.trees.nodes.tobytes() != expected:
            raise RuntimeError(f"{n_workers} worker(s) grew another forest than one process")
    process, one_worker, *_more = seconds.values()
    rows = [(name, f"{own:.1f}", f"{one_worker / own:.2f}", f"{own / process:.2f}") for name, own in seconds.items()]
    title = f"{len(X):,} x {X.shape[1]}, {model.n_estimators} trees of depth {options.max_depth}"
    return markdown_table((title, "s", "speed over one worker", "time over one process"), rows)


PARTS = {"disk": measure_disk, "costs": measure_costs, "scaling": measure_scaling}


def main(argv: Sequence[str] | None = None) -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("python -m bench large_data", description=__doc__, formatter_class=formatter)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--folder", type=Path, help="for scratch files, on a disk: 8 bytes for each value of the table")
    numbers = {"rows": 20_000_000, "columns": 50, "trees": 4, "max-depth": 16, "threads": joblib.cpu_count()}
    numbers |= {"scaling-rows": 500_000, "scaling-columns": 28, "scaling-trees": 1000}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help="default: %(default)s")
    options = parser.parse_args(argv)
    if sys.platform != "linux" and options.parts != ["scaling"]:
        parser.error("private memory is read from Linux's /proc. Pass --parts scaling")
    for part in options.parts:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            print(PARTS[part](Path(folder), options), end="\n\n", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
