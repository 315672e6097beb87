"""The leaves that the training rows end at, found while the fit still has the table as the trees saw it."""

from typing import NamedTuple

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..prediction.voting import find_leaves
from .coding import Data


class LocatedRows(NamedTuple):
    """On the host, and with the rows that have no weight."""

    leaves: Array  # rows x trees
    targets: Array
    weights: Array | None
    trends: Array  # `monotonic_cst` for each of the forest's features. Empty if none is constrained


def locate_rows(forest: Forest, data: Data, targets: Targets, weights: Array | None, backend: Backend) -> LocatedRows:
    return LocatedRows(
        leaves=training_leaves(forest, data.given, data.table, backend),
        targets=backend.download(targets.values),
        weights=None if weights is None else backend.download(weights),
        trends=data.constraints,
    )


def training_leaves(forest: Forest, given: Table, trained_on: Table, backend: Backend) -> Array:
    """Rows x trees, on the host. Rows with weight had their means from the other folds, and the rest are as new."""

    def find(table: Table) -> Array:
        model = forest.on(backend, keep=False)
        return backend.download(find_leaves(model, range(forest.n_trees), table.on(backend), backend))

    if trained_on.kept is None:
        return find(trained_on)
    leaves = find(given)
    if forest.means:
        leaves[backend.download(trained_on.kept)] = find(trained_on)
    return leaves
