"""Score the out-of-bag predictions honestly: rows that have none are left out, and the user is told."""

import warnings
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from gpuforest_kernels.layout import Array

MEND = "Use more trees, a smaller max_samples, or less uneven sample weights."


def _scored_rows(predictions: Array, has_weight: Array) -> Array:
    return has_weight & ~np.isnan(predictions)


def _warn_of_unscored(scored: Array, has_weight: Array) -> None:
    if n_unscored := np.count_nonzero(has_weight & ~scored):
        warnings.warn(
            f"{n_unscored:,} of {np.count_nonzero(has_weight):,} rows were never out of bag. Their out-of-bag "
            f"predictions are NaN, and oob_score_ leaves them out. {MEND}",
            stacklevel=5,
        )


def accuracy(shares: Array, codes: Array, has_weight: Array, classes: Array, metric: Any) -> float:
    scored = _scored_rows(shares[:, 0], has_weight)
    n_rows, n_scored = (np.bincount(codes[rows], minlength=len(classes)) for rows in (has_weight, scored))
    if unscored_classes := classes[(n_rows > 0) & (n_scored == 0)].tolist():
        warnings.warn(
            f"No row of class {unscored_classes[0]!r} was ever out of bag, so oob_score_ is NaN. {MEND}", stacklevel=4
        )
        return np.nan
    _warn_of_unscored(scored, has_weight)
    predicted = shares.argmax(axis=1)[scored]
    return metric(codes[scored], predicted) if callable(metric) else float(np.mean(predicted == codes[scored]))


def r2(predictions: Array, targets: Array, has_weight: Array, metric: Any) -> float:
    scored = _scored_rows(predictions, has_weight)
    _warn_of_unscored(scored, has_weight)
    if np.count_nonzero(scored) < 2:
        return np.nan
    return float((metric if callable(metric) else r2_score)(targets[scored].astype(np.float64), predictions[scored]))
