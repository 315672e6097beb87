"""A table in parts, such as stretches of a file or the partitions of a cluster. Each is read only while it is used."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..model.level_means import Means
from ..runtime.devices import HOST
from .columns import common_kind
from .matching import match_columns
from .schema import Schema, describe
from .tables import Columns, Table, read_table, refuse_empty


class Part(NamedTuple):
    source: Any  # any X that a fit takes, or a function that returns one
    n_rows: int
    kept: Array | None = None  # the rows that belong to the table, if not all do

    @property
    def n_kept(self) -> int:
        return self.n_rows if self.kept is None else len(self.kept)


@dataclass(frozen=True)
class PartedTable(Table):
    """Its `values` are Parts, none of them empty. It has no blocks of its own: `Executor.visit` opens each part."""

    schema: Schema = field(kw_only=True)  # as far as the outlines of its parts tell

    def spans(self) -> Iterator[tuple[slice, Part]]:
        """Each part, after its rows of the table."""
        start = 0
        for part in self.values:
            yield slice(start, start + part.n_kept), part
            start += part.n_kept

    def on(self, backend: Backend) -> Self:
        return self

    def only(self, rows: Array) -> Self:
        rows, parts = HOST.upload(rows), []
        for span, part in self.spans():
            if len(kept := rows[slice(*rows.searchsorted([span.start, span.stop]))]):
                parts.append(part._replace(kept=kept - span.start))
        return replace(self, values=parts, shape=(len(rows), self.shape[1]))


class PartForm(NamedTuple):
    """What a part must say of itself before a fit can start."""

    n_rows: int
    names: tuple[str, ...] | None = None
    kinds: tuple[str | None, ...] = ()  # None where a column has no value, and so could be of any kind
    schema: Schema | None = None


def outline(X: Any) -> PartForm:
    if X.shape[0] == 0:
        return PartForm(0)
    table = read_table(X)
    kinds: list[str | None] = list(table.kinds or ["number"] * table.shape[1])
    schema = describe(table)
    for index in schema["empty"]:
        kinds[index] = None if kinds[index] == "number" else kinds[index]
    return PartForm(table.shape[0], None if table.names is None else tuple(table.names), tuple(kinds), schema)


def join_parts(sources: Iterable[Any], outlines: list[PartForm]) -> PartedTable:
    """The table that the parts would be if they were read as one."""
    parts = [Part(source, form.n_rows) for source, form in zip(sources, outlines, strict=True) if form.n_rows]
    outlines = [form for form in outlines if form.n_rows]
    shape = sum(part.n_rows for part in parts), len(outlines[0].kinds) if outlines else 0
    refuse_empty(shape)
    names, schemas = outlines[0].names, [form.schema for form in outlines if form.schema]
    labels = schemas[0]["labels"]
    is_alike = all(form.names == names and len(form.kinds) == shape[1] for form in outlines)
    if not is_alike or any(schema["labels"] != labels for schema in schemas):
        raise ValueError("The partitions of X must all have the same columns, in the same order.")
    table = PartedTable(
        parts,
        shape,
        np.float64,
        names=None if names is None else np.array(names, object),
        labels=None if labels is None else list(labels),
        schema=_join_schemas(schemas),
    )
    by_column = enumerate(zip(*(form.kinds for form in outlines), strict=True))
    kinds = tuple(_kind_of_all(table.name(index), set(filter(None, found))) for index, found in by_column)
    return replace(table, kinds=() if set(kinds) == {"number"} else kinds)


def _join_schemas(schemas: list[Schema]) -> Schema:
    return Schema(
        labels=schemas[0]["labels"],
        zones=dict(sorted(pair for schema in schemas for pair in schema["zones"].items())),
        empty=tuple(sorted(set.intersection(*(set(schema["empty"]) for schema in schemas)))),
        recurring=(),
    )


def _kind_of_all(name: str | int, kinds: set[str]) -> str:
    if kind := common_kind(kinds):
        return kind
    found = ", ".join(sorted(kinds))
    raise TypeError(f"Column {name!r} of X is of different kinds in different partitions ({found}). Convert it.")


def visit_part(
    job: Callable[..., Any],
    source: Any,
    n_rows: int,
    kept: Array | None,
    first_row: int | None,
    coding: tuple[Columns, Means],
    *arguments: Any,
) -> Any:
    """job(the part as a table, *arguments). The last argument is the back end."""
    X, backend = source() if callable(source) else source, arguments[-1]
    if X.shape[0] != n_rows:
        raise RuntimeError(f"A part of X had {n_rows:,} rows, and now has {X.shape[0]:,}. X must not change in a fit.")
    columns, means = coding
    every = range(len(columns))  # only a row without weight can hold a value of another kind
    table = match_columns(read_table(X), columns, lenient=every, by_meaning=False) if columns else read_table(X)
    table = table.on(backend) if columns or not table.kinds else table  # categories go nowhere until they are coded
    table = table if kept is None else table.only(backend.upload(kept))
    return job(table.with_means(means, first_row), *arguments)
