"""Which inputs an ONNX model takes: their names, and types that lose nothing that the trees tell apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from ..data.times import TIME_KINDS
from ..model.forest import Forest
from .onnx_graph import TEXT, Tensor
from .sklearn_export import ExportError

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT64 = np.dtype(np.int64)


def column_names(model: Any) -> list[str] | None:
    """None if the model was fitted on an array."""
    labels = getattr(model, "feature_names_in_", vars(model).get("_schema_", {}).get("labels"))
    return None if labels is None else list(map(str, labels))


def matches_by_meaning(model: Any) -> bool:
    """See `schema.match_fitted`."""
    return "_schema_" in vars(model)


def all_columns(forest: Forest) -> tuple[tuple[str, Array | None], ...]:
    return forest.columns or (("number", None),) * forest.n_columns


def are_text(levels: Array) -> bool:
    return levels.dtype.kind in "OU" and all(isinstance(level, str) for level in levels[:1])


def are_long_integers(levels: Array) -> bool:
    """Whether float64 would round them."""
    is_whole = levels.dtype.kind in "iuO" and not are_text(levels)
    return is_whole and max(-int(levels.min()), int(levels.max())) >= 2**53


def choose_inputs(model: Any, float64: bool) -> list[Tensor]:
    dtypes, names = list(_column_dtypes(model.forest_, float64)), column_names(model)
    if names is None:
        dtype = TEXT if TEXT in dtypes or INT64 in dtypes else FLOAT64 if FLOAT64 in dtypes else FLOAT32
        return [Tensor("X", dtype, (None, len(dtypes)))]
    if "" in names or len(set(names)) < len(names):
        raise ExportError(
            "Each input of an ONNX model needs a name of its own, and this model has a column whose name is empty or "
            "is also another's. Rename that column before the fit."
        )
    return [Tensor(name, dtype, (None, 1)) for name, dtype in zip(names, dtypes, strict=True)]


def _column_dtypes(forest: Forest, float64: bool) -> Iterator[np.dtype[Any]]:
    fine = set(forest.fine_columns)
    for column, (kind, levels) in enumerate(all_columns(forest)):
        if levels is None:
            is_wide = float64 or column in fine or kind in TIME_KINDS or not forest.is_rounded
            yield FLOAT64 if is_wide else FLOAT32
        elif are_long_integers(levels):
            yield INT64 if levels.dtype == INT64 else TEXT
        else:
            yield TEXT if are_text(levels) else FLOAT64


def missing_text(forest: Forest) -> str:
    """ONNX has no null. Any text that is no level goes the same way, and this is no level of any column."""
    taken = {level for _, levels in forest.columns if levels is not None and are_text(levels) for level in levels}
    text = ""
    while text in taken:
        text += "?"
    return text


def check_inputs(model: Any, inputs: list[Tensor]) -> None:
    """Refuse inputs that someone else chose, if they would change a prediction."""
    forest, names = model.forest_, column_names(model)
    dtypes = [tensor.dtype for tensor in inputs for _ in range(tensor.shape[1] or 0)]
    if len(dtypes) != forest.n_columns:
        raise ExportError(
            f"{type(model).__name__} was fitted on {forest.n_columns} columns, but is given {len(dtypes)}. "
            "Declare inputs of the shape [None, columns] for the columns of the fit."
        )
    nodes = forest.trees.nodes
    split = set(forest.sources[np.unique(nodes["feature"][nodes["child"] > 0])].tolist())
    for column, (dtype, (_, levels)) in enumerate(zip(dtypes, all_columns(forest), strict=True)):
        if levels is not None:
            needed = _needed_for_levels(levels, dtype, matches_by_meaning(model))
        else:
            is_merged = dtype.kind == "f" and dtype != FLOAT64 and column in split and column in forest.fine_columns
            needed = "DoubleTensorType" if is_merged else None
        if needed:
            raise ExportError(
                f"Column {names[column] if names else column!r} reaches {type(model).__name__} as "
                f"{'text' if dtype == TEXT else dtype}, which cannot hold the values that the model tells apart. "
                f"Declare it as {needed}."
            )


def _needed_for_levels(levels: Array, dtype: np.dtype[Any], by_meaning: bool) -> str | None:
    """skl2onnx's name for a type that holds the levels, unless `dtype` does."""
    if dtype == TEXT or not len(levels):
        return None
    if are_text(levels):
        return "StringTensorType"
    if are_long_integers(levels):
        return None if dtype == levels.dtype else "Int64TensorType" if levels.dtype == INT64 else "StringTensorType"
    if dtype.kind != "f" or dtype == FLOAT64:
        return None
    with np.errstate(over="ignore"):
        rounded = levels.astype(dtype)
    is_found = (rounded == levels) | ((rounded != np.floor(rounded)) & (by_meaning and dtype == FLOAT32))
    is_lost = not is_found.all() or len(np.unique(rounded)) < len(levels)
    return "DoubleTensorType" if is_lost else None
