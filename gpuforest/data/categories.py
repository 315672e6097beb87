"""Learn the levels of categorical columns, and the order in which the trees see them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from .columns import mixed_kinds
from .levels import Distinct, code_rows, declared_order, read_distinct
from .tables import Table


class LevelCounts(NamedTuple):
    """Of one column, over some rows."""

    rows: dict[Any, int]  # how many have each level
    order: list[Any] | None  # all of its levels, if its type puts them in order


class Category(NamedTuple):
    levels: Array
    is_ordered: bool
    counts: Array  # of each level's rows


def learn_categories(table: Table, indices: list[int], has_weight: Array | None) -> tuple[Table, dict[int, Category]]:
    """For a whole table, which comes back in numbers."""
    categories, coded = {}, {}
    for index in indices:
        distinct = read_distinct(table, index)
        counts = LevelCounts(_count_rows(distinct, has_weight), declared_order(table, index))
        categories[index] = order_levels(table, index, counts)
        coded[index] = code_rows(distinct, categories[index].levels.tolist(), np.nan)
    return table.with_coded(coded), categories


def count_levels(table: Table, indices: list[int], has_weight: Array | None, _: Backend) -> list[LevelCounts]:
    """For a part of a table. `add_levels` gives what the whole would."""
    return [
        LevelCounts(_count_rows(read_distinct(table, index), has_weight), declared_order(table, index))
        for index in indices
    ]


def add_levels(first: list[LevelCounts], second: list[LevelCounts], _: Backend) -> list[LevelCounts]:
    return list(map(_add_counts, first, second))


def _add_counts(first: LevelCounts, second: LevelCounts) -> LevelCounts:
    if first.rows and second.rows and first.order != second.order:
        raise ValueError("A categorical column of X is ordered differently in different partitions. Give it one type.")
    rows = first.rows | {level: first.rows.get(level, 0) + count for level, count in second.rows.items()}
    return LevelCounts(rows, first.order if first.rows else second.order)


def order_levels(table: Table, index: int, counts: LevelCounts) -> Category:
    """As declared, or else most frequent first.

    Ties go by a hash. Names such as ids often follow the rows, and the rows are often sorted by their label.
    """
    if len({isinstance(level, str) for level in counts.rows}) > 1:  # text in one part, and numbers in another
        raise mixed_kinds(table.name(index), set(map(type, counts.rows)))
    in_order = counts.order or sorted(counts.rows, key=lambda level: (-counts.rows[level], _hash(level)))
    levels = _as_array(in_order)
    if levels.dtype.kind == "f":
        table.refuse_infinities(np.isinf(levels).any(keepdims=True), index)
    levels = levels.astype(np.bool_) if table.all_kinds[index] == "boolean" else levels
    return Category(levels, bool(counts.order), np.array([counts.rows.get(level, 0) for level in in_order]))


def _hash(level: Any) -> bytes:
    """True and 1 are one level, whichever came first."""
    return hashlib.blake2b(ascii(int(level) if isinstance(level, bool) else level).encode(), digest_size=8).digest()


def with_categories(table: Table, categories: dict[int, Category]) -> Table:
    kinds = enumerate(table.all_kinds)
    columns = (("category", categories[at].levels) if at in categories else (kind, None) for at, kind in kinds)
    return replace(table, columns=tuple(columns))


def find_categories(table: Table, marked: Sequence[int]) -> list[int]:
    """Those that are `marked` are categories, whatever they hold."""
    kinds = table.all_kinds
    indices = sorted({*marked, *(index for index, kind in enumerate(kinds) if kind == "category")})
    for index in indices:
        if kinds[index] not in ("category", "number", "boolean"):
            raise ValueError(
                f"categorical_features includes column {table.name(index)!r}, which holds {kinds[index]}s. "
                "Leave it out, or convert the column to text."
            )
    return indices


def _count_rows(distinct: Distinct, has_weight: Array | None) -> dict[Any, int]:
    places = distinct.places if has_weight is None else distinct.places[has_weight]
    counts = np.bincount(places + 1, minlength=len(distinct.values))[1:]
    totals: dict[Any, int] = {}
    for value, count in zip(distinct.values, counts.tolist(), strict=False):
        if count and value is not None:
            totals[value] = totals.get(value, 0) + count
    return totals


def _as_array(levels: list[Any]) -> Array:
    if not levels or isinstance(levels[0], str):
        return np.array(levels, object)
    is_unsigned = set(map(type, levels)) == {int} and min(levels) >= 0 and 2**63 <= max(levels) < 2**64
    array = np.array(levels, np.uint64 if is_unsigned else None)
    return array.astype(np.float64) if array.dtype == object else array
