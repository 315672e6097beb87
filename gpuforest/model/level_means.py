"""The features that stand beside a category of many levels: each level's mean target, or its share of some classes.

A level's mean over all the training rows would tell a tree each row's own target. So the rows fall into folds, and a
training row is given its level's mean over the other folds. New rows get the mean over all.

Such a column's features are its code, in the column's own position, and its means, after all the columns. Rare levels
share a code. A tree that could single one out would learn that within it a lower mean goes
with a higher target, which holds for the rows out of bag too. Levels that only one row had are *pooled* in the means.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from .training_record import hash_numbers

FOLDS = 5

# By column, float32: its features x (each fold's rows, then new rows) x (each repeated level, the pool, missing).
Means = dict[int, Array]


def count_means(means: Means) -> int:
    return sum(len(lookup) - 1 for lookup in means.values())


def features_of_means(means: Means, n_columns: int) -> dict[int, range]:
    features, first = {}, n_columns
    for column, lookup in means.items():
        features[column] = range(first, first + len(lookup) - 1)
        first += len(lookup) - 1
    return features


def source_columns(means: Means, n_columns: int) -> Array:
    """The column that each feature comes from."""
    return np.array([*range(n_columns), *(column for column, lookup in means.items() for _ in lookup[1:])], np.int64)


def folds_of(rows: range, first_row: int | None, xp: Any) -> Array | int:
    """Those of training rows, counted from `first_row`, or the one of all new rows."""
    if first_row is None:
        return FOLDS
    return (hash_numbers(xp.arange(first_row + rows.start, first_row + rows.stop) + 1) >> 32) % FOLDS


def slots_of(codes: Array, n_slots: int, xp: Any) -> Array:
    """Where each code lies along the last axis of its column's means."""
    return xp.where(xp.isnan(codes), n_slots - 1, xp.minimum(codes, n_slots - 2)).astype(np.intp)


def look_up(lookup: Array, codes: Array, folds: Array | int = FOLDS, xp: Any = np) -> Iterator[Array]:
    """A column's features, one by one."""
    n_slots = lookup.shape[2]
    entries = slots_of(codes, n_slots, xp) + folds * n_slots
    for feature in range(len(lookup)):
        yield lookup[feature].ravel()[entries]


def append_means(means: Means, block: Array) -> Array:
    """All the features of new rows on the host, given their columns."""
    if not means:
        return block
    features = np.empty((len(block), block.shape[1] + count_means(means)))
    features[:, : block.shape[1]] = block
    for column, derived in features_of_means(means, block.shape[1]).items():
        for feature, values in zip([column, *derived], look_up(means[column], block[:, column]), strict=True):
            features[:, feature] = values
    return features
