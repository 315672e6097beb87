"""An estimator's parameters as a frozen record, and what they mean for a given table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from gpuforest_kernels.layout import Array

from ..data.schema import plain_labels
from ..data.tables import Table
from ..data.targets import Targets
from ..model.criteria import Criterion


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters of any estimator. The defaults stand in for those that it lacks."""

    criterion: Criterion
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
    locates_rows: bool = False  # whether the fit gives the leaves of its rows, in place of their out-of-bag votes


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


def feature_counts(settings: Settings, n_columns: int) -> tuple[int, int]:
    """How many columns a tree sees, and how many of those a node tries."""
    per_tree = _count_features(settings.max_features_per_tree, n_columns)
    return per_tree, _count_features(settings.max_features, per_tree)


def resolve_categorical(settings: Settings, table: Table) -> list[int]:
    """The positions of the columns that `categorical_features` marks.

    "from_dtype" adds none, since a column of a categorical type is a category in any case.
    """
    if settings.categorical_features is None or isinstance(settings.categorical_features, str):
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


def as_mapping(constraints: Any) -> Any:
    """A pandas series that is indexed by names means what a dict would."""
    is_named = is_pandas_series(constraints) and constraints.index.inferred_type == "string"
    return constraints.to_dict() if is_named else constraints


def _by_position(constraints: Any, table: Table) -> Any:
    """A dict constrains the columns that it names."""
    constraints = constraints if table.names is None else as_mapping(constraints)
    if not isinstance(constraints, Mapping):
        return constraints
    names = (plain_labels(table.labels) or range(table.shape[1])) if table.names is None else table.names.tolist()
    given = dict(zip(plain_labels(list(constraints)) or (), constraints.values(), strict=True))
    if absent := sorted(given.keys() - set(names), key=str):
        mend = "X's columns have no names: use their positions." if isinstance(names, range) else "Check their names."
        raise ValueError(f"monotonic_cst names columns that X lacks: {absent}. {mend}")
    return [given.get(name, 0) for name in names]


def resolve_constraints(settings: Settings, table: Table, ordered: tuple[int, ...], targets: Targets) -> Array:
    """An int8 per feature, or none at all if no feature is constrained."""
    if settings.monotonic_cst is None:
        return np.empty(0, np.int8)
    constraints, n_features = np.asarray(_by_position(settings.monotonic_cst, table)), table.shape[1]
    if targets.values.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if sum(map(len, targets.classes)) > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if constraints.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {constraints.shape}, but X has {n_features} features.")
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1. Got {settings.monotonic_cst!r}.")
    for index, (kind, _) in enumerate(table.columns):
        if kind == "category" and constraints[index] and index not in ordered:
            raise ValueError(
                f"monotonic_cst constrains column {table.name(index)!r}, whose categories have no order. "
                "Use 0 for it, or pass it as numbers or as an ordered categorical."
            )
    return constraints.astype(np.int8)[: n_features if constraints.any() else 0]
