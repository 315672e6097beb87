"""One fit, from input to a forest: code levels, drop weightless rows, bin, grow, prune, and vote out of bag."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import ENTROPY, POISSON, Array, Rules, Sampling, TrainingSet

from .binning import bin_table, merged_in_float32
from .categories import learn_columns, same_columns
from .devices import cpu_backend
from .forest import Forest, join, takes_sets
from .history import History, is_same_data, record
from .parameters import Settings, feature_counts, resolve_categorical, resolve_constraints, resolve_rules
from .progress import Progress
from .pruning import enforce_monotonic, prune
from .sampling import balance_subsamples, draw_seeds, feature_masks, plan_sampling
from .tables import Table
from .targets import Targets
from .voting import average_votes, out_of_bag_votes, weigh_out_of_bag


class OutOfBag(NamedTuple):
    """On the host."""

    votes: Array  # each row's mean vote among the trees that never drew it, or NaN if there are none
    targets: Array
    has_weight: Array


class Fit(NamedTuple):
    forest: Forest
    history: History
    out_of_bag: OutOfBag | None = None


class Data(NamedTuple):
    """The rows that have weight."""

    table: Table
    values: Array  # rows x outputs: targets, or each label's number among its output's `classes`
    weights: Array | None
    classes: tuple[Array, ...]  # as `Forest.classes`


def train(
    settings: Settings, table: Table, targets: Targets, weights: Array | None, earlier: Fit | None, backend: Backend
) -> Fit:
    """Grow the trees that an `earlier` fit lacks, or all of them."""
    progress = Progress(bool(settings.verbose), backend.name)
    table = _code_levels(settings, table, weights, backend).on(backend)
    data = _drop_weightless(table, targets, weights, backend)
    training, sampling, rules = _prepare(settings, data, targets, backend)
    progress.say("binned {:,} rows x {:,} columns".format(*data.table.shape))

    facts = [settings.criterion, [labels.tolist() for labels in targets.classes]]
    rows = data.values, data.weights, data.table.kept
    history = record(training, sampling, rows, facts, bool(settings.warm_start), backend)
    if earlier and not (is_same_data(earlier.history, history) and same_columns(earlier.forest.columns, table.columns)):
        raise ValueError(
            "warm_start adds trees to a forest, so X, y, the weights, criterion, monotonic_cst, categorical_features, "
            "max_samples and max_bins must be those of the first fit. To learn from other data, set warm_start=False."
        )
    seeds = draw_seeds(settings.random_state, settings.n_estimators, earlier.forest.n_trees if earlier else 0)
    history["seeds"] = np.concatenate([earlier.history["seeds"], seeds]) if earlier else seeds

    forests = [earlier.forest] if earlier else []
    if len(seeds):
        forests.append(_grow(settings, data, (training, sampling, rules), seeds, progress, backend))
    if len(forests) == 2:
        forests[1].trees = join([forest.trees for forest in forests], settings.n_estimators, cpu_backend(1))
        forests[1].unclipped_values = np.concatenate([forest.unclipped_values for forest in forests])
    forest = replace(forests[-1], tree_weights=None if settings.voting == "soft" else np.ones(settings.n_estimators))
    del training

    votes = None
    if settings.voting == "weighted":
        codes = backend.download(data.values[:, 0])
        tree_weights, votes = weigh_out_of_bag(forest, data.table, codes, sampling, history["seeds"], backend)
        forest = replace(forest, tree_weights=tree_weights)
    if not settings.oob_score:
        return Fit(forest, history)
    if votes is None:
        votes = backend.download(out_of_bag_votes(forest, data.table, sampling, history["seeds"], backend))
    progress.say("scored the rows out of bag")
    return Fit(forest, history, _add_weightless(forest, votes, table, targets, history["kept"], backend))


def _code_levels(settings: Settings, table: Table, weights: Array | None, backend: Backend) -> Table:
    marked = resolve_categorical(settings, table)
    is_counted = weights is not None and (marked or "category" in table.kinds)
    return learn_columns(table, marked, backend.download(weights) > 0 if is_counted else None)


def _drop_weightless(table: Table, targets: Targets, weights: Array | None, backend: Backend) -> Data:
    """Such rows then change nothing, and nor does a class that only they have."""
    xp, values = backend.xp, targets.values
    if weights is None or weights.min() > 0:
        return Data(table, values, weights, tuple(np.arange(len(labels)) for labels in targets.classes))
    kept = xp.flatnonzero(weights > 0)
    values, classes = values[kept], []
    for output in range(len(targets.classes)):
        present = xp.unique(values[:, output])
        values[:, output] = xp.searchsorted(present, values[:, output])
        classes.append(backend.download(present))
    return Data(table.only(kept), values, weights[kept], tuple(classes))


def _add_weightless(
    forest: Forest, votes: Array, table: Table, targets: Targets, kept: Array, backend: Backend
) -> OutOfBag:
    """A row without weight is out of every bag."""
    has_weight = np.ones(table.shape[0], np.bool_)
    if kept is not None:
        has_weight = np.isin(np.arange(table.shape[0]), kept)
        others = table.only(backend.upload(np.flatnonzero(~has_weight)))
        votes, own_votes = np.empty((table.shape[0], votes.shape[1])), votes
        votes[has_weight] = own_votes
        votes[~has_weight] = backend.download(average_votes(forest, others, backend, fitting=True))
    return OutOfBag(votes, backend.download(targets.values), has_weight)


def _prepare(settings: Settings, data: Data, given: Targets, backend: Backend) -> tuple[TrainingSet, Sampling, Rules]:
    """What the kernels grow from. Several outputs are grown as regression on a matrix, with classes one-hot."""
    xp, (n_rows, n_outputs), n_classes = backend.xp, data.values.shape, sum(map(len, data.classes))
    constraints = resolve_constraints(settings, data.table, sum(map(len, given.classes)), n_outputs)
    if n_outputs > 1 and settings.voting != "soft":
        raise ValueError(f"voting={settings.voting!r} takes one output, and y has {n_outputs}. Use voting='soft'.")

    targets, outputs = data.values[:, 0], xp.empty((0, 0))
    if n_outputs > 1:
        one_hot = [data.values[:, output, None] == xp.arange(len(own)) for output, own in enumerate(data.classes)]
        outputs = xp.ascontiguousarray(xp.concatenate(one_hot, axis=1) if one_hot else data.values, np.float64)
        targets, n_classes = xp.zeros(n_rows, np.float32), 0
    elif n_classes:
        targets = targets.astype(np.float32 if n_classes <= 2**24 else np.float64)

    sampling = plan_sampling(settings.bootstrap, settings.max_samples, data.weights, targets, n_classes, backend)
    rules = resolve_rules(settings, data.table.shape, sampling.total_weight, _greatest_impurity(settings, data))
    training = bin_table(
        data.table, xp.ascontiguousarray(targets), int(settings.max_bins), backend, takes_sets(data.table.columns)
    )
    rules = rules._replace(n_classes=n_classes, n_channels=outputs.shape[1])
    rules = rules._replace(is_monotonic=int(len(constraints) > 0), has_sets=int(training.takes_sets.size > 0))
    return training._replace(outputs=outputs, constraints=backend.upload(constraints)), sampling, rules


def _greatest_impurity(settings: Settings, data: Data) -> float:
    """That any node can have, where pruning makes it worth knowing. Otherwise 0."""
    if not settings.min_impurity_decrease:
        return 0
    if data.classes:
        n_classes = max(map(len, data.classes))
        return math.log2(n_classes) if settings.criterion == ENTROPY else 1 - 1 / n_classes
    least, greatest = float(data.values.min()), float(data.values.max())
    return greatest / math.e if settings.criterion == POISSON else (greatest - least) ** 2 / 4


def _grow(settings: Settings, data: Data, plan: tuple, seeds: Array, progress: Progress, backend: Backend) -> Forest:
    (training, sampling, rules), n_features = plan, data.table.shape[1]
    masks = feature_masks(seeds, n_features, feature_counts(settings, n_features)[0])
    groups: Any = [(slice(None), sampling)]
    if settings.class_weight == "balanced_subsample" and settings.bootstrap:
        groups = balance_subsamples(sampling, data.values, seeds, backend)
    batches = (batch for some, own in groups for batch in backend.grow(training, own, rules, seeds[some], masks[some]))
    trees = join(progress.count(batches, len(seeds)), len(seeds), backend)

    forest = Forest(trees, n_features, rules.criterion, data.classes, data.values.shape[1], columns=data.table.columns)
    if data.classes:
        forest.trees = trees._replace(leaf_errors=np.empty(0))
    cpu = cpu_backend(settings.n_jobs)
    forest = prune(forest, cpu, settings.min_impurity_decrease, settings.max_leaf_nodes, settings.ccp_alpha)
    if rules.is_monotonic:
        forest = enforce_monotonic(forest, backend.download(training.constraints))
    if data.table.dtype is not np.float32:
        forest.merged = merged_in_float32(training.levels, backend)
    return forest
