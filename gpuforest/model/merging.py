"""Make one forest of trees that come from several fits, which may have seen other rows, classes and levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import SET_LEVELS, Array

from .forest import Forest, join
from .level_means import Means
from .recoding import place_of, with_classes, with_levels, with_means
from .statistics import one_tree
from .training_record import TrainingRecord, join_records

_MEND = "To add trees that see the same features, fit them with warm_start=True."


class Grown(NamedTuple):
    """A forest, with what its trees mean."""

    forest: Forest
    history: TrainingRecord
    labels: list[Array]  # each output's `classes_`. Empty for regression


def merge(sources: Sequence[Grown], picks: Sequence[tuple[int, int]], host: Backend) -> Grown:
    """The forest of the trees in `picks`, each given as (its source's number, its own number there).

    Raises ValueError if the sources cannot vote together.
    """
    forests = [source.forest for source in sources]
    _require_alike(forests)
    labels = list(map(_join_labels, zip(*(source.labels for source in sources), strict=True)))
    forests = _share_means(_share_levels(_share_classes(sources, labels)))

    unclipped = [_unclipped_values(forest) for forest in forests] if _any_is_clipped(forests) else []
    weights = [forest.tree_weights for forest in forests if forest.tree_weights is not None]
    forest = replace(
        forests[0],
        trees=join((one_tree(forests[source], tree) for source, tree in picks), len(picks), host),
        tree_weights=np.array([weights[source][tree] for source, tree in picks]) if weights else None,
        unclipped_values=np.concatenate([unclipped[source][tree] for source, tree in picks] if unclipped else [[]]),
        fine_columns=tuple(sorted({column for forest in forests for column in forest.fine_columns})),
        is_rounded=all(forest.is_rounded for forest in forests),
    )
    is_recoded = any(source.forest.n_features != forest.n_features for source in sources)
    return Grown(forest, join_records([source.history for source in sources], picks, is_recoded), labels)


def _require_alike(forests: list[Forest]) -> None:
    traits = {
        "the number of columns": lambda forest: forest.n_columns,
        "the number of outputs": lambda forest: forest.n_outputs,
        "their task, classification or regression": lambda forest: bool(forest.classes),
        "criterion": lambda forest: forest.criterion,
        "whether voting is 'soft'": lambda forest: forest.tree_weights is None,
        "which columns are categories or times": lambda forest: (_special_kinds(forest), forest.ordered),
    }
    for name, read in traits.items():
        if len(set(map(read, forests))) > 1:
            raise ValueError(f"These trees cannot form one forest, since they differ in {name}. Fit them alike.")


def _special_kinds(forest: Forest) -> tuple[tuple[int, str], ...]:
    return tuple((at, kind) for at, (kind, _) in enumerate(forest.columns) if kind not in ("number", "boolean"))


def _are_of_one_kind(arrays: Sequence[Array]) -> bool:
    return len({isinstance(array[0], str) for array in arrays if len(array)}) <= 1


def _join_labels(labels: Sequence[Array]) -> Array:
    if not _are_of_one_kind(labels):
        raise ValueError(
            "Some of these trees have text for labels, and some have numbers. Give y one type in all fits."
        )
    joined = np.unique(np.concatenate(labels))
    return labels[0] if len(joined) == len(labels[0]) else joined


def _share_classes(sources: Sequence[Grown], labels: list[Array]) -> list[Forest]:
    def trained(source: Grown) -> tuple[Array, ...]:
        per_output = zip(labels, source.labels, source.forest.classes, strict=True)
        return tuple(joined.searchsorted(given[places]) for joined, given, places in per_output)

    forests = [replace(source.forest, classes=trained(source)) for source in sources]
    by_output = zip(*(forest.classes for forest in forests), strict=True)
    classes = tuple(np.unique(np.concatenate(places)) for places in by_output)
    return [with_classes(forest, classes) for forest in forests]


def _share_levels(forests: list[Forest]) -> list[Forest]:
    for column in (at for at, (_, levels) in enumerate(forests[0].columns) if levels is not None):
        levels = [np.asarray(forest.columns[column][1]) for forest in forests]
        if all(other.tolist() == levels[0].tolist() for other in levels):
            continue
        together = np.concatenate(levels)
        first_places = {level: at for at, level in reversed(list(enumerate(together.tolist())))}
        if len(first_places) > SET_LEVELS or column in forests[0].ordered or not _are_of_one_kind(levels):
            raise ValueError(
                f"These trees code the levels of column {column} differently, which can be mended only for up to "
                f"{SET_LEVELS} levels of one type that have no order. {_MEND}"
            )
        forests = [with_levels(forest, column, together[sorted(first_places.values())]) for forest in forests]
    return forests


def _share_means(forests: list[Forest]) -> list[Forest]:
    """Each forest keeps its own means, as further features of the column."""
    means: Means = {}
    for forest in forests:
        for column, lookup in forest.means.items():
            known: Array = means.setdefault(column, lookup)
            if not np.array_equal(known[0], lookup[0], equal_nan=True):
                raise ValueError(f"These trees pool the rare levels of column {column} differently. {_MEND}")
            further = [feature[None] for feature in lookup[1:] if place_of(feature, known) is None]
            means[column] = np.concatenate([known, *further])
    for column in means:
        takes_sets = len(np.asarray(forests[0].columns[column][1])) <= SET_LEVELS
        if not takes_sets and any(column not in forest.means for forest in forests):
            raise ValueError(f"Only some of these trees have monotonic_cst for column {column}. Fit them alike.")
    return [with_means(forest, means) for forest in forests]


def _any_is_clipped(forests: list[Forest]) -> bool:
    return any(len(forest.unclipped_values) for forest in forests)


def _unclipped_values(forest: Forest) -> list[Array]:
    """For each tree."""
    unclipped = forest.unclipped()
    return [nodes["value"][nodes["child"] < 0] for nodes in map(unclipped.tree_nodes, range(forest.n_trees))]
