"""One fit, from input to a forest: code levels, drop weightless rows, bin, grow, prune, and vote out of bag.

The steps are the same whether the table is whole or in parts, and whether the executor is this process or a cluster.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Sampling

from ..data import categories
from ..data.partitions import PartedTable
from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..model.training_record import TrainingRecord, is_same_data, record
from ..runtime.memory import release_memory
from ..runtime.progress import Progress
from .binning import merged_in_float32
from .executor import Executor
from .growing import Plan, WeightedRows, join_forests
from .out_of_bag.stage import OutOfBag, vote_out_of_bag
from .plan import Data, make_plan
from .sampling import draw_seeds
from .settings import Settings, resolve_categorical


class Fit(NamedTuple):
    forest: Forest
    history: TrainingRecord
    out_of_bag: OutOfBag | None = None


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
    forest, out_of_bag = vote_out_of_bag(settings, forest, history, sampling, table, targets, data.rows, executor)
    if out_of_bag:
        progress.say("scored the rows out of bag")
    return Fit(forest, history, out_of_bag)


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
    return categories.with_levels(
        table, {index: categories.order_levels(table, index, values) for index, values in totals}
    )


def _drop_weightless(table: Table, targets: Targets, weights: Array | None, backend: Backend) -> Data:
    """Such rows then change nothing, and nor does a class that only they have."""
    xp, values = backend.xp, targets.values
    if weights is None or weights.min() > 0:
        return Data(
            table, WeightedRows(values, weights, None), tuple(np.arange(len(labels)) for labels in targets.classes)
        )
    kept = xp.flatnonzero(weights > 0)
    values, classes = values[kept], []
    for output in range(len(targets.classes)):
        present = xp.unique(values[:, output])
        values[:, output] = xp.searchsorted(present, values[:, output])
        classes.append(backend.download(present).astype(np.int64))
    return Data(table.only(kept), WeightedRows(values, weights[kept], kept), tuple(classes))


def _bin_and_grow(
    settings: Settings, data: Data, targets: Targets, earlier: Fit | None, progress: Progress, executor: Executor
) -> tuple[Fit, Sampling]:
    """The bins last as long as this call."""
    plan = make_plan(settings, data, targets, executor)
    is_narrow, sampling = data.table.dtype is np.float32, plan.sampling
    merged = np.empty((0, 3)) if is_narrow else merged_in_float32(plan.training.levels, executor.backend)
    placed = executor.place(plan)
    del plan  # a cluster can then drop the pieces that it made the bins from
    labels = [values.tolist() for values in targets.classes]
    facts = [settings.criterion.code, settings.class_weight == "balanced_subsample", labels]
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


def _record(plan: Plan, facts: list[Any], backend: Backend) -> TrainingRecord:
    return record(plan.training, plan.sampling, plan.rows, facts, bool(plan.settings.warm_start), backend)


def _refuse_other_data(earlier: Fit, history: TrainingRecord, table: Table) -> None:
    if not (is_same_data(earlier.history, history) and categories.same_columns(earlier.forest.columns, table.columns)):
        raise ValueError(
            "warm_start adds trees to a forest, so X, y, the weights, criterion, monotonic_cst, categorical_features, "
            "bootstrap, max_samples and max_bins must be those of the first fit. To learn from other data, set "
            "warm_start=False."
        )
