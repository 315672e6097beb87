"""Run each library in a process of its own, so that none inherits another's threads, memory or compiled code."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench import worker
from bench.cases import Case
from bench.libraries import LIBRARIES, Settings
from bench.result import Result

PACKAGE_PARENT = Path(__file__).resolve().parent.parent


def run_case(case: Case, libraries: Sequence[str], threads: int, repeats: int, timeout: float) -> Iterator[Result]:
    """Load the data once, then yield the result of each library that supports the case's option."""
    with tempfile.TemporaryDirectory(prefix="gpuforest-bench-") as name:
        folder = Path(name)
        split = case.load()
        worker.write_split(folder, split)
        settings = Settings(split.task, split.X_train.shape[1], case.trees, case.max_depth, threads, case.option)
        train_rows, test_rows = len(split.y_train), len(split.y_test)
        del split  # leave the memory to the workers
        for library in libraries:
            if not LIBRARIES[library].supports(case.option):
                continue
            worker.write_result(folder, Result(case.name, library, settings, train_rows, test_rows, repeats))
            yield _run_worker(folder, timeout)


def _run_worker(folder: Path, timeout: float) -> Result:
    search_path = os.pathsep.join(filter(None, [str(PACKAGE_PARENT), os.environ.get("PYTHONPATH")]))
    try:
        process = subprocess.run(
            [sys.executable, "-m", "bench.worker", str(folder)],
            env=os.environ | {"PYTHONPATH": search_path},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        result = worker.read_result(folder)
        return result if result.fit_seconds else replace(result, error=f"timed out after {timeout:g} s")
    result = worker.read_result(folder)
    if process.returncode and not result.error:
        result.error = _describe_crash(process.returncode, process.stderr)
    return result


def _describe_crash(status: int, stderr: str) -> str:
    cause = f"ended by signal {-status}" if status < 0 else f"exit status {status}"
    return ": ".join([cause, *stderr.strip().splitlines()[-1:]])
