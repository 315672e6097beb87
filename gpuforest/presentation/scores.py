"""The scores that `gpuforest evaluate` prints and that the report shows."""

import numpy as np
from sklearn import metrics

from gpuforest_kernels.layout import Array


def write_scores(
    actual: Array, predicted: Array, weights: Array | None = None, has_fine_shares: bool = True
) -> dict[str, str]:
    """Of amounts, or of places among the classes (-1 for any other label) and rows x classes of shares."""
    if predicted.ndim == 2:
        scores = _class_scores(actual, predicted, weights, has_fine_shares)
    else:
        scores = _regression_scores(actual, predicted, weights)
    return {name: f"{score:.5g}" if name in ("RMSE", "MAE") else f"{score:.4f}" for name, score in scores.items()}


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
