"""`gpuforest demo`: a fit that needs no file."""

import time
from argparse import Namespace

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from .. import RandomForestClassifier


def run(options: Namespace) -> None:
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    forest = RandomForestClassifier(n_estimators=500, random_state=0, device=options.device)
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
