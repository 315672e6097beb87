"""`oob_score_`: an estimate of the score on new rows or, with a warning, NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from gpuforest_kernels.layout import Array

from ...model.training_record import TrainingRecord
from ...runtime.warning import warn
from ..settings import is_flag
from .chances import MEND, Chances, TooFewOutOfBag
from .metrics import Predictions, apply_metric


def score_classes(
    shares: list[Array], codes: Array, classes: list[Array], history: TrainingRecord, metric: Any
) -> float:
    """By default the accuracy. With several outputs, a row is right if all of them are."""
    shares, codes = [_with_weight(output, history) for output in shares], _with_weight(codes, history)
    shares, codes, classes = _without_absent_classes(shares, codes, classes, history)
    is_scored, n_trees = ~np.isnan(shares[0][:, 0]), len(history["seeds"])

    def score() -> float:
        _require_every_class(codes, classes, is_scored)
        chances = Chances(history, codes, classes)
        chances.require_rows(is_scored, n_trees)
        weights = of_scored(chances.weights(is_scored, n_trees), is_scored)
        actual = codes[is_scored]
        predicted = np.stack([output.argmax(axis=1)[is_scored] for output in shares], axis=1)
        if is_flag(metric):
            return float(np.average((predicted == actual).all(axis=1), weights=weights))
        fine_shares = [output[is_scored] for output in shares] if chances.have_fine_shares(n_trees) else []
        return apply_metric(metric, Predictions(actual, predicted, weights, classes, fine_shares))

    return _or_nan(score, is_scored)


def score_amounts(predictions: Array, targets: Array, history: TrainingRecord, metric: Any) -> float:
    """By default R². `predictions` is rows x outputs, with a last axis of quantiles if there are several."""
    predictions, targets = _with_weight(predictions, history), _with_weight(targets, history)
    is_scored, n_trees = ~np.isnan(predictions.reshape(len(targets), -1)[:, 0]), len(history["seeds"])

    def score() -> float:
        chances = Chances(history, targets, ())
        chances.require_rows(is_scored, n_trees)
        if np.count_nonzero(is_scored) < 2:
            return np.nan
        weights = chances.weights(is_scored, n_trees)
        if not chances.are_equal:
            centres = predictions if predictions.ndim == 2 else predictions.mean(axis=2)
            chances.require_voters(np.nan_to_num(((centres - targets) ** 2).mean(axis=1)), weights, n_trees)
        scored = Predictions(targets[is_scored], predictions[is_scored], of_scored(weights, is_scored))
        return apply_metric(r2_score if is_flag(metric) else metric, scored)

    return _or_nan(score, is_scored)


def of_scored(weights: Array | None, rows: Array) -> Array | None:
    return None if weights is None else weights[rows]


def _with_weight(values: Array, history: TrainingRecord) -> Array:
    return values if history["kept"] is None else values[history["kept"]]


def _without_absent_classes(
    shares: list[Array], codes: Array, classes: list[Array], history: TrainingRecord
) -> tuple[list[Array], Array, list[Array]]:
    """A class that only rows without weight have must not reach a metric."""
    if history["kept"] is None:
        return shares, codes, classes
    present, places = zip(*(np.unique(output, return_inverse=True) for output in codes.T), strict=True)
    return (
        [output[:, chosen] for output, chosen in zip(shares, present, strict=True)],
        np.stack(places, axis=1),
        [labels[chosen] for labels, chosen in zip(classes, present, strict=True)],
    )


def _require_every_class(codes: Array, classes: list[Array], is_scored: Array) -> None:
    for labels, output in zip(classes, codes.T, strict=True):
        if unscored := labels[np.bincount(output[is_scored], minlength=len(labels)) == 0].tolist():
            raise TooFewOutOfBag(f"No row of class {unscored[0]!r} was ever out of bag")


def _or_nan(score: Callable[[], float], is_scored: Array) -> float:
    """With at most one warning."""
    try:
        result = score()
    except TooFewOutOfBag as shortfall:
        warn(f"{shortfall.cause}, so oob_score_ is NaN. {MEND}")
        return np.nan
    if n_unscored := np.count_nonzero(~is_scored):
        warn(
            f"Some inputs do not have OOB scores: {n_unscored:,} of {len(is_scored):,} rows were never out of bag. "
            f"Their out-of-bag predictions are NaN, and oob_score_ leaves them out. {MEND}"
        )
    return result
