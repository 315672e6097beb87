"""The target and the weights in training: which rows have a label, which task they suggest, and the classes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest_kernels.layout import Array

from .reading import Piece, Source
from .survey import Column, Mapper, decide_column, read_column, survey
from .values import kinds, levels
from .values.cells import BadCell, Conventions, as_mask, is_numeric, is_text, matching, tidy, try_cast
from .values.kinds import FEW_LEVELS, Clues, count_values

FEW_ROWS = 10  # a table of no more may well have a class for each row


class Labels(NamedTuple):
    task: str
    y: Any  # of the rows that have a label
    has_label: np.ndarray
    column: Column
    spellings: dict[Any, str]  # of the classes that Python would write otherwise


def refuse_type(name: str, dtype: pa.DataType) -> None:
    if pa.types.is_nested(dtype) or pa.types.is_binary(dtype) or pa.types.is_interval(dtype):
        raise ValueError(f"Column {name!r} holds {dtype}, which a forest cannot use. Pass --drop {name!r}.")


def describe_rows(has_label: np.ndarray) -> str:
    n_labelled = np.count_nonzero(has_label)
    left_out = f", and {len(has_label) - n_labelled:,} without a label left out" if not has_label.all() else ""
    return f"{n_labelled:,} rows{left_out}"


def labelled_rows(name: str, has_label: np.ndarray) -> np.ndarray:
    if not has_label.any():
        raise ValueError(f"No row has a label in column {name!r}.")
    return has_label


def _read_one(name: str, conventions: Conventions, piece: Piece) -> pa.Array:
    return tidy(piece.read([name])[0], conventions)


def gather(source: Source, name: str, mapper: Mapper) -> pa.Array:
    """A tidy column of all pieces."""
    refuse_type(name, source.head[name].type)
    return pa.concat_arrays(mapper(partial(_read_one, name, source.conventions), source.pieces))


def _read_numbers(name: str, given: pa.Array, source: Source, clues: Clues, mend: str = "") -> tuple[pa.Array, Column]:
    piece = Piece(source.pieces[0].path, range(len(given)), pa.table({name: given}), is_tidy=True)
    tally = survey(source._replace(pieces=[piece]), [name], ())[name]
    column = decide_column(name, tally, "number" if is_text(given) else None, clues)
    return read_column(name, given, column, source.conventions, mend), column


def as_amounts(name: str, values: pa.Array) -> Array:
    if not is_numeric(values) and not pa.types.is_boolean(values.type):
        raise ValueError(f"Column {name!r} must hold numbers, and holds {values.type}.")
    return values.drop_null().to_numpy(zero_copy_only=False).astype(np.float64)


def read_labels(source: Source, name: str, task: str | None, clues: Clues, mapper: Mapper) -> Labels:
    """Without a `task`, it is the one that the values suggest."""
    given = gather(source, name, mapper)
    labelled_rows(name, as_mask(given.is_valid()))
    if task == "regression" or (task is None and _has_numbers(given, source.conventions)):
        mend = "" if task else " For classes, pass --task classification."
        numbers, column = _read_numbers(name, given, source, clues, mend)
        if task or not _are_classes(numbers, column):
            has_label = labelled_rows(name, as_mask(numbers.is_valid()))
            return Labels("regression", as_amounts(name, numbers), has_label, column, {})
        return _read_classes(pc.if_else(numbers.is_valid(), given, None), numbers, source.conventions)
    labels = _read_classes(given, None, source.conventions)
    n_classes = len(set(labels.y.dictionary.to_pylist()))
    stray = kinds.find_stray(given.unique().drop_null()) if is_text(given) else None
    if task is None and n_classes > FEW_LEVELS and (stray or 2 * n_classes > len(labels.y)):
        raise ValueError(
            f"Column {name!r} has {n_classes:,} different labels in {len(labels.y):,} rows, such as "
            f"{(stray or str(labels.y[0].as_py()))[:60]!r}. If they are amounts, leave only the numbers in the cells. "
            "If they are classes, pass --task classification."
        )
    return labels


def _has_numbers(given: pa.Array, conventions: Conventions) -> bool:
    if not is_text(given):
        return is_numeric(given)
    counts = count_values(given)
    is_code = kinds.has_leading_zeros(counts.values)  # such as 007
    return not is_code and kinds.guess_kind(counts, conventions) == "number"


def _are_classes(numbers: pa.Array, column: Column) -> bool:
    """A few whole numbers without a unit, which come again."""
    n_distinct = pc.count_distinct(numbers).as_py()
    is_few = n_distinct <= min(FEW_LEVELS, max(FEW_ROWS, (len(numbers) - numbers.null_count) / 2))
    return is_few and bool(column.extent and column.extent.is_whole) and not (column.spelling and column.spelling.unit)


def _read_classes(given: pa.Array, numbers: pa.Array | None, conventions: Conventions) -> Labels:
    """Only the distinct labels are spelled out, and a row keeps its place among them, in as few bytes as will do."""
    coded = given.drop_null().dictionary_encode()
    places = coded.indices.to_numpy().astype(np.min_scalar_type(-len(coded.dictionary)))
    n_rows = np.bincount(places)
    text = coded.dictionary if is_text(given) else levels.as_text(coded.dictionary)
    if pa.types.is_integer(given.type) or pa.types.is_boolean(given.type):
        classes = coded.dictionary
    elif is_text(given) and conventions.has_types:
        classes = None
    elif not matching(text, levels.BOOLEAN_LOOK).false_count:
        classes = levels.read_booleans(text)
    elif (classes := levels.as_codes(text)) is None and numbers is not None:
        classes = try_cast(numbers.take(pc.index_in(coded.dictionary, given)), pa.int64())
    spellings: dict[Any, str] = {}
    if classes is None:
        classes = levels.rename(text, levels.merge(text, n_rows))
    else:
        for place in np.argsort(-n_rows, kind="stable"):
            spellings.setdefault(classes[place].as_py(), text[place].as_py())
    spellings = {label: spelled for label, spelled in spellings.items() if spelled != str(label)}
    y = pa.DictionaryArray.from_arrays(places, classes)
    return Labels("classification", y, as_mask(given.is_valid()), Column(None), spellings)


def read_weights(source: Source, name: str, has_label: np.ndarray, clues: Clues, mapper: Mapper) -> Array:
    """Of the rows that have a label."""
    given = gather(source, name, mapper)
    numbers = _read_numbers(name, given, source, clues)[0]
    weights = np.full(len(given), np.nan)
    weights[as_mask(numbers.is_valid())] = as_amounts(name, numbers)
    if (is_bad := has_label & ~(weights >= 0)).any():
        shown = given.cast(pa.large_string()).fill_null("")
        raise BadCell(name, shown, int(is_bad.argmax()), "not a weight. Give a number, or 0 to leave the row out.")
    if not weights[has_label].any():
        raise ValueError(f"Column {name!r} gives every row a weight of 0.")
    return weights[has_label]
