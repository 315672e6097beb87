"""One fit, from input to a forest: code levels, drop weightless rows, bin, grow, prune, and vote out of bag.

The steps are the same whether the table is whole or in parts, and whether the executor is this process or a cluster.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import ROUNDED, Array, Sampling, TrainingSet

from ..data.schema import Schema
from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..model.merging import Grown
from ..model.recoding import with_sets_of_codes
from ..model.training_record import TrainingRecord, is_mixed, is_same_data, record
from ..runtime.memory import release_memory
from ..runtime.progress import Progress
from .coding import Data, code_data, with_own_means
from .executor import Executor, Handle
from .growing import Plan, join_forests
from .located_rows import LocatedRows, locate_rows
from .out_of_bag.stage import OutOfBag, vote_out_of_bag
from .plan import make_plan
from .settings import Settings
from .warm_start import add_trees, new_seeds, other_task, refuse_out_of_bag


class Fit(NamedTuple):
    forest: Forest
    history: TrainingRecord
    labels: list[Array]  # as `Grown.labels`
    schema: Schema | None = None  # None if no tree was added
    out_of_bag: OutOfBag | None = None
    located: LocatedRows | None = None


class Binned(NamedTuple):
    plan: Handle
    sampling: Sampling
    history: TrainingRecord  # without seeds
    fine_columns: tuple[int, ...]
    partial_sets: dict[int, Array]  # for each column that takes sets and lacks some levels, the codes that it has


class Growth(NamedTuple):
    forest: Forest
    history: TrainingRecord
    sampling: Sampling
    stands_alone: bool  # whether these are only the new trees of a warm start, since the others saw other data


def train(
    settings: Settings, table: Table, targets: Targets, weights: Array | None, earlier: Grown | None, executor: Executor
) -> Fit:
    """Grow the trees that an `earlier` fit lacks, or all of them."""
    progress = Progress(bool(settings.verbose), executor.name)
    if earlier and _is_other_task(settings, targets, earlier):
        return Fit(*earlier)
    data = code_data(settings, table, targets, weights, earlier.forest if earlier else None, executor)
    if earlier and data.earlier:
        earlier = earlier._replace(forest=data.earlier)
    growth, data = _bin_and_grow(settings, data, targets, earlier, progress, executor)
    if growth is None:
        assert earlier is not None
        return Fit(*earlier)
    if settings.locates_rows:
        located = locate_rows(growth.forest, data, targets, weights, executor.backend)
        return Fit(growth.forest, growth.history, targets.classes, data.schema, located=located)
    grown, out_of_bag = _judge(settings, growth, data, targets, progress, executor)
    if earlier and growth.stands_alone:
        grown = add_trees(earlier, grown, settings.voting)
    return Fit(*grown, data.schema, out_of_bag)


def _is_other_task(settings: Settings, targets: Targets, earlier: Grown) -> bool:
    """Than the earlier trees'. That is refused, unless the fit asks for no new tree."""
    refusal = other_task(settings, targets, earlier.forest)
    if refusal and settings.n_estimators > earlier.forest.n_trees:
        raise ValueError(refusal)
    if refusal:
        refuse_out_of_bag(settings, earlier)
    return bool(refusal)


def _judge(
    settings: Settings, growth: Growth, data: Data, targets: Targets, progress: Progress, executor: Executor
) -> tuple[Grown, OutOfBag | None]:
    """Weigh the trees, and score the rows out of bag, as far as either is asked for."""
    forest, out_of_bag = growth.forest, None
    if settings.voting == "weighted":
        growth.history["is_weighed"] = True
    if settings.voting == "weighted" or settings.oob_score:
        forest, out_of_bag = vote_out_of_bag(settings, forest, growth.history, growth.sampling, data, targets, executor)
    if out_of_bag:
        progress.say("scored the rows out of bag")
    return Grown(forest, growth.history, targets.classes), out_of_bag


def _bin_and_grow(
    settings: Settings, data: Data, targets: Targets, earlier: Grown | None, progress: Progress, executor: Executor
) -> tuple[Growth | None, Data]:
    """And the data as the new trees saw it. The bins last as long as this call. None if other data gets no tree."""
    is_rounded = earlier.forest.is_rounded if earlier else True
    binned = _bin(settings, data, targets, is_rounded, executor)
    stands_alone = False
    if earlier and (is_mixed(earlier.history) or not is_same_data(earlier.history, binned.history)):
        refuse_out_of_bag(settings, earlier)
        if settings.n_estimators == earlier.forest.n_trees:
            return None, data
        stands_alone = True
        if earlier.forest.means or not is_rounded:
            del binned
            data, is_rounded = with_own_means(data, executor), True
            binned = _bin(settings, data, targets, is_rounded, executor)
    progress.say(f"binned {data.table.shape[0]:,} rows x {data.table.n_columns:,} columns")

    seeds = new_seeds(settings, earlier.history["seeds"] if earlier else np.empty(0, np.int64))
    forests = (
        [with_sets_of_codes(executor.grow(binned.plan, seeds, progress), binned.partial_sets)] if len(seeds) else []
    )
    fine_columns = binned.fine_columns
    if earlier and not stands_alone:
        forests.insert(0, earlier.forest)
        seeds = np.concatenate([earlier.history["seeds"], seeds])
        fine_columns = earlier.forest.fine_columns
    forest = replace(
        forests[0] if len(forests) == 1 else join_forests(forests, len(seeds)),
        columns=data.table.columns,
        ordered=data.ordered,
        means=data.table.means,
        tree_weights=None if settings.voting == "soft" else np.ones(len(seeds)),
        fine_columns=fine_columns,
        is_rounded=is_rounded,
    )
    binned.history["seeds"] = seeds
    binned.history["n_given"] = data.given.shape[0]  # with the rows that have no weight
    return Growth(forest, binned.history, binned.sampling, stands_alone), data


def _bin(settings: Settings, data: Data, targets: Targets, is_rounded: bool, executor: Executor) -> Binned:
    plan = make_plan(settings, data, is_rounded, executor)
    sampling, traits = plan.sampling, executor.backend.download(plan.training.levels.traits)
    partial_sets = _partial_sets(plan.training, executor.backend)
    placed = executor.place(plan)
    del plan  # a cluster can then drop the pieces that it made the bins from
    labels = [values.tolist() for values in targets.classes]
    facts = [settings.criterion.code, settings.class_weight == "balanced_subsample", labels]
    (history,) = executor.results([executor.start(_record, placed, facts)])
    release_memory(math.prod(data.table.shape))
    return Binned(placed, sampling, history, tuple(np.flatnonzero(~traits & ROUNDED).tolist()), partial_sets)


def _partial_sets(training: TrainingSet, backend: Backend) -> dict[int, Array]:
    columns = np.flatnonzero(backend.download(training.takes_sets)).tolist()
    starts = backend.download(training.levels.starts) if columns else []
    present = {at: backend.download(training.levels.values[int(starts[at]) : int(starts[at + 1])]) for at in columns}
    return {at: codes.astype(np.intp) for at, codes in present.items() if len(codes) and codes[-1] >= len(codes)}


def _record(plan: Plan, facts: list[Any], backend: Backend) -> TrainingRecord:
    return record(plan.training, plan.sampling, plan.rows, facts, bool(plan.settings.warm_start), backend)
