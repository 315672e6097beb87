"""Decide the kind of each column for training, and read columns as the kinds that a model knows."""

import re
import unicodedata
import warnings
from argparse import Namespace
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import is_text, matching, number_pattern, parse, tidy
from .reading import find_columns, listed

_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
_SIGNS = r"[-+\x{2212}(<>\p{Sc} ]*"
# What a person would take for each kind. It is wider than what `parse` accepts, so that the rest gets a message.
_LOOKS = {
    "date": _DATE,
    "datetime": rf"{_DATE}(?:[T ]{_TIME}.{{0,7}})?",
    "time": _TIME,
    "number": rf"{_SIGNS}[.,]?\p{{Nd}}[\p{{Nd}}.,' \x{{202f}}]*(?:[eE][-+]?\d+)?[-%)\p{{Sc}} ]*",
}
_WITH_UNIT = r"[-+]?\d[\d.,]* ?[\pL°/]{1,8}"
# A column is of a kind if this share of its cells looks so, or if the rest are a few words, such as "unknown".
MOST_CELLS = 0.9
FEW_WORDS = 3


class Counts(NamedTuple):
    """A column's distinct values, in the order in which they first appear."""

    values: pa.Array
    n_rows: np.ndarray
    n_labelled: np.ndarray  # of those rows


def count_values(column: pa.Array, n_rows: np.ndarray | None = None, n_labelled: np.ndarray | None = None) -> Counts:
    """By default, each cell stands for one row, which has a label."""
    coded = column.dictionary_encode()
    size = len(coded.dictionary)
    places = coded.indices.fill_null(size).to_numpy()
    return Counts(coded.dictionary, *(np.bincount(places, own, size)[:size] for own in (n_rows, n_labelled)))


def guess_kind(name: str, counts: Counts, options: Namespace) -> str:
    values, n_cells = counts.values, counts.n_rows.sum()
    looks = _LOOKS
    if options.date_format:
        shape = re.sub(r"%.", r"[\\pL\\d+:]+", re.escape(options.date_format))
        looks = {"datetime" if re.search("%[HI]", options.date_format) else "date": shape} | {
            kind: f"{pattern}|{shape}" if kind == "datetime" else pattern for kind, pattern in _LOOKS.items()
        }
    best, most = "category", 0
    for kind, pattern in looks.items():
        fits = matching(values, pattern)
        n_fitting, n_words = counts.n_rows[fits.to_numpy(zero_copy_only=False)].sum(), fits.false_count
        if n_fitting > most and (n_fitting >= MOST_CELLS * n_cells or n_words <= min(FEW_WORDS, fits.true_count - 1)):
            best, most = kind, n_fitting
    if best == "category":
        numeric = matching(values, f"{_LOOKS['number']}|{_WITH_UNIT}")
        if 2 * numeric.true_count > len(values) > FEW_WORDS:
            example = values.filter(pc.invert(matching(values, number_pattern())))[0].as_py()
            warnings.warn(
                f"Column {name!r} has numbers, but is read as a category for values such as {example!r}.", stacklevel=1
            )
    return best


def refuse_type(name: str, dtype: pa.DataType) -> None:
    if pa.types.is_nested(dtype) or pa.types.is_binary(dtype) or pa.types.is_interval(dtype):
        raise ValueError(f"Column {name!r} holds {dtype}, which a forest cannot use. Pass --drop {name!r}.")


def is_all_numbers(text: pa.Array, options: Namespace) -> bool:
    """The usual case, which needs no hashing."""
    return matching(text, number_pattern(options.decimal)).false_count == 0


def choose_kind(name: str, counts: Counts, is_category: bool, options: Namespace) -> str:
    """For a column of text."""
    kind = "category" if is_category else guess_kind(name, counts, options)
    if kind == "category":
        _warn_of_near_twins(name, counts.values)
    return kind


def read_as(name: str, column: pa.Array, kind: str | None, options: Namespace, quiet: bool = False) -> pa.Array:
    """A tidy column, as the kind that was chosen for its text."""
    if kind is None or kind == "category":
        return column
    return parse(name, column, kind, options, f" For categories, pass --categorical {name!r}.", quiet)


