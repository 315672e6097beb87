"""Look through all pieces of the data before training: gather the labels, and decide the kind of each column."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import is_text, tidy
from .features import Counts, choose_kind, count_values, is_all_numbers, read_as, refuse_type
from .reading import Piece

# As `map`, here or on a cluster.
Mapper = Callable[[Callable[[Piece], Any], list[Piece]], Iterable[Any]]


class Column(NamedTuple):
    kind: str | None  # that its text is read as. None if it is not text
    n_missing: int  # among the rows that have a label
    n_levels: int | None  # likewise, if it is a category


class Glance(NamedTuple):
    """At one piece."""

    labels: pa.Array
    tallies: np.ndarray  # per column: its values, its missing ones beside a label, and 1 if it has more than numbers


def tidy_table(table: pa.Table, options: Namespace) -> pa.Table:
    return pa.table([tidy(column, options) for column in table.columns], table.column_names)


def _read_tidy(piece: Piece, names: list[str], options: Namespace) -> Iterable[pa.Array]:
    return (tidy(column, options) for column in piece.read(names).columns)


def glance(target: str, names: list[str], options: Namespace, piece: Piece) -> Glance:
    labels, *columns = _read_tidy(piece, [target, *names], options)
    tallies = [
        (
            len(column) - column.null_count,
            pc.and_(column.is_null(), labels.is_valid()).true_count,
            is_text(column) and not is_all_numbers(column, options),
        )
        for column in columns
    ]
    return Glance(labels, np.array(tallies, np.int64).reshape(-1, 3))


def _count(target: str, names: list[str], options: Namespace, piece: Piece) -> list[Counts]:
    labels, *columns = _read_tidy(piece, [target, *names], options)
    has_label = labels.is_valid().to_numpy(zero_copy_only=False)
    return [count_values(column, None, has_label) for column in columns]


def _add_counts(parts: tuple[Counts, ...]) -> Counts:
    values, *weights = zip(*parts, strict=True)
    return count_values(pa.concat_arrays(values), *map(np.concatenate, weights))


def decide_columns(
    pieces: list[Piece], target: str, tallies: dict[str, Any], marked: list[str], options: Namespace, mapper: Mapper
) -> dict[str, Column]:
    """Those that have values. Only categories, and text that is not all numbers, are read again."""
    types = {field.name: field.type for field in pieces[0].head.schema}
    present = [name for name, (n_values, _, _) in tallies.items() if n_values]
    for name in tallies:
        if tallies[name][0]:
            refuse_type(name, types[name])
        else:
            warnings.warn(f"Column {name!r} has no values, and is left out.", stacklevel=1)
    if not present:
        raise ValueError("No column is left to learn from, beside the target.")

    counted = [name for name in present if name in marked or tallies[name][2]]
    by_column = zip(*mapper(partial(_count, target, counted, options), pieces), strict=True) if counted else ()
    counts, columns = dict(zip(counted, map(_add_counts, by_column), strict=True)), {}
    for name in present:
        kind = "number" if pa.types.is_string(types[name]) or pa.types.is_large_string(types[name]) else None
        if kind and name in counts:
            kind = choose_kind(name, counts[name], name in marked, options)
        n_levels = int(np.count_nonzero(counts[name].n_labelled)) if name in marked or kind == "category" else None
        columns[name] = Column(kind, int(tallies[name][1]), n_levels)
    return columns


def read_columns(piece: Piece, columns: dict[str, Column], options: Namespace, quiet: bool = False) -> pa.Table:
    tidied = zip(columns.items(), _read_tidy(piece, list(columns), options), strict=True)
    with piece.naming_rows():
        return pa.table({name: read_as(name, own, column.kind, options, quiet) for (name, column), own in tidied})


def read_labelled(piece: Piece, target: str, columns: dict[str, Column], options: Namespace) -> pa.Table:
    """X for the piece's rows that have a label. A piece may be read many times, so it gives no warnings."""
    piece = piece.held([target, *columns])
    X, (labels,) = read_columns(piece, columns, options, quiet=True), _read_tidy(piece, [target], options)
    return X.filter(labels.is_valid()) if labels.null_count else X
