"""The target column: which rows have a label, which task they suggest, and their spelling."""

from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest_kernels.layout import Array

from .cells import is_text, matching, number_pattern, parse
from .features import read_new_column

MOST_CLASSES = 20  # whole numbers with more distinct values than this are more often amounts than classes


def labelled_rows(name: str, labels: pa.Array) -> pa.Array:
    if labels.null_count == len(labels):
        raise ValueError(f"No row has a label in column {name!r}.")
    return labels.is_valid()


def describe_rows(labels: pa.Array) -> str:
    left_out = f", and {labels.null_count:,} without a label left out" if labels.null_count else ""
    return f"{len(labels) - labels.null_count:,} rows{left_out}"


def guess_task(name: str, labels: pa.Array, options: Namespace) -> str:
    if is_text(labels) and matching(labels, r"0\d+").true_count:  # codes such as 007
        return "classification"
    values = read_new_column(name, labels, False, options).drop_null()
    if not _is_numeric(values):
        return "classification"
    distinct = values.unique().to_numpy()
    return "classification" if len(distinct) <= MOST_CLASSES and (distinct % 1 == 0).all() else "regression"


def _is_numeric(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def read_amounts(name: str, labels: pa.Array, options: Namespace) -> Array:
    """Of the rows that have a label."""
    values = parse(name, labels, "number", options) if is_text(labels) else labels
    if not _is_numeric(values):
        raise ValueError(f"Regression needs numbers, and column {name!r} holds {values.type}.")
    return values.drop_null().to_numpy().astype(np.float64)


def read_classes(labels: pa.Array, options: Namespace, known: list[str] | None = None) -> Array:
    """Of the rows that have a label, as they are spelled.

    1 and 1.0 are one class, under its `known` spelling or else its first. 7 and 007 are two.
    """
    labels = labels.drop_null()
    if pa.types.is_integer(labels.type) or pa.types.is_boolean(labels.type):
        return labels.to_numpy(zero_copy_only=False)
    coded = (labels if is_text(labels) else pa.array(map(str, labels.to_pylist()))).dictionary_encode()
    spellings = pa.array([*(known or []), *coded.dictionary.to_pylist()])
    values = pc.replace_substring_regex(spellings, rf"^(-?\d+)[{options.decimal}]0+$", r"\1").to_pylist()
    if matching(spellings, number_pattern(options.decimal)).false_count:
        values = spellings.to_pylist()
    first: dict[str, str] = {}
    merged = [first.setdefault(value, own) for value, own in zip(values, spellings.to_pylist(), strict=True)]
    return np.array(merged[len(known or []) :], object)[coded.indices.to_numpy()]
