"""The scores that `gpuforest evaluate` prints and that the report shows, each beside that of a constant guess."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from gpuforest_kernels.layout import Array

from .provenance import Scored
from .wording import number


class Score(NamedTuple):
    model: str
    baseline: str  # of the best guess that is the same for all these rows


def write_scores(
    actual: Array, predicted: Array, weights: Array | None = None, has_fine_shares: bool = True
) -> dict[str, str]:
    """Of amounts, or of places among the classes (-1 for any other label) and rows x classes of shares."""
    if predicted.ndim == 2:
        scores = _class_scores(actual, predicted, weights, has_fine_shares)
    else:
        scores = _regression_scores(actual, predicted, weights)
    return {name: _write(name, score) for name, score in scores.items()}


def compare_scores(scored: Scored) -> dict[str, Score]:
    guesses = np.broadcast_to(_best_guess(scored), scored.predicted.shape)
    baselines = write_scores(scored.actual, guesses, scored.weights, scored.has_fine_shares)
    scores = write_scores(scored.actual, scored.predicted, scored.weights, scored.has_fine_shares)
    return {name: Score(score, baselines[name]) for name, score in scores.items()}


def _best_guess(scored: Scored) -> Array:
    """The mean, or each class's share of the rows."""
    if scored.predicted.ndim == 1:
        return np.average(scored.actual, weights=scored.weights)
    totals = np.bincount(scored.actual + 1, scored.weights, scored.predicted.shape[1] + 1)
    return totals[1:] / totals.sum()


def name_baseline(predicted: Array) -> str:
    return "always guessing the majority" if predicted.ndim == 2 else "always guessing the mean"


def _write(name: str, score: float) -> str:
    return number(score, 5).replace(",", "") if name in ("RMSE", "MAE") else f"{score:z.4f}"


def _class_scores(places: Array, shares: Array, weights: Array | None, has_fine_shares: bool) -> dict[str, float]:
    scores = {"Accuracy": float(np.average(shares.argmax(axis=1) == places, weights=weights))}
    if has_fine_shares and places.min() >= 0 and shares.shape[1] > 1:
        scores["Log loss"] = metrics.log_loss(places, shares, sample_weight=weights, labels=np.arange(shares.shape[1]))
        if shares.shape[1] == 2 and places.min() < places.max():
            scores["AUC"] = metrics.roc_auc_score(places, shares[:, 1], sample_weight=weights)
    return scores


def _regression_scores(actual: Array, predicted: Array, weights: Array | None) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(actual, predicted, sample_weight=weights),
        "RMSE": metrics.root_mean_squared_error(actual, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(actual, predicted, sample_weight=weights),
    }
