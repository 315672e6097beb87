"""`gpuforest evaluate`: score a model on the rows of a table that have a label."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import metrics
from sklearn.base import is_classifier

from .cells import tidy
from .features import feature_names, like, read_features
from .labels import describe_rows, labelled_rows, read_amounts, read_classes
from .predict import open_model
from .reading import find_columns, listed, read_file
from .writing import show


def run(options: Namespace) -> None:
    model, table = open_model(options), read_file(options)
    target = _find_target(table, model, options)
    labels = tidy(table[target], options, model.classes_.tolist() if is_classifier(model) else ())
    X = read_features(table, model, options).filter(labelled_rows(target, labels))
    if is_classifier(model):
        scores = _class_scores(_class_places(target, labels, model.classes_.tolist(), options), model.predict_proba(X))
    else:
        scores = _regression_scores(read_amounts(target, labels, options), model.predict(X))
    show("Data", describe_rows(labels))
    show("Target", target)
    for name, score in scores.items():
        show(name, f"{score:.4f}" if name not in ("RMSE", "MAE") else f"{score:.5g}")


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


def _class_scores(places: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    scores = {"Accuracy": float((shares.argmax(axis=1) == places).mean())}
    if places.min() >= 0 and shares.shape[1] > 1:
        scores["Log loss"] = metrics.log_loss(places, shares, labels=np.arange(shares.shape[1]))
        if shares.shape[1] == 2 and places.min() < places.max():
            scores["AUC"] = metrics.roc_auc_score(places, shares[:, 1])
    return scores


def _regression_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(actual, predicted),
        "RMSE": metrics.root_mean_squared_error(actual, predicted),
        "MAE": metrics.mean_absolute_error(actual, predicted),
    }
