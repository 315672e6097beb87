"""The first stage of a fit: turn a table's columns into features, and leave out the rows that have no weight."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..data import categories
from ..data.categories import Category
from ..data.matching import match_columns
from ..data.partitions import PartedTable
from ..data.schema import Schema, describe, find_empty
from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..model.level_means import Means
from .executor import Executor
from .growing import WeightedRows
from .level_means import fit_means, needs_means
from .new_levels import admit_levels
from .settings import Settings, resolve_categorical, resolve_constraints


class Data(NamedTuple):
    given: Table  # all the rows, read as new ones would be
    table: Table  # those that have weight, as the trees are grown on them
    rows: WeightedRows
    classes: tuple[Array, ...]  # as `Forest.classes`
    ordered: tuple[int, ...]  # as `Forest.ordered`
    constraints: Array  # as `TrainingSet.constraints`, on the host
    schema: Schema
    earlier: Forest | None  # the trees that these are added to, with room for the new levels


def code_data(
    settings: Settings,
    table: Table,
    targets: Targets,
    weights: Array | None,
    earlier: Forest | None,
    executor: Executor,
) -> Data:
    """Trees that are added to an `earlier` forest see its features."""
    marked = resolve_categorical(settings, table)
    schema = _describe(table, executor)
    if earlier:
        _require_same_categories(table, marked, earlier)
        earlier = admit_levels(earlier, table, _has_weight(weights, executor), executor)
        table, learnt = _code_as_before(table, earlier), dict[int, Category]()
    else:
        table, learnt = _learn_categories(table, marked, weights, executor)
    ordered = earlier.ordered if earlier else tuple(at for at, category in learnt.items() if category.is_ordered)
    constraints = resolve_constraints(settings, table, ordered, targets)

    if earlier and constraints.size and constraints[list(earlier.means)].any():
        raise ValueError("monotonic_cst constrains a category that the trees so far saw free. Set warm_start=False.")

    rows, classes = _drop_weightless(targets, weights, executor.backend)
    kept = table if rows.kept is None else table.only(rows.kept)
    many = {at: category for at, category in learnt.items() if needs_means(category, classes)}
    free = {at: category for at, category in many.items() if not (constraints.size and constraints[at])}
    means = earlier.means if earlier else fit_means(kept, free, rows, classes, executor)
    kept = kept.with_means(means, first_row=0)
    constraints = _for_features(constraints, kept)
    schema["recurring"] = tuple(at for at, category in learnt.items() if category.recurs)
    return Data(table.with_means(means), kept, rows, classes, ordered, constraints, schema, earlier)


def with_own_means(data: Data, executor: Executor) -> Data:
    """For trees that are added on other data. The earlier means would tell them the target of any row that recurs.

    So each column that has means keeps its code, and gets means that are cross-fitted on these rows alone.
    """
    earlier = data.earlier
    assert earlier is not None
    table = data.table.with_means({})
    many = {}
    for column, lookup in earlier.means.items():
        levels = np.asarray(earlier.columns[column][1])
        counts = np.where(np.arange(len(levels)) < lookup.shape[2] - 2, 2, 1)  # which pools the levels as before
        many[column] = Category(levels, column in earlier.ordered, counts, recurs=True)
    fitted = fit_means(table, many, data.rows, data.classes, executor)
    means: Means = {at: np.concatenate([earlier.means[at][:1], lookup[1:]]) for at, lookup in fitted.items()}
    table = table.with_means(means, first_row=0)
    constraints = _for_features(data.constraints[: table.n_columns], table)
    return data._replace(given=data.given.with_means(means), table=table, constraints=constraints)


def _for_features(constraints: Array, table: Table) -> Array:
    """No mean is constrained."""
    return np.pad(constraints, (0, table.shape[1] - table.n_columns)) if constraints.size else constraints


def _has_weight(weights: Array | None, executor: Executor) -> Array | None:
    return None if weights is None else executor.backend.download(weights) > 0


def _describe(table: Table, executor: Executor) -> Schema:
    """An outline may have been drawn from a part's first rows, so the columns that it calls empty are read through."""
    if not isinstance(table, PartedTable):
        return describe(table)
    suspects = table.schema["empty"]
    found = list(executor.results(executor.visit(table, find_empty, suspects))) if suspects else []
    return table.schema | {"empty": tuple(sorted(set(suspects).intersection(*found)))}


def _require_same_categories(table: Table, marked: list[int], earlier: Forest) -> None:
    before = {at for at, (_, levels) in enumerate(earlier.columns) if levels is not None}
    if others := sorted(set(marked) - before):
        raise ValueError(
            f"categorical_features marks column {table.name(others[0])!r}, which the trees so far read as numbers. "
            "With warm_start, mark the same columns in every fit."
        )


def _code_as_before(table: Table, earlier: Forest) -> Table:
    if isinstance(table, PartedTable):
        return replace(table, columns=earlier.columns)
    return match_columns(table, earlier.columns)


def _learn_categories(
    table: Table, marked: list[int], weights: Array | None, executor: Executor
) -> tuple[Table, dict[int, Category]]:
    """A whole table keeps its codes, where a part is coded each time that it is read."""
    indices = categories.find_categories(table, marked)
    if not indices:
        return categories.with_categories(table, {}) if table.kinds else table, {}
    has_weight = _has_weight(weights, executor)
    if isinstance(table, PartedTable):
        counted = executor.visit(table, categories.count_levels, indices, by_row=(has_weight,))
        totals = zip(indices, executor.combine(categories.add_levels, counted), strict=True)
        found = {at: categories.learn_category(table, at, counts, at in marked) for at, counts in totals}
        learnt = {at: category for at, category in found.items() if category}
    else:
        table, learnt = categories.learn_categories(table, marked, has_weight)
    return categories.with_categories(table, learnt), learnt


def _drop_weightless(targets: Targets, weights: Array | None, backend: Backend) -> tuple[WeightedRows, tuple]:
    """Such rows then change nothing, and nor does a class that only they have."""
    xp, values = backend.xp, targets.values
    if weights is None or weights.min() > 0:
        return WeightedRows(values, weights, None), tuple(np.arange(len(labels)) for labels in targets.classes)
    kept = xp.flatnonzero(weights > 0)
    values, classes = values[kept], []
    for output in range(len(targets.classes)):
        present = xp.unique(values[:, output])
        values[:, output] = xp.searchsorted(present, values[:, output])
        classes.append(backend.download(present).astype(np.int64))
    return WeightedRows(values, weights[kept], kept), tuple(classes)
