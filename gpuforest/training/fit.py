"""One fit, from input to a forest: code levels, drop weightless rows, bin, grow, prune, and vote out of bag.

The steps are the same whether the table is whole or in parts, and whether the executor is this process or a cluster.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import ROUNDED, Array, Sampling

from ..data.schema import Schema
from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..model.training_record import TrainingRecord, is_same_data, record
from ..runtime.memory import release_memory
from ..runtime.progress import Progress
from .coding import OTHER_DATA, Data, code_data
from .executor import Executor
from .growing import Plan, join_forests
from .located_rows import LocatedRows, locate_rows
from .out_of_bag.stage import OutOfBag, vote_out_of_bag
from .plan import make_plan
from .sampling import draw_seeds
from .settings import Settings


class Fit(NamedTuple):
    forest: Forest
    history: TrainingRecord
    out_of_bag: OutOfBag | None = None
    located: LocatedRows | None = None
    schema: Schema | None = None


def train(
    settings: Settings, table: Table, targets: Targets, weights: Array | None, earlier: Fit | None, executor: Executor
) -> Fit:
    """Grow the trees that an `earlier` fit lacks, or all of them."""
    progress = Progress(bool(settings.verbose), executor.name)
    data = code_data(settings, table, targets, weights, earlier.forest if earlier else None, executor)
    (forest, history, *_), sampling = _bin_and_grow(settings, data, targets, earlier, progress, executor)
    history["n_given"] = table.shape[0]  # with the rows that have no weight
    if settings.locates_rows:
        return Fit(
            forest, history, schema=data.schema, located=locate_rows(forest, data, targets, weights, executor.backend)
        )
    if settings.voting != "weighted" and not settings.oob_score:
        return Fit(forest, history, schema=data.schema)
    forest, out_of_bag = vote_out_of_bag(settings, forest, history, sampling, data, targets, executor)
    if out_of_bag:
        progress.say("scored the rows out of bag")
    return Fit(forest, history, out_of_bag, schema=data.schema)


def _bin_and_grow(
    settings: Settings, data: Data, targets: Targets, earlier: Fit | None, progress: Progress, executor: Executor
) -> tuple[Fit, Sampling]:
    """The bins last as long as this call."""
    is_rounded = earlier.forest.is_rounded if earlier else True
    plan = make_plan(settings, data, is_rounded, executor)
    sampling, traits = plan.sampling, executor.backend.download(plan.training.levels.traits)
    fine_columns = earlier.forest.fine_columns if earlier else tuple(np.flatnonzero(~traits & ROUNDED).tolist())
    placed = executor.place(plan)
    del plan  # a cluster can then drop the pieces that it made the bins from
    labels = [values.tolist() for values in targets.classes]
    facts = [settings.criterion.code, settings.class_weight == "balanced_subsample", labels]
    (history,) = executor.results([executor.start(_record, placed, facts)])
    release_memory(math.prod(data.table.shape))
    progress.say(f"binned {data.table.shape[0]:,} rows x {data.table.n_columns:,} columns")

    if earlier and not is_same_data(earlier.history, history):
        raise ValueError(OTHER_DATA)
    seeds = draw_seeds(settings.random_state, settings.n_estimators, earlier.forest.n_trees if earlier else 0)
    history["seeds"] = np.concatenate([earlier.history["seeds"], seeds]) if earlier else seeds
    forests = [earlier.forest] if earlier else []
    if len(seeds):
        forests.append(executor.grow(placed, seeds, progress))
    forest = forests[0] if len(forests) == 1 else join_forests(forests, settings.n_estimators)
    tree_weights = None if settings.voting == "soft" else np.ones(settings.n_estimators)
    forest = replace(forest, columns=data.table.columns, ordered=data.ordered, means=data.table.means)
    forest = replace(forest, tree_weights=tree_weights, fine_columns=fine_columns, is_rounded=is_rounded)
    return Fit(forest, history), sampling


def _record(plan: Plan, facts: list[Any], backend: Backend) -> TrainingRecord:
    return record(plan.training, plan.sampling, plan.rows, facts, bool(plan.settings.warm_start), backend)
