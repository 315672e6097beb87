"""Partial dependence: the mean prediction for a sample of rows, with one feature set to each of some values."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..data.tables import EVERY, Table, read_table
from ..prediction.voting import average_votes, class_shares
from ..runtime.devices import cpu_backend
from .conditions import column_of
from .wording import feature_name, printable

SAMPLED_ROWS = 500
GRID_POINTS = 20
MOST_LEVELS = 8
TAIL = 0.02  # of the values at either end, where the grid does not reach, lest a few outliers squeeze the rest


class Dependence(NamedTuple):
    name: str
    kind: str
    grid: Array  # as the trees see the values
    labels: list[str] | None  # of levels and flags
    means: Array  # grid x classes, or grid x 1


def measure_dependences(model: Any, table: Table, features: Array) -> list[Dependence]:
    """Of a model with one output. A feature that the sample has no two values of is left out."""
    rows = np.sort(np.random.default_rng(0).permutation(table.shape[0])[:SAMPLED_ROWS])
    sample, dependences = np.array(table.only(rows).block(EVERY, slice(0, table.n_columns)), np.float64, order="C"), []
    for feature in features:
        kind, levels = column_of(model.forest_, feature)
        names = [False, True] if kind == "boolean" else levels
        grid, labels = (_quantiles(sample[:, feature]), None) if names is None else _levels(sample[:, feature], names)
        if len(grid) < 2:
            continue
        means = np.array([_mean_prediction(model, sample, feature, value) for value in grid])
        dependences.append(Dependence(feature_name(model, feature), kind, grid, labels, means))
    return dependences


def _quantiles(values: Array) -> Array:
    """And evenly spaced points, so that a long tail is not drawn as one straight line."""
    values = values[~np.isnan(values)]
    if len(distinct := np.unique(values)) <= GRID_POINTS:
        return distinct
    quantiles = np.quantile(values, np.linspace(TAIL, 1 - TAIL, GRID_POINTS // 2), method="nearest")
    low, high = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else distinct[[0, -1]]
    return np.union1d(quantiles, distinct[distinct.searchsorted(np.linspace(low, high, GRID_POINTS // 2))])


def _levels(values: Array, names: Any) -> tuple[Array, list[str]]:
    """The most frequent ones, of which "missing" may be one."""
    distinct, counts = np.unique(values, return_counts=True)
    grid = distinct[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
    return grid, ["(missing)" if np.isnan(place) else printable(names[int(place)]) for place in grid]


def _mean_prediction(model: Any, sample: Array, feature: int, value: float) -> Array:
    changed = sample.copy()
    forest = model.forest_
    cpu = cpu_backend(model.n_jobs)
    changed[:, feature] = value
    votes = average_votes(forest, read_table(changed).with_means(forest.means), cpu)
    return (class_shares(votes, forest, [model.classes_], cpu)[0] if forest.classes else votes).mean(axis=0)
