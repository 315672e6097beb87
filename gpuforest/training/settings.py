"""Check an estimator's parameters, and resolve them once into a frozen record."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest_kernels.layout import (
    CELLS,
    CHI2,
    ENTROPY,
    MAX_ROWS,
    POISSON,
    ROWS_PER_CELL,
    SQUARES,
    Array,
    Rules,
)

from ..data.tables import Table

# A coarse node holds less than one in this many of the rows, so the tops of trees and small tables keep every cell.
COARSE_SHARE = 16
CLASS_CRITERIA = {"gini": SQUARES, "entropy": ENTROPY, "log_loss": ENTROPY, "chi2": CHI2}
REGRESSION_CRITERIA = {"squared_error": SQUARES, "friedman_mse": SQUARES, "poisson": POISSON}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters of any estimator. The defaults stand in for those that it lacks."""

    criterion: int
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Any
    categorical_features: Any
    random_state: Any
    max_bins: int
    device: str
    n_jobs: int | None
    splitter: str
    n_estimators: int = 1
    bootstrap: bool = False
    max_samples: Any = None
    max_features_per_tree: Any = None
    oob_score: Any = False
    class_weight: Any = None
    voting: str = "soft"
    warm_start: bool = False
    verbose: int = 0


def is_whole(value: Any, least: float = -math.inf, greatest: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= greatest


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _count_features(wanted: Any, n_features: int) -> int:
    if wanted is None:
        return n_features
    if isinstance(wanted, str):
        wanted = int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features))
    return min(max(int(wanted if is_whole(wanted) else wanted * n_features), 1), n_features)


def feature_counts(settings: Settings, n_features: int) -> tuple[int, int]:
    """How many features a tree sees, and how many of those a node tries."""
    per_tree = _count_features(settings.max_features_per_tree, n_features)
    return per_tree, _count_features(settings.max_features, per_tree)


def resolve_categorical(settings: Settings, table: Table) -> list[int]:
    """The positions of the columns that `categorical_features` marks."""
    if settings.categorical_features is None:
        return []
    wanted, n_features = list(settings.categorical_features), table.shape[1]
    if wanted and is_flag(wanted[0]):
        if len(wanted) != n_features:
            raise ValueError(f"categorical_features has {len(wanted)} booleans, but X has {n_features} features.")
        return np.flatnonzero(wanted).tolist()
    if wanted and isinstance(wanted[0], str):
        if table.names is None:
            raise ValueError("categorical_features has names, but X's columns have none. Give their positions.")
        positions = {name: position for position, name in enumerate(table.names)}
        if absent := [str(name) for name in wanted if name not in positions]:
            raise ValueError(f"categorical_features names columns that X lacks: {absent}.")
        return [positions[name] for name in wanted]
    if beyond := [int(position) for position in wanted if not 0 <= position < n_features]:
        raise ValueError(f"categorical_features has the positions {beyond}, but X's run from 0 to {n_features - 1}.")
    return [int(position) for position in wanted]


def resolve_constraints(settings: Settings, table: Table, n_classes: int, n_outputs: int) -> Array:
    """An int8 per feature, or none at all if no feature is constrained."""
    if settings.monotonic_cst is None:
        return np.empty(0, np.int8)
    constraints, n_features = np.asarray(settings.monotonic_cst), table.shape[1]
    if n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if n_classes > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if constraints.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {constraints.shape}, but X has {n_features} features.")
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1. Got {settings.monotonic_cst!r}.")
    for index, (kind, _) in enumerate(table.columns):
        if kind == "category" and constraints[index]:
            raise ValueError(
                f"monotonic_cst constrains column {table.name(index)!r}, whose categories have no order. "
                "Use 0 for it, or pass it as numbers."
            )
    return constraints.astype(np.int8)[: n_features if constraints.any() else 0]


def resolve_rules(settings: Settings, shape: tuple[int, int], total_weight: float, greatest_impurity: float) -> Rules:
    """The rules for one output of regression. The caller fills in those that depend on the kind of target."""

    def rows(value: Any) -> int:
        return min(int(value) if is_whole(value) else math.ceil(value * shape[0]), MAX_ROWS + 1)

    # A forest averages out the noise of few cells. Other trees should be exact, and a limit may allow no coarse split.
    max_features = feature_counts(settings, shape[1])[1]
    is_limited = (
        rows(settings.min_samples_leaf) > 1 or settings.min_weight_fraction_leaf or settings.criterion == POISSON
    )
    is_random = settings.bootstrap or max_features < shape[1]
    may_be_coarse = is_random and settings.splitter == "best" and not is_limited and settings.monotonic_cst is None
    # A split removes no more impurity than its node has, and a tree of n leaves is less than n deep.
    lightest_share = settings.min_impurity_decrease / greatest_impurity * (1 - 1e-6) if greatest_impurity else 0
    return Rules(
        criterion=settings.criterion,
        n_classes=0,
        n_channels=0,
        is_random=int(settings.splitter == "random"),
        is_monotonic=0,
        has_sets=0,
        max_features=max_features,
        max_depth=int(min(settings.max_depth or MAX_ROWS, (settings.max_leaf_nodes or MAX_ROWS) - 1, MAX_ROWS)),
        min_samples_split=max(rows(settings.min_samples_split), 2),
        min_samples_leaf=rows(settings.min_samples_leaf),
        coarse_rows=min(shape[0] // COARSE_SHARE, CELLS * ROWS_PER_CELL) if may_be_coarse else 0,
        min_weight_leaf=float(settings.min_weight_fraction_leaf * total_weight),
        min_weight_split=float(lightest_share * total_weight),
    )
