"""Grow and prune the trees of some seeds. No tree depends on another, so forests of a few seeds join into the whole."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Rules, Sampling, TrainingSet, Trees

from ..model.forest import Forest, join
from ..runtime.devices import HOST, cpu_backend
from ..runtime.progress import Progress
from .pruning import enforce_monotonic, prune
from .sampling import balance_subsamples, feature_masks
from .settings import Settings, feature_counts


class WeightedRows(NamedTuple):
    """Those that have weight."""

    values: Array  # rows x outputs: targets, or each label's number among its output's classes
    weights: Array | None
    kept: Array | None  # their numbers among all rows, if some have no weight


class Plan(NamedTuple):
    """All that turns a seed into a tree."""

    training: TrainingSet
    sampling: Sampling
    rows: WeightedRows
    rules: Rules
    settings: Settings
    classes: tuple[Array, ...]  # as `Forest.classes`
    sources: Array  # as `Forest.sources`


def grow_forest(plan: Plan, seeds: Array, backend: Backend, progress: Progress | None = None) -> Forest:
    training, sampling, rows, rules, settings, classes, sources = plan
    n_features = training.bins.shape[1]
    masks = feature_masks(seeds, sources, feature_counts(settings, int(sources.max()) + 1)[0])
    groups: Any = [(slice(None), sampling)]
    if settings.class_weight == "balanced_subsample" and settings.bootstrap:
        groups = balance_subsamples(sampling, rows.values, seeds, backend)
    batches = (
        batch for some, policy in groups for batch in backend.grow(training, policy, rules, seeds[some], masks[some])
    )
    trees = join(progress.count(batches, len(seeds)) if progress else batches, len(seeds), backend)

    forest = Forest(trees, n_features, rules.criterion, classes, rows.values.shape[1])
    if classes:
        forest.trees = trees._replace(leaf_errors=np.empty(0))
    cpu = cpu_backend(settings.n_jobs)
    forest = prune(forest, cpu, settings.min_impurity_decrease, settings.max_leaf_nodes, settings.ccp_alpha)
    return enforce_monotonic(forest, backend.download(training.constraints)) if rules.is_monotonic else forest


def join_forests(forests: Iterable[Forest], n_trees: int, progress: Progress | None = None) -> Forest:
    """Each is copied as it arrives. All else that the result knows is what the last one knew."""
    unclipped: list[Array] = []
    latest: list[Forest] = []

    def batches() -> Iterator[Trees]:
        for forest in forests:
            unclipped.append(forest.unclipped_values)
            latest[:] = [forest]
            yield forest.trees

    trees = join(progress.count(batches(), n_trees) if progress else batches(), n_trees, HOST)
    return replace(latest[0], trees=trees, unclipped_values=np.concatenate(unclipped))
