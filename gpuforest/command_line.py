"""The `gpuforest` command."""

import argparse
import sys
import time
from collections.abc import Sequence

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from . import RandomForestClassifier, __version__


def demo(device: str) -> None:
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    forest = RandomForestClassifier(n_estimators=500, random_state=0, device=device)
    print(f"Data:      handwritten digits, {len(X_train):,} rows x {X.shape[1]} columns", flush=True)

    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        forest.fit(X_train, y_train)
        seconds.append(time.perf_counter() - start)

    print(f"Device:    {forest.device_}, because {forest.device_reason_}")
    print(f"Fit:       {forest.n_estimators} trees in {seconds[1]:.3f} s")
    print(f"First fit: {seconds[0]:.1f} s, with loading the kernels (or compiling them, once per machine)", flush=True)
    print(f"Accuracy:  {forest.score(X_test, y_test):.3f} on {len(X_test)} held-out rows")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gpuforest", description="Random forests for GPUs and CPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    demo_parser = commands.add_parser("demo", help="train a forest on handwritten digits")
    demo_parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    options = parser.parse_args(arguments)
    try:
        demo(options.device)
    except (ValueError, RuntimeError, MemoryError) as error:
        print(f"gpuforest: {error}", file=sys.stderr)
        return 1
    return 0
