"""ROC, precision-recall and calibration curves, each for one class against the rest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from gpuforest_kernels.layout import Array

from .canvas import FAINT_INK, Axes, style

MOST_CLASSES = 5
MOST_POINTS = 400  # of a curve. More cannot be told apart
MOST_BINS = 10
ROWS_PER_BIN = 20


class Curve(NamedTuple):
    x: Array
    y: Array


class ClassCurves(NamedTuple):
    place: int  # among the model's classes
    share: float  # of the rows
    auc: float
    average_precision: float
    roc: Curve
    precision_recall: Curve
    calibration: Curve


def measure_curves(actual: Array, shares: Array, weights: Array | None = None) -> list[ClassCurves]:
    """For the second of two classes, or else the most frequent. A class needs rows both in it and outside it."""
    weights = np.ones(len(actual)) if weights is None else weights
    n_rows = np.bincount(actual[actual >= 0], minlength=shares.shape[1])
    chosen = [1] if len(n_rows) == 2 else sorted(np.argsort(-n_rows, kind="stable")[:MOST_CLASSES].tolist())
    chosen = [place for place in chosen if 0 < n_rows[place] < len(actual)]
    return [_measure(place, actual == place, shares[:, place], weights) for place in chosen]


def _measure(place: int, is_in_class: Array, shares: Array, weights: Array) -> ClassCurves:
    false_positives, true_positives, _ = metrics.roc_curve(is_in_class, shares, sample_weight=weights)
    precisions, recalls, _ = metrics.precision_recall_curve(is_in_class, shares, sample_weight=weights)
    return ClassCurves(
        place=place,
        share=float(np.average(is_in_class, weights=weights)),
        auc=metrics.auc(false_positives, true_positives),
        average_precision=metrics.average_precision_score(is_in_class, shares, sample_weight=weights),
        roc=_thinned(false_positives, true_positives),
        precision_recall=_thinned(recalls, precisions),
        calibration=_calibrate(is_in_class, shares, weights),
    )


def _calibrate(is_in_class: Array, shares: Array, weights: Array) -> Curve:
    """In bins of equal width. scikit-learn's curve takes no weights."""
    n_bins = int(np.clip(len(shares) // ROWS_PER_BIN, 2, MOST_BINS))
    bins = np.unique((shares * n_bins).astype(np.int64).clip(0, n_bins - 1), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return Curve(np.bincount(bins, weights * shares) / totals, np.bincount(bins, weights * is_in_class) / totals)


def _thinned(x: Array, y: Array) -> Curve:
    """Evenly along the curve's length, so that its corners stay."""
    if len(x) <= MOST_POINTS:
        return Curve(x, y)
    lengths = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    ends = lengths.searchsorted(np.linspace(0, lengths[-1], MOST_POINTS // 2))
    kept = np.union1d(ends, (ends - 1).clip(0))
    return Curve(x[kept], y[kept])


def draw_roc(curves: dict[str, ClassCurves], ax: Axes) -> None:
    """`curves` are by their colour, here and below."""
    _draw_diagonal(ax)
    for colour, measured in curves.items():
        ax.plot(*measured.roc, color=colour)
    _frame(ax, "False positive rate", "True positive rate")


def draw_precision_recall(curves: dict[str, ClassCurves], ax: Axes) -> None:
    for colour, measured in curves.items():
        ax.axhline(measured.share, color=colour, linewidth=0.8, linestyle="--")
        ax.plot(*measured.precision_recall, color=colour, drawstyle="steps-post")
    _frame(ax, "Recall", "Precision")


def draw_calibration(curves: dict[str, ClassCurves], ax: Axes) -> None:
    _draw_diagonal(ax)
    for colour, measured in curves.items():
        ax.plot(*measured.calibration, color=colour, marker="o", markersize=4)
    _frame(ax, "Predicted probability", "Share of rows in the class")


def _draw_diagonal(ax: Axes) -> None:
    ax.plot([0, 1], [0, 1], color=FAINT_INK, linewidth=0.8, linestyle="--")


def _frame(ax: Axes, x_label: str, y_label: str) -> None:
    style(ax, "both")
    ax.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


class Plot(NamedTuple):
    title: str
    note: str
    draw: Callable[[dict[str, ClassCurves], Axes], None]


PLOTS = (
    Plot("ROC curve", "dashed: a constant guess", draw_roc),
    Plot("Precision-recall curve", "dashed: a constant guess", draw_precision_recall),
    Plot("Calibration", "dashed: perfect", draw_calibration),
)
