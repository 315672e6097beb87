"""Score the out-of-bag predictions honestly: rows that have none are left out, and the user is told."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from gpuforest_kernels.layout import Array

from ...data.targets import as_given
from ...runtime.warning import warn

MEND = "Use more trees, a smaller max_samples, or less uneven weights, such as class_weight='balanced_subsample'."


def _scored_rows(predictions: Array, has_weight: Array) -> Array:
    return has_weight & ~np.isnan(predictions)


def _warn_of_unscored(scored: Array, has_weight: Array) -> None:
    if n_unscored := np.count_nonzero(has_weight & ~scored):
        warn(
            f"{n_unscored:,} of {np.count_nonzero(has_weight):,} rows were never out of bag. Their out-of-bag "
            f"predictions are NaN, and oob_score_ leaves them out. {MEND}"
        )


def accuracy(shares: list[Array], codes: Array, has_weight: Array, classes: list[Array], metric: Any) -> float:
    """With several outputs, a row is right if all of them are."""
    scored = _scored_rows(shares[0][:, 0], has_weight)
    for labels, actual_codes in zip(classes, codes.T, strict=True):
        n_rows, n_scored = (np.bincount(actual_codes[rows], minlength=len(labels)) for rows in (has_weight, scored))
        if unscored := labels[(n_rows > 0) & (n_scored == 0)].tolist():
            message = f"No row of class {unscored[0]!r} was ever out of bag, so oob_score_ is NaN. {MEND}"
            warn(message)
            return np.nan
    _warn_of_unscored(scored, has_weight)
    actual, predicted = codes[scored], np.stack([output.argmax(axis=1)[scored] for output in shares], axis=1)
    if callable(metric):
        return metric(as_given(actual).astype(np.int64), as_given(predicted))
    return float((predicted == actual).all(axis=1).mean())


def r2(predictions: Array, targets: Array, has_weight: Array, metric: Any) -> float:
    scored = _scored_rows(predictions[:, 0], has_weight)
    _warn_of_unscored(scored, has_weight)
    if np.count_nonzero(scored) < 2:
        return np.nan
    actual = targets[scored].astype(np.float64)
    return float((metric if callable(metric) else r2_score)(as_given(actual), as_given(predictions[scored])))
