"""`gpuforest train`: say what was understood of a table, fit a forest to it, and save that."""

import time
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from .cells import is_text, tidy
from .features import read_new_column
from .labels import describe_rows, guess_task, labelled_rows, read_amounts, read_classes
from .options import ESTIMATORS, flag, forest_parameters
from .reading import find_columns, listed, read_file
from .writing import check_output, show

TOP_FEATURES = 10
_KINDS = {"bool": "boolean", "date": "date", "timestamp": "datetime", "time": "time", "duration": "duration"}


def run(options: Namespace) -> None:
    check_output(options.output, options.data)
    table = read_file(options)
    (target,), dropped = find_columns(table, [options.target]), find_columns(table, options.drop)
    categorical = find_columns(table, options.categorical)

    labels = tidy(table[target], options)
    rows = labelled_rows(target, labels)
    task = options.task or ("classification" if target in categorical else guess_task(target, labels, options))
    y = read_classes(labels, options) if task == "classification" else read_amounts(target, labels, options)
    X = _read_columns(table.drop_columns(list({target, *dropped})), categorical, options)
    X = X.filter(rows) if labels.null_count else X
    del table
    categorical = [name for name in X.column_names if name in categorical or is_text(X[name])]
    model = _build(task, categorical, options)

    show("Data", describe_rows(labels))
    _show_columns(X, categorical)
    show("Task", f"{task} of {target!r}, {_describe_labels(y, task)}" + ("" if options.task else " (see --task)"))
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    _show_fit(model, task, seconds)
    model.target_name_ = target  # saved as any fitted attribute is, for `evaluate`
    model.save(options.output)
    show("Saved", str(options.output))


def _read_columns(table: pa.Table, categorical: list[str], options: Namespace) -> pa.Table:
    columns = {}
    for name, raw in zip(table.column_names, table.columns, strict=True):
        column = tidy(raw, options)
        if column.null_count == len(column):
            warnings.warn(f"Column {name!r} has no values, and is left out.", stacklevel=1)
        else:
            columns[name] = read_new_column(name, column, name in categorical, options)
    if not columns:
        raise ValueError("No column is left to learn from, beside the target.")
    return pa.table(columns)


def _build(task: str, categorical: list[str], options: Namespace) -> Any:
    model, given = ESTIMATORS[options.estimator][task](), forest_parameters(options)
    if foreign := sorted(given.keys() - model.get_params().keys()):
        raise ValueError(f"{flag(foreign[0])} does not apply to {task}. Leave it out, or pass --task.")
    defaults = {"oob_score": given.get("bootstrap", model.bootstrap), "categorical_features": categorical or None}
    return model.set_params(**defaults | given)


def _show_columns(X: pa.Table, categorical: list[str]) -> None:
    width = max(map(len, X.column_names))
    for index, (name, column) in enumerate(zip(X.column_names, X.columns, strict=True)):
        kind = next((kind for start, kind in _KINDS.items() if str(column.type).startswith(start)), "number")
        if name in categorical:
            kind = f"category of {len(column.unique().drop_null()):,} levels".replace(" 1 levels", " 1 level")
        missing = f", {column.null_count:,} missing" if column.null_count else ""
        show("" if index else "Columns", f"{name:{width}}  {kind}{missing}")


def _describe_labels(y: np.ndarray, task: str) -> str:
    if task == "regression":
        return f"from {y.min():g} to {y.max():g}"
    classes = sorted(set(y.tolist()))
    return f"{len(classes):,} classes: {listed(classes)}"


def _show_fit(model: Any, task: str, seconds: float) -> None:
    show("Device", f"{model.device_}, because {model.device_reason_}")
    show("Fit", f"{model.n_estimators:,} trees in {seconds:.2f} s")
    if model.oob_score:
        show("Out of bag", f"{'accuracy' if task == 'classification' else 'R2'} {model.oob_score_:.4f}")
    importances = model.feature_importances_
    for place, index in enumerate(np.argsort(-importances, kind="stable")[:TOP_FEATURES]):
        show("" if place else "Importance", f"{importances[index]:.3f}  {model.feature_names_in_[index]}")
