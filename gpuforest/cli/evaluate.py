"""`gpuforest evaluate`: score a model on the rows of a table that have a label."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from ..presentation.scores import write_scores
from .cells import tidy
from .features import feature_names, like, read_features
from .labels import describe_rows, labelled_rows, read_amounts, read_classes
from .predict import open_model
from .reading import find_columns, listed, read_file
from .writing import show


def run(options: Namespace) -> None:
    model = open_model(options)
    target, labels, X, actual = read_labelled(model, options)
    scores = write_scores(actual, model.predict_proba(X) if is_classifier(model) else model.predict(X))
    show("Data", describe_rows(labels))
    show("Target", target)
    for name, score in scores.items():
        show(name, score)


def read_labelled(model: Any, options: Namespace) -> tuple[str, pa.Array, pa.Table, np.ndarray]:
    """The target's name and column. Then, of the rows that have a label, the features and the amounts or places."""
    table = read_file(options)
    target = _find_target(table, model, options)
    labels = tidy(table[target], options, model.classes_.tolist() if is_classifier(model) else ())
    X = read_features(table, model, options).filter(labelled_rows(target, labels))
    if is_classifier(model):
        return target, labels, X, _class_places(target, labels, model.classes_.tolist(), options)
    return target, labels, X, read_amounts(target, labels, options)


def _find_target(table: pa.Table, model: Any, options: Namespace) -> str:
    if name := options.target or getattr(model, "target_name_", None):
        return find_columns(table, [str(name)])[0]
    features = set(find_columns(table, feature_names(model)))
    others = [name for name in table.column_names if name not in features and table[name].null_count < len(table)]
    if not others:
        raise ValueError("The file has only the model's features, and no labels to compare with.")
    if len(others) > 1:
        raise ValueError(f"Pass --target with the column that has the labels: one of {listed(others)}.")
    return others[0]


def _class_places(name: str, labels: pa.Array, classes: list[Any], options: Namespace) -> np.ndarray:
    """Each label's place among the classes, or -1."""
    labels = like(name, labels, pa.array(classes), options)
    values = (read_classes(labels, options, classes) if isinstance(classes[0], str) else labels.drop_null()).tolist()
    known = {label: place for place, label in enumerate(classes)}
    places = np.array([known.get(value, -1) for value in values])
    if unknown := sorted(set(values) - known.keys()):
        news = f"Column {name!r} has labels that the model does not know, such as {listed(unknown[:3])}"
        if (places < 0).all():
            raise ValueError(f"{news}, and none of its own: {listed(classes)}. Check --target.")
        warnings.warn(f"{news}, in {(places < 0).sum():,} of {len(places):,} rows. They count as wrong.", stacklevel=1)
    return places
