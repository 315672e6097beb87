"""Check and time the CUDA back end on real hardware: `python -m bench.gpu [STEP ...]`, from the root of a checkout."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpuforest
from gpuforest.model.statistics import ancestry
from gpuforest.runtime import devices

from .datasets import higgs_like
from .libraries import usable
from .machine import describe
from .report import duration, machine_list, markdown_table
from .stages import profile

REPEATS = 5
# CuPy's own kernels are left out: racecheck warns about the scan in its `nonzero`.
SANITIZER_OPTIONS = "--error-exitcode", "1", "--kernel-name-exclude", "kns=cupy_"
SANITIZERS = "memcheck", "racecheck", "synccheck"


class Target(NamedTuple):
    rows: int
    columns: int
    n_classes: int  # 0 for regression
    depth: int | None
    trees: int
    seconds: float


TARGETS = {
    "1M x 28, depth 16": Target(10**6, 28, 2, 16, 100, 0.25),
    "1M x 28, unlimited depth": Target(10**6, 28, 2, None, 100, 0.6),
    "5M x 28, depth 16": Target(5 * 10**6, 28, 2, 16, 100, 1.2),
    "1M x 220, depth 16": Target(10**6, 220, 2, 16, 100, 0.7),
    "regression, 1M x 28, depth 16": Target(10**6, 28, 0, 16, 100, 0.8),
    "10M x 28, unlimited depth, 500 trees": Target(10**7, 28, 2, None, 500, 30),
}
PREDICT_TARGET = 0.010


def median_seconds(job: Callable[[], Any], repeats: int = REPEATS) -> float:
    import cupy

    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        cupy.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def make_case(rows: int, columns: int, n_classes: int, **parameters: Any) -> tuple[Any, Any, Any]:
    X, y = higgs_like(rows, columns, "classification" if n_classes else "regression", n_classes or 2)
    kind = gpuforest.RandomForestClassifier if n_classes else gpuforest.RandomForestRegressor
    return kind(random_state=0, device="cuda", **parameters), X, y


def measure_rates() -> tuple[float, float]:
    """Bytes a second: read and written within the device, and sent to it from pinned memory."""
    import cupy
    import cupyx

    source, target = cupy.ones(2**30, np.uint8), cupy.ones(2**30, np.uint8)
    pinned = cupyx.zeros_pinned(2**28, np.uint8)
    within, over_bus = (
        median_seconds(job) for job in (partial(cupy.copyto, target, source), partial(target[: 2**28].set, pinned))
    )
    return 2 * source.nbytes / within, pinned.nbytes / over_bus


def floor_seconds(model: Any, X: np.ndarray, rates: tuple[float, float]) -> float:
    """X goes up and the model comes down. In each split, a row's 12 bytes are read and written, and its ranks read."""
    forest, visits = model.forest_, []
    for tree in range(min(forest.n_trees, 10)):
        leaf_rows = np.maximum(-forest.tree_nodes(tree)["child"], 0).astype(np.int64)
        visits.append(int(leaf_rows @ ancestry(forest, tree)[1]))
    moved = statistics.mean(visits) * forest.n_trees * (24 + 2 * model.max_features_)
    return moved / rates[0] + (X.nbytes + sum(array.nbytes for array in forest.trees)) / rates[1]


def time_targets() -> bool:
    import cupy

    rates, rows, are_met = measure_rates(), [], True
    for name, target in TARGETS.items():
        model, X, y = make_case(*target[:3], max_depth=target.depth, n_estimators=target.trees)
        model.fit(X[: 10**6], y[: 10**6])
        seconds = median_seconds(partial(model.fit, X, y))
        floor, are_met = floor_seconds(model, X, rates), are_met and seconds <= target.seconds
        rows.append((name, duration(seconds), duration(target.seconds), duration(floor), f"{model.forest_.n_nodes:,}"))
        print(*rows[-1], file=sys.stderr, flush=True)
        if len(rows) == 1:
            predict = partial(model.predict_proba, cupy.asarray(X))
            predict()
            seconds = median_seconds(predict)
            are_met = are_met and seconds <= PREDICT_TARGET
            rows.append(
                ("`predict_proba` of those rows, on the device", duration(seconds), duration(PREDICT_TARGET), "", "")
            )
    print(markdown_table(("case", f"median of {REPEATS}", "target on an H100", "floor", "nodes"), rows))
    print(f"\nCopies: {rates[0] / 1e12:.2f} TB/s within the device, {rates[1] / 1e9:.0f} GB/s from the host.")
    return are_met


def profile_first_target() -> bool:
    model, X, y = make_case(10**6, 28, 2, max_depth=16)
    model.fit(X, y)
    print(profile(partial(model.fit, X, y)))
    return True


