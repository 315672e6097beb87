"""One fit, from input to a forest: code levels, drop weightless rows, bin, grow, prune, and vote out of bag.

The steps are the same whether the table is whole or in parts, and whether the executor is this process or a cluster.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import ENTROPY, MAX_CHANNELS, POISSON, Array, Sampling

from ..data import categories
from ..data.partitions import PartedTable
from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest, takes_sets
from ..model.training_record import History, is_same_data, record
from ..runtime.memory import release_memory
from ..runtime.progress import Progress
from .binning import bin_table, merged_in_float32
from .executor import Executor
from .growing import Plan, Rows, join_forests
from .out_of_bag import votes
from .sampling import draw_seeds, plan_sampling
from .settings import Settings, resolve_categorical, resolve_constraints, resolve_rules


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
    rows: Rows
    classes: tuple[Array, ...]  # as `Forest.classes`


def train(
    settings: Settings, table: Table, targets: Targets, weights: Array | None, earlier: Fit | None, executor: Executor
) -> Fit:
    """Grow the trees that an `earlier` fit lacks, or all of them."""
    progress, backend = Progress(bool(settings.verbose), executor.name), executor.backend
    table = _code_levels(settings, table, weights, executor)
    data = _drop_weightless(table, targets, weights, backend)
    (forest, history, _), sampling = _bin_and_grow(settings, data, targets, earlier, progress, executor)
    history["n_given"] = table.shape[0]  # with the rows that have no weight
    if settings.voting != "weighted" and not settings.oob_score:
        return Fit(forest, history)

    table = table.on(backend)  # again, since a GPU gives the room that X took to the trees
    seen = table if data.rows.kept is None else table.only(data.rows.kept)
    marks = votes.mark_bags(sampling, seen.shape[0], history["seeds"], executor)
    if settings.voting == "weighted":
        codes = backend.download(data.rows.values[:, 0])
        tallies = votes.tally_trees(forest, seen, marks, codes, executor)
        forest = replace(forest, tree_weights=votes.accuracies(tallies))
        if not settings.oob_score:
            return Fit(forest, history)
        oob_votes = votes.weighted_votes(forest, seen, marks, codes, tallies, executor)
    else:
        oob_votes = votes.out_of_bag_votes(forest, seen, marks, executor)
    progress.say("scored the rows out of bag")
    return Fit(forest, history, _add_weightless(forest, oob_votes, table, targets, history["kept"], executor))


def _code_levels(settings: Settings, table: Table, weights: Array | None, executor: Executor) -> Table:
    marked = resolve_categorical(settings, table)
    if not table.kinds and not marked:
        return table
    is_counted = weights is not None and (marked or "category" in table.kinds)
    has_weight = executor.backend.download(weights) > 0 if is_counted else None
    if not isinstance(table, PartedTable):  # it keeps its codes, where a part is coded each time that it is read
        return categories.learn_columns(table, marked, has_weight)
    indices = categories.find_categories(table, marked)
    counted = executor.visit(table, categories.count_levels, indices, by_row=(has_weight,))
    totals = zip(indices, executor.combine(categories.add_levels, counted) if indices else (), strict=True)
    return categories.with_levels(table, {index: categories.order_levels(table, index, own) for index, own in totals})


def _drop_weightless(table: Table, targets: Targets, weights: Array | None, backend: Backend) -> Data:
    """Such rows then change nothing, and nor does a class that only they have."""
    xp, values = backend.xp, targets.values
    if weights is None or weights.min() > 0:
        return Data(table, Rows(values, weights, None), tuple(np.arange(len(labels)) for labels in targets.classes))
    kept = xp.flatnonzero(weights > 0)
    values, classes = values[kept], []
    for output in range(len(targets.classes)):
        present = xp.unique(values[:, output])
        values[:, output] = xp.searchsorted(present, values[:, output])
        classes.append(backend.download(present).astype(np.int64))
    return Data(table.only(kept), Rows(values, weights[kept], kept), tuple(classes))


def _add_weightless(
    forest: Forest, oob_votes: Array, table: Table, targets: Targets, kept: Array, executor: Executor
) -> OutOfBag:
    """A row without weight is out of every bag."""
    has_weight = np.full(table.shape[0], kept is None)
    if kept is not None:
        has_weight[kept] = True
        others = table.only(executor.backend.upload(np.flatnonzero(~has_weight)))
        oob_votes, own_votes = np.empty((table.shape[0], oob_votes.shape[1])), oob_votes
        oob_votes[has_weight] = own_votes
        oob_votes[~has_weight] = votes.votes_of_all(forest, others, executor)
    return OutOfBag(oob_votes, executor.backend.download(targets.values), has_weight)


def _bin_and_grow(
    settings: Settings, data: Data, targets: Targets, earlier: Fit | None, progress: Progress, executor: Executor
) -> tuple[Fit, Sampling]:
    """The bins last as long as this call."""
    plan = _prepare(settings, data, targets, executor)
    is_narrow, sampling = data.table.dtype is np.float32, plan.sampling
    merged = np.empty((0, 3)) if is_narrow else merged_in_float32(plan.training.levels, executor.backend)
    placed = executor.place(plan)
    del plan  # a cluster can then drop the pieces that it made the bins from
    labels = [own.tolist() for own in targets.classes]
    facts = [settings.criterion, settings.class_weight == "balanced_subsample", labels]
    (history,) = executor.results([executor.start(_record, placed, facts)])
    release_memory(math.prod(data.table.shape))
    progress.say("binned {:,} rows x {:,} columns".format(*data.table.shape))

    if earlier:
        _refuse_other_data(earlier, history, data.table)
    seeds = draw_seeds(settings.random_state, settings.n_estimators, earlier.forest.n_trees if earlier else 0)
    history["seeds"] = np.concatenate([earlier.history["seeds"], seeds]) if earlier else seeds
    forests = [earlier.forest] if earlier else []
    if len(seeds):
        forests.append(executor.grow(placed, seeds, progress))
    forest = forests[0] if len(forests) == 1 else join_forests(forests, settings.n_estimators)
    tree_weights = None if settings.voting == "soft" else np.ones(settings.n_estimators)
    return Fit(replace(forest, tree_weights=tree_weights, merged=merged), history), sampling


def _record(plan: Plan, facts: list[Any], backend: Backend) -> History:
    return record(plan.training, plan.sampling, plan.rows, facts, bool(plan.settings.warm_start), backend)


def _refuse_other_data(earlier: Fit, history: History, table: Table) -> None:
    if not (is_same_data(earlier.history, history) and categories.same_columns(earlier.forest.columns, table.columns)):
        raise ValueError(
            "warm_start adds trees to a forest, so X, y, the weights, criterion, monotonic_cst, categorical_features, "
            "bootstrap, max_samples and max_bins must be those of the first fit. To learn from other data, set "
            "warm_start=False."
        )


def _prepare(settings: Settings, data: Data, given: Targets, executor: Executor) -> Plan:
    """What the kernels grow from. Several outputs are grown as regression on a matrix, with classes one-hot."""
    backend, (table, (values, weights, _), classes) = executor.backend, data
    xp, (n_rows, n_outputs), n_classes = backend.xp, values.shape, sum(map(len, classes))
    constraints = resolve_constraints(settings, table, sum(map(len, given.classes)), n_outputs)
    if n_outputs > 1 and settings.voting != "soft":
        raise ValueError(f"voting={settings.voting!r} takes one output, and y has {n_outputs}. Use voting='soft'.")
    if (n_channels := n_classes or n_outputs) > MAX_CHANNELS:
        raise ValueError(
            f"y has {n_channels:,} {'classes' if n_classes else 'outputs'}, and a forest takes at most "
            f"{MAX_CHANNELS:,}. If it holds amounts, use a regressor on one column."
        )

    targets, outputs = values[:, 0], xp.empty((0, 0))
    if n_outputs > 1:
        one_hot = [values[:, output, None] == xp.arange(len(own)) for output, own in enumerate(classes)]
        outputs = xp.ascontiguousarray(xp.concatenate(one_hot, axis=1) if one_hot else values, np.float64)
        targets, n_classes = xp.zeros(n_rows, np.float32), 0
    elif n_classes:
        targets = targets.astype(np.float32)

    sampling = plan_sampling(settings.bootstrap, settings.max_samples, weights, targets, n_classes, backend)
    rules = resolve_rules(settings, table.shape, sampling.total_weight, _greatest_impurity(settings, data))
    targets, sets = xp.ascontiguousarray(targets), takes_sets(table.columns)
    training = bin_table(table.on(backend), targets, int(settings.max_bins), backend, sets, executor)
    training = training._replace(outputs=outputs, constraints=backend.upload(constraints))
    rules = rules._replace(n_classes=n_classes, n_channels=outputs.shape[1])
    rules = rules._replace(is_monotonic=int(len(constraints) > 0), has_sets=int(sets.size > 0))
    return Plan(training, sampling, data.rows, rules, settings, classes, table.columns)


def _greatest_impurity(settings: Settings, data: Data) -> float:
    """That any node can have, where pruning makes it worth knowing. Otherwise 0."""
    if not settings.min_impurity_decrease:
        return 0
    if data.classes:
        n_classes = max(map(len, data.classes))
        return math.log2(n_classes) if settings.criterion == ENTROPY else 1 - 1 / n_classes
    least, greatest = float(data.rows.values.min()), float(data.rows.values.max())
    return greatest / math.e if settings.criterion == POISSON else (greatest - least) ** 2 / 4
