"""Meinshausen's quantiles: those of the training targets, each weighted by its part of a row's leaves."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.leaf_members import Members, Tally, find_quantiles
from gpuforest_kernels.layout import Array

from ..data.tables import EVERY
from ..model.forest import Forest
from ..model.training_record import TrainingRecord, count_draws
from ..runtime.devices import HOST
from ..runtime.progress import Progress
from ..training.located_rows import LocatedRows
from .leaf_index import group, join, pool

# The weights in a row's leaves are integers that add up to about this, so that their sums are exact.
TOTAL_WEIGHT = 2.0**62


class Index(NamedTuple):
    members: Members  # the rows that each tree drew
    values: list[Array]  # per output: the distinct targets, ascending
    ranks: list[Array]  # per output: each row's place among them


# Derived from a model's `_training_rows_` when first needed, and never pickled or saved.
_indexes: WeakKeyDictionary[Forest, Index] = WeakKeyDictionary()


def remember(forest: Forest, history: TrainingRecord, rows: LocatedRows) -> dict[str, Any]:
    """What a model keeps of the training rows that have weight. With the bootstrap, weights act through the draws.

    A model without "trends" pools its targets, whatever `monotonic_cst` is. None of format 1 has any.
    """
    kept = EVERY if history["kept"] is None else history["kept"]
    narrow = np.min_scalar_type(np.diff(forest.trees.node_starts).max())
    return {
        "leaves": np.array(rows.leaves[kept].T, narrow, order="C"),
        "targets": np.array(rows.targets[kept], np.float64),
        "weights": None if rows.weights is None or history["n_draws"] else np.array(rows.weights[kept]),
    } | ({"trends": rows.trends} if len(rows.trends) else {})


def index_of(forest: Forest, history: TrainingRecord, training: dict[str, Any], cpu: Backend) -> Index:
    def index_tree(tree: int) -> tuple[tuple[Array, Array], Array]:
        counts, leaves = count_draws(history, tree, HOST), training["leaves"][tree]
        starts, rows = group(forest, tree, leaves, np.flatnonzero(counts != 0))
        weights, drawn_leaves = (
            (counts if training["weights"] is None else training["weights"]).take(rows),
            leaves.take(rows),
        )
        parts = weights / np.bincount(drawn_leaves, weights).take(drawn_leaves) * (TOTAL_WEIGHT / forest.n_trees)
        return (starts, rows), np.maximum(parts.astype(np.int64), 1)

    if forest not in _indexes:
        groups, weights = zip(*cpu.map(index_tree, range(forest.n_trees)), strict=True)
        members = join(forest, list(groups), np.concatenate(weights))
        _indexes[forest] = with_targets(members, training["targets"])
    return _indexes[forest]


def with_targets(members: Members, targets: Array) -> Index:
    values, ranks = zip(*(np.unique(output, return_inverse=True) for output in targets.T), strict=True)
    return Index(members, list(values), [output.astype(np.int32) for output in ranks])


def out_of_bag_leaves(history: TrainingRecord, training: dict[str, Any], cpu: Backend, rows: Array = EVERY) -> Array:
    """Rows that had weight x trees: their leaves, or -1 in the trees that drew them."""

    def of_tree(tree: int) -> Array:
        is_drawn = count_draws(history, tree, HOST)[rows] != 0
        return np.where(is_drawn, -1, training["leaves"][tree, rows].astype(np.int32))

    return np.stack(list(cpu.map(of_tree, range(len(training["leaves"])))), axis=1)


def quantiles_at(index: Index, leaves: Array, levels: Array, cpu: Backend, progress: Progress) -> Array:
    """Rows x outputs x levels. NaN for a row whose `leaves` are all -1."""
    order, result = levels.argsort(), np.empty((len(leaves), len(index.values), len(levels)))

    def search(some_leaves: Array, spans: Array, rows: slice) -> None:
        for output, (values, ranks) in enumerate(zip(index.values, index.ranks, strict=True)):
            found, tally = np.full((len(some_leaves), len(levels)), -1), _empty_tally(ranks, len(values))
            find_quantiles(index.members, some_leaves, spans, levels[order], tally, found)
            result[rows, output, order] = np.where(found < 0, np.nan, values[found])

    pool(search, index.members, leaves, cpu, progress)
    return result


def _empty_tally(rank_of: Array, n_ranks: int) -> Tally:
    """With about as many stretches as each has ranks."""
    shift = n_ranks.bit_length() // 2
    weights = np.zeros(n_ranks, np.int64), np.zeros((n_ranks >> shift) + 1, np.int64)
    return Tally(rank_of, *weights, np.empty(n_ranks + 1, np.int32), shift)
