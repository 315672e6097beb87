"""Fit the means of categories that have many levels. See `model.level_means` for what they are.

Weights and amounts are whole numbers whose sums a float64 holds exactly, so the parts of a table add up in any order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import SET_LEVELS, Array

from ..data.categories import Category
from ..data.tables import EVERY, Table
from ..model.level_means import FOLDS, Means, folds_of, slots_of
from ..model.training_record import hash_numbers
from .executor import Executor
from .growing import WeightedRows

MOST_MEANS = 16  # for one column
FEW_CLASSES = 8
COMMON_ROWS = 20  # a level with fewer is rare
# Weak means win splits that stronger features would make better use of. A column keeps its means if they explain this
# share of the variance of an amount or of a class, or this many times the square of a class's share.
TELLING_OF_AMOUNTS = 0.005
TELLING_OF_CLASSES = 0.02
TELLING_OF_RARE = 0.1
PRIOR_ROWS = 3  # a level's mean is that of its rows and of this many more, which have the mean of all
CLIPPED = 1000  # one in this many targets at either end is clipped, lest an outlier decide every level's prior


class Channel(NamedTuple):
    """What one mean is taken of, scaled to [0, 1]: an output between two bounds, or being among some classes."""

    output: int
    bounds: tuple[float, float] = (0, 1)
    members: Array | None = None  # a flag for each class

    def values(self, targets: Array) -> Array:
        """`targets` is outputs x rows."""
        if self.members is not None:
            return self.members[targets[self.output]]
        low, high = self.bounds
        return (targets[self.output].astype(np.float64).clip(low, high) - low) / (high - low or 1)

    def least_explained(self, targets: Array, weights: Array) -> float:
        """The variance that means must explain to be kept. A rare class has little, though its odds may differ much."""
        values = self.values(targets)
        mean = float(np.average(values, weights=weights))
        if self.members is None:
            return TELLING_OF_AMOUNTS * float(np.average((values - mean) ** 2, weights=weights))
        return min(TELLING_OF_CLASSES * mean * (1 - mean), TELLING_OF_RARE * min(mean, 1 - mean) ** 2)


def needs_means(category: Category, classes: tuple[Array, ...]) -> bool:
    """Beyond a set's size. A set follows one class at a time, which is also too slow a way through many of both."""
    n_levels, n_classes = len(category.levels), max(map(len, classes), default=0)
    if category.is_ordered and category.counts[category.counts < COMMON_ROWS].sum() > category.counts.sum() / 4:
        return False  # its rare levels cannot share a code, and would leak
    return n_levels > SET_LEVELS or min(n_levels, n_classes) > FEW_CLASSES


def fit_means(
    table: Table, categories: dict[int, Category], rows: WeightedRows, classes: tuple[Array, ...], executor: Executor
) -> Means:
    """The table has only the rows with weight, and is coded."""
    if not categories:
        return {}
    download, n_rows = executor.backend.download, table.shape[0]
    targets = download(rows.values).T
    weights = np.ones(n_rows) if rows.weights is None else download(rows.weights)
    weights = np.ceil(weights / weights.max() * 2.0 ** (52 - n_rows.bit_length()))
    channels = list(_class_channels(classes) if classes else _amount_channels(targets))
    n_slots = {column: _count_levels(category, 2) + 2 for column, category in categories.items()}
    by_row = targets, weights, np.asarray(folds_of(range(n_rows), 0, np), np.int8)
    sums = executor.combine(_add_sums, executor.visit(table, _sum_levels, n_slots, channels, by_row=by_row))
    prior_weight = PRIOR_ROWS * weights.sum() / n_rows
    floors = [channel.least_explained(targets, weights) for channel in channels]
    lookups = {}
    for level_sums, (column, category) in zip(sums, categories.items(), strict=True):
        means = _shrunk_means(level_sums, prior_weight, category)
        is_telling = (_explained(level_sums, means) > floors).any()
        lookups[column] = _lookup(category, means if is_telling else means[:0])
    return lookups


