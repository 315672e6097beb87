"""The hardware and software that a figure was measured on."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import joblib
import psutil

PACKAGES = (
    "gpuforest",
    "numpy",
    "numba",
    "numba-cuda",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "scikit-learn",
    "scikit-learn-intelex",
    "xgboost",
    "xgboost-cpu",
    "cuml",
    "cuml-cu12",
    "cuml-cu13",
)


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int  # that this process may use
    memory_bytes: int
    gpus: list[str]
    system: str
    versions: dict[str, str]


def describe() -> Machine:
    return Machine(
        cpu=_cpu_name(),
        cores=joblib.cpu_count(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=_gpus(),
        system=f"{platform.system()} {platform.machine()}",
        versions=_versions(),
    )


def _cpu_name() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1]
    return platform.processor() or platform.machine()


def _gpus() -> list[str]:
    """Ask the driver's own tool, so that this process holds no CUDA context while others are timed."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    return [", driver ".join(line.rsplit(", ", 1)) for line in lines]


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
