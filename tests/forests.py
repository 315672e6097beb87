"""Data and forests for the tests that compare two forests, and the comparisons."""

import numpy as np
from sklearn.base import clone

from gpuforest import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor


def make_data(n_classes, n_rows=700, n_columns=7, two_bytes=True, missing=False, seed=0):
    """Noisy data with a flag, a constant column and a duplicate among its columns. 0 classes means regression."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(n_rows)
    X[:, 3], X[:, 4], X[:, 5] = X[:, 3] > 1, 7, X[:, 0]
    if not two_bytes:
        X = np.round(X * 8)
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
        X[(y > 1) & (rng.random(n_rows) < 0.5), 1] = np.nan
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def make_forest(n_classes, extra=False, **parameters):
    parameters = {"n_estimators": 3, "random_state": 0, **parameters}
    if extra:
        return (ExtraTreesClassifier if n_classes else ExtraTreesRegressor)(**parameters)
    return (RandomForestClassifier if n_classes else RandomForestRegressor)(**parameters)


def assert_same_trees(first, second):
    for name, ours, theirs in zip(first.forest_.trees._fields, first.forest_.trees, second.forest_.trees, strict=True):
        assert ours.dtype == theirs.dtype, name
        assert ours.tobytes() == theirs.tobytes(), name


def votes(forest, X):
    result = forest.predict_proba(X) if hasattr(forest, "classes_") else forest.predict(X)
    return np.hstack(result) if isinstance(result, list) else result


def assert_same_on_both(forest, X, y, weights=None):
    on_cpu, on_gpu = (clone(forest).set_params(device=device).fit(X, y, weights) for device in ("cpu", "cuda"))
    assert (on_cpu.device_, on_gpu.device_) == ("cpu", "cuda:0")
    assert_same_trees(on_cpu, on_gpu)
    queries = np.concatenate([X[:25_000], X[:25_000] + 0.01])
    np.testing.assert_array_equal(votes(on_cpu, queries), votes(on_gpu, queries))
    return on_cpu, on_gpu
