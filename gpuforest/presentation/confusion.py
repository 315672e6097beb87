"""A confusion matrix of a size that can be read."""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

MOST_CLASSES = 26


class Confusion(NamedTuple):
    actual: list[str]  # the rows' names
    predicted: list[str]  # the columns'
    counts: Array
    recalls: Array  # NaN for a class without rows
    n_unmerged: int  # the first so many rows and columns are single classes


def count_confusions(actual: Array, predicted: Array, names: list[str], weights: Array | None = None) -> Confusion:
    """Both are places among `names`, and -1 is a label that the model does not know. The rarest classes are merged.

    A row counts as its weight.
    """
    weights = np.ones(len(actual)) if weights is None else weights
    n_classes, is_known = len(names), actual >= 0
    n_kept = n_classes if n_classes <= MOST_CLASSES else MOST_CLASSES - 1
    kept = np.sort(np.argsort(-np.bincount(actual[is_known], minlength=n_classes), kind="stable")[:n_kept])
    columns = [names[place] for place in kept] + [f"({n_classes - n_kept:,} others)"] * (n_kept < n_classes)
    rows = columns + ["(unknown)"] * (not is_known.all())

    groups = np.append(np.full(n_classes, n_kept), len(columns))
    groups[kept] = np.arange(n_kept)
    counts = np.zeros((len(rows), len(columns)))
    np.add.at(counts, (groups[actual], groups[predicted]), weights)
    totals = counts.sum(axis=1)
    recalls = np.bincount(groups[actual], (actual == predicted) * weights, len(rows)) / np.where(totals, totals, np.nan)
    return Confusion(rows, columns, np.rint(counts).astype(np.int64), recalls, n_kept)
