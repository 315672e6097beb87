"""The last stage of a fit: weigh the trees by their accuracy, and gather each row's out-of-bag votes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array, Sampling

from ...data.tables import Table
from ...data.targets import Targets
from ...model.forest import Forest
from ...model.training_record import TrainingRecord
from ..coding import Data
from ..executor import Executor
from ..settings import Settings
from .votes import accuracies, mark_bags, out_of_bag_votes, tally_trees, votes_of_all, weighted_votes


class OutOfBag(NamedTuple):
    """On the host."""

    votes: Array  # each row's mean vote among the trees that never drew it, or NaN if there are none
    targets: Array


def vote_out_of_bag(
    settings: Settings,
    forest: Forest,
    history: TrainingRecord,
    sampling: Sampling,
    data: Data,
    targets: Targets,
    executor: Executor,
) -> tuple[Forest, OutOfBag | None]:
    """`targets` has all the rows, with or without weight."""
    backend = executor.backend
    seen = data.table.on(backend)  # again, since a GPU gives the room that X took to the trees
    bags = mark_bags(sampling, seen.shape[0], history["seeds"], executor)
    if settings.voting == "weighted":
        codes = backend.download(data.rows.values[:, 0])
        tallies = tally_trees(forest, seen, bags, codes, executor)
        forest = replace(forest, tree_weights=accuracies(tallies))
        if not settings.oob_score:
            return forest, None
        votes = weighted_votes(forest, seen, bags, codes, tallies, executor)
    else:
        votes = out_of_bag_votes(forest, seen, bags, executor)
    return forest, _add_weightless(forest, votes, data.given, targets, history["kept"], executor)


def _add_weightless(
    forest: Forest, votes: Array, table: Table, targets: Targets, kept: Array, executor: Executor
) -> OutOfBag:
    """A row without weight is out of every bag."""
    if kept is not None:
        has_weight = np.zeros(table.shape[0], np.bool_)
        has_weight[kept] = True
        others = table.on(executor.backend).only(executor.backend.upload(np.flatnonzero(~has_weight)))
        kept_votes, votes = votes, np.empty((table.shape[0], votes.shape[1]))
        votes[has_weight] = kept_votes
        votes[~has_weight] = votes_of_all(forest, others, executor)
    return OutOfBag(votes, executor.backend.download(targets.values))