def read_new_column(name: str, column: pa.Array, is_category: bool, options: Namespace) -> pa.Array:
    """A whole tidy column, as the kind that its values suggest."""
    refuse_type(name, column.type)
    if not is_text(column):
        return column
    is_plain = not is_category and is_all_numbers(column, options)
    kind = "number" if is_plain else choose_kind(name, count_values(column), is_category, options)
    return read_as(name, column, kind, options)


def _warn_of_near_twins(name: str, levels: pa.Array) -> None:
    seen: dict[str, str] = {}
    for level in levels.to_pylist():
        twin = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if twin != level:
            warnings.warn(f"Column {name!r} has both {twin!r} and {level!r}, which stay apart.", stacklevel=1)
            return


def feature_names(model: Any) -> list[str]:
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("This model was fitted without column names, so a file's columns cannot be matched to it.")
    if model.n_outputs_ > 1:
        raise ValueError(f"This model has {model.n_outputs_} outputs, and the command line takes one. Use Python.")
    return list(model.feature_names_in_)


class FeatureReader:
    """Reads a model's columns from one table after another, and then warns once of what was odd in them all."""

    def __init__(self, head: pa.Table, model: Any, options: Namespace) -> None:
        self.names, self.options = feature_names(model), options
        self.spellings = find_columns(head, self.names)
        kinds = model.forest_.columns or [("number", None)] * len(self.names)
        self.kinds = [(kind, None if levels is None else levels.tolist()) for kind, levels in kinds]
        self.n_rows = 0
        self.n_missing, self.n_unseen = Counter[str](), Counter[str]()
        self.examples: dict[str, list[Any]] = {name: [] for name in self.names}

    def read(self, table: pa.Table) -> pa.Table:
        """The model's columns, in its order, each of the kind that it had in training."""
        columns = {}
        for name, own, (kind, levels) in zip(self.names, self.spellings, self.kinds, strict=True):
            column = tidy(table[own], self.options, levels or ())
            self.n_missing[name] += column.null_count
            if levels is not None:
                column = like(name, column, pa.array(levels), self.options)
                self._note_unseen(name, column, set(levels))
            elif is_text(column):
                column = parse(name, column, kind, self.options, quiet=self.n_rows > 0)
            columns[name] = column
        self.n_rows += table.num_rows
        return pa.table(columns)

    def _note_unseen(self, name: str, column: pa.Array, known: set[Any]) -> None:
        if unseen := [value for value in column.unique().drop_null().to_pylist() if value not in known]:
            self.n_unseen[name] += pc.is_in(column, pa.array(unseen, column.type)).true_count
            self.examples[name] = list(dict.fromkeys(self.examples[name] + unseen))[:3]

    def warn(self) -> None:
        for name in self.names:
            if self.n_missing[name] == self.n_rows > 1:
                warnings.warn(f"Column {name!r} has no values.", stacklevel=1)
            if self.n_unseen[name]:
                warnings.warn(
                    f"Column {name!r} has values that training never saw in {self.n_unseen[name]:,} of "
                    f"{self.n_rows:,} rows, such as {listed(self.examples[name])}. They count as missing.",
                    stacklevel=1,
                )


def read_features(table: pa.Table, model: Any, options: Namespace) -> pa.Table:
    """As `FeatureReader`, for all the data at once."""
    reader = FeatureReader(table, model, options)
    X = reader.read(table)
    reader.warn()
    return X


def like(name: str, column: pa.Array, known: pa.Array, options: Namespace) -> pa.Array:
    """A tidy column as the type of some known levels or labels, so that equal values compare equal."""
    if pa.types.is_string(known.type) or pa.types.is_null(known.type):
        return column.cast(pa.large_string())
    if not is_text(column):
        return column
    if pa.types.is_integer(known.type) and matching(column, r"-?\d{1,18}").false_count == 0:
        return column.cast(pa.int64())  # ids may be too long for a float
    kinds = {"boolean": pa.types.is_boolean, "date": pa.types.is_date, "datetime": pa.types.is_timestamp}
    return parse(name, column, next((kind for kind, is_of in kinds.items() if is_of(known.type)), "number"), options)
