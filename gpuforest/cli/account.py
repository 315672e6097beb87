"""What `train` prints: what it decided, what it left out, and how the forest does."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from gpuforest_kernels.layout import Array

from ..presentation.wording import counted, number
from .labels import Labels, describe_rows
from .memory import spelled_classes
from .names import listed
from .survey import Column
from .values.cells import Spelling
from .writing import show, show_all

TOP_FEATURES = 10
_KINDS = {"bool": "boolean", "date": "date", "timestamp": "datetime", "time": "time", "duration": "duration"}
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def show_data(left_out: list[str], labels: Labels, types: pa.Schema, columns: dict[str, Column]) -> None:
    show("Data", describe_rows(labels.has_label))
    show_all("Left out", left_out)
    width = max(map(len, columns))
    lines = (f"{name:{width}}  {_describe(column, types.field(name).type)}" for name, column in columns.items())
    show_all("Columns", lines)


def _describe(column: Column, dtype: pa.DataType) -> str:
    kind = next((kind for start, kind in _KINDS.items() if str(dtype).startswith(start)), "number")
    if column.n_levels is not None:
        kind = f"category of {counted(column.n_levels, 'level')}"
    facts = [kind, *_describe_spelling(column.spelling)]
    if column.merged:
        rare, level = next(iter(column.merged.items()))
        more = f" and {len(column.merged) - 1:,} more" * (len(column.merged) > 1)
        facts.append(f"with {rare!r} as {level!r}{more}")
    if column.n_missing:
        facts.append(f"{column.n_missing:,} missing")
    return ", ".join(facts)


def _describe_spelling(spelling: Spelling | None) -> list[str]:
    if spelling is None:
        return []
    unit = spelling.unit and f"in {spelling.unit}"
    return list(filter(None, [unit, "decimal comma" * (spelling.decimal == ","), _ORDERS.get(spelling.order)]))


def show_task(target: str, labels: Labels, options: Namespace) -> None:
    if labels.task == "regression":
        facts = [f"from {number(labels.y.min(), 6)} to {number(labels.y.max(), 6)}"]
        facts += _describe_spelling(labels.column.spelling)
    else:
        classes = sorted(set(labels.y.dictionary.to_pylist()))
        facts = [f"{len(classes):,} classes: {listed(classes)}"]
    show("Task", f"{labels.task} of {target!r}, {', '.join(facts)}" + ("" if options.task else " (see --task)"))
    if options.weight:
        show("Weights", f"from {options.weight!r}")


def show_fit(model: Any, labels: Labels, weights: Array | None, seconds: float) -> None:
    show("Device", f"{model.device_}, because {model.device_reason_}")
    show("Fit", f"{model.n_estimators:,} trees in {seconds:.2f} s")
    if model.oob_score:
        show("Out of bag", _out_of_bag(model, labels, slice(None) if weights is None else weights > 0))
    importances = model.feature_importances_
    top = np.argsort(-importances, kind="stable")[:TOP_FEATURES]
    show_all("Importance", (f"{importances[index]:.3f}  {model.feature_names_in_[index]}" for index in top))


def _out_of_bag(model: Any, labels: Labels, has_weight: Any) -> str:
    """The score and the baseline weigh all rows that have weight alike."""
    if np.isnan(model.oob_score_):
        return "no score, since too few rows were out of bag"
    if hasattr(model, "_oob_metric_"):
        return f"{model._oob_metric_} {model.oob_score_:z.4f}, against 0 for always guessing the same quantiles"
    if labels.task == "regression":
        return f"R2 {model.oob_score_:z.4f}, against 0 for always guessing the mean"
    class_places = np.searchsorted(model.classes_, labels.y.dictionary.to_numpy(zero_copy_only=False))
    n_spelled = np.bincount(labels.y.indices.to_numpy()[has_weight], minlength=len(class_places))
    n_rows = np.bincount(class_places, n_spelled)
    guess = f"always guessing the majority, {spelled_classes(model)[n_rows.argmax()]!r}"
    return f"accuracy {model.oob_score_:.4f}, against {n_rows.max() / n_rows.sum():.4f} for {guess}"