def _amount_channels(targets: Array) -> Iterator[Channel]:
    n_outputs, n_rows = targets.shape
    n_clipped = min(n_rows // CLIPPED + 1, n_rows - 1)
    ends = [n_clipped, -1 - n_clipped]
    for output in range(0, n_outputs, -(-n_outputs // MOST_MEANS)):
        low, high = map(float, np.partition(targets[output], ends)[ends])
        yield Channel(
            output, (low, high) if low < high else (float(targets[output].min()), float(targets[output].max()))
        )


def _class_channels(classes: tuple[Array, ...]) -> Iterator[Channel]:
    """One for each class or, if those are too many, for halves of them that a hash picks."""
    per_output = max(MOST_MEANS // len(classes), 1)
    for output in range(0, len(classes), -(-len(classes) // MOST_MEANS)):
        numbers = np.arange(len(classes[output]))
        if len(numbers) <= max(per_output, 2):
            yield from (Channel(output, members=numbers == number) for number in numbers[int(len(numbers) <= 2) :])
        else:
            bits = hash_numbers(numbers + 1)
            yield from (Channel(output, members=bits >> bit & 1) for bit in range(per_output))


def _sum_levels(
    table: Table,
    n_slots: dict[int, int],
    channels: list[Channel],
    targets: Array,
    weights: Array,
    folds: Array,
    _: Backend,
) -> list[Array]:
    """For each column: (the weight, then each channel's amount) x folds x slots."""
    entries = {}
    for column, size in n_slots.items():
        codes = table.backend.download(table.block(EVERY, slice(column, column + 1)))[:, 0]
        entries[column] = slots_of(codes, size, np) + folds.astype(np.intp) * size

    def add_up(amounts: Array) -> list[Array]:
        return [np.bincount(entries[at], amounts, FOLDS * size).reshape(FOLDS, size) for at, size in n_slots.items()]

    by_channel = [add_up(weights), *(add_up(np.rint(weights * channel.values(targets))) for channel in channels)]
    return list(map(np.stack, zip(*by_channel, strict=True)))


def _add_sums(first: list[Array], second: list[Array], _: Backend) -> list[Array]:
    return list(map(np.add, first, second))


def _shrunk_means(sums: Array, prior_weight: float, category: Category) -> Array:
    """Less the mean of all, which leaves float32 the most digits."""
    totals = sums.sum(axis=1, keepdims=True)
    others = np.concatenate([totals - sums, totals], axis=1)
    others[:, :, -2] = totals[:, :, -2]  # the pool's code tells as much already, and its folds would only add noise
    priors = totals[1:].sum(axis=2, keepdims=True) / totals[0].sum()
    means = (others[1:] - priors * others[0]) / (others[0] + prior_weight)
    if category.is_ordered and (seen := np.flatnonzero(totals[0, 0, :-2])).size:
        codes = np.arange(len(category.levels))
        for by_fold in means:  # a level without rows lies between its neighbours
            by_fold[-1, codes] = np.interp(codes, seen, by_fold[-1, seen])
    return means


def _explained(sums: Array, means: Array) -> Array:
    """For each channel, the covariance of the rows' values with the means that they get from the other folds."""
    priors = sums[1:].sum(axis=(1, 2), keepdims=True) / sums[0].sum()
    return ((sums[1:] - priors * sums[0]) * means[:, :FOLDS]).sum(axis=(1, 2)) / sums[0].sum()


def _count_levels(category: Category, least_rows: int) -> int:
    """Those that keep a place of their own, and come first."""
    if category.is_ordered or len(category.levels) <= SET_LEVELS:
        return len(category.levels)
    return int(np.count_nonzero(category.counts >= least_rows))


def _lookup(category: Category, means: Array) -> Array:
    """The code, and then the means."""
    codes = np.minimum(np.arange(means.shape[2], dtype=np.float64), _count_levels(category, COMMON_ROWS))
    codes[-1] = np.nan
    return np.stack([np.broadcast_to(codes, means.shape[1:]), *means], dtype=np.float32)
