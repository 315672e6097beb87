"""The operators that turn an ONNX model's inputs into the features that the trees see, as `data.matching` does.

A category's value becomes its level's *row* in a table, which holds the code and any means. The last row is that of a
missing value, and of a level that the fit never saw.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..data.spelling import meaning_of
from ..model.forest import Forest
from ..model.level_means import features_of_means, look_up
from .onnx_graph import ML, TEXT, Graph, Tensor
from .onnx_inputs import all_columns, are_long_integers, are_text, matches_by_meaning


class Block(NamedTuple):
    """A matrix of float64 in the graph."""

    name: str
    features: Any  # the forest's number for each of its columns


def add_features(graph: Graph, model: Any, inputs: list[Tensor]) -> Block:
    """The inputs are matrices which, side by side, have the columns of the fit."""
    blocks = list(_blocks(graph, model.forest_, inputs, matches_by_meaning(model)))
    joined = graph.add("Concat", *(block.name for block in blocks), axis=1) if len(blocks) > 1 else blocks[0].name
    return Block(joined, np.concatenate([block.features for block in blocks]))


def _blocks(graph: Graph, forest: Forest, inputs: list[Tensor], by_meaning: bool) -> Iterator[Block]:
    levels = [levels for _, levels in all_columns(forest)]
    derived = features_of_means(forest.means, forest.n_columns)
    columns = range(0)
    for tensor in inputs:
        columns = range(columns.stop, columns.stop + (tensor.shape[1] or 0))
        if numbers := [column for column in columns if levels[column] is None]:
            yield Block(graph.cast(_take(graph, tensor, columns, numbers), np.float64), numbers)
        for column in (column for column in columns if levels[column] is not None):
            values = graph.reshape(_take(graph, tensor, columns, [column]), -1)
            rows = _find_levels(graph, values, tensor.dtype, levels[column], by_meaning)
            features = graph.add("Gather", graph.constant(_level_table(forest, column)), rows)
            yield Block(graph.cast(features, np.float64), [column, *derived.get(column, ())])


def _take(graph: Graph, tensor: Tensor, columns: range, chosen: list[int]) -> str:
    if len(chosen) == len(columns):
        return tensor.name
    return graph.add("Gather", tensor.name, graph.integers(np.subtract(chosen, columns.start)), axis=1)


def _level_table(forest: Forest, column: int) -> Array:
    codes = np.append(np.arange(len(np.asarray(forest.columns[column][1]))), np.nan)
    return np.column_stack(list(look_up(forest.means[column], codes)) if column in forest.means else [codes])


def _find_levels(graph: Graph, values: str, dtype: np.dtype[Any], levels: Array, by_meaning: bool) -> str:
    if not len(levels):
        return graph.add("Expand", graph.integers(0), graph.add("Shape", values))
    is_long = are_long_integers(levels)
    if are_text(levels) or (is_long and dtype == TEXT):
        rows = graph.add("LabelEncoder", values, domain=ML, default_int64=len(levels))
        graph.add_list("keys_strings", [np.array([str(level).encode() for level in levels], object)])
        graph.add_list("values_int64s", [np.arange(len(levels))])
        return rows
    keys = levels.astype(np.int64 if is_long else np.float64)
    values = graph.cast(values, keys.dtype)
    unseen = graph.integers(len(levels))
    if by_meaning and levels.dtype.kind == "f":
        unseen = _find_rounded(graph, values, levels, unseen)
    return _search(graph, values, keys, unseen)


def _search(graph: Graph, values: str, keys: Array, otherwise: str) -> str:
    """The place of each value among the keys, by bisection, since LabelEncoder has no keys of float64."""
    n_steps = max((len(keys) - 1).bit_length(), 1)
    order = np.pad(keys.argsort(), (0, 2**n_steps - len(keys)), "edge").astype(np.int64)
    ascending, found = graph.constant(keys[order]), graph.integers([0])
    for step in reversed(range(n_steps)):
        probe = graph.add("Add", found, graph.integers(2**step))
        is_beyond = graph.add("Greater", graph.add("Gather", ascending, probe), values)
        found = graph.add("Where", is_beyond, found, probe)
    is_key = graph.add("Equal", graph.add("Gather", ascending, found), values)
    return graph.add("Where", is_key, graph.add("Gather", graph.constant(order), found), otherwise)


def _find_rounded(graph: Graph, values: str, levels: Array, unseen: str) -> str:
    """A fraction also matches the one level that is the same float32. See `spelling.meaning_of`."""
    meanings = np.array(list(map(meaning_of, levels.tolist())), np.float64)
    keys, rows, counts = np.unique(meanings, return_index=True, return_counts=True)
    is_alone = (counts == 1) & ~np.isnan(keys)
    if not is_alone.any():
        return unseen
    rounded = graph.cast(values, np.float32)
    table = {"keys_floats": keys[is_alone].tolist(), "values_int64s": rows[is_alone].tolist()}
    found = graph.add("LabelEncoder", rounded, domain=ML, default_int64=len(levels), **table)
    return graph.add("Where", graph.add("Equal", graph.add("Floor", values), values), unseen, found)
