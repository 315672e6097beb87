"""Decide the kind of each column for training, and read columns as the kinds that a model knows."""

import re
import unicodedata
import warnings
from argparse import Namespace
from typing import Any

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


def guess_kind(name: str, text: pa.Array, options: Namespace) -> str:
    counts = text.drop_null().value_counts()
    values, n_cells = counts.field("values"), len(text) - text.null_count
    looks = _LOOKS
    if options.date_format:
        shape = re.sub(r"%.", r"[\\pL\\d+:]+", re.escape(options.date_format))
        looks = {"datetime" if re.search("%[HI]", options.date_format) else "date": shape} | {
            kind: f"{pattern}|{shape}" if kind == "datetime" else pattern for kind, pattern in _LOOKS.items()
        }
    best, most = "category", 0
    for kind, pattern in looks.items():
        fits = matching(values, pattern)
        n_fitting, n_words = pc.sum(counts.field("counts").filter(fits), min_count=0).as_py(), fits.false_count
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


def read_new_column(name: str, column: pa.Array, is_category: bool, options: Namespace) -> pa.Array:
    """A tidy column, as the kind that its values suggest."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or pa.types.is_interval(column.type):
        raise ValueError(f"Column {name!r} holds {column.type}, which a forest cannot use. Pass --drop {name!r}.")
    if not is_text(column):
        return column
    if not is_category:
        if matching(column, number_pattern(options.decimal)).false_count == 0:  # the usual case, without hashing
            return parse(name, column, "number", options)
        if (kind := guess_kind(name, column, options)) != "category":
            return parse(name, column, kind, options, f" For categories, pass --categorical {name!r}.")
    _warn_of_near_twins(name, column)
    return column


def _warn_of_near_twins(name: str, text: pa.Array) -> None:
    seen: dict[str, str] = {}
    for level in text.unique().drop_null().to_pylist():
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


def read_features(table: pa.Table, model: Any, options: Namespace) -> pa.Table:
    """The model's columns, in its order, each of the kind that it had in training."""
    names, columns = feature_names(model), {}
    kinds = model.forest_.columns or [("number", None)] * len(names)
    for name, own, (kind, levels) in zip(names, find_columns(table, names), kinds, strict=True):
        column = tidy(table[own], options, () if levels is None else levels.tolist())
        if column.null_count == len(column) > 1:
            warnings.warn(f"Column {name!r} has no values.", stacklevel=1)
        if levels is None:
            columns[name] = parse(name, column, kind, options) if is_text(column) else column
        else:
            columns[name] = like(name, column, pa.array(levels.tolist()), options)
            _warn_of_unseen(name, columns[name], levels.tolist())
    return pa.table(columns)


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


def _warn_of_unseen(name: str, column: pa.Array, levels: list[Any]) -> None:
    known = set(levels)
    if unseen := [value for value in column.unique().drop_null().to_pylist() if value not in known]:
        n_rows = pc.is_in(column, pa.array(unseen, column.type)).true_count
        warnings.warn(
            f"Column {name!r} has values that training never saw in {n_rows:,} of {len(column):,} rows, such as "
            f"{listed(unseen[:3])}. They count as missing.",
            stacklevel=1,
        )
