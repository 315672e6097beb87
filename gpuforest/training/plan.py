"""Turn settings and training rows into a `Plan`: the bins, targets, sampling and rules that the kernels grow from."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import (
    CELLS,
    MAX_CHANNELS,
    MAX_ROWS,
    ROWS_PER_CELL,
    SMALL_ROWS,
    SQUARES,
    Array,
    Rules,
    Sampling,
)

from ..model.forest import takes_sets
from ..model.level_means import source_columns
from .binning import bin_table
from .coding import Data
from .executor import Executor
from .growing import Plan
from .sampling import plan_sampling
from .settings import Settings, feature_counts, is_whole

# A coarse node holds less than one in this many of the rows, so the tops of trees and small tables keep every cell.
COARSE_SHARE = 16


class Encoded(NamedTuple):
    """y as `TrainingSet` and `Rules` have it."""

    targets: Array
    outputs: Array
    n_classes: int


class Refining(NamedTuple):
    """As `Rules.refined_rows`, and the two after it."""

    rows: int
    ends: float
    faint_excess: float


# Refining takes time, so a forest does it only where a few cells' weight would change the split. It does it more often
# where some class has fewer rows than one cell of the root.
SELDOM = Refining(rows=CELLS, ends=1 / 16, faint_excess=1 / 64)
OFTEN = Refining(rows=SMALL_ROWS, ends=1.0, faint_excess=1 / 16)
ALWAYS = Refining(rows=SMALL_ROWS, ends=1.0, faint_excess=math.inf)
RARE_SHARE = 1 / CELLS


def make_plan(settings: Settings, data: Data, is_rounded: bool, executor: Executor) -> Plan:
    backend, table = executor.backend, data.table
    encoded = _encode_targets(settings, data, backend)
    sampling = plan_sampling(settings, data.rows.weights, encoded.targets, encoded.n_classes, backend)
    sets = takes_sets(table.columns, data.ordered, table.shape[1])
    rules = _make_rules(settings, data, encoded, sampling, sets, backend.xp)
    training = bin_table(
        table.on(backend), encoded.targets, int(settings.max_bins), backend, sets, executor, is_rounded
    )
    training = training._replace(outputs=encoded.outputs, constraints=backend.upload(data.constraints))
    return Plan(
        training, sampling, data.rows, rules, settings, data.classes, source_columns(table.means, table.n_columns)
    )


def _encode_targets(settings: Settings, data: Data, backend: Backend) -> Encoded:
    """Several outputs are grown as regression on a matrix, with classes one-hot."""
    xp, values = backend.xp, data.rows.values
    n_outputs, n_classes = values.shape[1], sum(map(len, data.classes))
    if n_outputs > 1 and settings.voting != "soft":
        raise ValueError(f"voting={settings.voting!r} takes one output, and y has {n_outputs}. Use voting='soft'.")
    if (n_channels := n_classes or n_outputs) > MAX_CHANNELS:
        raise ValueError(
            f"y has {n_channels:,} {'classes' if n_classes else 'outputs'}, and a forest takes at most "
            f"{MAX_CHANNELS:,}. If it holds amounts, use a regressor on one column."
        )
    if n_outputs == 1:
        targets = xp.ascontiguousarray(values[:, 0], np.float32 if n_classes else values.dtype)
        return Encoded(targets, xp.empty((0, 0)), n_classes)
    one_hot = [values[:, output, None] == xp.arange(len(trained)) for output, trained in enumerate(data.classes)]
    outputs = xp.ascontiguousarray(xp.concatenate(one_hot, axis=1) if one_hot else values, np.float64)
    return Encoded(xp.zeros(len(values), np.float32), outputs, n_classes=0)


def _make_rules(settings: Settings, data: Data, encoded: Encoded, sampling: Sampling, sets: Array, xp: Any) -> Rules:
    n_rows, n_features = data.table.shape

    def rows(value: Any) -> int:
        return min(int(value) if is_whole(value) else math.ceil(value * n_rows), MAX_ROWS + 1)

    # Means add to the features, and a column is drawn as often as it would be without them.
    max_features = feature_counts(settings, data.table.n_columns)[1] * n_features // data.table.n_columns
    # A forest averages out the noise of few cells. Other trees should be exact, and a limit may allow no coarse split.
    min_samples_leaf = rows(settings.min_samples_leaf)
    is_limited = min_samples_leaf > 1 or settings.min_weight_fraction_leaf or settings.criterion.needs_counts
    is_random = settings.bootstrap or max_features < n_features
    may_be_coarse = is_random and settings.splitter == "best" and not is_limited and settings.monotonic_cst is None
    has_rare_class = _has_rare_class(data, xp)
    refining = _choose_refining(settings, is_random, has_rare_class, data.rows.weights is not None)
    deepest = (settings.max_leaf_nodes or MAX_ROWS) - 1  # a tree of n leaves is less than n deep
    return Rules(
        criterion=settings.criterion.code,
        n_classes=encoded.n_classes,
        n_channels=encoded.outputs.shape[1],
        is_random=int(settings.splitter == "random"),
        is_monotonic=int(data.constraints.size > 0),
        has_sets=int(sets.size > 0),
        max_features=max_features,
        max_depth=int(min(settings.max_depth or MAX_ROWS, deepest, MAX_ROWS)),
        min_samples_split=max(rows(settings.min_samples_split), 2),
        min_samples_leaf=min_samples_leaf,
        coarse_rows=min(n_rows // COARSE_SHARE, CELLS * ROWS_PER_CELL) if may_be_coarse else 0,
        magnifies_ends=int(has_rare_class and settings.splitter == "best"),
        refined_rows=refining.rows,
        refined_ends=refining.ends,
        faint_excess=refining.faint_excess,
        min_weight_leaf=float(settings.min_weight_fraction_leaf * sampling.total_weight),
        min_weight_split=float(_lightest_share(settings, data) * sampling.total_weight),
    )


def _has_rare_class(data: Data, xp: Any) -> bool:
    values = data.rows.values
    counts = (xp.bincount(values[:, output].astype(np.intp)) for output in range(len(data.classes)))
    return any(int(by_class.min()) < RARE_SHARE * len(values) for by_class in counts)


def _choose_refining(settings: Settings, is_random: bool, has_rare_class: bool, has_weights: bool) -> Refining:
    """Weights can make a rare class heavy, and so its splits' excess large."""
    if not is_random or settings.criterion.code != SQUARES:  # no other criterion's gain tells the excess
        return ALWAYS if settings.n_estimators == 1 else ALWAYS._replace(rows=SELDOM.rows)
    if not has_rare_class:
        return SELDOM
    return ALWAYS if has_weights or settings.class_weight else OFTEN


def _lightest_share(settings: Settings, data: Data) -> float:
    """Of the weight, below which pruning would undo any split. A split removes no more impurity than its node has."""
    if not settings.min_impurity_decrease:
        return 0
    values = data.rows.values
    extent = [max(map(len, data.classes))] if data.classes else [float(values.min()), float(values.max())]
    impurity = settings.criterion.greatest_impurity(*extent)
    return settings.min_impurity_decrease / impurity * (1 - 1e-6) if impurity else 0
