"""`gpuforest compile`: fill the cache of compiled code, by doing each kind of job once on a small table."""

import itertools
import time
import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from gpuforest_kernels import cache
from gpuforest_kernels.layout import MAX_LEVELS

from ..data.tables import read_table
from ..estimators import forests
from ..estimators.id3 import ID3Classifier
from ..estimators.quantile_forest import RandomForestQuantileRegressor
from ..io.model_file import load
from ..prediction.dispatch import predict_whole
from ..prediction.few_rows import prepare_voter
from ..prediction.voting import average_votes

N_ROWS = 2000  # enough for ranks of two bytes, and for a column's repeats to be left out before it is sorted
FLOATS = np.float32, np.float64


def run(options: Namespace) -> None:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        if options.model:
            _compile_prediction(load(options.model), options.device)
        else:
            _compile_binning(options.device)
            _compile_growers(options.device)
            _compile_the_rest(options.device)
    if not any(cache.folder().glob("*")):
        raise RuntimeError(f"Nothing could be written to {cache.root()}. Set GPUFOREST_CACHE to another folder.")
    print(f"Compiled in {time.perf_counter() - start:.0f} s, into {cache.folder()}")


def _compile_prediction(model: Any, device: str) -> None:
    """The walks see only numbers, so the rows need none of the model's own columns."""
    if isinstance(model, ID3Classifier):
        for n_rows in 1, 2:  # one row is in the order of rows and of columns at once, which Numba tells apart
            model.apply(np.full((n_rows, model.n_features_in_), np.nan))
        return
    forest = model.set_params(device=device).forest_
    for dtype in FLOATS:
        table = read_table(np.zeros((2, forest.n_features), dtype))
        predict_whole(model, table, lambda rows, backend: [average_votes(forest, rows, backend)])
    prepare_voter(forest)
    if isinstance(model, RandomForestQuantileRegressor):
        model.predict(np.full((1, forest.n_columns), np.nan), [0.5])


def _table(n_rows: int = N_ROWS) -> Any:
    """Its last column can be a category, or three classes."""
    rows = np.arange(n_rows)
    return np.column_stack([np.sin(rows), np.cos(rows), rows % 3])


def _compile_binning(device: str) -> None:
    for dtype, n_rows in itertools.product(FLOATS, (100, N_ROWS, 2 * MAX_LEVELS)):
        X = _table(n_rows).astype(dtype)
        forests.RandomForestRegressor(1, max_depth=1, device=device).fit(X, X[:, 0])


def _compile_growers(device: str) -> None:
    X = _table()
    regressors = forests.RandomForestRegressor, forests.ExtraTreesRegressor
    classifiers = forests.RandomForestClassifier, forests.ExtraTreesClassifier
    tasks = [*itertools.product(regressors, [X[:, 0]]), *itertools.product(classifiers, [X[:, 0] > 0, X[:, 2]])]
    for (estimator, y), categories, leaf in itertools.product(tasks, (None, [2]), (1, 2)):
        model = estimator(1, categorical_features=categories, min_samples_leaf=leaf, device=device)
        _compile_prediction(model.fit(X, y), device)
    forests.RandomForestClassifier(1, criterion="entropy", device=device).fit(X, X[:, 2])  # and all rarer options


def _compile_the_rest(device: str) -> None:
    """Pruning, constraints, inspection, quantiles and ID3."""
    for dtype in FLOATS:
        X = _table().astype(dtype)
        options = {"oob_score": True, "ccp_alpha": 1e-6, "monotonic_cst": [1, 0, 0], "device": device}
        model = forests.RandomForestRegressor(3, **options).fit(X, X[:, 0])  # type: ignore[arg-type]
        model.describe(), model.to_text(), model.decision_path(X), model.shap_values(X[:2])
        model.oob_permutation_importance(X, X[:, 0]), model.neighbors(X[:2], X)
    RandomForestQuantileRegressor(3, device=device).fit(X, X[:, 0]).predict(X)
    _compile_prediction(ID3Classifier(max_depth=1).fit(X, X[:, 2]), device)
