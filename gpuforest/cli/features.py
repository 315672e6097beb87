"""Read a file's columns as the kinds and levels that a model knows."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .memory import hints_for
from .names import find_columns, listed
from .reading import Piece, Source
from .survey import Column, decide_column, find_clues, read_column, survey
from .values import amounts, kinds, levels
from .values.cells import Hints, as_mask, is_text, tidy, whole
from .values.kinds import Clues

EXAMPLES = 3


class Matches(NamedTuple):
    """Of a column's cells with a model's levels or classes."""

    places: pa.Array  # null for a cell that is missing or unseen
    is_unseen: np.ndarray
    unseen: list[Any]  # the distinct ones


def feature_names(model: Any) -> list[str]:
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("This model was fitted without column names, so a file's columns cannot be matched to it.")
    if model.n_outputs_ > 1:
        raise ValueError(f"This model has {model.n_outputs_} outputs, and the command line takes one. Use Python.")
    return list(model.feature_names_in_)


def match(name: str, column: pa.ChunkedArray, known: np.ndarray, clues: Clues) -> Matches:
    coded = whole(column).dictionary_encode()
    cells = coded.dictionary
    tidied = tidy(cells, clues.conventions)
    if known.dtype.kind in "biuf" or not all(isinstance(level, str) for level in known):
        place_of = {level: place for place, level in enumerate(known.tolist())}
        values = _as_values(name, tidied, known, clues) if is_text(cells) else tidied
        places = pa.array(map(place_of.get, values.to_pylist()), pa.int32())
    else:
        text = cells if is_text(cells) else levels.as_text(tidied)
        places = levels.find_text(text, tidied if is_text(cells) else text, pa.array(known.tolist(), text.type))
    is_unseen = as_mask(places.is_null()) & as_mask(tidied.is_valid())
    rows = as_mask(pa.array(is_unseen).take(coded.indices))
    return Matches(places.take(coded.indices), rows, tidied.filter(is_unseen).to_pylist())


def _as_values(name: str, text: pa.Array, known: np.ndarray, clues: Clues) -> pa.Array:
    """Null for a cell that cannot be one of the known numbers or booleans."""
    if known.dtype.kind == "b":
        return levels.read_booleans(text)
    if (codes := levels.as_codes(text)) is not None:
        return codes
    text = levels.keys_of(text)
    extent = amounts.measure(pa.array(known)) if known.dtype.kind in "iuf" else None
    spelling = kinds.decide(name, "number", text, clues, Hints(extent=extent))
    return kinds.read_cells(text, spelling, clues.conventions)


def decide_known(source: Source, model: Any, wanted: dict[str, tuple[str, str]], clues: Clues) -> dict[str, Column]:
    """`wanted` has, for columns of the file that are no categories, their name and kind in the model."""
    hints = {found: hints_for(model, name) for found, (name, _) in wanted.items()}
    texts = {found for found in wanted if is_text(source.head[found])}
    percentages = {found for found, hint in hints.items() if hint.spelling and hint.spelling.unit == "%"}
    counted = {found for found in texts if wanted[found][1] != "number"}
    columns = dict.fromkeys(wanted, Column(None))
    surveyed = [found for found in wanted if found in texts or found in percentages]
    for found, tally in survey(source, surveyed, counted).items():
        name, kind = wanted[found]
        column = decide_column(name, tally, kind if found in texts else None, clues, hints[found])
        unit = column.spelling.unit if column.spelling else ""
        scale = amounts.settle_scale(name, unit, column.extent, tally.n_values, hints[found])
        columns[found] = column._replace(scale=scale)
    return columns


class FeatureReader:
    """Reads a model's columns from one piece after another, and then warns once of what was odd in them all."""

    def __init__(self, source: Source, model: Any) -> None:
        names = feature_names(model)
        self.names = dict(zip(find_columns(source.head, names), names, strict=True))  # by the file's spelling
        trained = dict(zip(self.names, model.forest_.columns or [("number", None)] * len(names), strict=True))
        self.levels = {found: known for found, (_, known) in trained.items() if known is not None}
        self.clues = find_clues(source, but=self.levels)
        wanted = {found: (self.names[found], kind) for found, (kind, known) in trained.items() if known is None}
        self.columns = decide_known(source, model, wanted, self.clues)
        self.n_rows = 0
        self.n_missing = Counter[str]()
        self.n_unseen = Counter[str]()
        self.examples: dict[str, list[Any]] = {name: [] for name in names}

    def read(self, piece: Piece) -> pa.Table:
        """The model's columns, in its order, each of the kind that it had in training."""
        table = piece.read(list(self.names))
        with piece.naming_rows():
            X = pa.table({name: self._read_column(name, found, table[found]) for found, name in self.names.items()})
        self.n_rows += table.num_rows
        return X

    def _read_column(self, name: str, found: str, given: pa.ChunkedArray) -> pa.Array:
        if found in self.columns:
            values = read_column(name, tidy(given, self.clues.conventions), self.columns[found], self.clues.conventions)
            self.n_missing[name] += values.null_count
            return values
        places, is_unseen, unseen = match(name, given, self.levels[found], self.clues)
        self.n_unseen[name] += int(is_unseen.sum())
        self.n_missing[name] += places.null_count - int(is_unseen.sum())
        self.examples[name] = list(dict.fromkeys(self.examples[name] + unseen))[:EXAMPLES]
        known = self.levels[found]
        return pa.array(known, pa.large_string() if known.dtype.kind in "OUT" else None).take(places)

    def warn(self) -> None:
        for name in self.names.values():
            if self.n_missing[name] == self.n_rows > 1:
                warnings.warn(f"Column {name!r} has no values.", stacklevel=1)
            if self.n_unseen[name]:
                warnings.warn(
                    f"Column {name!r} has values that training never saw in {self.n_unseen[name]:,} of "
                    f"{self.n_rows:,} rows, such as {listed(self.examples[name])}. They count as missing.",
                    stacklevel=1,
                )
