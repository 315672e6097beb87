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
from .executor import Executor
from .growing import WeightedRows
from .level_means import fit_means, needs_means
from .settings import Settings, resolve_categorical, resolve_constraints

OTHER_DATA = (
    "warm_start adds trees to a forest, so X, y, the weights, criterion, monotonic_cst, categorical_features, "
    "bootstrap, max_samples and max_bins must be those of the first fit. To learn from other data, set "
    "warm_start=False."
)


class Data(NamedTuple):
    given: Table  # all the rows, read as new ones would be
    table: Table  # those that have weight, as the trees are grown on them
    rows: WeightedRows
    classes: tuple[Array, ...]  # as `Forest.classes`
    ordered: tuple[int, ...]  # as `Forest.ordered`
    constraints: Array  # as `TrainingSet.constraints`, on the host
    schema: Schema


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
        table, learnt = _code_as_before(table, marked, earlier), dict[int, Category]()
    else:
        table, learnt = _learn_categories(table, marked, weights, executor)
    ordered = earlier.ordered if earlier else tuple(at for at, category in learnt.items() if category.is_ordered)
    constraints = resolve_constraints(settings, table, ordered, targets)

    rows, classes = _drop_weightless(targets, weights, executor.backend)
    kept = table if rows.kept is None else table.only(rows.kept)
    many = {at: category for at, category in learnt.items() if needs_means(category, classes)}
    free = {at: category for at, category in many.items() if not (constraints.size and constraints[at])}
    means = earlier.means if earlier else fit_means(kept, free, rows, classes, executor)
    kept = kept.with_means(means, first_row=0)
    constraints = np.pad(constraints, (0, kept.shape[1] - kept.n_columns)) if constraints.size else constraints
    schema["recurring"] = tuple(at for at, category in learnt.items() if category.recurs)
    return Data(table.with_means(means), kept, rows, classes, ordered, constraints, schema)


def _describe(table: Table, executor: Executor) -> Schema:
    """An outline may have been drawn from a part's first rows, so the columns that it calls empty are read through."""
    if not isinstance(table, PartedTable):
        return describe(table)
    suspects = table.schema["empty"]
    found = list(executor.results(executor.visit(table, find_empty, suspects))) if suspects else []
    return table.schema | {"empty": tuple(sorted(set(suspects).intersection(*found)))}


def _code_as_before(table: Table, marked: list[int], earlier: Forest) -> Table:
    before = {at for at, (_, levels) in enumerate(earlier.columns) if levels is not None}
    if not set(marked) <= before <= set(categories.find_categories(table, marked)):
        raise ValueError(OTHER_DATA)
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
    has_weight = None if weights is None else executor.backend.download(weights) > 0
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
