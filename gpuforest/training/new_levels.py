"""Make room in a fitted forest for the levels that the rows of a warm start bring."""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import SET_LEVELS, Array

from ..data import categories
from ..data.categories import LevelCounts
from ..data.matching import match_columns
from ..data.tables import EVERY, Columns, Table
from ..model.forest import Forest
from ..model.recoding import with_levels
from ..runtime.devices import HOST
from ..runtime.warning import warn
from .executor import Executor

_UNSEEN = -1


def admit_levels(forest: Forest, table: Table, has_weight: Array | None, executor: Executor) -> Forest:
    """New levels follow the known ones, the most frequent first. The trees so far take them for missing values."""
    known = {at: levels for at, (_, levels) in enumerate(forest.columns) if levels is not None}
    if not known:
        return forest
    counted = executor.visit(table, _count_unseen, forest.columns, list(known), by_row=(has_weight,))
    for (column, levels), counts in zip(known.items(), executor.combine(categories.add_levels, counted), strict=True):
        if counts.rows:
            forest = with_levels(forest, column, _extended(levels, forest, table, column, counts))
    return forest


def _count_unseen(
    table: Table, columns: Columns, indices: list[int], has_weight: Array | None, backend: Backend
) -> list[LevelCounts]:
    coded = match_columns(table, columns, _UNSEEN).on(HOST)
    counts = []
    for index in indices:
        is_unseen = coded.block(EVERY, slice(index, index + 1))[:, 0] == _UNSEEN
        is_counted = is_unseen if has_weight is None else is_unseen & has_weight
        counts += categories.count_levels(table, [index], is_counted, backend)
    return counts


def _extended(levels: Array, forest: Forest, table: Table, column: int, counts: LevelCounts) -> Array:
    name, example = table.name(column), next(iter(counts.rows))
    if column in forest.ordered:
        raise ValueError(
            f"Column {name!r} of X has the new level {example!r}, which has no place in the order that the trees so "
            "far split on. List all the levels in the column's type from the first fit on."
        )
    if len(levels) and isinstance(example, str) != isinstance(levels[0], str):
        raise ValueError(
            f"Column {name!r} of X has the new level {example!r}, but was fitted on levels such as {levels[0]!r}. "
            "Pass the same kind of values in every fit."
        )
    found = categories.learn_category(table, column, counts._replace(orders=frozenset()), is_marked=True)
    assert found is not None
    extended = np.concatenate([levels, found.levels]) if len(levels) else found.levels
    if len(levels) <= SET_LEVELS < len(extended):
        warn(
            f"Column {name!r} of X now has {len(extended):,} levels, and this forest splits it on sets of at most "
            f"{SET_LEVELS}, so the rarest new ones count as missing. To use them all, give the first fit more than "
            f"{SET_LEVELS} levels."
        )
        return extended[:SET_LEVELS]
    return extended
