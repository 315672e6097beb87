"""Look through all pieces of the data, decide how each column is read, and read it so."""

import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .reading import Piece, Source
from .values import amounts, kinds, levels
from .values.cells import Conventions, Extent, Hints, Spelling, as_mask, is_numeric, is_text, without_gaps
from .values.kinds import Clues, Counts, count_values

# As `map`, here or on a cluster.
Mapper = Callable[[Callable[[Piece], Any], list[Piece]], Iterable[Any]]


class Tally(NamedTuple):
    """Of one column."""

    n_values: int
    n_missing: int  # among the rows that have a label
    is_plain: bool  # whether it is no text, or only numbers that leave nothing to decide
    extent: Extent | None = None  # if it is plain numbers
    counts: Counts | None = None  # if it is not plain, or was asked for


class Column(NamedTuple):
    """How to read one."""

    spelling: Spelling | None  # None if it is not text
    extent: Extent | None = None
    n_missing: int = 0
    n_levels: int | None = None  # among the rows that have a label, if it is a category
    merged: dict[str, str] | None = None  # the level for each of its rarer spellings
    has_codes: bool = False  # whether the levels are whole numbers
    scale: float = 1


def find_clues(source: Source, but: Collection[str] = ()) -> Clues:
    names = [field.name for field in source.head.schema if is_text(source.head[field.name]) and field.name not in but]
    return Clues(lambda: source.pieces[0].read(names).columns if names else [], source.conventions)


def _glance(names: list[str], conventions: Conventions, piece: Piece) -> list[Tally]:
    tallies = []
    for column in piece.read_tidy(names, conventions):
        values = kinds.read_plain(column, conventions) if is_text(column) else column
        is_missing = column.is_null() if piece.has_label is None else pc.and_(column.is_null(), piece.has_label)
        extent = amounts.measure(values) if values is not None and is_numeric(values) else None
        tallies.append(Tally(len(column) - column.null_count, is_missing.true_count, values is not None, extent))
    return tallies


def _add_tallies(parts: tuple[Tally, ...]) -> Tally:
    n_values, n_missing, is_plain, extents, _ = zip(*parts, strict=True)
    return Tally(sum(n_values), sum(n_missing), all(is_plain), amounts.join_extents(extents))


def _count(names: list[str], conventions: Conventions, piece: Piece) -> list[Counts]:
    has_label = None if piece.has_label is None else as_mask(piece.has_label)
    return [count_values(column, None, has_label) for column in piece.read_tidy(names, conventions)]


def _add_counts(parts: tuple[Counts, ...]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    values, *weights = zip(*parts, strict=True)
    return count_values(pa.concat_arrays(values), *map(np.concatenate, weights))


def survey(source: Source, names: list[str], counted: Collection[str], mapper: Mapper = map) -> dict[str, Tally]:
    """Only the `counted` columns, and text that is not plain numbers, are read a second time."""

    def gather(job: Callable[..., list[Any]], add: Callable[[Any], Any], names: list[str]) -> dict[str, Any]:
        by_piece = mapper(partial(job, names, source.conventions), source.pieces) if names else ()
        return dict(zip(names, map(add, zip(*by_piece, strict=True)), strict=True))

    tallies = gather(_glance, _add_tallies, names)
    counts = gather(_count, _add_counts, [name for name in names if name in counted or not tallies[name].is_plain])
    return {name: tally._replace(counts=counts.get(name)) for name, tally in tallies.items()}


def decide_column(name: str, tally: Tally, kind: str | None, clues: Clues, hints: Hints | None = None) -> Column:
    """`kind` is None for a column that is not text, and "" to go by its values."""
    counts = tally.counts
    if counts is None:
        decimal = "." if tally.extent and not tally.extent.is_whole else ""
        return Column(None if kind is None else Spelling("number", decimal=decimal), tally.extent, tally.n_missing)
    if kind is None:
        return Column(None, n_missing=tally.n_missing, n_levels=int(np.count_nonzero(counts.n_labelled)))
    if not kind:
        kind = kinds.guess_kind(counts, clues.conventions)
        if kind == "category" and (stray := kinds.find_stray(counts.values)):
            news = f"Column {name!r} has numbers, but is read as a category for values such as {stray[:60]!r}."
            warnings.warn(news, stacklevel=1)
    if kind == "category":
        return _decide_levels(counts, clues.conventions)._replace(n_missing=tally.n_missing)
    spelling = kinds.decide(name, kind, counts.values, clues, hints)
    cells = without_gaps(counts.values, clues.conventions)
    extent = amounts.measure(amounts.read(cells, spelling, clues.conventions)) if spelling.kind == "number" else None
    return Column(spelling, extent, tally.n_missing + int(counts.only(cells.is_null()).n_labelled.sum()))


def _decide_levels(counts: Counts, conventions: Conventions) -> Column:
    merged = levels.merge(counts.values, counts.n_rows)
    cells = levels.rename(counts.values, merged)
    n_levels = len(cells.filter(counts.n_labelled > 0).unique())
    has_codes = not conventions.has_types and levels.as_codes(cells) is not None
    return Column(Spelling("category"), n_levels=n_levels, merged=merged, has_codes=has_codes)


def read_column(name: str, values: pa.Array, column: Column, conventions: Conventions, mend: str = "") -> pa.Array:
    """Of tidy values. `mend` is one more way to deal with a bad cell, for the message."""
    if column.spelling and column.spelling.kind == "category":
        if not column.has_codes:
            return levels.rename(values, column.merged or {})
        coded = values.dictionary_encode()
        return pc.take(levels.as_codes(coded.dictionary), coded.indices)
    if column.spelling:
        values = kinds.parse(name, values, column.spelling, conventions, mend)
    return values if column.scale == 1 else pc.multiply(values, float(column.scale))


def read_for_training(piece: Piece, columns: dict[str, Column], conventions: Conventions) -> pa.Table:
    """X for the piece's rows that have a label."""
    read = {}
    with piece.naming_rows():
        for name, values in zip(columns, piece.read_tidy(list(columns), conventions), strict=True):
            mend = f" For categories, pass --categorical {name!r}."
            read[name] = read_column(name, values, columns[name], conventions, mend)
    X = pa.table(read)
    return X if piece.has_label is None else X.filter(piece.has_label)
