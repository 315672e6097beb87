"""The scores that `gpuforest evaluate` prints and that the report shows."""

import numpy as np
from sklearn import metrics

from gpuforest_kernels.layout import Array


def write_scores(actual: Array, predicted: Array) -> dict[str, str]:
    """Of amounts, or of places among the classes (-1 for any other label) and rows x classes of shares."""
    scores = _class_scores(actual, predicted) if predicted.ndim == 2 else _regression_scores(actual, predicted)
    return {name: f"{score:.5g}" if name in ("RMSE", "MAE") else f"{score:.4f}" for name, score in scores.items()}


def _class_scores(places: Array, shares: Array) -> dict[str, float]:
    scores = {"Accuracy": float((shares.argmax(axis=1) == places).mean())}
    if places.min() >= 0 and shares.shape[1] > 1:
        scores["Log loss"] = metrics.log_loss(places, shares, labels=np.arange(shares.shape[1]))
        if shares.shape[1] == 2 and places.min() < places.max():
            scores["AUC"] = metrics.roc_auc_score(places, shares[:, 1])
    return scores


def _regression_scores(actual: Array, predicted: Array) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(actual, predicted),
        "RMSE": metrics.root_mean_squared_error(actual, predicted),
        "MAE": metrics.mean_absolute_error(actual, predicted),
    }
