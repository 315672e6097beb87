"""Learn the levels of categorical columns, and the order in which the trees see them."""

import graphlib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import SET_LEVELS, Array

from ..runtime.devices import gpu_holding, reach_gpu, send
from ..runtime.warning import warn
from .columns import mixed_kinds
from .distinct import is_categorical
from .levels import Distinct, code_rows, declared_orders, read_distinct
from .matching import numbers_in
from .spelling import has_fraction, read_numbers
from .tables import Table

ID_ROWS = 4  # levels with fewer rows than this on average are like ids: new rows will bring new ones
FEWEST_MEASUREMENTS = 20  # fewer fractions than this, such as doses, may well be levels


class LevelCounts(NamedTuple):
    """Of one column, over some rows."""

    rows: dict[Any, int]  # how many have each level
    orders: frozenset[tuple[Any, ...]]  # see `levels.declared_orders`
    is_declared: bool  # by a categorical type
    is_in_frame: bool

    @property
    def recur(self) -> bool:
        """Whether new rows can be expected to have these levels."""
        return 0 < ID_ROWS * len(self.rows) <= sum(self.rows.values())


class Category(NamedTuple):
    levels: Array
    is_ordered: bool
    counts: Array  # of each level's rows
    recurs: bool  # see `LevelCounts.recur`


def find_categories(table: Table, marked: Sequence[int]) -> list[int]:
    """The columns that may be categories. Those that are `marked` are, whatever they hold."""
    kinds = table.all_kinds
    indices = sorted({*marked, *(index for index, kind in enumerate(kinds) if kind == "category")})
    for index in indices:
        if kinds[index] not in ("category", "number", "boolean"):
            raise ValueError(
                f"categorical_features includes column {table.name(index)!r}, which holds {kinds[index]}s. "
                "Leave it out, or convert the column to text."
            )
    return indices


def learn_categories(
    table: Table, marked: Sequence[int], has_weight: Array | None
) -> tuple[Table, dict[int, Category]]:
    """For a whole table, which comes back in numbers."""
    categories, coded = {}, {}
    for index in find_categories(table, marked):
        distinct = read_distinct(table, index)
        if category := learn_category(table, index, _count(table, index, distinct, has_weight), index in marked):
            categories[index] = category
            coded[index] = code_rows(distinct, category.levels.tolist(), np.nan)
        else:
            coded[index] = numbers_in(distinct)[0]
    return table.with_coded(coded), categories


def count_levels(table: Table, indices: list[int], has_weight: Array | None, _: Backend) -> list[LevelCounts]:
    """For a part of a table. `add_levels` gives what the whole would."""
    return [_count(table, index, read_distinct(table, index), has_weight) for index in indices]


def _count(table: Table, index: int, distinct: Distinct, has_weight: Array | None) -> LevelCounts:
    gpu = gpu_holding(distinct.places)
    xp = np if gpu is None else reach_gpu(gpu).xp
    places = distinct.places if has_weight is None else distinct.places[send(has_weight, gpu)]
    counts = xp.bincount(places + 1, minlength=len(distinct.values))[1:]
    rows: dict[Any, int] = {}
    for value, count in zip(distinct.values, counts.tolist(), strict=False):
        if count and value is not None:
            rows[value] = rows.get(value, 0) + count
    column = table.values[index] if isinstance(table.values, list) else None
    return LevelCounts(rows, declared_orders(table, index), is_categorical(column), isinstance(column, nw.Series))


def add_levels(first: list[LevelCounts], second: list[LevelCounts], _: Backend) -> list[LevelCounts]:
    return list(map(_add_counts, first, second))


def _add_counts(first: LevelCounts, second: LevelCounts) -> LevelCounts:
    return LevelCounts(
        rows=first.rows | {level: first.rows.get(level, 0) + count for level, count in second.rows.items()},
        orders=first.orders | second.orders,
        is_declared=first.is_declared or second.is_declared,
        is_in_frame=first.is_in_frame or second.is_in_frame,
    )


def learn_category(table: Table, index: int, counts: LevelCounts, is_marked: bool) -> Category | None:
    """None if the column only spells numbers. The levels are in their declared order, or else most frequent first.

    Ties go by a hash. Names such as ids often follow the rows, and the rows are often sorted by their label.
    """
    if not is_marked and _spells_numbers(counts):
        return None
    rows = counts.rows
    if len({isinstance(level, str) for level in rows}) > 1:  # text in one part, and numbers in another
        raise mixed_kinds(table.name(index), set(map(type, rows)))
    order = _join_orders(table.name(index), counts)
    listed = order or sorted(rows, key=lambda level: (-rows[level], _hash(level)))
    levels = _as_array(listed)
    if levels.dtype.kind == "f":
        table.refuse_infinities(np.isinf(levels).any(keepdims=True), index)
    levels = levels.astype(np.bool_) if table.all_kinds[index] == "boolean" else levels
    if table.all_kinds[index] == "number" and _are_measurements(rows, counts):
        warn(
            f"categorical_features marks column {table.name(index)!r}, whose {len(levels):,} values look like "
            "measurements. As categories they lose their order. Positions shift when a step such as RFE drops columns: "
            "give the right column a categorical type instead."
        )
    return Category(levels, bool(order), np.array([rows.get(level, 0) for level in listed], np.int64), counts.recur)


def _spells_numbers(counts: LevelCounts) -> bool:
    """A frame has types for numbers, so text is its way to say that they are codes, unless they plainly are not."""
    numbers = [] if counts.is_declared else read_numbers(counts.rows) or []
    return _are_measurements(numbers, counts) if counts.is_in_frame else any(number == number for number in numbers)


def _are_measurements(numbers: Iterable[float], counts: LevelCounts) -> bool:
    n_fractions = sum(map(has_fraction, numbers))
    return n_fractions > SET_LEVELS or (n_fractions >= FEWEST_MEASUREMENTS and not counts.recur)


def _join_orders(name: str | int, counts: LevelCounts) -> list[Any]:
    """The one order that agrees with that of every chunk and partition. Empty if none of them has any."""
    if not counts.orders:
        return []
    neighbours = {pair for order in counts.orders for pair in pairwise(order)}
    sorter = graphlib.TopologicalSorter[Any]({level: () for order in (*counts.orders, counts.rows) for level in order})
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    try:
        joined = list(sorter.static_order())
        if neighbours.issuperset(pairwise(joined)):
            return joined
    except graphlib.CycleError:
        pass
    raise ValueError(
        f"Column {name!r} of X is an ordered categorical, but its chunks or partitions do not agree on one order. "
        "Give them one type that lists all the levels."
    )


def _hash(level: Any) -> bytes:
    """True and 1 are one level, whichever came first."""
    return hashlib.blake2b(ascii(int(level) if isinstance(level, bool) else level).encode(), digest_size=8).digest()


def with_categories(table: Table, categories: dict[int, Category]) -> Table:
    """Text that is not among the categories has spelled numbers."""
    kinds = enumerate("number" if kind == "category" else kind for kind in table.all_kinds)
    columns = (("category", categories[at].levels) if at in categories else (kind, None) for at, kind in kinds)
    return replace(table, columns=tuple(columns))


def _as_array(levels: list[Any]) -> Array:
    if not levels or isinstance(levels[0], str):
        return np.array(levels, object)
    are_whole = set(map(type, levels)) == {int}
    if are_whole and not -(2**63) <= min(levels) <= max(levels) < 2**63:
        return np.array(levels, np.uint64 if min(levels) >= 0 and max(levels) < 2**64 else object)
    array = np.array(levels)
    return array.astype(np.float64) if array.dtype == object else array