def time_extras() -> bool:
    """A table with text in it, and the first call of a process, with and without compiled kernels at hand."""
    import pandas as pd

    model, X, y = make_case(10**6, 28, 2, max_depth=16)
    frame = pd.DataFrame(X).rename(columns=str)
    for name in frame.columns[:8:2]:
        frame[name] = pd.qcut(frame[name], 40, labels=[f"level {number}" for number in range(40)]).astype(str)
    model.fit(frame, y)
    rows = [
        (
            "1M x 28, depth 16, from pandas with four text columns of 40 levels",
            median_seconds(partial(model.fit, frame, y)),
        )
    ]

    with tempfile.TemporaryDirectory() as folder:
        caches = os.environ | {"GPUFOREST_CACHE": f"{folder}/ours", "CUPY_CACHE_DIR": f"{folder}/cupy"}
        for state in "empty", "filled":
            seconds = float(subprocess.check_output([sys.executable, "-m", "bench.gpu", "first-call"], env=caches))
            rows.append((f"1M x 28, depth 16, a process's first fit, with {state} compile caches", seconds))
    print(markdown_table(("case", "fit"), [(name, duration(seconds)) for name, seconds in rows]))
    return True


def time_first_call() -> bool:
    model, X, y = make_case(10**6, 28, 2, max_depth=16)
    start = time.perf_counter()
    model.fit(X, y)
    print(time.perf_counter() - start)
    return True


def find_crossover() -> bool:
    """Small jobs on both devices, beside what "auto" chooses."""
    rows, threads = [], devices.count_threads(None)
    for n_rows, n_trees in itertools.product((1000, 10_000, 100_000), (1, 100)):
        model, X, y = make_case(n_rows, 28, 2, n_estimators=n_trees)
        for job, work in [
            (partial(model.fit, X, y), devices.fit_work(n_rows, 28, n_trees, 5)),
            (partial(model.predict, X), devices.predict_work(n_rows, 28, n_trees)),
        ]:
            times = []
            for device in "cpu", "cuda":
                model.set_params(device=device)
                job()
                times.append(duration(median_seconds(job)))
            rows.append(
                (
                    job.func.__name__,
                    f"{n_rows:,}",
                    str(n_trees),
                    *times,
                    "CPU" if work.on_cpu(threads) < work.gpu else "GPU",
                )
            )
    print(markdown_table(("call", "rows", "trees", f"CPU, {threads} threads", "GPU", "auto takes"), rows))
    return True


def time_peers() -> bool:
    """Beside every library that is installed, on all cores."""
    cases = [f"higgs-1m{kind}" for kind in ("", "-deep", "-wide", "-regression", "-classes-100", "-oob")]
    libraries = [name for name in usable(has_gpu=True) if name != "sklearn"]  # which takes minutes on some
    command = [sys.executable, "-m", "bench", "--repeats", "1", "--timeout", "60"]
    return subprocess.call([*command, "--cases", *cases, "--libraries", *libraries]) == 0


def run_tests() -> bool:
    return subprocess.call([sys.executable, "-m", "pytest", "-q", "-n", "auto", "--require-gpu", "--huge"]) == 0


def exercise() -> bool:
    """Run every kernel path once. Each array gets an allocation of its own, so that memcheck sees its ends."""
    import cupy

    cupy.cuda.set_allocator(None)
    for n_classes, two_bytes, parameters in [
        (2, True, {}),
        (10, False, {"criterion": "entropy", "min_samples_leaf": 3}),
        (0, True, {"max_depth": 5, "monotonic_cst": [1] + [0] * 39}),
    ]:
        model, X, y = make_case(8000, 40, n_classes, n_estimators=2, max_features=9, **parameters)
        X[::7, ::3] = np.nan
        model.fit(X if two_bytes else np.round(X), y).predict(X)
    X = X[:, :20].copy()
    X[:, 1] = np.round(X[:, 1] * 5)
    gpuforest.RandomForestRegressor(2, max_features=9, categorical_features=[1], oob_score=True, device="cuda").fit(
        X, y
    ).predict(X)
    gpuforest.ExtraTreesRegressor(2, max_features=3, device="cuda").fit(X, np.stack([y, -y, y], axis=1), abs(y)).apply(
        X
    )
    return True


def sanitize() -> bool:
    exercise_command = [sys.executable, "-m", "bench.gpu", "exercise"]
    subprocess.check_call(exercise_command)  # compiles at full speed
    runs = [
        subprocess.Popen(["compute-sanitizer", "--tool", tool, *SANITIZER_OPTIONS, *exercise_command])
        for tool in SANITIZERS
    ]
    statuses = {tool: run.wait() for tool, run in zip(SANITIZERS, runs, strict=True)}
    print(
        markdown_table(
            ("tool", "result"), [(tool, "FAULTS" if status else "clean") for tool, status in statuses.items()]
        )
    )
    return not any(statuses.values())


STEPS = {
    "tests": run_tests,
    "sanitize": sanitize,
    "targets": time_targets,
    "profile": profile_first_target,
    "extras": time_extras,
    "peers": time_peers,
    "crossover": find_crossover,
}
SUBPROCESSES = {"exercise": exercise, "first-call": time_first_call}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}; all by default")
    names = parser.parse_args().steps or list(STEPS)
    if names[0] in SUBPROCESSES:
        return not SUBPROCESSES[names[0]]()
    if unknown := set(names) - set(STEPS):
        parser.error(f"no such step: {', '.join(unknown)}")
    try:
        devices.open_gpu(None)
    except devices.NoGpuError as error:
        parser.error(f"no GPU can be used: {error}")

    print(machine_list(describe()))
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if not STEPS[name]():
            failed.append(name)
    print(f"\nFailed or missed: {', '.join(failed)}" if failed else "\nAll passed.")
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
